//! Makes a lane on one path, and tries it.

use std::fmt::Display;
use std::io;
use std::time::{Duration, Instant};

use candor_ibverbs::{Connection, Fault, QueuePair, Remote, cm};

use super::dead_ends::SAFE_MTU;
use super::{Note, Plug, Plugs};
use crate::verbs::health::explain_silence;
use crate::verbs::lane::{Lane, Release};
use crate::verbs::link::Link;
use crate::verbs::{Counter, Rail, Setback, Verbs, explain};

/// The least time that a trial gets. An iWARP adapter, left to itself, would try for a quarter of an hour.
const SHORTEST_TRIAL: Duration = Duration::from_secs(30);

/// The kernel waits a second for a neighbour's hardware address, which can be too little while a large job starts.
const NEIGHBOUR_TRIES: usize = 4;

/// How far a path has got.
pub enum Attempt {
    /// Its other end is not known yet. It has a queue pair already, unless rdma_cm will make that.
    Prepared(Option<QueuePair>),
    /// It is left to rdma_cm, with the peer's pad. The leader is finding the way, and the other awaits its call.
    Managed(Remote, Option<cm::Id>),
    /// The leader has called. Both rdma_cm and the peer must say that it is accepted, and one of them has if so.
    Calling(Lane, bool),
    Joined(Lane),
    Proved(Lane),
    Failed(String),
}

fn is_unreachable(error: &io::Error) -> bool {
    use io::ErrorKind::{HostUnreachable, NetworkUnreachable, TimedOut};
    matches!(error.kind(), TimedOut | NetworkUnreachable | HostUnreachable)
}

impl Verbs {
    pub(super) fn prepare_attempts(&mut self, index: usize) {
        let mut is_first = true;
        for path in 0..self.links[index].paths.len() {
            let prepared = self.dead_end(index, path).map_or(Ok(()), Err).and_then(|()| {
                self.prepare(index, path, is_first).map_err(|error| self.explain_error(index, path, &error))
            });
            is_first &= prepared.is_err();
            self.setup(index).attempts.push(prepared.map_or_else(Attempt::Failed, Attempt::Prepared));
        }
    }

    /// A rail that gets no buffers leaves the packets to the next.
    fn prepare(&mut self, index: usize, path: usize, carries_packets: bool) -> io::Result<Option<QueuePair>> {
        let number = self.links[index].paths[path].own.rail;
        let (rail, is_managed) = (&mut self.rails[number], self.card.outlets[number].listener.is_some());
        if carries_packets {
            rail.stock_up()?;
        }
        (!is_managed)
            .then(|| QueuePair::reliable(rail.depths(), rail.port.number, rail.partition))
            .transpose()
    }

    /// Why a path is not worth a try.
    pub(in crate::verbs) fn dead_end(&self, index: usize, path: usize) -> Option<String> {
        let (link, (own, theirs)) = (&self.links[index], self.links[index].paths[path].rails());
        self.rails[own].dead_ends.cause(&link.card.host, theirs)
    }

    /// Spares both ranks the wait for a path when they meet others of the same host.
    fn note_dead_end(&mut self, index: usize, path: usize, cause: &str) {
        let (link, (own, theirs)) = (&self.links[index], self.links[index].paths[path].rails());
        self.rails[own].dead_ends.note_failure(&link.card.host, theirs, cause.to_owned());
        self.counters.count(Counter::FailedRail);
        self.tell(index, Note::DeadEnd((own, theirs), cause.to_owned()));
    }

    pub(super) fn explain_error(&self, index: usize, path: usize, error: &io::Error) -> String {
        let remedy = match is_unreachable(error) {
            true => {
                "; the other address cannot be reached from this one: check CANDOR_VERBS_GID and the routes"
            }
            false => "",
        };
        self.explain_path(index, path, &format_args!("on {}, {}{remedy}", self.card.host, explain(error)))
    }

    pub(super) fn plugs(&self, index: usize) -> Plugs {
        let link = &self.links[index];
        let attempts = link.setup.iter().flat_map(|setup| &setup.attempts);
        let plug = |(path, attempt): (usize, &Attempt)| {
            let (rail, widest) = (&self.rails[link.paths[path].own.rail], self.mtu(index, path));
            let (pair, mtu) = match attempt {
                Attempt::Failed(cause) => return Err(cause.clone()),
                Attempt::Prepared(Some(pair)) => (Some(pair.number()), rail.dead_ends.fit(widest)),
                Attempt::Joined(lane) => (Some(lane.pair.number()), lane.mtu),
                _ => (None, widest),
            };
            Ok(Plug { pair, pad: rail.pad.remote(0).into(), mtu })
        };
        attempts.enumerate().map(plug).collect()
    }

