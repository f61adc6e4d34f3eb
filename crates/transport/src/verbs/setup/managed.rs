//! Joins queue pairs through rdma_cm. The leader calls, with a password, once the other expects it.

use std::io;

use candor_ibverbs::cm::{Event, Id};

use super::Note;
use super::attempt::Attempt;
use crate::Peer;
use crate::tcp::take;
use crate::verbs::{Counter, Verbs};

/// An iWARP call times out after some seconds, though the peer's process may only be starved or stopped. The peer's
/// kernel resets it sooner still if lost packets delay the request. The next set-up starts when the peer has answered
/// over TCP.
const MOST_ROUNDS: u32 = 9;

impl Verbs {
    pub(super) fn resolve(&mut self, index: usize, path: usize) -> io::Result<Id> {
        let link = &self.links[index];
        let (ends, port) = (link.paths[path], link.outlets(&self.card, path).1.listener);
        let (manager, port) = self.manager.as_ref().zip(port).expect("both ends of the path are managed");
        let id = manager.resolve_address(ends.own.socket(0), ends.peer.socket(port))?;
        self.calls.insert(id.key(), (index, path));
        Ok(id)
    }

    /// Takes every event, and says whether there was any.
    pub(in crate::verbs) fn serve_manager(&mut self) -> bool {
        let mut any = false;
        while let Some((key, event)) = self.manager.as_ref().and_then(|manager| manager.next_event()) {
            any = true;
            if let Event::Called(id, words) = event {
                // The key may be that of a call which is over.
                self.calls.remove(&key);
                self.take_call(id, &words);
            } else if let Some(&(index, path)) = self.calls.get(&key)
                && self.links[index].setup.as_ref().is_some_and(|setup| path < setup.attempts.len())
            {
                self.follow_call(index, path, event);
                self.judge_trials(index);
            }
        }
        any
    }

    fn follow_call(&mut self, index: usize, path: usize, event: Event) {
        let (terms, link) = (self.terms(index, path), &self.links[index]);
        let rail = link.paths[path].own.rail;
        if let Event::Established = event {
            return self.note_acceptance(index, path);
        }
        if let Event::Ended(cause) = event {
            if matches!(cause.kind(), io::ErrorKind::TimedOut | io::ErrorKind::ConnectionReset)
                && self.rails[rail].device.is_iwarp()
                && link.round < MOST_ROUNDS
                && matches!(self.setup(index).attempts[path], Attempt::Calling(..))
            {
                self.counters.count(Counter::RepeatedCall);
                self.setup(index).must_repeat = true;
                return self.end_attempt(index, path, cause.to_string());
            }
            let remedy = "check that each address can reach the other, and that no firewall is between them";
            return self.fail_path(index, path, &format_args!("rdma_cm got {cause}: {remedy}"));
        }
        self.advance(index, path, |verbs, attempt| match (attempt, event) {
            (Attempt::Managed(pad, Some(id)), Event::AddressResolved) => {
                id.resolve_route(terms).map(|()| Attempt::Managed(pad, Some(id)))
            }
            (Attempt::Managed(pad, Some(id)), Event::RouteResolved) => {
                let caller = [verbs.job.me.name.rank, path as u32].map(u32::to_le_bytes);
                let words = [caller.as_flattened(), &verbs.path_password(b"call", index, path).to_le_bytes()]
                    .concat();
                let pair = id.connect(verbs.rails[rail].depths(), terms, &words)?;
                verbs
                    .make_lane(index, path, pair, pad, verbs.mtu(index, path))
                    .map(|lane| Attempt::Calling(lane, false))
            }
            (attempt, _) => Ok(attempt),
        });
    }

    pub(super) fn note_acceptance(&mut self, index: usize, path: usize) {
        self.advance(index, path, |verbs, attempt| match attempt {
            Attempt::Calling(lane, false) => Ok(Attempt::Calling(lane, true)),
            Attempt::Calling(lane, true) => {
                verbs.counters.count(Counter::ManagedPair);
                Ok(Attempt::Joined(lane))
            }
            other => Ok(other),
        });
        self.start_trial(index, path);
    }

    fn take_call(&mut self, id: Id, words: &[u8]) {
        let Some((index, path)) = self.expected_call(words) else { return id.reject() };
        let (terms, rail) = (self.terms(index, path), self.links[index].paths[path].own.rail);
        self.advance(index, path, |verbs, attempt| {
            let Attempt::Managed(pad, _) = attempt else { unreachable!("the call is expected") };
            let pair = match id.accept(verbs.rails[rail].depths(), terms) {
                // The caller has given up, and it decides whether to try again.
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {
                    return Ok(Attempt::Managed(pad, None));
                }
                pair => pair?,
            };
            verbs.counters.count(Counter::ManagedPair);
            verbs.make_lane(index, path, pair, pad, verbs.mtu(index, path)).map(Attempt::Joined)
        });
        match &self.setup(index).attempts[path] {
            // The caller would learn only that it was turned away.
            Attempt::Failed(cause) => {
                let cause = cause.clone();
                self.refuse(index, cause)
            }
            Attempt::Joined(_) => self.tell(index, Note::Accepted(path)),
            _ => {}
        }
    }

    /// The link and the path of a caller that knows the job's secret and has not called before.
    fn expected_call(&self, mut words: &[u8]) -> Option<(usize, usize)> {
        let (peer, path) =
            (Peer::from_le_bytes(take(&mut words)?), u32::from_le_bytes(take(&mut words)?) as usize);
        let index = *self.indices.get(&peer)?;
        let is_proved = u128::from_le_bytes(take(&mut words)?) == self.path_password(b"call", index, path);
        let attempt = self.links[index].setup.as_ref()?.attempts.get(path)?;
        (is_proved && matches!(attempt, Attempt::Managed(_, None))).then_some((index, path))
    }
}
