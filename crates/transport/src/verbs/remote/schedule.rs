//! Cuts operations into work requests, and deals those out to a connection's lanes.
//!
//! Each piece goes to the lane with the fewest bytes under way, and a lane takes only a few pieces at once. So a
//! faster rail carries more, and packets never queue behind all of a long transfer.

use std::collections::VecDeque;
use std::ptr::with_exposed_provenance;
use std::sync::Arc;

use candor_datatype::Buffer;
use candor_ibverbs::{Action, Remote, Work};
use candor_settings::Settings;
use rustc_hash::FxHashMap;

use super::registry::Registration;
use super::staging::{SLOT_SIZE, Slot, Staging};
use crate::Peer;
use crate::remote::{Operation, RemoteAddress, Ticket};
use crate::verbs::rail::Rail;
use crate::verbs::{Counter, Counters};

/// How many of the longest pieces a lane may have under way.
const PIECES_PER_LANE: usize = 4;

/// The local bytes of an operation.
pub(super) struct Source {
    pub start: usize,
    pub registration: Arc<Registration>,
    /// If they are staged, the slot, and where its bytes go in the end.
    pub slot: Option<Slot>,
    pub result: Buffer,
}

pub(super) struct Task {
    pub ticket: Ticket,
    pub operation: Operation,
    pub source: Source,
    pub len: usize,
    pub remote: RemoteAddress,
}

struct Progress {
    task: Task,
    peer: Peer,
    /// How many bytes have been posted.
    posted: usize,
    /// How many work requests are under way.
    awaited: usize,
    /// The lane of the last piece, while the read that confirms it has yet to be posted.
    unconfirmed: Option<usize>,
}

impl Progress {
    fn is_all_posted(&self) -> bool {
        self.posted == self.task.len && self.unconfirmed.is_none()
    }
}

struct LaneLoad {
    rail: usize,
    peer_rail: usize,
    bytes: usize,
}

/// What is under way with one peer.
struct Queue {
    /// The tasks that are not all posted, oldest first.
    waiting: VecDeque<usize>,
    lanes: Vec<LaneLoad>,
    is_held_up: bool,
}

/// A work request.
pub(super) struct Piece {
    pub lane: usize,
    pub work: Work<'static>,
    /// Its task, its lane and its length.
    pub token: u64,
}

pub(super) struct Schedule {
    tasks: slab::Slab<Progress>,
    queues: FxHashMap<Peer, Queue>,
    held_up: Vec<Peer>,
    longest_piece: usize,
    longest_write: usize,
    is_iwarp: Vec<bool>,
}

