//! How an agent ends: it sees that no process is left, delivers the last output, and says how the job went.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use super::Agent;
use crate::cause::Cause;
use crate::link::{Feed, Link};
use crate::message::Message;
use crate::output::{Pump, Pumps};
use crate::signals::ENDING;
use crate::{Error, orphans, report, wait};

/// How long the ranks' children, such as a filter on their output, may outlive the last rank.
const LINGER: Duration = Duration::from_secs(1);
/// How long a job that was told to end waits for a reader to take the rest of its output.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

impl Agent<'_> {
    /// Returns when nothing runs here or below. Gives the time by which the output must be out, if there is one.
    pub(super) fn serve_to_the_end(&mut self) -> io::Result<Option<Instant>> {
        self.serve(None, |agent| agent.is_drained() || agent.is_in_a_hurry())?;
        self.serve((!self.is_drained()).then(|| Instant::now() + LAST_OUTPUT), Self::is_drained)?;
        self.children.links.iter_mut().for_each(Link::close);
        self.serve(Some(Instant::now() + LINGER), |_| !orphans::exist())?;
        let is_told = self.node.supervisor().is_some_and(|supervisor| supervisor.was_told_to_end());
        Ok(is_told.then(|| Instant::now() + LAST_OUTPUT))
    }

    fn is_drained(&self) -> bool {
        self.node.is_over()
            && !self.children.links.iter().any(Link::is_receiving)
            && self.notes.iter().all(Feed::is_empty)
    }

    fn is_in_a_hurry(&self) -> bool {
        self.node.supervisor().is_some_and(|supervisor| supervisor.is_over() && supervisor.was_told_to_end())
    }

    /// Sends the rest of the output to the parent, and waits to be dismissed.
    pub(super) fn take_leave(mut self, pumps: Pumps) -> Result<u8, Error> {
        pumps.finish()?;
        self.serve(None, |agent| !agent.parent.iter().any(Link::is_sending))?;
        if !self.is_wanted() {
            return Ok(0);
        }
        if let Some(error) =
            pumps.stderr.into_iter().chain(pumps.others).find_map(|pump| pump.join().err().filter(is_fault))
        {
            self.node.handle_failure(&Error::Output(error), Instant::now());
            self.act();
        }
        self.parent.iter_mut().for_each(|parent| parent.send(&Message::Done));
        // To close a socket first could reset it, and lose what the parent has yet to read.
        self.serve(None, |_| false)?;
        Ok(0)
    }

    /// Delivers the rest of the output, and the report after it.
    pub(super) fn conclude(self, pumps: Pumps, mut deadline: Option<Instant>) -> Result<u8, Error> {
        let supervisor = self.node.supervisor().expect("the root has one");
        let cause = supervisor.cause();
        pumps.finish()?;
        let stderr = pumps.stderr.expect("the root's notes go there");
        if !self.wait_for(&stderr, &mut deadline)? {
            // Output is lost, and there is nowhere to say so.
            return Ok(cause.map_or(1, |cause| cause.status().max(1)));
        }
        let ending = stderr.join();
        let lines: Vec<String> =
            supervisor.exits().chain(cause.and_then(|cause| cause.message(&self.plan))).collect();
        ending.iter().filter(|_| !lines.is_empty()).for_each(|ending| ending.start_line());
        lines.iter().for_each(report);
        let mut failure = ending.err().filter(is_fault);
        for pump in pumps.others {
            failure = match self.wait_for(&pump, &mut deadline)? {
                true => failure.or(pump.join().err().filter(is_fault)),
                false => Some(io::Error::other("its reader has stopped")),
            };
        }
        let status = failure.filter(|_| self.has_front()).map_or(0, |error| Error::Output(error).report());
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

/// A reader that leaves early is no fault; a rank that writes again gets `SIGPIPE`, as it would alone.
fn is_fault(error: &io::Error) -> bool {
    error.kind() != io::ErrorKind::BrokenPipe
}
