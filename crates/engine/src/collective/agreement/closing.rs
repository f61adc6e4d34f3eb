//! The job's last collective, which finds the disagreements that left nobody waiting.
//!
//! It is one sum of 32 bytes, in which the members of each communicator cancel out if their ledgers are alike.
//! Only if they do not are the ledgers sent to rank 0, which compares them.

use candor_datatype::{Buffer, Kernel, Op, Predefined};
use candor_transport::Transport;

use super::account::{Account, audit};
use super::{Dispute, Ledger, Topic, mix};
use crate::collective::entering::BACKGROUND;
use crate::collective::route::Requester;
use crate::collective::{Blocks, Collective, Manner, Name, Reduction, Routine, Waiting};
use crate::engine::Core;
use crate::{Context, Engine, Error, Key, Started, WORLD};

/// One rank's share of sums that are zero in a job whose ranks agree.
#[derive(Clone, Copy, Default)]
pub(super) struct Balance {
    calls: u64,
    /// Skipped empty calls, and the order of blocking and nonblocking ones.
    harmless: u64,
    unpaired: u64,
}

impl Balance {
    pub fn add(&mut self, ledger: &Ledger) {
        if !ledger.is_within_job {
            return;
        }
        let share = if ledger.rank == 0 { 1_u64.wrapping_sub(ledger.size.into()) } else { 1 };
        let weight = share.wrapping_mul(mix(mix(1, ledger.context.creator), ledger.context.number) << 1 | 1);
        self.calls = self.calls.wrapping_add(weight.wrapping_mul(ledger.history));
        self.harmless = self.harmless.wrapping_add(weight.wrapping_mul(ledger.empties ^ ledger.order));
        self.unpaired = self.unpaired.wrapping_add(ledger.unpaired);
    }
}

/// The collectives of `MPI_Finalize`. No rank ends the first before all have started it.
pub struct Closing {
    comm: Key,
    stage: Stage,
    /// What the ranks disagreed on. Only rank 0 learns it.
    pub finding: Option<Dispute>,
    /// Whether this is the lowest rank that had a [harmless](Topic::Harmless) dispute, and so gives the warning.
    pub warns: bool,
    /// Whether no rank has abstained, so that none goes on with MPI.
    pub is_final: bool,
}

/// What was last started.
enum Stage {
    Nothing { abstains: bool },
    Sums(Buffer),
    Spokesman(Buffer),
    Lengths { own: Buffer, heads: Buffer },
    Accounts { accounts: Vec<Buffer>, any_forgot: bool },
    Farewell,
}

/// Counts the ranks with a warning, in the word whose low half counts those that abstain.
const WARNING: u64 = 1 << 32;

fn holding(words: &[u64]) -> Buffer {
    Buffer::holding(&words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())
}

fn allreduce(words: &Buffer, op: Op) -> Collective {
    let kernel = Kernel::find(op, Predefined::Uint64).expect("it applies to integers");
    Collective::Allreduce {
        send: words.clone(),
        receive: words.clone(),
        reduction: Reduction::BuiltIn(kernel),
    }
}

fn words(buffer: &Buffer) -> Vec<u64> {
    buffer.to_vec().as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect()
}

impl Closing {
    /// With `abstains`, nothing is compared: this process may go on with collectives after the job's last.
    pub fn new<T: Transport>(engine: &mut Engine<T>, abstains: bool) -> Result<Self, Error> {
        // A context of its own, so that no stray collective of the program's can match it or break it.
        let comm = engine.core.private_comm(WORLD, 0)?;
        Ok(Self { comm, stage: Stage::Nothing { abstains }, finding: None, warns: false, is_final: false })
    }

    /// Starts the next collective, if there is one. The last must be complete.
    pub fn advance<T: Transport>(&mut self, engine: &mut Engine<T>) -> Result<Option<Started>, Error> {
        let Some(collective) = self.next(&mut engine.core) else { return Ok(None) };
        let name = Name(Routine::Finalize, Manner::Blocking);
        let waiting = Waiting::Now(&mut || false);
        engine.start_for(Requester::New(WORLD), self.comm, name, &mut { collective }, waiting).map(Some)
    }

