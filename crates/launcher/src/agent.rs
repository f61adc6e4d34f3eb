//! The parent of a host's ranks: tells the [`Supervisor`] what happens, and does what it says.

use std::collections::HashMap;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::net::{RecvFlags, SendFlags};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::rand::{GetRandomFlags, getrandom};

use crate::cause::Cause;
use crate::output::{Output, Pump};
use crate::signals::{ENDING, Signals};
use crate::spawn::Spawner;
use crate::supervisor::{Action, Supervisor};
use crate::{Error, Job, orphans, report, wait};

/// Other tokens are ranks.
const SIGNALS: Token = Token(usize::MAX);
/// How long the ranks' children, such as a filter on their output, may outlive the last rank.
const LINGER: Duration = Duration::from_secs(1);
/// How long a job that was told to end waits for a reader to take the rest of its output.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

struct Agent<'a> {
    front: Pid,
    signals: &'a Signals,
    supervisor: Supervisor,
    /// Each rank's process group and PMI socket.
    ranks: Vec<(Pid, UnixStream)>,
    /// The ranks that have not been reaped.
    rank_of: HashMap<Pid, usize>,
}

/// Runs `job` for the `front` process, and gives its exit status. `typed` is what the user types.
pub fn run(job: &Job, front: Pid, signals: &Signals, typed: Option<PipeReader>) -> Result<u8, Error> {
    // In a session of its own, the agent outlives a kill of the front's whole process group.
    process::setsid()?;
    process::set_parent_process_death_signal(Some(Signal::CHILD))?;
    orphans::adopt()?;
    let spawner = Spawner::new(job.size(), signals.original_mask)?;
    let counts: Vec<usize> = job.programs.iter().map(|program| program.ranks).collect();
    let supervisor = Supervisor::new(unique_name()?, &counts);
    let mut agent = Agent { front, signals, supervisor, ranks: Vec::new(), rank_of: HashMap::new() };
    let output =
        agent.start(job, &spawner, typed).and_then(|output| Ok(agent.supervise().map(|()| output)?));
    orphans::kill(|_| true)?;
    agent.conclude(output?)
}

fn unique_name() -> io::Result<String> {
    let mut random = [0; 8];
    getrandom(&mut random, GetRandomFlags::empty())?;
    Ok(format!("candor-{:016x}", u64::from_ne_bytes(random)))
}