    /// Takes a path's attempt, and puts back what `step` makes of it.
    pub(super) fn advance(
        &mut self,
        index: usize,
        path: usize,
        step: impl FnOnce(&mut Self, Attempt) -> io::Result<Attempt>,
    ) {
        let attempt =
            std::mem::replace(&mut self.setup(index).attempts[path], Attempt::Failed(String::new()));
        let next = step(self, attempt).unwrap_or_else(|error| {
            let cause = self.explain_error(index, path, &error);
            if is_unreachable(&error) {
                self.note_dead_end(index, path, &cause);
            }
            Attempt::Failed(cause)
        });
        self.setup(index).attempts[path] = next;
    }

    /// Joins this end of a path to the peer's.
    pub(super) fn join(&mut self, index: usize, path: usize, theirs: Result<Plug, String>) {
        self.advance(index, path, |verbs, attempt| match (attempt, theirs) {
            (Attempt::Prepared(Some(own)), Ok(Plug { pair: Some(pair), pad, mtu })) => {
                let terms = verbs.terms_by_hand(index, path, pair, mtu);
                let is_final = |result: &io::Result<()>| {
                    !result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
                };
                (0..NEIGHBOUR_TRIES)
                    .map(|_| own.connect(&terms))
                    .find(is_final)
                    .ok_or(io::ErrorKind::TimedOut)??;
                let (is_narrow, rail) =
                    (mtu < verbs.mtu(index, path), verbs.links[index].paths[path].own.rail);
                verbs.rails[rail].dead_ends.is_narrow |= is_narrow;
                verbs.make_lane(index, path, own, pad.into(), mtu).map(Attempt::Joined)
            }
            (Attempt::Prepared(_), Ok(plug)) => Ok(Attempt::Managed(plug.pad.into(), None)),
            (Attempt::Prepared(_), Err(cause)) => Ok(Attempt::Failed(cause)),
            (failed, _) => Ok(failed),
        });
    }

    pub(super) fn terms(&self, index: usize, path: usize) -> cm::Terms {
        let ((own, peer), settings) = (self.links[index].outlets(&self.card, path), &self.settings);
        cm::Terms {
            reads: own.reads.min(peer.reads),
            timeout: settings.verbs_timeout as u8,
            retries: settings.verbs_retries as u8,
            traffic_class: settings.verbs_traffic_class as u8,
        }
    }

    fn terms_by_hand(&self, index: usize, path: usize, pair: u32, mtu: u16) -> Connection {
        let (link, cm::Terms { reads, timeout, retries, .. }) = (&self.links[index], self.terms(index, path));
        let rail = &self.rails[link.paths[path].own.rail];
        let route = rail.route(&link.paths[path], link.outlets(&self.card, path), &self.settings);
        // A stranger who would forge a packet must guess this.
        let first_packet = self.path_password(b"packet", index, path) as u32;
        Connection { route, mtu, pair, first_packet, reads, timeout, retries }
    }

    /// It holds for one round, so a call that was given up cannot pass for the next.
    pub(super) fn path_password(&self, purpose: &[u8], index: usize, path: usize) -> u128 {
        let (me, Link { peer, round, .. }) = (&self.job.me, &self.links[index]);
        Self::password(me, purpose, [me.name.rank.min(*peer), me.name.rank.max(*peer), path as u32, *round])
    }

    pub(super) fn mtu(&self, index: usize, path: usize) -> u16 {
        let (own, peer) = self.links[index].outlets(&self.card, path);
        own.mtu.min(peer.mtu)
    }

    pub(super) fn make_lane(
        &mut self,
        index: usize,
        path: usize,
        pair: QueuePair,
        pad: Remote,
        mtu: u16,
    ) -> io::Result<Lane> {
        let ends = self.links[index].paths[path];
        let rail = &mut self.rails[ends.own.rail];
        if rail.owners.len() >= rail.capacity {
            let capacity = rail.capacity;
            return Err(io::Error::other(format!("the completion queue serves only {capacity} connections")));
        }
        rail.owners.insert(pair.number(), index);
        Ok(Lane::new(pair, path, ends.rails(), pad, mtu, rail.sizes.queue))
    }

    /// The leader's next step once a path's other end is known.
    pub(super) fn start_trial(&mut self, index: usize, path: usize) {
        self.advance(index, path, |verbs, attempt| match attempt {
            Attempt::Managed(pad, None) => Ok(Attempt::Managed(pad, Some(verbs.resolve(index, path)?))),
            Attempt::Joined(lane) => verbs.try_lane(index, lane, |lane, rail| lane.echo(rail, Release::Echo)),
            other => Ok(other),
        });
    }

    /// Posts a step of a trial.
    fn try_lane(
        &mut self,
        index: usize,
        mut lane: Lane,
        step: fn(&mut Lane, &mut Rail) -> io::Result<()>,
    ) -> io::Result<Attempt> {
        let (rail, deadline) = (lane.rail, Instant::now() + self.trial_time());
        self.setup(index).deadline = Some(deadline);
        self.wake_at(deadline);
        match step(&mut lane, &mut self.rails[rail]) {
            Ok(()) => Ok(Attempt::Joined(lane)),
            Err(error) => {
                self.discard(Attempt::Joined(lane));
                Err(error)
            }
        }
    }