impl Schedule {
    pub fn new(rails: &[Rail], settings: &Settings) -> Self {
        Self {
            tasks: slab::Slab::new(),
            queues: FxHashMap::default(),
            held_up: Vec::new(),
            longest_piece: rails
                .iter()
                .map(|rail| rail.port.max_message)
                .fold(settings.verbs_stripe_size, usize::min),
            longest_write: rails.iter().map(|rail| rail.sizes.outgoing).fold(usize::MAX, usize::min),
            is_iwarp: rails.iter().map(|rail| rail.device.is_iwarp()).collect(),
        }
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn knows(&self, peer: Peer) -> bool {
        self.queues.contains_key(&peer)
    }

    /// Gives the rail at each end of each of the peer's lanes.
    pub fn add_peer(&mut self, peer: Peer, rails: Vec<(usize, usize)>) {
        let lanes =
            rails.into_iter().map(|(rail, peer_rail)| LaneLoad { rail, peer_rail, bytes: 0 }).collect();
        self.queues.insert(peer, Queue { waiting: VecDeque::new(), lanes, is_held_up: false });
    }

    fn queue(&mut self, peer: Peer) -> &mut Queue {
        self.queues.get_mut(&peer).expect("the peer was added")
    }

    pub fn push(&mut self, peer: Peer, task: Task) {
        let id = self.tasks.insert(Progress { task, peer, posted: 0, awaited: 0, unconfirmed: None });
        self.queue(peer).waiting.push_back(id);
    }

    /// What is to be posted next, unless there is nothing or the lanes have enough.
    pub fn next_piece(&self, peer: Peer, staging: Option<&Staging>) -> Option<Piece> {
        let Queue { waiting, lanes, .. } = &self.queues[&peer];
        let id = *waiting.front()?;
        let Progress { task: Task { operation, source, len, remote, .. }, posted, unconfirmed, .. } =
            &self.tasks[id];
        let there = |lane: usize, offset| Remote {
            address: remote.plus(offset).address,
            key: remote.keys[lanes[lane].peer_rail],
        };
        let piece = |lane: usize, registration: &Registration, start, len: usize, action| {
            let local = registration.regions()[lanes[lane].rail].local(start, len);
            Piece { lane, work: Work { local, action }, token: (id << 32 | lane << 28 | len) as u64 }
        };
        if let Some(lane) = *unconfirmed {
            let staging = staging.expect("a write starts only once there are slots");
            let action = Action::Read(there(lane, posted - 1));
            return Some(piece(lane, &staging.registration, staging.address(Staging::WASTE), 1, action));
        }
        // What is short keeps to the first lane, and so atomics keep their order.
        let usable = if *len > SLOT_SIZE { lanes.len() } else { 1 };
        let lane = (0..usable).min_by_key(|&lane| lanes[lane].bytes)?;
        let action = match *operation {
            _ if lanes[lane].bytes >= PIECES_PER_LANE * self.longest_piece => return None,
            Operation::Read => Action::Read(there(lane, *posted)),
            Operation::Write => Action::Write(there(lane, *posted)),
            Operation::FetchAdd(term) => Action::FetchAdd(there(lane, 0), term),
            Operation::CompareSwap { expected, new } => {
                Action::CompareSwap { remote: there(lane, 0), expected, new }
            }
        };
        let most = if *operation == Operation::Write { self.longest_write } else { usize::MAX };
        let share = len
            .div_ceil(usable)
            .next_multiple_of(SLOT_SIZE)
            .min(self.longest_piece)
            .min(most)
            .min(len - posted);
        Some(piece(lane, &source.registration, with_exposed_provenance(source.start + posted), share, action))
    }

    pub fn note_posted(&mut self, peer: Peer, piece: &Piece, counters: &mut Counters) {
        let (queue, len) =
            (self.queues.get_mut(&peer).expect("the peer was added"), piece.work.local.len as usize);
        let has_several_lanes = queue.lanes.len() > 1;
        let (progress, lane) = (&mut self.tasks[queue.waiting[0]], &mut queue.lanes[piece.lane]);
        progress.awaited += 1;
        lane.bytes += len;
        if progress.unconfirmed.take().is_some() {
            counters.count(Counter::ConfirmedWrite);
        } else {
            progress.posted += len;
            // Over iWARP a write completes when it has left. Otherwise it has reached the other adapter, but only a
            // packet through that same one cannot overtake it on the way to memory. A read behind it settles both.
            let is_doubtful = self.is_iwarp[lane.rail] || has_several_lanes;
            progress.unconfirmed =
                Some(piece.lane).filter(|_| is_doubtful && progress.task.operation == Operation::Write);
            if piece.lane != 0 {
                counters.count(Counter::Stripe);
            }
        }
        if progress.is_all_posted() {
            queue.waiting.pop_front();
        }
    }

    /// Notes that no more can be posted to `peer` now.
    pub fn note_rest(&mut self, peer: Peer) {
        let queue = self.queue(peer);
        if !queue.waiting.is_empty() && !std::mem::replace(&mut queue.is_held_up, true) {
            self.held_up.push(peer);
        }
    }

    /// The peers that have pieces waiting.
    #[inline]
    pub fn take_held_up(&mut self) -> Vec<Peer> {
        let peers = std::mem::take(&mut self.held_up);
        peers.iter().for_each(|&peer| self.queue(peer).is_held_up = false);
        peers
    }

    /// Takes a piece's completion, and gives its task's ticket and source if it was the last.
    pub fn finish(&mut self, token: u64) -> Option<(Ticket, Source)> {
        let (id, lane, len) =
            (token as usize >> 32, token as usize >> 28 & 15, token as usize & ((1 << 28) - 1));
        let progress = &mut self.tasks[id];
        progress.awaited -= 1;
        let (peer, is_over) = (progress.peer, progress.awaited == 0 && progress.is_all_posted());
        self.queue(peer).lanes[lane].bytes -= len;
        is_over.then(|| self.tasks.remove(id).task).map(|task| (task.ticket, task.source))
    }
}
