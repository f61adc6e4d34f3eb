//! Partitioned sends and receives.
//!
//! The sender tells the receiver, once, how it cuts the data and a context for the two of them. These terms match
//! as messages do, on a companion of the communicator. Each run of partitions then goes as a message on that
//! context, with its first index as the tag, straight into its place in the receiver's buffer.

mod ready;

use std::ops::Range;

use candor_datatype::Buffer;
use candor_transport::{Peer, Transport};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::packet::Envelope;
use super::receive::awaiting;
use super::{Address, Mode, Persistent};
use crate::comm::{Channel, Comms};
use crate::engine::Core;
use crate::request::{Owner, Phase};
use crate::{ANY, Context, Engine, Error, Key, NOBODY, Outcome, Pattern, Rank, Status};

pub(crate) type PartitionedId = usize;

/// Its sends are never copied to let them complete.
const CHANNEL: Channel = Channel::Collective;

/// One end of a partitioned transfer, as the program describes it.
#[derive(Clone, Copy, Debug)]
pub struct Partitioning {
    /// Whether this end sends.
    pub sends: bool,
    /// The other end, which may be [`NOBODY`].
    pub other: Rank,
    /// The tag.
    pub tag: u32,
    /// Into how many equal parts this end cuts its buffer.
    pub partitions: u32,
}

/// What the sender decides.
#[derive(Clone, Copy)]
struct Terms {
    /// The communicator of this transfer alone.
    line: Key,
    partitions: u32,
    len: usize,
}

enum Agreement {
    /// This request receives the terms into this buffer.
    Awaited(Key, Buffer),
    Reached(Terms),
}

/// A process's partitioned transfers.
#[derive(Default)]
pub(crate) struct Partitions {
    all: slab::Slab<Partitioned>,
    /// The receives, by the context of their line.
    receives: FxHashMap<Context, PartitionedId>,
    /// The sends that may have a run waiting.
    waiting: Vec<PartitionedId>,
}

impl Partitions {
    #[inline(always)]
    pub fn have_work(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The senders that may have partitions ready for this process, and waiting.
    pub fn awaited(&self, comms: &Comms) -> impl Iterator<Item = Peer> {
        let receives = self.receives.values().map(|&id| &self.all[id]);
        receives.filter(|transfer| transfer.left > 0).filter_map(|transfer| transfer.peer(comms))
    }
}

struct Partitioned {
    request: Key,
    own: Partitioning,
    agreement: Agreement,
    /// For each of the sender's partitions, whether this round has seen it made ready, or arrive.
    seen: Vec<bool>,
    /// How many of them are in no message yet.
    left: usize,
    /// Those of a send that are ready and in no message.
    run: Range<u32>,
    /// How many of them may wait for their neighbours.
    most_waiting: usize,
    /// Whether it is among those [waiting](Partitions::waiting).
    is_listed: bool,
    /// How many messages are under way.
    messages: usize,
}

impl Partitioned {
    fn peer(&self, comms: &Comms) -> Option<Peer> {
        (self.own.other != NOBODY).then(|| comms.all[self.terms().line].remote().peer(self.own.other))
    }

    fn terms(&self) -> Terms {
        let Agreement::Reached(terms) = self.agreement else {
            unreachable!("data moves only on agreed terms")
        };
        terms
    }
}

impl Terms {
    const BYTES: usize = Context::BYTES + 4 + 8;

    /// An empty partition travels as one byte, so that the length of a message tells how many it has.
    fn partition_len(self) -> usize {
        self.len.checked_div(self.partitions as usize).unwrap_or(0).max(1)
    }

    /// The part of `data` that a run of partitions covers.
    fn cut(self, data: &Buffer, run: Range<u32>) -> Buffer {
        if self.len == 0 {
            return Buffer::holding(&SmallVec::<[u8; 64]>::from_elem(0, run.len()));
        }
        let [start, end] =
            [run.start, run.end].map(|index| data.len().min(index as usize * self.partition_len()));
        data.slice(start, end - start)
    }

