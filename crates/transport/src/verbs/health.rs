//! How links end, and what is said about them.

use std::fmt::Display;
use std::time::{Duration, Instant};

use candor_ibverbs::{Fault, PortState};

use super::link::{Course, Link};
use super::remote::Withdrawals;
use super::{Counter, Rail, Setback, Verbs, is_required};
use crate::tcp::GRACE;
use crate::{Failure, Peer};

pub fn explain_silence(time: Duration) -> String {
    format!(
        "nothing answered for {:.1} s; check the cables, and that both ends and the switches agree on GID, VLAN, MTU \
         and partition; on a congested network raise CANDOR_VERBS_TIMEOUT",
        time.as_secs_f64()
    )
}

impl Link {
    /// What it waits for from the network or the peer's engine, in words. Nothing, if all that it took has left.
    fn burdens(&self) -> impl Iterator<Item = String> {
        let is_live = self.course == Course::Verbs;
        let connection = self.connection.as_ref().filter(|_| is_live);
        let awaited: usize = connection.iter().flat_map(|open| &open.lanes).map(|lane| lane.awaited()).sum();
        let datagrams = self.datagrams.as_ref().filter(|datagrams| datagrams.stream.unconfirmed() > 0);
        let burdens = [
            self.setup.as_ref().map(ToString::to_string),
            (awaited > 0).then(|| format!("the other adapter has not taken {awaited} requests")),
            connection.filter(|open| open.has_batch()).map(|_| "some packets are unsent".into()),
            datagrams.map(ToString::to_string),
        ];
        burdens.into_iter().flatten()
    }

    /// The same, and whether it can take nothing until the peer answers.
    fn holds(&self) -> impl Iterator<Item = String> {
        let is_starved =
            self.course == Course::Verbs && self.connection.as_ref().is_some_and(|open| !open.has_credit());
        self.burdens().chain(is_starved.then(|| "the peer has given no credit for more".into()))
    }
}

impl Verbs {
    /// How long an adapter waits for another in all.
    pub(super) fn patience(&self) -> Duration {
        Duration::from_nanos(4096 << self.settings.verbs_timeout) * (self.settings.verbs_retries as u32 + 1)
    }

    #[cold]
    pub(super) fn explain_fault(&self, fault: Fault) -> String {
        if fault.is_flush() {
            "the connection broke, as when a port goes down or the process there dies".into()
        } else if fault.is_silence() {
            format!("{fault}: {}", explain_silence(self.patience()))
        } else {
            fault.to_string()
        }
    }

    /// A path and what befell it, in words.
    pub(super) fn explain_path(&self, index: usize, path: usize, cause: &dyn Display) -> String {
        format!("on {}: {cause}", self.links[index].describe(&self.card, path))
    }

    /// What to add to a report. A port can show as down some time after its first error.
    pub(super) fn ports_down(&self) -> String {
        let is_down = |rail: &Rail| {
            rail.device.port(rail.port.number).is_ok_and(|port| port.state != PortState::Active)
        };
        let down = self.rails.iter().zip(&self.card.outlets).filter(|(rail, _)| is_down(rail));
        let host = &self.card.host;
        down.map(|(_, outlet)| {
            format!("; on {host}, {} has gone down: check its cable and switch", outlet.name)
        })
        .collect()
    }

    /// Ends a link because of one of its lanes.
    #[cold]
    pub(super) fn break_link(&mut self, index: usize, lane: usize, cause: &dyn Display) {
        if let Link { course: Course::Verbs, connection: Some(connection), .. } = &self.links[index] {
            self.lose(index, &self.explain_path(index, connection.lanes[lane].path, cause));
        }
    }

    /// Reports an adapter that can go on with nobody, unless nobody needs it.
    #[cold]
    pub(super) fn break_rail(&mut self, rail: usize, cause: &str) {
        let gets_mail = |link: &Link| link.datagrams.is_some() && link.paths[0].own.rail == rail;
        let is_needed = !self.rails[rail].owners.is_empty() || self.links.iter().any(gets_mail);
        if self.failures.is_empty() && is_needed {
            let (host, port) = (&self.card.host, &self.card.outlets[rail]);
            let cause = format!("on {host}, {port} has failed: {cause}; see that host's kernel log");
            self.failures.push_back((Instant::now(), Failure { peer: self.job.me.name.rank, cause }));
        }
    }

    /// A port that goes down may come back in time. If it does not, the retries run out.
    pub(super) fn take_events(&mut self, rail: usize) {
        while let Some(event) = self.rails[rail].device.next_event() {
            for other in (0..self.rails.len()).filter(|_| event.is_fatal) {
                if self.rails[other].device.name() == self.rails[rail].device.name() {
                    self.break_rail(other, &event.words);
                }
            }
        }
    }

    /// Gives up the adapters for a link that has no connection.
    pub(super) fn fall_back(&mut self, index: usize, cause: String) {
        let link = &mut self.links[index];
        if let Some(datagrams) = link.datagrams.as_mut().filter(|datagrams| !datagrams.is_detoured()) {
            datagrams.was_refused = true;
        } else if is_required(&self.settings) {
            self.lose(index, &cause);
        } else {
            let (peer, host, own) = (link.peer, link.card.host.clone(), &self.card.host);
            let down = self.ports_down();
            (self.job.warn)(
                Setback::Tcp,
                format!("messages from {own} to rank {peer} on {host} go over TCP: {cause}{down}"),
            );
            self.leave_to_tcp(index, cause);
        }
    }