impl Agent<'_> {
    fn start(&mut self, job: &Job, spawner: &Spawner, typed: Option<PipeReader>) -> Result<Output, Error> {
        let mut pipes = Vec::new();
        for rank in spawner.start(job.locate()?, typed)? {
            self.rank_of.insert(rank.pid, self.ranks.len());
            self.ranks.push((rank.pid, rank.pmi));
            pipes.push((rank.stdout, rank.stderr));
        }
        // Threads come last: with them, each growth of the descriptor table would sleep for milliseconds.
        Ok(Output::start(pipes)?)
    }

    /// Returns when the ranks have ended, or the front has.
    fn supervise(&mut self) -> io::Result<()> {
        let mut poll = Poll::new()?;
        let sockets = self.ranks.iter().enumerate().map(|(rank, (_, socket))| (Token(rank), socket.as_fd()));
        for (token, source) in [(SIGNALS, self.signals.as_fd())].into_iter().chain(sockets) {
            poll.registry().register(&mut SourceFd(&source.as_raw_fd()), token, Interest::READABLE)?;
        }
        let mut events = Events::with_capacity(256);
        while !self.supervisor.is_over() && self.has_front() {
            wait::for_events(&mut poll, &mut events, self.supervisor.deadline())?;
            for event in &events {
                match event.token() {
                    SIGNALS => self.read_signals()?,
                    Token(rank) => self.read_pmi(rank),
                }
            }
            self.supervisor.handle_time(Instant::now());
            self.act();
        }
        let deadline = Instant::now() + LINGER;
        while orphans::exist() && self.has_front() && Instant::now() < deadline {
            wait::for_input([self.signals.as_fd()], Some(deadline))?;
            self.read_signals()?;
        }
        Ok(())
    }

    /// The front's death comes as a `SIGCHLD`, which wakes every wait.
    fn has_front(&self) -> bool {
        process::getppid() == Some(self.front)
    }

    fn read_signals(&mut self) -> io::Result<()> {
        while let Some((signal, sender)) = self.signals.take()? {
            if signal == Signal::CHILD {
                // Deaths share one signal, which names the first of them; `wait` would go by age.
                self.reap(process::waitpid(sender, WaitOptions::NOHANG));
                while self.reap(process::wait(WaitOptions::NOHANG)) {}
            } else {
                self.supervisor.handle_signal(signal, Instant::now());
            }
        }
        Ok(())
    }

    /// Takes the result of a wait, and tells whether it found a child.
    fn reap(&mut self, result: rustix::io::Result<Option<(Pid, process::WaitStatus)>>) -> bool {
        let Ok(Some((pid, status))) = result else { return false };
        if let Some(rank) = self.rank_of.remove(&pid) {
            self.read_pmi(rank);
            self.supervisor.handle_exit(rank, status.into(), Instant::now());
        }
        true
    }

    fn read_pmi(&mut self, rank: usize) {
        let mut chunk = [0; 2048];
        while let Ok((count @ 1.., _)) =
            rustix::net::recv(&self.ranks[rank].1, &mut chunk, RecvFlags::DONTWAIT)
        {
            self.supervisor.handle_pmi(rank, &chunk[..count], Instant::now());
        }
    }

    /// An action fails only on a rank that has gone or does not read its replies, and its exit will tell.
    fn act(&mut self) {
        while let Some(action) = self.supervisor.poll() {
            match action {
                Action::Send { rank, line } => {
                    let _ = rustix::net::send(&self.ranks[rank].1, line.as_bytes(), SendFlags::DONTWAIT);
                }
                Action::Signal { rank, signal } => {
                    let _ = process::kill_process_group(self.ranks[rank].0, signal);
                }
            }
        }
    }

    /// Lets the output run dry, and puts the cause of a failure after it.
    fn conclude(&self, Output { stderr, stdout }: Output) -> Result<u8, Error> {
        let cause = self.supervisor.cause();
        let mut deadline = self.supervisor.was_told_to_end().then(|| Instant::now() + LAST_OUTPUT);
        stdout.iter().chain([&stderr]).try_for_each(Pump::finish)?;
        if !self.wait_for(&stderr, &mut deadline)? {
            // Output is lost, and there is nowhere to say so.
            return Ok(cause.map_or(1, |cause| cause.status().max(1)));
        }
        let ending = stderr.join();
        if let Some(message) = cause.and_then(Cause::message) {
            ending.iter().for_each(|ending| ending.start_line());
            report(message);
        }
        let mut failure = ending.err();
        if let Some(stdout) = stdout {
            failure = match self.wait_for(&stdout, &mut deadline)? {
                true => failure.or(stdout.join().err()),
                false => Some(io::Error::other("its reader has stopped")),
            };
        }
        // A reader that leaves early is no fault; a rank that writes again gets SIGPIPE, as it would alone.
        let failure = failure.filter(|error| error.kind() != io::ErrorKind::BrokenPipe && self.has_front());
        let status = failure.map_or(0, |error| Error::Output(error).report());
        Ok(cause.map(Cause::status).filter(|&status| status != 0).unwrap_or(status))
    }

    /// Waits for `pump` as long as its reader takes, unless a signal asks for the end. Tells whether it is done.
    fn wait_for(&self, pump: &Pump, deadline: &mut Option<Instant>) -> io::Result<bool> {
        while self.has_front() {
            match wait::for_input([pump.as_fd(), self.signals.as_fd()], *deadline)? {
                Some(0) => return Ok(true),
                Some(_) if self.signals.take()?.is_some_and(|(signal, _)| ENDING.contains(&signal)) => {
                    deadline.get_or_insert(Instant::now() + LAST_OUTPUT);
                }
                Some(_) => {}
                None => break,
            }
        }
        Ok(false)
    }
}
