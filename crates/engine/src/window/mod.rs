//! One-sided communication.
//!
//! A window's *neighbours* are the members on this host that share its `control` words, this process among them.
//! Those hold each one's lock and keep its updates atomic. An access to memory that is mapped here is loads, stores
//! and CPU atomics (`update`). Any other travels on the `link` to its target, whose engine does the same to its own
//! memory (`target`). Where the transport has remote memory, the adapter takes the target's place for some accesses
//! (`offload`).

mod access;
mod at_once;
mod control;
mod epoch;
mod link;
mod lock;
mod memory;
mod offload;
mod origin;
mod packet;
mod synchronize;
mod target;
mod update;
mod wait;

use candor_transport::remote::Exposure;
use candor_transport::{Peer, Transport};
use rustc_hash::{FxHashMap, FxHashSet};

pub use access::{Access, Action, Call, Outside, WindowError};
pub use at_once::Spot;
pub use control::Controls;
pub use lock::LockType;
pub use memory::{Neighbour, Reach, Shape};
pub(crate) use offload::Offloaded;
pub use origin::Issued;
pub(crate) use packet::KINDS;
pub use wait::{Completion, Need, WindowWait};

use crate::{Awaited, Context, Engine, Error, Group, Key, Rank, Slab};
use epoch::Epoch;
use link::Links;
use lock::Claim;
use memory::{Memory, Standing};
use offload::Pass;
use origin::Target;

/// Names a window on all its members, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct WindowId(u64);

impl WindowId {
    /// Those that one job makes all differ, and each job's start at a scrambled number of their own.
    fn of(Context { creator, number }: Context) -> Self {
        let (job, rank) = (creator >> 32, creator & u64::from(u32::MAX));
        Self(job.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(rank << 40).wrapping_add(number))
    }
}

/// This process's share of a window.
pub struct Window {
    id: WindowId,
    comm: Key,
    group: Group,
    /// This process's memory, once an origin has asked for a pass. It goes before the memory does.
    exposure: Option<Exposure>,
    /// The ranks that have been asked for a pass, and what they have answered.
    passes: FxHashMap<Rank, Option<Pass>>,
    memory: Memory,
    epoch: Epoch,
    /// The ranks that the access epoch has sent to, and those that it has locked or started but are no neighbours.
    targets: FxHashMap<Rank, Target>,
    /// Those who have posted, and are not started yet.
    posted: FxHashSet<Peer>,
    /// Whether an exposure epoch is open, and those who have yet to complete.
    is_exposed: bool,
    exposed_to: FxHashSet<Peer>,
    /// Who waits here for a neighbour's lock, oldest first.
    claims: Vec<Claim>,
    /// The first access that a target has refused, until the program is told.
    refused: Option<Outside>,
}

impl Window {
    /// The communicator that is the window's own.
    pub fn comm(&self) -> Key {
        self.comm
    }

    /// The members.
    #[inline(always)]
    pub fn group(&self) -> &Group {
        &self.group
    }

    /// The lowest rank that gives any bytes, or else the first.
    pub fn first_with_memory(&self) -> Rank {
        let neighbour = self.memory.parts.iter().map(|part| &part.neighbour).find(|it| !it.memory.is_empty());
        self.memory.first_known_with_memory().or(neighbour.map(|it| it.rank)).unwrap_or(0)
    }

    /// The member `rank`, if its memory is mapped here.
    pub fn neighbour(&self, rank: Rank) -> Option<&Neighbour> {
        Some(&self.memory.parts[self.memory.find_mapped(rank)?].neighbour)
    }

    /// Makes `len` bytes at `address` part of a dynamic window.
    pub fn attach(&mut self, address: isize, len: usize) -> Result<(), WindowError> {
        self.memory.regions.as_mut().ok_or(WindowError::NotDynamic)?.attach(address, len)
    }

    /// Undoes [`Window::attach`].
    pub fn detach(&mut self, address: isize) -> Result<(), WindowError> {
        self.memory.regions.as_mut().ok_or(WindowError::NotDynamic)?.detach(address)
    }
}

/// Every window of this process, and its links to their members.
#[derive(Default)]
pub(crate) struct Windows {
    all: Slab<Window>,
    by_id: FxHashMap<WindowId, Key>,
    /// The one that was last accessed, which is likely to be the next.
    recent: Option<(WindowId, Key)>,
    links: Links,
    /// Who has asked for a pass, and to which window. Their links are listed.
    pass_requests: Vec<(Peer, Key)>,
}

impl Windows {
    #[inline(always)]
    fn find(&mut self, id: WindowId) -> Option<Key> {
        if self.recent.is_none_or(|(recent, _)| recent != id) {
            self.recent = self.by_id.get(&id).map(|&key| (id, key));
        }
        self.recent.map(|(_, key)| key)
    }

    /// Whether packets wait to be sent.
    #[inline(always)]
    pub fn have_work(&self) -> bool {
        self.links.have_work()
    }

    /// Adds the peers whose engines must move for an access to finish or a lock to be granted.
    pub fn awaited(&self, awaited: &mut Vec<Awaited>) {
        let lock_owners = self.all.iter().flat_map(|(_, window)| {
            let far = window.targets.iter().filter(|(_, target)| target.awaits_lock).map(|(&rank, _)| rank);
            let near = window.memory.parts.iter().filter(|part| part.standing == Standing::Queued);
            far.chain(near.map(|part| part.neighbour.rank)).map(|rank| window.group.peer(rank))
        });
        awaited.extend(
            self.links.awaited().chain(lock_owners).map(|peer| Awaited { peer, in_background: true }),
        );
    }
}

impl<T: Transport> Engine<T> {
    /// Makes a window that has `comm` to itself. No member may use it until all have made it.
    pub fn add_window(&mut self, comm: Key, reach: Reach) -> Result<Key, Error> {
        let members = &self.core.comms.all[comm];
        let id = WindowId::of(members.context);
        let window = Window {
            id,
            comm,
            group: members.local().clone(),
            exposure: None,
            passes: FxHashMap::default(),
            memory: Memory::new(members.rank(), members.size() as usize, reach),
            epoch: Epoch::None,
            targets: FxHashMap::default(),
            posted: FxHashSet::default(),
            is_exposed: false,
            exposed_to: FxHashSet::default(),
            claims: Vec::new(),
            refused: None,
        };
        let key = self.core.windows.all.insert(window).ok_or(Error::TooMany("windows"))?;
        self.core.windows.by_id.insert(id, key);
        Ok(key)
    }

    /// Forgets a window, but not its communicator, once every member has closed its epochs.
    pub fn remove_window(&mut self, key: Key) {
        let window = self.core.windows.all.remove(key).expect("the window is live");
        self.core.windows.by_id.remove(&window.id);
        self.core.windows.recent = None;
    }

    /// The window, unless it has been removed.
    #[inline(always)]
    pub fn window(&self, key: Key) -> Option<&Window> {
        self.core.windows.all.get(key)
    }

    /// The window, unless it has been removed.
    #[inline(always)]
    pub fn window_mut(&mut self, key: Key) -> Option<&mut Window> {
        self.core.windows.all.get_mut(key)
    }
}
