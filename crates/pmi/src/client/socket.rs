//! A rank's end of PMI-1 and PMI-2. Requests are never pipelined, since some launchers read one per wake-up.
#![allow(unsafe_code, reason = "the launcher hands over a descriptor by its number")]

use std::net::TcpStream;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};

use rustix::fs::{FileType, fstat};
use rustix::io::{Errno, FdFlags, retry_on_intr};
use rustix::net::SendFlags;

use crate::environment::{Address, Socket};
use crate::wire::{self, Fields, MAX_KEY, MAX_VALUE, Reply, Request, Stream, Table, Version};
use crate::{Error, Layout, credentials, layout, spare};

pub struct Link {
    channel: Channel,
    rank: u32,
    size: u32,
    ranks_on_host: Option<u32>,
    job: String,
    /// PMI-2 tells it at the start, and PMI-1 when asked.
    appnum: Option<i64>,
}

impl Link {
    pub fn open(launcher: &Socket) -> Result<Self, Error> {
        let socket = match &launcher.address {
            &Address::Descriptor { descriptor, rank, .. } => {
                match spare::replace(inherited(descriptor), rank) {
                    Some(spare) => {
                        let refused = |error| {
                            if let Error::Closed = error { Error::NotASocket(descriptor) } else { error }
                        };
                        return Self::greet(spare, launcher).map_err(refused);
                    }
                    None => adopt(descriptor)?,
                }
            }
            Address::Port { port, .. } => {
                let stream = TcpStream::connect(port).map_err(|error| Error::Port(port.clone(), error))?;
                stream.set_nodelay(true)?;
                stream.into()
            }
        };
        Self::greet(socket, launcher)
    }

    pub(super) fn greet(socket: OwnedFd, launcher: &Socket) -> Result<Self, Error> {
        let mut channel = Channel { socket, stream: Stream::default(), version: Version::One };
        let (Address::Descriptor { rank: id, .. } | Address::Port { id, .. }) = launcher.address;
        let hello = Request::Hello { job: launcher.job.as_deref().unwrap_or("0"), id: &id.to_string() };
        let (rank, size, appnum) = match (launcher.version, &launcher.address) {
            (Version::One, &Address::Descriptor { rank, size, .. }) => {
                channel.choose(Version::One)?;
                (rank, size, None)
            }
            (Version::One, Address::Port { .. }) => {
                channel.send(hello)?;
                // Four lines come back, which are read as one.
                let lines = (0..4).map(|_| channel.receive()).collect::<Result<Vec<_>, _>>()?;
                let fields = Fields { version: Version::One, text: &lines.join(" ") };
                channel.choose(Version::One)?;
                (fields.number("rank")?, fields.number("size")?, None)
            }
            (Version::Two, _) => {
                channel.choose(Version::Two)?;
                channel.ask(hello, |reply| match reply {
                    Reply::Hello { rank, size, appnum } => Some((rank, size, Some(appnum))),
                    _ => None,
                })?
            }
        };
        if rank >= size {
            return Err(wire::unexpected(&format!("rank={rank} size={size}")));
        }
        let job = channel.ask(Request::JobName, |reply| match reply {
            Reply::JobName(name) => Some(name.to_owned()),
            _ => None,
        })?;
        Ok(Self { channel, rank, size, ranks_on_host: launcher.ranks_on_host, job, appnum })
    }

    fn find(&mut self, table: Table, key: &str) -> Result<Option<String>, Error> {
        let request = Request::Get { table, job: &self.job, key: wire::field(key, MAX_KEY)?, wait: false };
        self.channel.ask(request, |reply| match reply {
            Reply::Get(_, value) => Some(value.map(str::to_owned)),
            _ => None,
        })
    }

    fn ask_number(&mut self, request: Request) -> Result<i64, Error> {
        self.channel.ask(request, |reply| match reply {
            Reply::Appnum(number) | Reply::UniverseSize(number) => Some(number),
            _ => None,
        })
    }
}

impl super::Link for Link {
    fn place(&self) -> (u32, u32) {
        (self.rank, self.size)
    }

    fn identity(&self) -> Option<u64> {
        Some(credentials::parse_name(&self.job)?.0)
    }