    pub(super) fn leave_to_tcp(&mut self, index: usize, cause: String) {
        self.counters.count(Counter::TcpFallback);
        self.links[index].course = Course::Tcp(cause);
    }

    fn lose(&mut self, index: usize, cause: &str) {
        let link = &self.links[index];
        let cause = format!("from {} to {}, {cause}", self.card.host, link.card.host);
        self.failures.push_back((Instant::now() + GRACE, Failure { peer: link.peer, cause: cause.clone() }));
        self.end_link(index, Course::Lost(cause));
    }

    /// Takes TCP's word that `peer` has finalized, or is lost for a cause that TCP reports.
    pub(crate) fn note_end(&mut self, peer: Peer, loss: Option<String>) {
        if let Some(&index) = self.indices.get(&peer) {
            self.end_link(index, loss.map_or(Course::Left, Course::Lost));
        }
    }

    pub(super) fn end_link(&mut self, index: usize, end: Course) {
        self.drop_setup(index);
        let link = &mut self.links[index];
        if end == Course::Left {
            // A peer that has finalized closes its connections, and that can show before its goodbye does.
            self.failures.retain(|(_, failure)| failure.peer != link.peer);
        }
        if let Some(connection) = link.open() {
            connection.abandon(&mut self.rails[connection.rail()]);
        }
        link.withdrawals = Withdrawals::default();
        link.datagrams.iter_mut().for_each(|datagrams| datagrams.stream.abandon());
        if link.course != Course::Left {
            link.course = end;
        }
    }

    /// Whether a failure is being held back. The peer's goodbye would withdraw it.
    #[inline(always)]
    pub(crate) fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    pub(crate) fn take_failure(&mut self) -> Option<Failure> {
        let (_, Failure { peer, cause }) = self.failures.pop_front_if(|(due, _)| *due <= Instant::now())?;
        Some(Failure { peer, cause: cause + &self.ports_down() })
    }

    /// A link that waits for the network counts as one more packet on its way.
    pub(crate) fn traffic(&self) -> (u64, u64) {
        let links = self.links.iter().filter(|link| link.course != Course::Left && !self.has_said_goodbye);
        links.fold((self.failures.len() as u64, 0), |(sent, received), link| {
            (sent + link.sent + u64::from(link.holds().next().is_some()), received + link.received)
        })
    }

    /// How things stand with each peer whose link holds something up.
    pub(crate) fn hindrances(&self) -> impl Iterator<Item = (Peer, String)> {
        self.links.iter().filter_map(|link| {
            if let Course::Lost(cause) = &link.course {
                return Some((link.peer, cause.clone()));
            }
            let holds: Vec<_> = link.holds().collect();
            let path = link.connection.as_ref().map_or(0, |connection| connection.lanes[0].path);
            let words =
                || format!("{} on {}; {}", link.describe(&self.card, path), link.card.host, holds.join("; "));
            (!holds.is_empty()).then(|| (link.peer, words()))
        })
    }

    /// The names of the open ports.
    pub fn ports(&self) -> Vec<String> {
        self.card.outlets.iter().map(|outlet| outlet.name.clone()).collect()
    }

    /// How many peers have a connection, how many others datagrams, and how many are left to TCP.
    pub fn census(&self) -> [usize; 3] {
        let mut counts = [0; 3];
        for link in &self.links {
            match link.course {
                Course::Verbs if link.connection.is_some() => counts[0] += 1,
                Course::Verbs if link.datagrams.is_some() => counts[1] += 1,
                Course::Tcp(_) => counts[2] += 1,
                _ => {}
            }
        }
        counts
    }

    /// Whether all that was sent is in the peers' memory. If not, polling will make it so or bring a failure.
    pub(crate) fn drain(&mut self) -> bool {
        let mut is_drained = self.failures.is_empty();
        for index in 0..self.links.len() {
            let link = &mut self.links[index];
            link.wants_echo = link.open().is_some_and(|connection| connection.needs_echo());
            is_drained &= !link.wants_echo && link.burdens().next().is_none();
            // The peer may be draining too, and this engine may stop before a receipt is due.
            let owes_receipt = link.datagrams.as_mut().is_some_and(|datagrams| datagrams.stream.hurry());
            if link.wants_echo || owes_receipt {
                self.mark_due(index);
            }
        }
        self.serve_due();
        is_drained && self.due.iter().all(|&index| !self.links[index].has_mail())
    }

    /// Says goodbye to the peers that TCP may not tell, once the transport is drained.
    pub(crate) fn leave(&mut self) {
        self.has_said_goodbye = true;
        for index in 0..self.links.len() {
            let link = &mut self.links[index];
            if let (Course::Verbs, None, Some(datagrams)) =
                (&link.course, &link.connection, &mut link.datagrams)
            {
                datagrams.stream.leave(Instant::now());
                self.mark_due(index);
            }
        }
        self.serve_due();
    }

    /// Whether those goodbyes have been heard, or repeated often enough.
    pub(crate) fn has_left(&self) -> bool {
        self.links
            .iter()
            .filter_map(|link| link.datagrams.as_ref())
            .all(|datagrams| datagrams.stream.is_done())
    }
}
