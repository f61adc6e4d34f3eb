//! Describes what is under way, for the diagnosis of hangs. None of it is tracked until it is asked for.

use candor_diagnose::{self as diagnose, Detail, Kind, Operation, Party, Stage, Traffic};
use candor_transport::{Peer, Transport};

use crate::comm::Channel;
use crate::request::{Owner, Phase, Request};
use crate::{ANY, Engine, Key, Pattern, WORLD};

/// How many operations and messages a description lists.
const LISTED: usize = 16;
/// A rank that waits for more peers than this counts as waiting for any.
const MOST_AWAITED: usize = 256;

/// What a thread is waiting for.
#[derive(Clone, Default)]
pub enum Focus {
    /// Any operation.
    #[default]
    Anything,
    /// This request.
    Request(Key),
    /// A message on this communicator.
    Probe(Key, Pattern),
    /// What the words say, on this communicator, from these peers unless it may be any.
    Other(String, Key, Option<Vec<Peer>>),
}

/// Gives a communicator's name.
type Namer<'a> = &'a dyn Fn(Key) -> String;

impl<T: Transport> Engine<T> {
    /// What this process has sent and received.
    ///
    /// A packet that waits for its link counts as on its way, and so does whatever the adapter has yet to do.
    pub fn traffic(&self) -> Traffic {
        let (sent, received) = self.transport.traffic();
        let is_busy = self.core.outbox.has_backlog() || !self.core.errands.is_empty();
        Traffic { sent: sent + u64::from(is_busy), received }
    }

    /// The peers that could end a wait for `focus` or for anything else that they hold up, unless any could.
    pub fn awaited_for(&self, focus: &Focus) -> Option<Vec<Peer>> {
        let mut peers: Vec<Peer> = self.awaited().iter().map(|awaited| awaited.peer).collect();
        match focus {
            Focus::Other(_, _, awaited) => peers.extend(awaited.as_ref()?),
            Focus::Probe(comm, pattern) => peers.push(self.party(*comm, pattern.source)?.world),
            Focus::Request(_) | Focus::Anything => {
                for (key, request) in self.pending().filter(|(key, request)| focus.covers(*key, request)) {
                    match request.phase {
                        Phase::Posted => peers.push(self.party(request.comm, request.status.source)?.world),
                        Phase::Collective => peers.extend(self.pending_collective(key)?.awaited),
                        Phase::Receiving | Phase::Sending(_) => {}
                        _ => return None,
                    }
                }
            }
        }
        peers.sort_unstable();
        peers.dedup();
        (1..=MOST_AWAITED).contains(&peers.len()).then_some(peers)
    }

    /// The operations that are under way, and the messages that come closest to matching them.
    pub fn describe(&mut self, focus: &Focus, name: Namer) -> Detail {
        let own = match focus {
            Focus::Anything => None,
            Focus::Request(key) => self
                .pending()
                .find(|(other, _)| other == key)
                .and_then(|(key, request)| self.operation(key, request, name)),
            Focus::Probe(comm, pattern) => Some(self.receive_operation(Kind::Probe, *comm, *pattern, name)),
            Focus::Other(words, comm, _) => {
                Some(self.bare_operation(Kind::Other(words.clone()), *comm, name))
            }
        };
        let mut others =
            self.pending().filter(|(key, _)| !matches!(focus, Focus::Request(own) if own == key));
        let listed =
            others.by_ref().take(LISTED).filter_map(|(key, request)| self.operation(key, request, name));
        let pending: Vec<_> = own.iter().cloned().chain(listed).collect();
        let unlisted = others.count();
        let unmatched = self.near_misses(&pending, name);
        Detail { pending, waits_for_first: own.is_some(), unlisted, unmatched, ..Detail::default() }
    }

    /// The program's requests, with the halves of a paired send and receive in place of the pair.
    fn pending(&self) -> impl Iterator<Item = (Key, &Request)> {
        self.core.requests.iter().filter(|(_, request)| {
            !matches!(request.owner, Owner::Operation(_) | Owner::Partitioned(_))
                && !matches!(request.phase, Phase::Inactive | Phase::Complete | Phase::Pair(_))
        })
    }

