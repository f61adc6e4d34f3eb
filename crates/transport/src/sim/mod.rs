//! A network inside one process, with seeded delays, short queues, slow connections and cut links.
//!
//! Nothing moves unless an endpoint is polled, so a seed decides a whole run.

mod adapter;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use crate::remote::RemoteMemory;
use crate::shm::{SharedMemory, Slots};
use crate::{Appetite, Blocked, Failure, Header, Peer, Receiver, Transport};

/// How a simulated network behaves.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    /// Decides every delay.
    pub seed: u64,
    /// The longest payload.
    pub max_payload: usize,
    /// How many packets a link holds.
    pub link_packets: usize,
    /// For how many of the receiver's polls a packet, or of the sender's a connection, is delayed at most.
    pub max_delay: u64,
}

struct Packet {
    due: u64,
    header: Header,
    payload: Vec<u8>,
}

#[derive(Default)]
struct Node {
    host: u32,
    /// How often it has polled.
    clock: u64,
    /// Packets on their way here, by sender. No queue is empty.
    incoming: BTreeMap<Peer, VecDeque<Packet>>,
    /// When each connection from here is ready.
    connections: BTreeMap<Peer, u64>,
    failures: Vec<Failure>,
    sent: u64,
    received: u64,
    exposed: Vec<adapter::Exposed>,
    /// Its operations on others' memory that are under way.
    work: Vec<adapter::Work>,
}

struct State {
    conditions: Conditions,
    random: fastrand::Rng,
    nodes: Vec<Node>,
    cut: BTreeSet<(Peer, Peer)>,
}

/// The network. Clones are handles on the same one.
#[derive(Clone)]
pub struct Network(Rc<RefCell<State>>);

impl Network {
    /// A network of `size` processes.
    pub fn new(size: usize, conditions: Conditions) -> Self {
        let nodes = (0..size).map(|_| Node::default()).collect();
        let random = fastrand::Rng::with_seed(conditions.seed);
        Self(Rc::new(RefCell::new(State { conditions, random, nodes, cut: BTreeSet::new() })))
    }

    /// Gives each process its host. Until then all are on one.
    pub fn place(&self, hosts: impl IntoIterator<Item = u32>) {
        self.0.borrow_mut().nodes.iter_mut().zip(hosts).for_each(|(node, host)| node.host = host);
    }

    /// The transport of process `me`.
    pub fn endpoint(&self, me: Peer) -> Endpoint {
        Endpoint { network: self.clone(), me, memory: None, has_adapter: false }
    }

    /// Breaks the link between two processes, losing what is on it, and tells both.
    pub fn cut(&self, a: Peer, b: Peer) {
        let mut state = self.0.borrow_mut();
        for (me, peer) in [(a, b), (b, a)] {
            state.cut.insert((me, peer));
            let node = &mut state.nodes[me as usize];
            node.incoming.remove(&peer);
            node.failures.push(Failure { peer, cause: "the link was cut".to_owned() });
        }
    }

    /// Whether no packet is on its way.
    pub fn is_quiet(&self) -> bool {
        self.0.borrow().nodes.iter().all(|node| node.incoming.is_empty())
    }
}

/// One process's end of a [`Network`].
pub struct Endpoint {
    network: Network,
    me: Peer,
    memory: Option<Box<SharedMemory>>,
    has_adapter: bool,
}

impl Endpoint {
    /// Lends the slots of `memory` to groups that are all on this host. Packets still take the network.
    #[must_use]
    pub fn with_slots(self, memory: SharedMemory) -> Self {
        Self { memory: Some(Box::new(memory)), ..self }
    }

    /// Gives it [`RemoteMemory`], which it can use with the peers that have that too.
    #[must_use]
    pub fn with_adapter(self) -> Self {
        Self { has_adapter: true, ..self }
    }
}

impl Transport for Endpoint {
    fn max_payload(&self, _: Peer) -> usize {
        self.network.0.borrow().conditions.max_payload
    }

    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<(), Blocked> {
        let State { conditions, random, nodes, cut } = &mut *self.network.0.borrow_mut();
        assert!(len <= conditions.max_payload);
        if cut.contains(&(self.me, peer)) {
            return Err(Blocked::Lost);
        }
        let mut delay = || random.u64(..=conditions.max_delay);
        let sender = &mut nodes[self.me as usize];
        if *sender.connections.entry(peer).or_insert_with(|| sender.clock + delay()) > sender.clock {
            return Err(Blocked::Connecting);
        }
        let receiver = &mut nodes[peer as usize];
        let link = receiver.incoming.entry(self.me).or_default();
        if link.len() >= conditions.link_packets {
            return Err(Blocked::Full);
        }
        let mut payload = vec![0; len];
        fill(&mut payload);
        link.push_back(Packet { due: receiver.clock + delay(), header, payload });
        nodes[self.me as usize].sent += 1;
        Ok(())
    }

    fn poll(&mut self, mut receive: impl FnMut(Peer, Header, &[u8]) -> Appetite) -> bool {
        let node = &mut self.network.0.borrow_mut().nodes[self.me as usize];
        node.clock += 1;
        let mut any = false;
        node.incoming.retain(|&sender, link| {
            while let Some(packet) = link.pop_front_if(|packet| packet.due < node.clock) {
                any = true;
                node.received += 1;
                if receive(sender, packet.header, &packet.payload) == Appetite::Enough {
                    break;
                }
            }
            !link.is_empty()
        });
        any
    }

    fn poll_into(&mut self, receiver: &mut impl Receiver) -> bool {
        let had_packets = self.poll(|peer, header, payload| receiver.receive(peer, header, payload));
        let finished = self.network.0.borrow_mut().finish_work(self.me);
        finished.iter().for_each(|&ticket| receiver.finished(ticket));
        had_packets || !finished.is_empty()
    }

    fn remote_memory(&mut self, _: Peer) -> Option<&mut dyn RemoteMemory> {
        if self.has_adapter { Some(self) } else { None }
    }

    fn take_failure(&mut self) -> Option<Failure> {
        self.network.0.borrow_mut().nodes[self.me as usize].failures.pop()
    }

    fn traffic(&self) -> (u64, u64) {
        let node = &self.network.0.borrow().nodes[self.me as usize];
        (node.sent, node.received)
    }

    fn host(&self, peer: Peer) -> u32 {
        self.network.0.borrow().nodes[peer as usize].host
    }

    fn slots(&mut self, mut members: impl Iterator<Item = Peer>) -> Option<&mut Slots> {
        let are_here = members.all(|peer| self.host(peer) == self.host(self.me));
        self.memory.as_mut().filter(|_| are_here)?.slots(members)
    }
}
