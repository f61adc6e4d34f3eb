//! A file that some ranks have opened together.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

use candor_datatype::Buffer;

use crate::memory::Window;
use crate::{Aggregators, Hints, Region, Result, Storage, Team, agree, gather_all};

/// What the access mode allows and asks for.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "they are the standard's MPI_MODE_ flags")]
pub struct Mode {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub delete_on_close: bool,
}

/// Which way data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file.
    Read,
    /// To the file.
    Write,
}

/// One rank's read or write.
pub struct Access {
    /// Which way.
    pub direction: Direction,
    /// Where in the file.
    pub region: Region,
    /// As many bytes in memory, in the file's representation.
    pub data: Buffer,
    /// The file's hints.
    pub hints: Hints,
    /// Whether others must see all of it or none.
    pub is_atomic: bool,
}

/// One rank's share of an open file.
pub struct File {
    /// Its descriptor.
    pub storage: Storage,
    /// How it was opened.
    pub mode: Mode,
    pub(crate) aggregators: Aggregators,
    /// Kept between accesses, since new memory costs a fault for each page.
    spare: Mutex<Window>,
}

fn this_host() -> usize {
    let mut hasher = DefaultHasher::new();
    rustix::system::uname().nodename().hash(&mut hasher);
    hasher.finish() as usize
}

impl File {
    /// Opens a file on every rank, or on none.
    pub async fn open(team: &impl Team, name: &[u8], mode: Mode, hints: &Hints) -> Result<Self> {
        // Only one rank creates it. The others then fail if their host does not see it, and make no file of their own.
        let open = |mode| Storage::open(name, mode, hints.permissions);
        let first = agree(team, (team.rank() == 0).then(|| open(mode)).transpose()).await?;
        let storage = agree(team, first.map_or_else(|| open(Mode { create: false, ..mode }), Ok)).await?;
        let aggregators = Aggregators::new(gather_all(team, [this_host()]).await?.into_iter().flatten());
        Ok(Self { storage, mode, aggregators, spare: Mutex::default() })
    }

    /// Waits until every rank has finished with the file, and deletes it if its mode says so.
    pub async fn close(&self, team: &impl Team) -> Result<()> {
        let flushed = agree(team, self.storage.flush()).await;
        if self.mode.delete_on_close {
            agree(team, if team.rank() == 0 { self.storage.delete() } else { Ok(()) }).await?;
        }
        flushed
    }

    /// Every hint in effect, with its value.
    pub fn describe(&self, hints: &Hints) -> Vec<(&'static str, String)> {
        hints.entries(&self.aggregators)
    }

    /// Exchanges the spare window for another.
    pub(crate) fn swap_window(&self, window: Window) -> Window {
        std::mem::replace(&mut self.spare.lock().expect("a panic ends the process"), window)
    }
}
