//! Lets a rank read a message out of another's own memory, through the kernel.
//!
//! The keys of a lent address are its owner's process id, the namespace in which that counts, and its count of polls.

use std::sync::LazyLock;

use candor_datatype::Buffer;
use candor_os::limits::is_unfiltered;
use rustc_hash::FxHashSet;

use crate::Peer;
use crate::remote::RemoteAddress;

/// The device and inode of this process's namespace of process ids.
static NAMESPACE: LazyLock<Option<[u32; 2]>> = LazyLock::new(|| {
    let file = rustix::fs::stat("/proc/self/ns/pid").ok()?;
    Some([file.st_dev.try_into().ok()?, file.st_ino.try_into().ok()?])
});

/// Where `data` can be read, by a rank that has polled so often.
pub(super) fn lend(data: &Buffer, polls: u32) -> Option<RemoteAddress> {
    let ([device, inode], start) = ((*NAMESPACE)?, data.address()?);
    Some(RemoteAddress { address: start.addr() as u64, keys: [std::process::id(), device, inode, polls] })
}

#[derive(Default)]
pub(super) struct Borrower {
    /// The peers whose memory the kernel would not read.
    refused: FxHashSet<Peer>,
}

impl Borrower {
    /// Fills `room` from `source`, unless its owner's count of `polls` has moved on, and says whether it did.
    pub(super) fn fetch(&mut self, peer: Peer, polls: u32, source: RemoteAddress, room: &Buffer) -> bool {
        let [process, device, inode, polls_then] = source.keys;
        let may_read =
            polls == polls_then && *NAMESPACE == Some([device, inode]) && !self.refused.contains(&peer);
        let Some(start) = room.address().filter(|_| may_read && is_unfiltered()) else { return false };
        let [local, remote] = [start.cast(), std::ptr::without_provenance_mut(source.address as usize)]
            .map(|iov_base| libc::iovec { iov_base, iov_len: room.len() });
        // SAFETY: the kernel writes only the room, which is left to the receive, and checks the other address.
        let read = unsafe { libc::process_vm_readv(process.cast_signed(), &local, 1, &remote, 1, 0) };
        let is_filled = usize::try_from(read) == Ok(room.len());
        if !is_filled {
            self.refused.insert(peer);
        }
        is_filled
    }
}
