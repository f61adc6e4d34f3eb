//! Ports, at which jobs that know nothing of each other meet. Unlike the transport, these calls block.
//!
//! The owner of a port speaks first, and only while it is accepting. Each end proves that it knows the key in the
//! port's name, and then the caller confirms that it has not given up. So the key itself never travels.

mod line;
mod name;

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;
use std::time::Duration;

use candor_os::limits::room_for_strangers;
use candor_os::net::interfaces;
use candor_settings::Settings;
use rustix::event::{PollFd, PollFlags};
use rustix::net::{SendFlags, send};
use rustix::rand::{GetRandomFlags, getrandom};

pub use line::{Line, Meanwhile};
pub use name::PortName;

use super::addresses::{addresses, candidates};
use super::setup::handshake::{Nonce, hash, is_same};
use super::setup::{Reach, Timeout};
use super::socket;

const WORD: usize = size_of::<Nonce>();
/// How many connections that have proved nothing are kept. The oldest makes room.
const MOST_CALLERS: usize = 256;

/// A listener that answers only those who know its name.
pub struct Port {
    listener: OwnedFd,
    name: PortName,
    callers: Mutex<VecDeque<Caller>>,
}

struct Caller {
    socket: OwnedFd,
    challenge: Nonce,
    /// Its proof and its own challenge, as far as they have arrived.
    heard: Vec<u8>,
}

fn random() -> io::Result<Nonce> {
    let mut bytes = Nonce::default();
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(bytes)
}

fn word(bytes: &[u8]) -> Nonce {
    *bytes.first_chunk().expect("a whole word was read")
}

impl PortName {
    fn proof(&self, role: &[u8], challenge: &[u8]) -> [u8; WORD] {
        hash(&self.key, &[role, challenge])
    }

    /// Connects, and waits until the port's owner accepts. An error names each address that was tried.
    pub fn call(&self, settings: &Settings, meanwhile: Meanwhile) -> io::Result<Line<OwnedFd>> {
        let timeout = Timeout(Duration::from_secs(settings.tcp_timeout as u64));
        let mut tried = Vec::new();
        for address in candidates(&self.addresses, &interfaces()?, |_| false).usable {
            let address = SocketAddr::new(address, self.number);
            match self.call_at(address, timeout, meanwhile) {
                Err(error) if error.kind() == ErrorKind::NetworkUnreachable && address.ip().is_loopback() => {
                    tried.push(format!("{address}: the loopback interface is down; run `ip link set lo up`"))
                }
                Err(error) if error.kind() != ErrorKind::Other => tried.push(format!("{address}: {error}")),
                answered => return answered,
            }
        }
        Err(io::Error::other(format!("it is closed, or cannot be reached ({})", tried.join("; "))))
    }

    fn call_at(
        &self,
        address: SocketAddr,
        timeout: Timeout,
        meanwhile: Meanwhile,
    ) -> io::Result<Line<OwnedFd>> {
        let (line, own) = (Line(socket::connect(address, timeout)?), random()?);
        let challenge = line.swap_exactly(&[], WORD, meanwhile)?;
        socket::settle(&line.0, timeout)?;
        let proof = line.swap_exactly(&[self.proof(b"caller", &challenge), own].concat(), WORD, meanwhile)?;
        if !is_same(word(&proof), self.proof(b"owner", &own)) {
            return Err(io::Error::new(ErrorKind::InvalidData, "something else listens there"));
        }
        line.swap_exactly(&[1], 0, meanwhile).map(|_| line)
    }
}

impl Port {
    /// Listens on every address, with a new key.
    pub fn open(settings: &Settings) -> io::Result<Self> {
        let (listener, number) = socket::listen(Reach::Network, settings.tcp_ports)?;
        Ok(Self {
            listener,
            name: PortName::new(random()?, number, addresses(settings)?),
            callers: Mutex::default(),
        })
    }

    /// What a caller needs.
    pub fn name(&self) -> &PortName {
        &self.name
    }

    /// Waits for a caller that knows the key. Errors of `meanwhile` have the kind [`ErrorKind::Other`].
    pub fn answer(&self, meanwhile: Meanwhile) -> io::Result<Line<OwnedFd>> {
        loop {
            let Caller { socket, heard, .. } = self.next_proven(meanwhile)?;
            let line = Line(socket);
            match line.swap_exactly(&self.name.proof(b"owner", &heard[WORD..]), 1, meanwhile) {
                Err(error) if error.kind() != ErrorKind::Other => {}
                confirmed => return confirmed.map(|_| line),
            }
        }
    }

    fn next_proven(&self, meanwhile: Meanwhile) -> io::Result<Caller> {
        let mut callers = self.callers.lock().expect("a panic ends the process");
        loop {
            callers.retain_mut(|Caller { socket, challenge, heard }| {
                line::listen(socket.as_fd(), heard, 2 * WORD).is_ok()
                    && (heard.len() < WORD || is_same(word(heard), self.name.proof(b"caller", challenge)))
            });
            if let Some(proven) = callers.iter().position(|caller| caller.heard.len() == 2 * WORD) {
                return Ok(callers.remove(proven).expect("it was just found"));
            }
            if let Some(socket) = socket::accept(&self.listener)? {
                let challenge = random()?;
                // A new socket has room for it, and the next read notices one that is already closed.
                let _ = send(&socket, &challenge, SendFlags::NOSIGNAL);
                if callers.len() >= room_for_strangers(MOST_CALLERS) {
                    callers.pop_front();
                }
                callers.push_back(Caller { socket, challenge, heard: Vec::new() });
            }
            let sockets = callers.iter().map(|caller| &caller.socket).chain([&self.listener]);
            line::nap(
                &mut sockets.map(|socket| PollFd::new(socket, PollFlags::IN)).collect::<Vec<_>>(),
                meanwhile,
            )?;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, TcpStream};

    use super::*;

    #[test]
    fn only_a_caller_that_has_the_key_and_still_waits_is_answered() {
        let settings = Settings::default();
        let port = Port::open(&settings).unwrap();
        // With no address, a name leads to loopback.
        let name = PortName { addresses: Vec::new(), ..port.name().clone() };
        let _silent = TcpStream::connect((Ipv4Addr::LOCALHOST, name.number)).unwrap();
        assert!(name.call(&settings, &mut || Err(io::Error::other("it gave up"))).is_err());
        let long = vec![5; 8 << 20];
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let wrong = PortName { key: name.key.map(|byte| !byte), ..name.clone() };
                assert!(wrong.call(&settings, &mut || Ok(())).is_err());
                let line = name.call(&settings, &mut || Ok(())).unwrap();
                assert!(line.swap(&long, &mut || Ok(())).unwrap() == long[1..]);
            });
            let line = port.answer(&mut || Ok(())).unwrap();
            assert!(line.swap(&long[1..], &mut || Ok(())).unwrap() == long);
        });
    }
}
