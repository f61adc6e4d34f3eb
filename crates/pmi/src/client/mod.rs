//! A rank's view of its job, which is alike under every launcher.

mod pmix;
mod socket;
#[cfg(test)]
mod tests;

use std::time::Duration;

use rustix::fs::FileType;

use crate::environment::Launcher;
use crate::{Credentials, Error, Layout, credentials, layout, value, wire};

/// The key under which a rank gives its host's name, when the launcher does not say where ranks are.
const HOST_KEY: &str = "candor-host";

/// One protocol's way to a launcher. Keys and values are short words.
trait Link: Send {
    /// This process's rank, and the number of ranks.
    fn place(&self) -> (u32, u32);
    /// The job's identity, if the launcher is Candor's and so has drawn its credentials.
    fn identity(&self) -> Option<u64>;
    fn earlier_programs(&self) -> u64 {
        0
    }
    fn layout(&mut self) -> Result<Option<Layout>, Error>;
    fn appnum(&mut self) -> Result<Option<usize>, Error>;
    fn universe_size(&mut self) -> Result<Option<usize>, Error>;
    fn put(&mut self, key: &str, word: &str) -> Result<(), Error>;
    fn fence(&mut self) -> Result<(), Error>;
    fn get(&mut self, rank: u32, key: &str) -> Result<Option<String>, Error>;
    fn abort(&self, code: i32);
    fn finalize(&mut self) -> Result<(), Error>;
}

/// A blocking connection to the launcher.
///
/// Joining Candor's own launcher costs two round trips; whatever else it knows is asked for only on demand.
pub struct Client {
    link: Box<dyn Link>,
    has_fenced: bool,
}

impl Client {
    /// Joins the job that the environment describes, or gives `None` if the process is a job by itself.
    ///
    /// Call it once in a process: the client takes over the descriptor that `PMI_FD` names.
    pub fn from_env() -> Result<Option<Self>, Error> {
        match Launcher::read(|name| std::env::var(name).ok())? {
            Launcher::Absent => Ok(None),
            Launcher::Socket(launcher) => socket::Link::open(&launcher).map(Self::new).map(Some),
            Launcher::Pmix { is_needed: true } => pmix::Link::open().map(Self::new).map(Some),
            Launcher::Pmix { is_needed: false } => Ok(pmix::Link::open().map(Self::new).ok()),
        }
    }

    fn new(link: impl Link + 'static) -> Self {
        Self { link: Box::new(link), has_fenced: false }
    }

    /// This process's rank in the job.
    pub fn rank(&self) -> u32 {
        self.link.place().0
    }

    /// The number of ranks in the job.
    pub fn size(&self) -> u32 {
        self.link.place().1
    }

    /// Asks which of the job's programs this rank runs; `None` if the launcher does not say.
    pub fn appnum(&mut self) -> Result<Option<usize>, Error> {
        self.link.appnum()
    }

    /// Asks how many processes could usefully run; `None` if the launcher does not say.
    pub fn universe_size(&mut self) -> Result<Option<usize>, Error> {
        self.link.universe_size()
    }

    /// A number that all ranks get and that no outsider can foresee. Every rank must call this, once.
    ///
    /// Other launchers' job names can be foreseen, and may recur. Under them rank 0 draws the job's
    /// credentials, and all ranks wait for that.
    pub fn agree_on_identity(&mut self) -> Result<u64, Error> {
        if let Some(identity) = self.link.identity() {
            return Ok(identity);
        }
        if self.rank() == 0 {
            self.put(credentials::KEY, &Credentials::random()?.to_bytes())?;
        }
        self.fence()?;
        Ok(self.credentials()?.identity())
    }

    /// How many MPI programs have run as this rank with the same identity, one after another under a wrapper.
    pub fn earlier_programs(&self) -> u64 {
        self.link.earlier_programs()
    }

    /// Whether the launcher is Candor's.
    pub fn is_under_candor(&self) -> bool {
        self.link.identity().is_some()
    }

    /// Asks for the job's credentials, once its identity is agreed on.
    pub fn credentials(&mut self) -> Result<Credentials, Error> {
        let bytes = self.get(0, credentials::KEY)?.try_into();
        bytes.map(Credentials::from_bytes).map_err(|_| wire::unexpected(credentials::KEY))
    }

    /// Finds out where the ranks are. Every rank must call this, once.
    pub fn layout(&mut self) -> Result<Layout, Error> {
        let size = self.size();
        if size == 1 {
            return Ok(Layout::one_host(size));
        }
        if let Some(layout) = self.link.layout()? {
            return Ok(layout);
        }
        if self.link.identity().is_none() {
            self.compare_host_names()?;
        }
        let text = String::from_utf8_lossy(&self.get(0, layout::KEY)?).into_owned();
        Layout::parse(&text, size).ok_or_else(|| wire::unexpected(&text))
    }

    /// Has rank 0 publish the layout, as Candor's launcher does with one that is too long for a word.
    fn compare_host_names(&mut self) -> Result<(), Error> {
        self.put(HOST_KEY, rustix::system::uname().nodename().to_bytes())?;
        self.fence()?;
        if self.rank() == 0 {
            let names =
                (0..self.size()).map(|rank| self.get(rank, HOST_KEY)).collect::<Result<Vec<_>, _>>()?;
            self.put(layout::KEY, Layout::from_hosts(names).to_string().as_bytes())?;
        }
        self.fence()
    }

    /// Publishes a value, which all ranks can get after the next fence. A rank uses a key once.
    pub fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        value::split(key, self.rank(), value).try_for_each(|(key, word)| self.link.put(&key, &word))
    }

    /// Waits until every rank has called this.
    pub fn fence(&mut self) -> Result<(), Error> {
        self.has_fenced = true;
        self.link.fence()
    }

    /// Waits until every rank has joined, unless an earlier fence has shown that.
    pub fn meet(&mut self) -> Result<(), Error> {
        if self.has_fenced { Ok(()) } else { self.fence() }
    }

    /// The value that `rank` put before the last fence. A missing key is an error.
    pub fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>, Error> {
        let missing = || Error::Missing { rank, key: key.into() };
        value::join(key, rank, |key| self.link.get(rank, key)?.ok_or_else(missing))
    }

    /// Asks the launcher to end the job with `code`. The caller exits next, and may be killed sooner, so it
    /// flushes its output first.
    pub fn abort(&self, code: i32) {
        if self.link.identity().is_none() {
            await_last_words();
        }
        self.link.abort(code);
    }

    /// Tells the launcher that this rank may now exit.
    pub fn finalize(&mut self) -> Result<(), Error> {
        self.link.finalize()
    }
}

/// Gives the launcher a moment to read this process's output. Hydra drops what is unread when it hears of an abort.
fn await_last_words() {
    let is_unread = |stream| {
        let is_pipe =
            rustix::fs::fstat(stream).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_fifo());
        is_pipe && rustix::io::ioctl_fionread(stream).is_ok_and(|bytes| bytes > 0)
    };
    for _ in 0..1000 {
        if ![rustix::stdio::stdout(), rustix::stdio::stderr()].into_iter().any(is_unread) {
            return;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
