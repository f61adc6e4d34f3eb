//! Finds the hub of this host. Under a launcher that brings none, the host's first rank starts it.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixStream};
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};
use std::time::Duration;

use candor_diagnose::wire::{Decoder, encode};
use candor_diagnose::{Charter, Commission, Gate, Hello, hub_name};
use candor_settings::{Ports, Settings};
use candor_transport::tcp::{self, Reach};

use super::super::job::{self, Job};
use super::super::session::cannot;
use crate::Result;

/// The key under which the first rank of a host publishes its hub's gate.
const GATE: &str = "hub";
/// How many hubs link to one.
const WIDTH: u32 = 64;
/// A hub that is starting is tried so many times, after pauses that double from the second up to the third.
const TRIES: (usize, Duration, Duration) = (300, Duration::from_micros(500), Duration::from_millis(16));

/// What is settled before the ranks trade addresses.
pub(in crate::runtime) struct Arrangement {
    job: &'static Job,
    gate: Option<(OwnedFd, [u8; 16])>,
}

/// The way to the hub.
pub(super) struct Contact {
    job: &'static Job,
    /// The hub that this rank has yet to start.
    duty: Option<(Commission, Option<OwnedFd>)>,
    /// That hub stays for as long as this is open, at least.
    tether: Option<ChildStdin>,
    has_tried: bool,
}

fn first_rank(job: &Job, host: u32) -> u32 {
    job.layout.ranks_on(host).next().expect("every host has a rank")
}

fn starts_the_hub(job: &Job) -> bool {
    !job.is_under_candor && job.rank == first_rank(job, job.host())
}

impl Arrangement {
    /// Publishes a gate, if this rank will start a hub that others link to.
    pub fn publish(job: &'static Job, settings: &Settings) -> Result<Self> {
        if !starts_the_hub(job) || job.host() * WIDTH + 1 >= job.layout.hosts() {
            return Ok(Self { job, gate: None });
        }
        let (listener, gate) = open_gate(settings, job.layout.count_on(job.host()))
            .map_err(cannot("listen for the other hosts"))?;
        job::put(GATE, &encode(&gate))?;
        Ok(Self { job, gate: Some((listener, gate.key)) })
    }

    pub(super) fn complete(self) -> Result<Contact> {
        let job = self.job;
        let mut contact = Contact { job, duty: None, tether: None, has_tried: false };
        if starts_the_hub(job) {
            let (host, hosts) = (job.host(), job.layout.hosts());
            let parent = host
                .checked_sub(1)
                .map(|place| job::get(first_rank(job, place / WIDTH), GATE))
                .transpose()?;
            let parent = parent.map(|bytes| Decoder::default().read(&bytes[..])).transpose();
            let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
            let (command, ranks) = (words.collect::<Vec<_>>().join(" "), job.layout.ranks_on(host).collect());
            let (listener, key) = self.gate.unzip();
            let commission = Commission {
                charter: Charter { job: job.identity, command, size: job.size, hosts, host, ranks },
                key,
                parent: parent.map_err(cannot("read the address of another host"))?.flatten(),
            };
            contact.duty = Some((commission, listener));
        }
        Ok(contact)
    }
}

fn open_gate(settings: &Settings, ranks: u32) -> io::Result<(OwnedFd, Gate)> {
    // The ranks need their ports more.
    let ports = Some(settings.tcp_ports).filter(|ports| u32::from(ports.last - ports.first) >= ranks);
    let ((listener, port), mut key) = (tcp::listen(Reach::Network, ports.unwrap_or(Ports::ANY))?, [0; 16]);
    rustix::rand::getrandom(&mut key, rustix::rand::GetRandomFlags::empty())?;
    // Several hosts may be one machine.
    let addresses = tcp::addresses(settings)?.into_iter().chain([Ipv4Addr::LOCALHOST.into()]);
    Ok((listener, Gate { addresses: addresses.map(|address| SocketAddr::new(address, port)).collect(), key }))
}

impl Contact {
    /// Whether the process runs by itself. It then starts a hub only when it has something to say.
    pub fn is_lone(&self) -> bool {
        !self.job.is_under_candor && self.job.size == 1
    }

    /// Links to the hub, the first time that it is called. A job runs as well without one.
    pub fn connect(&mut self) -> Option<UnixStream> {
        if std::mem::replace(&mut self.has_tried, true) {
            return None;
        }
        if !self.job.is_under_candor {
            let program = candor_os::stack::installed_command("candor").filter(|program| program.exists())?;
            if let Some((commission, listener)) = self.duty.take() {
                self.tether = Some(start_hub(&program, &commission, listener).ok()?);
            }
        }
        let address =
            net::SocketAddr::from_abstract_name(hub_name(self.job.identity, self.job.host())).ok()?;
        let pauses = std::iter::successors(Some(TRIES.1), |&pause| Some(TRIES.2.min(2 * pause)));
        let mut pauses = pauses.take(if self.job.is_under_candor { 0 } else { TRIES.0 });
        let mut link = loop {
            match UnixStream::connect_addr(&address) {
                Ok(link) => break link,
                Err(_) => std::thread::sleep(pauses.next()?),
            }
        };
        candor_os::handover::is_own_user(&link).ok().filter(|&is_own| is_own)?;
        link.write_all(&encode(&Hello::Rank(self.job.rank))).ok().map(|()| link)
    }
}

fn start_hub(program: &Path, commission: &Commission, listener: Option<OwnedFd>) -> io::Result<ChildStdin> {
    let mut command = Command::new(program);
    command.arg("hub").env_clear().stdin(Stdio::piped());
    let mut hub = command.stdout(listener.map_or(Stdio::null(), Stdio::from)).spawn()?;
    let mut tether = hub.stdin.take().expect("it was piped");
    // It forks and leaves at once. The program may reap it first.
    _ = hub.wait();
    tether.write_all(&encode(commission)).map(|()| tether)
}
