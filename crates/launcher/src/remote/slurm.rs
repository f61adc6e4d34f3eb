//! Starts every agent with one `srun`.
//!
//! A job step for each host would load Slurm's controller, and one step has no private stream to each task. So
//! `srun` only hands out an invitation, a port and a key, and the agents call back as `srun`'s own tasks do.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::process::Command;

use candor_pmi::Credentials;
use mio::Interest;

use crate::plan::{HostId, Plan};
use crate::wait::Watch;

/// The first argument of a program that is to be an agent, with an invitation on its standard input.
pub const AGENT: &str = "--candor-slurm-agent";

type Key = [u8; 32];
/// An agent first sends the key and the name of its node, padded with zeros.
const HELLO_BYTES: usize = 288;
/// How many callers beyond the agents may keep a connection open without a word.
const MOST_STRANGERS: usize = 64;
/// Options that `srun` would take from the environment, and that are meant for ranks or would garble the invitation.
const RANK_OPTIONS: &str = "SLURM_CPUS_PER_TASK SRUN_CPUS_PER_TASK SLURM_TRES_PER_TASK SLURM_NTASKS_PER_GPU \
    SLURM_NTASKS_PER_CORE SLURM_NTASKS_PER_SOCKET SLURM_DISTRIBUTION SLURM_HOSTFILE SLURM_EXACT SLURM_STDINMODE";

pub fn arrange(command: &mut Command, plan: &Plan, hosts: &[HostId]) {
    let names: Vec<&str> = hosts.iter().map(|&host| &*plan.host(host).name).collect();
    command.args([format!("--nodes={}", hosts.len()), format!("--ntasks={}", hosts.len())]);
    command.args(["--ntasks-per-node=1", &format!("--nodelist={}", names.join(","))]);
    command.args(["--mpi=none", "--cpu-bind=none", "--export=ALL", "--kill-on-bad-exit=1", "--wait=0"]);
    command.args(&plan.job.remote.arguments).arg(&plan.origin.executable).arg(AGENT);
    RANK_OPTIONS.split_ascii_whitespace().for_each(|name| _ = command.env_remove(name));
    // All of each node's CPUs, even beside another step. An older Slurm does that anyway, and lacks the flags.
    command.env("SLURM_WHOLE", "1").env("SLURM_OVERLAP", "1");
}

/// Where the agents call back.
pub struct Reception {
    listener: TcpListener,
    key: Key,
    /// The child on each node that has yet to call.
    awaited: HashMap<Vec<u8>, usize>,
    callers: VecDeque<TcpStream>,
}

impl Reception {
    /// Awaits the agents of `hosts`, and writes their invitation.
    pub fn open(plan: &Plan, hosts: &[HostId], mut invitation: impl Write, watch: Watch) -> io::Result<Self> {
        let any = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
        let addresses =
            plan.job.remote.ports.clone().flat_map(|port| any.map(|address| SocketAddr::new(address, port)));
        let listener = TcpListener::bind(&*addresses.collect::<Vec<_>>())
            .map_err(|error| io::Error::other(format!("no port is free for its agents to call ({error})")))?;
        rustix::net::listen(&listener, libc::SOMAXCONN)?;
        watch.add(&listener, Interest::READABLE)?;
        let key = Credentials::random()?.secret();
        // If `srun` has already failed, its status will tell why.
        let _ = invitation.write_all(&[&key[..], &listener.local_addr()?.port().to_be_bytes()].concat());
        let awaited = hosts.iter().map(|&host| plan.host(host).name.clone().into_bytes()).zip(0..).collect();
        Ok(Self { listener, key, awaited, callers: VecDeque::new() })
    }

    /// The children that have called since the last time, each with its connection.
    pub fn admit(&mut self, watch: Watch) -> io::Result<Vec<(usize, TcpStream)>> {
        // Each batch is heard before the next is taken, so strangers never hold more descriptors than two.
        let before = self.callers.len();
        for caller in self.listener.incoming().map_while(Result::ok).take(MOST_STRANGERS) {
            watch.add(&caller, Interest::READABLE)?;
            self.callers.push_back(caller);
        }
        if self.callers.len() - before == MOST_STRANGERS {
            // This makes a new event of the calls that are left, so that a stream of them holds up nothing else.
            watch.remove(&self.listener)?;
            watch.add(&self.listener, Interest::READABLE)?;
        }
        self.hear_callers(watch)
    }

    fn hear_callers(&mut self, watch: Watch) -> io::Result<Vec<(usize, TcpStream)>> {
        let mut admitted = Vec::new();
        for mut caller in std::mem::take(&mut self.callers) {
            let mut hello = [0; HELLO_BYTES];
            match caller.peek(&mut hello) {
                Ok(HELLO_BYTES) if let Some(child) = self.recognise(&hello) => {
                    caller.read_exact(&mut hello)?;
                    caller.set_nodelay(true)?;
                    watch.remove(&caller)?;
                    admitted.push((child, caller));
                }
                Ok(1..HELLO_BYTES) => self.callers.push_back(caller),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.callers.push_back(caller),
                _ => {}
            }
        }
        self.callers.drain(..self.callers.len().saturating_sub(self.awaited.len() + MOST_STRANGERS));
        Ok(admitted)
    }

    pub fn awaits_any(&self) -> bool {
        !self.awaited.is_empty()
    }

    fn recognise(&mut self, hello: &[u8]) -> Option<usize> {
        let (key, name) = hello.split_at(self.key.len());
        // The time that this takes tells nothing of the key.
        let difference =
            key.iter().zip(self.key).fold(0, |difference, (theirs, ours)| difference | (theirs ^ ours));
        self.awaited.remove(name.split(|&byte| byte == 0).next().filter(|_| difference == 0)?)
    }
}

/// Follows the invitation on standard input.
pub fn call_back() -> io::Result<TcpStream> {
    let (mut key, mut port) = (Key::default(), [0; 2]);
    io::stdin().read_exact(&mut key)?;
    io::stdin().read_exact(&mut port)?;
    let variable =
        |name| std::env::var(name).map_err(|_| io::Error::other(format!("srun has not set {name}")));
    let (address, port) = (variable("SLURM_LAUNCH_NODE_IPADDR")?, u16::from_be_bytes(port));
    let node = variable("SLURMD_NODENAME")?;
    let mut parent = TcpStream::connect((&*address, port)).map_err(|error| {
        io::Error::other(format!("{node} cannot reach mpiexec at {address}, port {port}: {error}"))
    })?;
    parent.set_nodelay(true)?;
    let mut hello = [&key, node.as_bytes()].concat();
    hello.resize(HELLO_BYTES, 0);
    parent.write_all(&hello)?;
    Ok(parent)
}
