//! Partitioned sends and receives.
//!
//! The sender tells the receiver, once, how it cuts the data and a context for the two of them. These terms match
//! as messages do, on a companion of the communicator. Each partition then goes as a message on that context,
//! with its index as the tag, straight into its place in the receiver's buffer.

use candor_datatype::Buffer;
use candor_transport::Transport;

use super::receive::awaiting;
use super::{Address, Mode, Persistent};
use crate::comm::Channel;
use crate::engine::Core;
use crate::request::{Owner, Phase};
use crate::{Context, Engine, Error, Key, NOBODY, Pattern, Rank, Started, Status};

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

pub(crate) struct Partitioned {
    request: Key,
    own: Partitioning,
    agreement: Agreement,
    /// For each of the sender's partitions, whether this round has seen it made ready, or arrive.
    seen: Vec<bool>,
    /// How many of them have yet to leave, or arrive.
    left: usize,
}

impl Terms {
    const BYTES: usize = Context::BYTES + 4 + 8;

    /// The part of `data` that a partition covers.
    fn cut(self, data: &Buffer, partition: u32) -> Buffer {
        let each = self.len / self.partitions as usize;
        let start = data.len().min(partition as usize * each);
        data.slice(start, each.min(data.len() - start))
    }
}

impl<T: Transport> Engine<T> {
    /// Makes an inactive request. Those of one source, destination and tag pair up in the order of making.
    pub fn partitioned(&mut self, comm: Key, own: Partitioning, data: Buffer) -> Result<Key, Error> {
        let (len, desk) = (data.len(), self.core.comms.desk(comm)?);
        let id = self.core.partitioned.vacant_key();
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
        self.core.partitioned.insert(Partitioned { request, own, agreement, seen: Vec::new(), left: 0 });
        awaited.into_iter().for_each(|receive| self.core.post_part(receive));
        Ok(request)
    }

    /// How the program described a request, if that is partitioned.
    pub fn partitioning(&self, request: Key) -> Option<Partitioning> {
        Some(self.core.partitioned[self.partitioned_id(request)?].own)
    }

    /// What an active request has yet to do, in words, if it is partitioned.
    pub(crate) fn describe_partitioned(&self, request: Key) -> Option<String> {
        let Partitioned { own, agreement, seen, .. } =
            &self.core.partitioned[self.partitioned_id(request)?];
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

    fn partitioned_id(&self, request: Key) -> Option<PartitionedId> {
        if let (Persistent::Partitioned(id), _) = self.persistent_action(request)? { Some(id) } else { None }
    }

    /// Sends a partition of an active request, and says whether this round had yet to do so.
    pub fn ready(&mut self, request: Key, partition: u32) -> Result<bool, Error> {
        let id = self.partitioned_id(request).expect("it is partitioned");
        let Partitioned { own, agreement: Agreement::Reached(terms), seen, .. } =
            &mut self.core.partitioned[id]
        else {
            unreachable!("a sender has its terms")
        };
        if std::mem::replace(&mut seen[partition as usize], true) {
            return Ok(false);
        }
        let address = Address { comm: terms.line, channel: CHANNEL, dest: own.other, tag: partition };
        let data = terms.cut(&self.core.requests[request].data, partition);
        if self.send_for(Owner::Partitioned(id), address, data, Mode::Standard)? == Started::Done {
            self.core.part_done(id, Status::EMPTY);
        }
        Ok(true)
    }

    /// Whether all the data of one of a receive's own partitions is there. It is, unless the request is pending.
    pub fn has_arrived(&self, request: Key, partition: u32) -> bool {
        let transfer = &self.core.partitioned[self.partitioned_id(request).expect("it is partitioned")];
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
        let transfer = &mut self.partitioned[id];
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
        let data = request.data.clone();
        for partition in (0..terms.partitions).filter(|_| !own.sends) {
            match self.new_receive(id, terms.line, own.other, partition, terms.cut(&data, partition)) {
                Ok(receive) => self.post_part(receive),
                Err(error) => return self.fault = Some(error),
            }
        }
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

    /// Takes note that a partition has left or arrived, or that the terms have.
    pub(crate) fn part_done(&mut self, id: PartitionedId, status: Status) {
        let transfer = &mut self.partitioned[id];
        if let Agreement::Awaited(_, terms) = &transfer.agreement {
            let terms = terms.to_vec();
            return self.accept_terms(id, &terms).unwrap_or_else(|error| self.fault = Some(error));
        }
        if !transfer.own.sends {
            transfer.seen[status.tag as usize] = true;
        }
        transfer.left -= 1;
        if transfer.left == 0 {
            let request = transfer.request;
            self.complete(request);
        }
    }

    fn accept_terms(&mut self, id: PartitionedId, terms: &[u8]) -> Result<(), Error> {
        let (context, rest) = terms.split_first_chunk().expect("the room fits");
        let (partitions, len) = rest.split_first_chunk().expect("the room fits");
        let transfer = &mut self.partitioned[id];
        let (request, context) = (&self.requests[transfer.request], Context::decode(*context));
        transfer.agreement = Agreement::Reached(Terms {
            line: self.comms.find(context).map_or_else(|| self.comms.add_like(request.comm, context), Ok)?,
            partitions: u32::from_le_bytes(*partitions),
            len: usize::from_le_bytes(len.try_into().expect("the room fits")),
        });
        if request.phase == Phase::Open {
            self.start_partitioned(id);
        }
        Ok(())
    }

    pub(crate) fn retire_partitioned(&mut self, id: PartitionedId) {
        match self.partitioned.remove(id).agreement {
            // It stays posted, so that later requests pair up with the right senders.
            Agreement::Awaited(receive, _) => self.requests[receive].owner = Owner::Nobody,
            Agreement::Reached(terms) => self.release_comm(terms.line),
        }
    }
}
