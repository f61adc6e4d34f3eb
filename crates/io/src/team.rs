//! The ranks that have a file open, and what they tell each other.

use candor_datatype::{Buffer, Kernel, Op, Predefined};
use candor_engine::{Blocks, Collective, Rank, Reduction};

use crate::{Error, Result};

/// A communicator that only the file uses. Every rank runs the same collectives on it, in the same order.
pub trait Team {
    /// This rank.
    fn rank(&self) -> Rank;
    /// How many ranks there are.
    fn size(&self) -> u32;
    /// Runs a collective to its end.
    fn run(&self, collective: Collective) -> impl Future<Output = Result<()>>;
}

pub(crate) fn encode<const N: usize>(records: impl IntoIterator<Item = [usize; N]>) -> Buffer {
    Buffer::holding(&records.into_iter().flatten().flat_map(usize::to_le_bytes).collect::<Vec<_>>())
}

pub(crate) fn decode<const N: usize>(buffer: &Buffer) -> Vec<[usize; N]> {
    let bytes = buffer.to_vec();
    let (records, _) = bytes.as_chunks().0.as_chunks::<N>();
    records.iter().map(|record| record.map(usize::from_le_bytes)).collect()
}

/// Runs a collective in which each rank sends this one a record.
async fn collect<const N: usize>(
    team: &impl Team,
    collective: impl FnOnce(Blocks) -> Collective,
) -> Result<Vec<[usize; N]>> {
    let len = size_of::<[usize; N]>();
    let buffer = Buffer::scratch(team.size() as usize * len);
    team.run(collective(Blocks::Even { buffer: buffer.clone(), len })).await?;
    Ok(decode(&buffer))
}

/// Every rank's `own`.
pub async fn gather_all<const N: usize>(team: &impl Team, own: [usize; N]) -> Result<Vec<[usize; N]>> {
    collect(team, move |receive| Collective::Allgather { send: encode([own]), receive }).await
}

/// The greatest of the ranks' `own`.
pub(crate) async fn greatest(team: &impl Team, own: u8) -> Result<u8> {
    let value = Buffer::holding(&[own]);
    let reduction =
        Reduction::BuiltIn(Kernel::find(Op::Max, Predefined::Uint8).expect("integers have a maximum"));
    team.run(Collective::Allreduce { send: value.clone(), receive: value.clone(), reduction }).await?;
    Ok(value.value() as u8)
}

/// Sends each rank its record, and gives the one that each sent.
pub(crate) async fn all_to_all<const N: usize>(
    team: &impl Team,
    records: Vec<[usize; N]>,
) -> Result<Vec<[usize; N]>> {
    let send = Some(Blocks::Even { buffer: encode(records), len: size_of::<[usize; N]>() });
    collect(team, move |receive| Collective::Alltoall { send, receive }).await
}

/// Waits for every rank, and fails on all of them if `own` is an error on any.
pub async fn agree<T>(team: &impl Team, own: Result<T>) -> Result<T> {
    let message = own.as_ref().err().map(Error::encode).unwrap_or_default();
    let lengths = gather_all(team, [message.len()]).await?;
    let Some(root) = lengths.iter().position(|&[len]| len > 0) else { return own };
    let data = if root == team.rank() as usize {
        Buffer::holding(&message)
    } else {
        Buffer::scratch(lengths[root][0])
    };
    team.run(Collective::Broadcast { data: data.clone(), root: root as Rank }).await?;
    own.and_then(|_| Err(Error::decode(root, &data.to_vec())))
}