    fn operation(&self, key: Key, request: &Request, name: Namer) -> Option<Operation> {
        let (comm, status) = (request.comm, request.status);
        let receive = || {
            self.receive_operation(
                Kind::Receive,
                comm,
                Pattern { source: status.source, tag: status.tag },
                name,
            )
        };
        Some(match request.phase {
            Phase::Posted => receive(),
            Phase::Receiving => Operation { len: status.len, stage: Stage::Moving, ..receive() },
            Phase::Sending(send) => {
                let (kind, peer, tag, len, stage) = self.core.outbox.describe(send);
                let rank = self.core.comms.all[comm].remote().rank_of(peer)?;
                let peer = self.party(comm, rank);
                Operation { peer, tag: Some(tag), len, stage, ..self.bare_operation(kind, comm, name) }
            }
            Phase::Collective => {
                let collective = self.pending_collective(key)?;
                let signature = collective.signature.to_string();
                let (call, arguments) =
                    signature.trim_end_matches(')').split_once('(').unwrap_or((&signature, ""));
                let kind = Kind::Collective {
                    call: call.into(),
                    arguments: arguments.into(),
                    number: collective.number,
                };
                self.bare_operation(kind, comm, name)
            }
            _ => self.bare_operation(
                Kind::Other(self.describe_partitioned(key).unwrap_or("a request".into())),
                comm,
                name,
            ),
        })
    }

    fn receive_operation(
        &self,
        kind: Kind,
        comm: Key,
        Pattern { source, tag }: Pattern,
        name: Namer,
    ) -> Operation {
        let tag = (tag != ANY).then_some(tag);
        Operation { peer: self.party(comm, source), tag, ..self.bare_operation(kind, comm, name) }
    }

    fn bare_operation(&self, kind: Kind, comm: Key, name: Namer) -> Operation {
        Operation {
            kind,
            comm: self.label(comm, name),
            peer: None,
            tag: None,
            len: 0,
            stage: Stage::Unstarted,
        }
    }

    fn label(&self, comm: Key, name: Namer) -> diagnose::Comm {
        let context = self.core.comms.all.get(comm).map(|comm| (comm.context.creator, comm.context.number));
        diagnose::Comm { context: context.unwrap_or_default(), name: name(comm) }
    }

    /// Nobody, for a wildcard.
    fn party(&self, comm: Key, rank: u32) -> Option<Party> {
        let group = self.core.comms.all.get(comm)?.remote();
        let world = (rank < group.size()).then(|| group.peer(rank))?;
        Some(Party { rank, world, is_guest: world >= self.core.comms.all[WORLD].size() })
    }

    /// Asks each queue for what the receives want, less one condition, so that its depth does not matter.
    fn near_misses(&mut self, pending: &[Operation], name: Namer) -> Vec<diagnose::Message> {
        let receives =
            pending.iter().filter(|operation| matches!(operation.kind, Kind::Receive | Kind::Probe));
        let patterns = receives.flat_map(|receive| {
            let (source, tag) = (receive.peer.map_or(ANY, |peer| peer.rank), receive.tag.unwrap_or(ANY));
            [Pattern { source, tag }, Pattern { source, tag: ANY }, Pattern { source: ANY, tag }]
        });
        let has_mail = |comm: &crate::Comm| !comm.channels[Channel::Program as usize].unexpected.is_empty();
        let comms: Vec<Key> = self
            .core
            .comms
            .all
            .iter()
            .filter(|(_, comm)| has_mail(comm))
            .map(|(key, _)| key)
            .take(LISTED)
            .collect();
        let mut messages = Vec::new();
        for pattern in patterns.chain([Pattern { source: ANY, tag: ANY }]) {
            for &comm in &comms {
                let Some(status) = self.probe(comm, pattern) else { continue };
                let Some(source) = self.party(comm, status.source) else { continue };
                let message = diagnose::Message {
                    comm: self.label(comm, name),
                    source,
                    tag: status.tag,
                    len: status.len,
                };
                if messages.len() < LISTED && !messages.contains(&message) {
                    messages.push(message);
                }
            }
        }
        messages
    }
}

impl Focus {
    fn covers(&self, key: Key, request: &Request) -> bool {
        match *self {
            Self::Request(own) => own == key || request.owner == Owner::Pair(own),
            _ => true,
        }
    }
}