    /// An adapter may take four times as long as it was told to.
    fn trial_time(&self) -> Duration {
        SHORTEST_TRIAL.max(5 * self.patience())
    }

    /// Gives up the trials whose time is over, and says whether there was any.
    pub(in crate::verbs) fn tick_trials(&mut self, now: Instant) -> bool {
        let mut any = false;
        for index in 0..self.links.len() {
            let Some(setup) = &mut self.links[index].setup else { continue };
            if setup.deadline.take_if(|due| *due <= now).is_none() {
                setup.deadline.into_iter().for_each(|due| self.wake_at(due));
                continue;
            }
            for path in 0..setup.attempts.len() {
                if let Attempt::Joined(_) = self.setup(index).attempts[path] {
                    self.fail_trial(index, path, &explain_silence(self.trial_time()));
                }
            }
            self.judge_trials(index);
            any = true;
        }
        any
    }

    /// Takes a completion of a link that has no connection yet.
    #[cold]
    pub(in crate::verbs) fn finish_trial(&mut self, index: usize, rail: usize, fault: Option<Fault>) {
        let path = self.links[index]
            .paths
            .iter()
            .position(|path| path.own.rail == rail)
            .expect("it has a lane there");
        match fault {
            Some(fault) if fault.is_silence() => self.fail_trial(index, path, &self.explain_fault(fault)),
            Some(fault) => self.fail_path(index, path, &self.explain_fault(fault)),
            None => self.advance(index, path, |verbs, attempt| {
                let Attempt::Joined(mut lane) = attempt else { unreachable!("only a trial is posted") };
                // The steps are a lane's first two signalled requests.
                let is_last = lane.is_trying_full_size();
                lane.complete(&mut verbs.rails[rail], is_last.into());
                if is_last {
                    Ok(Attempt::Proved(lane))
                } else {
                    verbs.try_lane(index, lane, Lane::try_full_size)
                }
            }),
        }
        self.judge_trials(index);
    }

    /// Ends a trial that has met with `silence`.
    fn fail_trial(&mut self, index: usize, path: usize, silence: &str) {
        let (rail, mtu) = match &self.setup(index).attempts[path] {
            Attempt::Joined(lane) if lane.is_trying_full_size() => (lane.rail, lane.mtu),
            _ => return self.fail_path(index, path, &silence),
        };
        let cause =
            format!("short packets pass, but none of {mtu} bytes: give the switches the MTU of the ports");
        // rdma_cm chooses the MTU by itself.
        if mtu <= SAFE_MTU || self.card.outlets[rail].listener.is_some() {
            return self.fail_path(index, path, &cause);
        }
        self.rails[rail].dead_ends.is_narrow = true;
        self.setup(index).must_repeat = true;
        self.counters.count(Counter::SmallerMtu);
        let (own, host, cause) =
            (&self.card.host, &self.links[index].card.host, self.explain_path(index, path, &cause));
        (self.job.warn)(
            Setback::Mtu,
            format!("from {own} to {host}, packets are cut to {SAFE_MTU} bytes: {cause}"),
        );
        self.end_attempt(index, path, cause);
    }

    /// Gives up a path that does not lead to the peer's host.
    pub(super) fn fail_path(&mut self, index: usize, path: usize, cause: &dyn Display) {
        let cause = self.explain_path(index, path, cause);
        self.note_dead_end(index, path, &cause);
        self.end_attempt(index, path, cause);
    }

    pub(super) fn end_attempt(&mut self, index: usize, path: usize, cause: String) {
        let attempt = std::mem::replace(&mut self.setup(index).attempts[path], Attempt::Failed(cause));
        self.discard(attempt);
    }

    pub(super) fn discard(&mut self, attempt: Attempt) {
        if let Attempt::Calling(lane, _) | Attempt::Joined(lane) | Attempt::Proved(lane) = attempt {
            let rail = &mut self.rails[lane.rail];
            rail.owners.remove(&lane.pair.number());
            rail.signals -= lane.awaited();
        }
    }

    /// Ends every attempt, and gives the lanes of `paths`.
    pub(super) fn take_lanes(&mut self, index: usize, paths: &[usize]) -> Result<Vec<Lane>, String> {
        let (mut lanes, mut missing) = (Vec::new(), None);
        for (path, attempt) in std::mem::take(&mut self.setup(index).attempts).into_iter().enumerate() {
            match attempt {
                unwanted if !paths.contains(&path) => self.discard(unwanted),
                Attempt::Joined(lane) | Attempt::Proved(lane) => lanes.push(lane),
                Attempt::Failed(cause) => missing = Some(cause),
                _ => unreachable!("a path that has passed its trial is joined at both ends"),
            }
        }
        missing.map_or(Ok(lanes), Err)
    }
}