    /// The run in a message of `len` bytes.
    fn run(self, first: u32, len: usize) -> Range<u32> {
        first..first + (len / self.partition_len()) as u32
    }
}

impl<T: Transport> Engine<T> {
    /// Makes an inactive request. Those of one source, destination and tag pair up in the order of making.
    pub fn partitioned(&mut self, comm: Key, own: Partitioning, data: Buffer) -> Result<Key, Error> {
        let (len, desk) = (data.len(), self.core.comms.desk(comm)?);
        let id = self.core.partitions.all.vacant_key();
        let request = self.persistent(comm, Persistent::Partitioned(id), data)?;
        let agreement = if own.sends || own.other == NOBODY {
            let context = self.new_context();
            let terms = [&context.encode()[..], &own.partitions.to_le_bytes(), &len.to_le_bytes()].concat();
            let address = Address { comm: desk, channel: CHANNEL, dest: own.other, tag: own.tag };
            let _ = self.send_for(Owner::Nobody, address, Buffer::holding(&terms), Mode::Standard)?;
            let line = self.core.comms.add_like(comm, context)?;
            let model = &self.core.comms.all[comm];
            // A process has one communicator for a context, so a send to itself holds it for the receive too.
            if own.other == model.rank() && model.inter().is_none() {
                self.core.comms.retain(line);
            }
            Agreement::Reached(Terms { line, partitions: own.partitions, len })
        } else {
            let room = Buffer::scratch(Terms::BYTES);
            Agreement::Awaited(self.core.new_receive(id, desk, own.other, own.tag, room.clone())?, room)
        };
        let awaited = if let Agreement::Awaited(receive, _) = agreement { Some(receive) } else { None };
        let most_waiting = match agreement {
            Agreement::Reached(terms) if own.sends => self.most_waiting(terms, own.other),
            _ => 0,
        };
        self.core.partitions.all.insert(Partitioned {
            request,
            own,
            agreement,
            seen: Vec::new(),
            left: 0,
            run: 0..0,
            most_waiting,
            is_listed: false,
            messages: 0,
        });
        awaited.into_iter().for_each(|receive| self.core.post_part(receive));
        Ok(request)
    }

    /// How the program described a request, if that is partitioned.
    pub fn partitioning(&self, request: Key) -> Option<Partitioning> {
        Some(self.core.partitions.all[self.partitioned_id(request)?].own)
    }

    /// What an active request has yet to do, in words, if it is partitioned.
    pub(crate) fn describe_partitioned(&self, request: Key) -> Option<String> {
        let Partitioned { own, agreement, seen, .. } =
            &self.core.partitions.all[self.partitioned_id(request)?];
        let (peer, tag, missing) = (own.other, own.tag, seen.iter().filter(|&&is_seen| !is_seen).count());
        let state = match agreement {
            Agreement::Awaited(..) => "that no MPI_Psend_init has matched".into(),
            Agreement::Reached(_) if own.sends => {
                format!("with {missing} of {} partitions not given to MPI_Pready", seen.len())
            }
            Agreement::Reached(_) => format!("with {missing} of {} partitions yet to arrive", seen.len()),
        };
        Some(format!(
            "a partitioned {} rank {peer} (tag {tag}) {state}",
            if own.sends { "send to" } else { "receive from" }
        ))
    }

    #[inline(always)]
    fn partitioned_id(&self, request: Key) -> Option<PartitionedId> {
        if let (Persistent::Partitioned(id), _) = self.persistent_action(request)? { Some(id) } else { None }
    }

    /// Whether all the data of one of a receive's own partitions is there. It is, unless the request is pending.
    pub fn has_arrived(&self, request: Key, partition: u32) -> bool {
        let transfer = &self.core.partitions.all[self.partitioned_id(request).expect("it is partitioned")];
        let len = self.core.requests[request].data.len();
        self.is_settled(request)
            || matches!(transfer.agreement, Agreement::Reached(terms) if terms.len == len && {
                let (index, sent, own) = (partition as usize, transfer.seen.len(), transfer.own.partitions as usize);
                !transfer.seen[index * sent / own..((index + 1) * sent).div_ceil(own)].contains(&false)
            })
    }
}

impl Core {
    /// Starts a round, or what of it can be started before the terms have come.
    pub(super) fn start_partitioned(&mut self, id: PartitionedId) {
        let transfer = &mut self.partitions.all[id];
        let (key, own) = (transfer.request, transfer.own);
        let request = &mut self.requests[key];
        request.phase = Phase::Open;
        let Agreement::Reached(terms) = transfer.agreement else { return };
        request.status = match own {
            Partitioning { sends: true, .. } => Status::EMPTY,
            Partitioning { other: NOBODY, .. } => return self.complete_with(key, Status::FROM_NOBODY),
            _ => Status::of_message(own.other, own.tag, terms.len, request.data.len()),
        };
        transfer.left = terms.partitions as usize;
        transfer.seen.clear();
        transfer.seen.resize(transfer.left, false);
        if terms.partitions == 0 {
            return self.complete(key);
        }
        // What came before the round began.
        while !own.sends && self.partitions.all[id].left > 0 {
            let unexpected = &mut self.comms.all[terms.line].channels[CHANNEL as usize].unexpected;
            let Some(message) = unexpected.take(Pattern { source: own.other, tag: ANY }) else { return };
            let Status { tag, len, .. } = self.status_of(message);
            let Some(receive) = self.receive_run(id, tag, len) else { return };
            self.deliver(message, receive);
            // A request that was freed has gone with its last partition.
            if !self.partitions.all.contains(id) {
                return;
            }
        }
    }

