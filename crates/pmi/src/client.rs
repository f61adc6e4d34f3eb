//! A rank's end of PMI-1.
#![allow(unsafe_code, reason = "the launcher hands over a descriptor by its number")]

use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use rustix::io::{Errno, FdFlags, retry_on_intr};
use rustix::net::SendFlags;

use crate::environment::Placement;
use crate::wire::{self, Lines, MAX_KEY, MAX_VALUE, Reply, Request};
use crate::{Credentials, Error, Layout, credentials, layout, value};

/// A blocking connection to the launcher.
///
/// Joining costs two round trips; whatever else the launcher knows is asked for only on demand.
/// Requests are never pipelined, since some launchers read one line per wake-up.
pub struct Client {
    channel: Channel,
    placement: Placement,
    job_name: String,
    has_fenced: bool,
}

impl Client {
    /// Joins the job that the environment describes, or gives `None` if no launcher started this process.
    ///
    /// Call it once in a process: the client takes over the descriptor that `PMI_FD` names.
    pub fn from_env() -> Result<Option<Self>, Error> {
        let Some(placement) = Placement::read(|name| std::env::var(name).ok())? else { return Ok(None) };
        let socket = adopt(placement.descriptor)?;
        Self::join(socket, placement).map(Some)
    }

    fn join(socket: OwnedFd, placement: Placement) -> Result<Self, Error> {
        let mut channel = Channel { socket, lines: Lines::default() };
        channel.command(Request::Init { version: 1 }, Reply::Init { accepted: true })?;
        let job_name = channel.ask(Request::JobName, |reply| match reply {
            Reply::JobName(name) => Some(name.to_owned()),
            _ => None,
        })?;
        Ok(Self { channel, placement, job_name, has_fenced: false })
    }

    /// This process's rank in the job.
    pub fn rank(&self) -> u32 {
        self.placement.rank as u32
    }

    /// The number of ranks in the job.
    pub fn size(&self) -> u32 {
        self.placement.size as u32
    }

    /// The name that the launcher gave the job.
    pub fn job_name(&self) -> &str {
        &self.job_name
    }

    /// Asks which of the job's programs this rank runs; `None` if the launcher does not say.
    pub fn appnum(&mut self) -> Result<Option<usize>, Error> {
        self.channel.ask(Request::Appnum, |reply| match reply {
            Reply::Appnum(appnum) => Some(appnum.try_into().ok()),
            _ => None,
        })
    }

    /// Asks how many processes could usefully run; `None` if the launcher does not say.
    pub fn universe_size(&mut self) -> Result<Option<usize>, Error> {
        self.channel.ask(Request::UniverseSize, |reply| match reply {
            Reply::UniverseSize(size) => Some(size.try_into().ok()),
            _ => None,
        })
    }

    /// A number that all ranks get and that no outsider can foresee. Every rank must call this, once.
    ///
    /// Other launchers' job names can be foreseen, and may recur. Under them rank 0 draws the job's
    /// credentials, and all ranks wait for that.
    pub fn agree_on_identity(&mut self) -> Result<u64, Error> {
        if let Some(identity) = credentials::identity_in(&self.job_name) {
            return Ok(identity);
        }
        if self.rank() == 0 {
            self.put(credentials::KEY, &Credentials::random()?.to_bytes())?;
        }
        self.fence()?;
        Ok(self.credentials()?.identity())
    }

    /// Asks for the job's credentials, once its identity is agreed on.
    pub fn credentials(&mut self) -> Result<Credentials, Error> {
        let bytes = self.get(0, credentials::KEY)?.try_into();
        bytes.map(Credentials::from_bytes).map_err(|_| wire::unexpected(credentials::KEY))
    }

    /// Finds out where the ranks are.
    pub fn layout(&mut self) -> Result<Layout, Error> {
        let size = self.size();
        if size == 1 || self.placement.ranks_on_host == Some(size as usize) {
            return Ok(Layout::one_host(size));
        }
        let text = match self.find(layout::KEY)? {
            Some(text) => text,
            None => String::from_utf8_lossy(&self.get(0, layout::KEY)?).into(),
        };
        Layout::parse(&text, size).ok_or_else(|| wire::unexpected(&text))
    }

    /// Publishes a value, which all ranks can get after the next fence. A rank uses a key once.
    pub fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        value::split(key, self.rank(), value).try_for_each(|(key, word)| {
            let (key, value) = (wire::field(&key, MAX_KEY)?, wire::field(&word, MAX_VALUE)?);
            self.channel
                .command(Request::Put { job: &self.job_name, key, value }, Reply::Put { stored: true })
        })
    }

    /// Waits until every rank has called this.
    pub fn fence(&mut self) -> Result<(), Error> {
        self.has_fenced = true;
        self.channel.command(Request::Barrier, Reply::Barrier)
    }

    /// Waits until every rank has joined, which an earlier fence has shown already.
    pub fn meet(&mut self) -> Result<(), Error> {
        if self.has_fenced { Ok(()) } else { self.fence() }
    }

    /// The value that `rank` put before the last fence. A missing key is an error.
    pub fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>, Error> {
        value::join(key, rank, |key| {
            self.find(key)?
                .ok_or_else(|| Error::Refused { request: format!("get {key}"), reply: "no such key".into() })
        })
    }

    fn find(&mut self, key: &str) -> Result<Option<String>, Error> {
        let request = Request::Get { job: &self.job_name, key: wire::field(key, MAX_KEY)? };
        self.channel.ask(request, |reply| match reply {
            Reply::Get(value) => Some(value.map(str::to_owned)),
            _ => None,
        })
    }

    /// Asks the launcher to end the job with `code`. No answer comes: the caller exits next, and
    /// may be killed sooner, so it flushes its output first.
    pub fn abort(&self, code: i32) {
        // A launcher that cannot be told has gone, and the job with it.
        let _ = self.channel.send(Request::Abort { code });
    }

    /// Tells the launcher that this rank may now exit.
    pub fn finalize(&mut self) -> Result<(), Error> {
        self.channel.command(Request::Finalize, Reply::Finalize)
    }
}