    fn earlier_programs(&self) -> u64 {
        credentials::parse_name(&self.job).map_or(0, |(_, count)| count)
    }

    fn layout(&mut self) -> Result<Option<Layout>, Error> {
        if self.ranks_on_host == Some(self.size) {
            return Ok(Some(Layout::one_host(self.size)));
        }
        Ok(self.find(Table::Attributes, layout::KEY)?.and_then(|text| Layout::parse(&text, self.size)))
    }

    fn appnum(&mut self) -> Result<Option<usize>, Error> {
        Ok(self.appnum.map_or_else(|| self.ask_number(Request::Appnum), Ok)?.try_into().ok())
    }

    fn universe_size(&mut self) -> Result<Option<usize>, Error> {
        Ok(match self.channel.version {
            Version::One => self.ask_number(Request::UniverseSize)?.try_into().ok(),
            Version::Two => {
                self.find(Table::Attributes, wire::UNIVERSE_KEY)?.and_then(|size| size.parse().ok())
            }
        })
    }

    fn put(&mut self, key: &str, word: &str) -> Result<(), Error> {
        let (key, value) = (wire::field(key, MAX_KEY)?, wire::field(word, MAX_VALUE)?);
        let table = Table::Job;
        self.channel.command(Request::Put { table, job: &self.job, key, value }, Reply::Put(table))
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.channel.command(Request::Barrier, Reply::Barrier)
    }

    fn get(&mut self, _rank: u32, key: &str) -> Result<Option<String>, Error> {
        self.find(Table::Job, key)
    }

    fn abort(&self, code: i32) {
        // No answer comes. A launcher that cannot be told has gone, and the job with it.
        let _ = self.channel.send(Request::Abort { code });
    }

    fn finalize(&mut self) -> Result<(), Error> {
        self.channel.command(Request::Finalize, Reply::Finalize)
    }
}

/// The socket that has this number, if any has.
fn inherited(descriptor: i32) -> Option<BorrowedFd<'static>> {
    // SAFETY: the call takes any number. What is open stays so while the client looks at it.
    let file =
        unsafe { (libc::fcntl(descriptor, libc::F_GETFD) >= 0).then(|| BorrowedFd::borrow_raw(descriptor)) };
    file.filter(|file| fstat(file).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_socket()))
}

/// Takes over the socket that the launcher left open, and keeps it from programs that the rank runs.
pub(super) fn adopt(descriptor: i32) -> Result<OwnedFd, Error> {
    inherited(descriptor).ok_or(Error::NotASocket(descriptor))?;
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
    stream: Stream,
    version: Version,
}

impl Channel {
    fn choose(&mut self, version: Version) -> Result<(), Error> {
        self.command(Request::Init { version: version as u32 }, Reply::Init(version as u32))?;
        self.version = version;
        Ok(())
    }

    fn send(&self, request: Request) -> Result<(), Error> {
        let message = self.version.frame(&request.spell(self.version));
        let mut rest = message.as_bytes();
        while !rest.is_empty() {
            let sent = retry_on_intr(|| rustix::net::send(&self.socket, rest, SendFlags::NOSIGNAL));
            rest = &rest[sent.map_err(socket_error)?..];
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<String, Error> {
        let mut chunk = [0; 1024];
        loop {
            if let Some(message) = self.stream.pop(self.version)? {
                return Ok(message);
            }
            match retry_on_intr(|| rustix::io::read(&self.socket, &mut chunk)).map_err(socket_error)? {
                0 => return Err(Error::Closed),
                count => self.stream.push(&chunk[..count]),
            }
        }
    }

    /// One round trip. `accept` takes what it needs from the reply, or gives `None` for the wrong one.
    fn ask<T>(&mut self, request: Request, accept: impl FnOnce(Reply) -> Option<T>) -> Result<T, Error> {
        self.send(request)?;
        let (version, reply) = (self.version, self.receive()?);
        accept(Reply::parse(Fields { version, text: &reply })?).ok_or_else(|| Error::Refused {
            request: wire::quotable(&request.spell(version)),
            reply: wire::quotable(&reply),
        })
    }

    fn command(&mut self, request: Request, success: Reply) -> Result<(), Error> {
        self.ask(request, |reply| (reply == success).then_some(()))
    }
}