    /// The receive for a message that matches none, if it has partitions that a round still lacks.
    #[inline(always)]
    pub(super) fn receive_partitions(&mut self, envelope: Envelope, len: usize) -> Option<Key> {
        let &id = self.partitions.receives.get(&envelope.context)?;
        (self.partitions.all[id].left > 0).then(|| self.receive_run(id, envelope.pattern.tag, len))?
    }

    #[inline(never)]
    fn receive_run(&mut self, id: PartitionedId, first: u32, len: usize) -> Option<Key> {
        let transfer = &mut self.partitions.all[id];
        let (terms, source) = (transfer.terms(), transfer.own.other);
        let run = terms.run(first, len);
        (transfer.left, transfer.messages) = (transfer.left - run.len(), transfer.messages + 1);
        let room = terms.cut(&self.requests[transfer.request].data, run);
        self.new_receive(id, terms.line, source, first, room)
            .inspect_err(|&error| self.fault = Some(error))
            .ok()
    }

    fn new_receive(
        &mut self,
        id: PartitionedId,
        comm: Key,
        source: Rank,
        tag: u32,
        room: Buffer,
    ) -> Result<Key, Error> {
        self.new_request(comm, Owner::Partitioned(id), Phase::Posted, awaiting(Pattern { source, tag }), room)
    }

    fn post_part(&mut self, receive: Key) {
        let request = &self.requests[receive];
        let pattern = Pattern { source: request.status.source, tag: request.status.tag };
        let queues = &mut self.comms.all[request.comm].channels[CHANNEL as usize];
        match queues.unexpected.take(pattern) {
            None => queues.posted.push(pattern, receive),
            Some(message) => self.deliver(message, receive),
        }
    }

    /// Takes note that a run of partitions has left or arrived, or that the terms have.
    pub(crate) fn part_done(&mut self, id: PartitionedId, status: Status) {
        let transfer = &mut self.partitions.all[id];
        if let Agreement::Awaited(_, terms) = &transfer.agreement {
            let terms = terms.to_vec();
            return self.accept_terms(id, &terms).unwrap_or_else(|error| self.fault = Some(error));
        }
        if !transfer.own.sends {
            let sent = if let Outcome::WrongLength(sent) = status.outcome { sent } else { status.len };
            let run = transfer.terms().run(status.tag, sent);
            transfer.seen[run.start as usize..run.end as usize].fill(true);
        }
        transfer.messages -= 1;
        if transfer.left == 0 && transfer.messages == 0 {
            let request = transfer.request;
            self.complete(request);
        }
    }

    fn accept_terms(&mut self, id: PartitionedId, terms: &[u8]) -> Result<(), Error> {
        let (context, rest) = terms.split_first_chunk().expect("the room fits");
        let (partitions, len) = rest.split_first_chunk().expect("the room fits");
        let transfer = &mut self.partitions.all[id];
        let (request, context) = (&self.requests[transfer.request], Context::decode(*context));
        transfer.agreement = Agreement::Reached(Terms {
            line: self.comms.find(context).map_or_else(|| self.comms.add_like(request.comm, context), Ok)?,
            partitions: u32::from_le_bytes(*partitions),
            len: usize::from_le_bytes(len.try_into().expect("the room fits")),
        });
        self.partitions.receives.insert(context, id);
        if request.phase == Phase::Open {
            self.start_partitioned(id);
        }
        Ok(())
    }

    pub(crate) fn retire_partitioned(&mut self, id: PartitionedId) {
        let Partitioned { own, agreement, is_listed, .. } = self.partitions.all.remove(id);
        if is_listed {
            self.partitions.waiting.retain(|&other| other != id);
        }
        match agreement {
            // It stays posted, so that later requests pair up with the right senders.
            Agreement::Awaited(receive, _) => self.requests[receive].owner = Owner::Nobody,
            Agreement::Reached(terms) => {
                if !own.sends {
                    self.partitions.receives.remove(&self.comms.all[terms.line].context);
                }
                self.release_comm(terms.line);
            }
        }
    }
}