/// Takes over the socket that the launcher left open, and keeps it from programs that the rank runs.
fn adopt(descriptor: i32) -> Result<OwnedFd, Error> {
    let file = std::fs::metadata(format!("/proc/self/fd/{descriptor}"));
    if !file.is_ok_and(|file| file.file_type().is_socket()) {
        return Err(Error::NotASocket(descriptor));
    }
    // SAFETY: the descriptor is open, and the launcher passed it for the PMI client alone.
    let socket = unsafe { OwnedFd::from_raw_fd(descriptor) };
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC).map_err(socket_error)?;
    Ok(socket)
}

fn socket_error(errno: Errno) -> Error {
    match errno {
        Errno::PIPE | Errno::CONNRESET => Error::Closed,
        _ => Error::Io(errno.into()),
    }
}

struct Channel {
    socket: OwnedFd,
    lines: Lines,
}

impl Channel {
    fn send(&self, request: Request) -> Result<(), Error> {
        let line = request.to_string();
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            let sent = retry_on_intr(|| rustix::net::send(&self.socket, rest, SendFlags::NOSIGNAL));
            rest = &rest[sent.map_err(socket_error)?..];
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<String, Error> {
        let mut chunk = [0; 512];
        loop {
            if let Some(line) = self.lines.pop()? {
                return Ok(line);
            }
            match retry_on_intr(|| rustix::io::read(&self.socket, &mut chunk)).map_err(socket_error)? {
                0 => return Err(Error::Closed),
                count => self.lines.push(&chunk[..count]),
            }
        }
    }

    /// One round trip. `accept` takes what it needs from the reply, or gives `None` for the wrong one.
    fn ask<T>(&mut self, request: Request, accept: impl FnOnce(Reply) -> Option<T>) -> Result<T, Error> {
        self.send(request)?;
        let reply = self.receive()?;
        accept(Reply::parse(&reply)?)
            .ok_or_else(|| Error::Refused { request: request.to_string().trim_end().into(), reply })
    }

    fn command(&mut self, request: Request, success: Reply) -> Result<(), Error> {
        self.ask(request, |reply| (reply == success).then_some(()))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    use super::*;
    use crate::{Event, Server, Stage};

    const PLACEMENT: Placement = Placement { descriptor: 0, rank: 0, size: 1, ranks_on_host: None };

    fn serve_one_rank(mut socket: UnixStream) -> Stage {
        socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        let mut server = Server::new("job".into(), [1]);
        let mut byte = [0];
        while socket.read(&mut byte).unwrap() == 1 {
            server.receive(0, &byte);
            while let Some(event) = server.poll() {
                match event {
                    Event::Send { line, .. } => socket.write_all(line.as_bytes()).unwrap(),
                    Event::BarrierFull => server.release_barrier(),
                    other => panic!("{other:?}"),
                }
            }
        }
        server.stage(0)
    }

    #[test]
    fn a_client_and_the_server_agree() {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let server = std::thread::spawn(|| serve_one_rank(theirs));
        let mut client = Client::join(ours.into(), PLACEMENT).unwrap();
        assert_eq!(client.job_name(), "job");
        assert_eq!((client.appnum().unwrap(), client.universe_size().unwrap()), (Some(0), Some(1)));
        let longest = "v".repeat(MAX_VALUE - 1);
        client.put("address", longest.as_bytes()).unwrap();
        client.fence().unwrap();
        assert_eq!(client.get(0, "address").unwrap(), longest.as_bytes());
        assert!(client.get(0, "other").unwrap_err().to_string().contains("other"));
        client.finalize().unwrap();
        drop(client);
        assert_eq!(server.join().unwrap(), Stage::Finalized);
    }

    #[test]
    fn a_lost_launcher_is_an_error() {
        let (ours, _) = UnixStream::pair().unwrap();
        assert!(matches!(Client::join(ours.into(), PLACEMENT), Err(Error::Closed)));
    }

    #[test]
    fn only_a_socket_is_adopted() {
        let file = std::fs::File::open("/dev/null").unwrap();
        for descriptor in [file.as_raw_fd(), 1 << 20] {
            assert!(matches!(adopt(descriptor), Err(Error::NotASocket(_))));
        }
    }
}