    fn next(&mut self, core: &mut Core) -> Option<Collective> {
        let (rank, size) = (core.comms.all[self.comm].rank(), core.comms.all[self.comm].size());
        let gather = |send, blocks| Collective::Gather {
            send,
            receive: (rank == 0).then_some(blocks),
            root: 0,
            even: false,
        };
        let agreement = &core.operations.agreement;
        let collective;
        (self.stage, collective) = match &self.stage {
            Stage::Nothing { abstains } => {
                let mut balance = agreement.balance;
                core.comms.all.iter().for_each(|(_, comm)| balance.add(&comm.collectives.ledger));
                // A program that has been told of a disagreement, and chose to go on, is not told again.
                let abstains = *abstains || agreement.disputes.has_failed;
                let votes = u64::from(abstains) + WARNING * u64::from(agreement.disputes.has_warning);
                let sums = holding(&[votes, balance.calls, balance.unpaired, balance.harmless]);
                (Stage::Sums(sums.clone()), allreduce(&sums, Op::Sum))
            }
            Stage::Sums(sums) => {
                let sums = words(sums);
                let (warnings, abstentions) = (sums[0] / WARNING, sums[0] % WARNING);
                self.is_final = abstentions == 0;
                let finding = match (abstentions, sums[1], sums[2], sums[3]) {
                    (0, 1.., _, _) => unnamed(Topic::Call, "one of its collectives"),
                    (0, 0, 1.., _) => unnamed(Topic::Length, "whether a block of an all-to-all is empty"),
                    _ if warnings > 0 => {
                        let lowest =
                            holding(&[if agreement.disputes.has_warning { rank } else { size }.into()]);
                        self.stage = Stage::Spokesman(lowest.clone());
                        return Some(allreduce(&lowest, Op::Min));
                    }
                    (0, 0, 0, 1..) => {
                        unnamed(Topic::Harmless, "a collective of 0 bytes, or the order of a nonblocking one")
                    }
                    _ => return None,
                };
                self.finding = (rank == 0).then_some(finding);
                let has_forgotten = agreement.has_forgotten;
                let own = Buffer::holding(&Account::encode_all(core, self.comm));
                let head = holding(&[own.len() as u64, has_forgotten.into()]);
                let heads = Buffer::scratch(if rank == 0 { head.len() * size as usize } else { 0 });
                let blocks = Blocks::Even { buffer: heads.clone(), len: head.len() };
                (Stage::Lengths { own, heads }, gather(head, blocks))
            }
            Stage::Spokesman(lowest) => {
                self.warns = words(lowest) == [u64::from(rank)];
                return None;
            }
            Stage::Lengths { own, heads } => {
                let heads = words(heads);
                let accounts: Vec<_> =
                    heads.chunks(2).map(|head| Buffer::scratch(head[0] as usize)).collect();
                let any_forgot = heads.chunks(2).any(|head| head[1] != 0);
                let collective = gather(own.clone(), Blocks::Uneven(accounts.clone()));
                (Stage::Accounts { accounts, any_forgot }, collective)
            }
            Stage::Accounts { accounts, any_forgot } => {
                let accounts =
                    accounts.iter().flat_map(|bytes| Account::decode_all(&bytes.to_vec())).collect();
                let world = core.comms.all[WORLD].context;
                let world = [world, Context::named((world, BACKGROUND))];
                self.finding = self
                    .finding
                    .take()
                    .map(|vague| audit(accounts, vague.topic, world, *any_forgot).unwrap_or(vague));
                (Stage::Farewell, Collective::Barrier)
            }
            Stage::Farewell => return None,
        };
        Some(collective)
    }
}

/// For when the ledgers no longer show it.
fn unnamed(topic: Topic, text: &str) -> Dispute {
    Dispute { topic, comm: Some("some communicator".into()), text: text.into() }
}
