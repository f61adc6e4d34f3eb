//! Runs whole trees of nodes in one thread, under a clock of its own.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::*;
use crate::{Host, Job, Program, Remote};

const INIT: &str = "cmd=init pmi_version=1 pmi_subversion=1\n";
const BARRIER: &str = "cmd=barrier_in\n";
const FINALIZE: &str = "cmd=finalize\n";
const SECOND: Duration = Duration::from_secs(1);

/// An agent is known by its host. The root has none.
type Id = Option<HostId>;

struct Agent {
    node: Node,
    /// Its parent, and which child of that it is.
    parent: Option<(Id, usize)>,
    is_done: bool,
}

struct Cluster {
    plan: Arc<Plan>,
    agents: BTreeMap<Id, Agent>,
    /// Agents that may have something to do.
    stirred: VecDeque<Id>,
    /// Hosts to and from which nothing gets through.
    cut: Vec<HostId>,
    /// The last line that each rank got.
    answers: BTreeMap<(HostId, usize), String>,
    /// Each signal that a rank got, with its place and the time.
    signals: Vec<(HostId, usize, Signal, Duration)>,
    said: Vec<String>,
    /// How many messages have gone between agents.
    messages: usize,
    start: Instant,
    now: Instant,
}

fn job(hosts: usize, ranks_per_host: usize, tree_width: usize) -> Job {
    let host = |index| Host {
        name: format!("n{index}"),
        ranks: (index * ranks_per_host..(index + 1) * ranks_per_host).collect(),
        ..Host::default()
    };
    Job {
        programs: vec![Program { ranks: hosts * ranks_per_host, ..Program::default() }],
        hosts: (0..hosts).map(host).collect(),
        remote: Remote { tree_width, local_name: Some("head".into()), ..Remote::default() },
        ..Job::default()
    }
}

impl Cluster {
    fn launch(job: &Job, cut: &[HostId]) -> Self {
        let (plan, now) = (Arc::new(Plan::new(job).unwrap()), Instant::now());
        let root = Agent { node: Node::root(plan.clone(), now), parent: None, is_done: false };
        let (answers, signals, said, stirred) = Default::default();
        let agents = [(None, root)].into();
        let mut this = Self {
            plan,
            agents,
            stirred,
            cut: cut.into(),
            answers,
            signals,
            said,
            messages: 0,
            start: now,
            now,
        };
        this.act(None, |_, _| {});
        this
    }

    /// Lets something happen to an agent, and then all that follows.
    fn act(&mut self, id: Id, event: impl FnOnce(&mut Node, Instant)) {
        self.stir(id, event);
        while let Some(id) = self.stirred.pop_front() {
            while let Some(action) = self.agents.get_mut(&id).unwrap().node.poll(self.now) {
                match action {
                    Action::Send(to, message) => self.deliver(id, to, message),
                    Action::Answer { place, line } => _ = self.answers.insert((id.unwrap(), place), line),
                    Action::Signal { place, signal } => {
                        self.signals.push((id.unwrap(), place, signal, self.now - self.start))
                    }
                    Action::Say(line) => self.said.push(line),
                    Action::Watch(Duty::Interrupt(_)) => {
                        let heard = candor_watch::Event::Down(candor_diagnose::Order::Heard);
                        self.agents.get_mut(&id).unwrap().node.handle_hub(heard, self.now)
                    }
                    Action::Watch(_) | Action::Dismiss(_) | Action::Drop(_) => {}
                }
            }
            let agent = self.agents.get_mut(&id).unwrap();
            if agent.node.is_over() && !std::mem::replace(&mut agent.is_done, true) && id.is_some() {
                self.deliver(id, Peer::Parent, Message::Done);
            }
        }
    }

    fn stir(&mut self, id: Id, event: impl FnOnce(&mut Node, Instant)) {
        event(&mut self.agents.get_mut(&id).unwrap().node, self.now);
        self.stirred.push_back(id);
    }

    fn deliver(&mut self, from: Id, to: Peer, message: Message) {
        self.messages += 1;
        let sender = &self.agents[&from];
        let (id, peer) = match to {
            Peer::Parent => sender.parent.map(|(id, index)| (id, Peer::Child(index))).unwrap(),
            Peer::Child(index) => (Some(sender.node.children[index].host), Peer::Parent),
        };
        match (message, to) {
            _ if [from, id].iter().flatten().any(|host| self.cut.contains(host)) => {}
            (Message::Start { plan, host, below }, Peer::Child(index)) => {
                let node = Node::branch(plan, host, &below, self.now);
                assert!(
                    self.agents
                        .insert(id, Agent { node, parent: Some((from, index)), is_done: false })
                        .is_none()
                );
                self.stir(from, |node, now| node.handle_child(index, ChildEvent::Greeted, now));
                self.stirred.push_back(id);
            }
            (message, _) => self.stir(id, |node, now| node.handle_message(peer, message, now)),
        }
    }

    fn place(&self, rank: u32) -> (HostId, usize) {
        (self.plan.layout.host_of(rank), self.plan.layout.local_rank(rank) as usize)
    }

    fn send(&mut self, rank: u32, lines: &[&str]) {
        let (host, place) = self.place(rank);
        self.act(Some(host), |node, now| node.handle_pmi(place, lines.concat().as_bytes(), now));
    }

    fn exit(&mut self, rank: u32, exit: Exit) {
        let (host, place) = self.place(rank);
        self.act(Some(host), |node, now| node.handle_exit(place, exit, now));
    }

    fn wait(&mut self, time: Duration) {
        let end = self.now + time;
        loop {
            let deadlines = self.agents.iter().filter_map(|(&id, agent)| Some((agent.node.deadline()?, id)));
            let Some((due, id)) = deadlines.min().filter(|&(due, _)| due <= end) else { break };
            self.now = self.now.max(due);
            self.act(id, Node::handle_time);
        }
        self.now = end;
    }

    fn signal(&mut self, signal: Signal) {
        self.act(None, |node, now| node.handle_signal(signal, now));
    }

    fn is_over(&self) -> bool {
        let root = &self.agents[&None].node;
        root.is_over() && root.supervisor().unwrap().is_over()
    }

    fn cause(&self) -> Option<String> {
        self.agents[&None].node.supervisor()?.cause()?.message(&self.plan)
    }
}

#[test]
fn a_huge_job_trades_values_and_ends() {
    let mut cluster = Cluster::launch(&job(500, 200, 8), &[]);
    for rank in (0..100_000).rev() {
        assert!(rank > 0 || cluster.answers.values().all(|line| !line.contains("barrier_out")));
        let put = format!("cmd=put kvsname=j key=k{rank} value=v{rank}\n");
        cluster.send(rank, &[INIT, if rank % 1000 == 0 { &put } else { "" }, BARRIER]);
    }
    assert_eq!(cluster.answers.values().filter(|line| line.contains("barrier_out")).count(), 100_000);
    let depth = |id| std::iter::successors(Some(id), |id| Some(cluster.agents[id].parent?.0)).count() - 1;
    let levels = cluster.agents.keys().map(|&id| depth(id)).max().unwrap();
    assert_eq!(levels, 500_usize.ilog(8) as usize + 1);
    assert_eq!(cluster.messages, 500 * 5, "each link carries two down and three up, whatever is below it");
    for rank in (0..100_000).step_by(1000) {
        cluster.send(99_999 - rank, &[&format!("cmd=get kvsname=j key=k{rank}\n")]);
        assert!(cluster.answers[&cluster.place(99_999 - rank)].contains(&format!("value=v{rank}")));
    }
    for rank in 0..100_000 {
        assert!(!cluster.is_over());
        cluster.send(rank, &[FINALIZE]);
        cluster.exit(rank, Exit::Status(0));
    }
    assert!(cluster.is_over() && cluster.cause().is_none() && cluster.signals.is_empty());
    assert!(cluster.agents.values().all(|agent| agent.node.children.len() <= 8));
}

#[test]
fn barriers_repeat_in_a_tree_of_any_shape() {
    for (hosts, width) in (1..12).flat_map(|hosts| (1..5).map(move |width| (hosts, width))) {
        let mut cluster = Cluster::launch(&job(hosts, 2, width), &[]);
        let ranks = 0..2 * hosts as u32;
        ranks.clone().for_each(|rank| cluster.send(rank, &[INIT]));
        for _ in 0..3 {
            cluster.answers.clear();
            for rank in ranks.clone() {
                assert!(cluster.answers.is_empty());
                cluster.send(rank, &[BARRIER]);
            }
            assert_eq!(cluster.answers.len(), ranks.len());
        }
    }
}

#[test]
fn a_rank_that_never_joins_is_named_whenever_it_leaves() {
    for leaves_first in [true, false] {
        let mut cluster = Cluster::launch(&job(20, 4, 2), &[]);
        leaves_first.then(|| cluster.exit(77, Exit::Status(0)));
        assert_eq!(cluster.cause(), None);
        cluster.send(9, &[INIT, BARRIER]);
        (!leaves_first).then(|| cluster.exit(77, Exit::Status(0)));
        assert!(cluster.cause().unwrap().starts_with("rank 77 (n19) exited without calling MPI_Init"));
    }
}

#[test]
fn a_failure_ends_all_but_the_finalized() {
    let mut cluster = Cluster::launch(&job(3, 1, 1), &[]);
    cluster.send(0, &[INIT, FINALIZE]);
    cluster.exit(1, Exit::Status(3));
    cluster.wait(60 * SECOND);
    let after = Duration::from_millis;
    assert_eq!(cluster.signals, [(2, 0, Signal::TERM, after(100)), (2, 0, Signal::KILL, after(2100))]);
    cluster.exit(2, Exit::Signal(9));
    assert_eq!(cluster.cause().unwrap(), "rank 1 (n1) exited with status 3");
}

#[test]
fn ranks_get_time_for_a_checkpoint() {
    let mut cluster = Cluster::launch(&job(2, 1, 2), &[]);
    cluster.signal(Signal::TERM);
    // A batch system signals the other hosts too.
    cluster.act(Some(1), |node, now| node.handle_signal(Signal::TERM, now));
    cluster.exit(0, Exit::Signal(15));
    cluster.wait(11 * SECOND);
    assert_eq!(cluster.signals[2..], [(1, 0, Signal::TERM, 10 * SECOND)]);
}

#[test]
fn only_a_later_interrupt_kills() {
    let mut cluster = Cluster::launch(&job(1, 1, 1), &[]);
    for pause in [1, 1000, 0] {
        cluster.signal(Signal::INT);
        cluster.wait(Duration::from_millis(pause));
    }
    let sent: Vec<_> = cluster.signals.iter().map(|&(_, _, signal, _)| signal).collect();
    assert_eq!(sent, [Signal::INT, Signal::INT, Signal::KILL]);
}

#[test]
fn the_time_limit_spares_no_rank() {
    let mut cluster = Cluster::launch(&Job { timeout: Some(5 * SECOND), ..job(1, 1, 1) }, &[]);
    cluster.send(0, &[INIT, FINALIZE]);
    cluster.wait(6 * SECOND);
    assert_eq!(cluster.signals, [(0, 0, Signal::TERM, 5 * SECOND)]);
}

#[test]
fn a_host_that_never_answers_ends_the_launch() {
    let mut cluster = Cluster::launch(&job(4, 1, 1), &[2]);
    cluster.wait(61 * SECOND);
    assert!(cluster.cause().unwrap().starts_with("cannot start on n2: ssh brought no answer in 60 s"));
    (0..2).for_each(|rank| cluster.exit(rank, Exit::Signal(15)));
    assert!(cluster.is_over());
}

#[test]
fn a_silent_host_is_reported_and_in_the_end_given_up() {
    let mut cluster = Cluster::launch(&job(3, 1, 1), &[]);
    cluster.wait(1000 * SECOND);
    cluster.cut.push(1);
    cluster.wait(110 * SECOND);
    cluster.cut.clear();
    cluster.wait(1000 * SECOND);
    assert_eq!(cluster.said[0], "n1 has not answered for 12 s; still waiting for it");
    assert!(cluster.said.contains(&"n1 answers again".into()) && cluster.cause().is_none());
    cluster.cut.push(1);
    cluster.wait(130 * SECOND);
    assert!(cluster.cause().unwrap().starts_with("lost n1: it has not answered for 120 s"));
    assert!([1, 2].iter().all(|&host| cluster.agents[&Some(host)].node.is_forsaken()));
    cluster.exit(0, Exit::Signal(15));
    assert!(cluster.is_over());
}

#[test]
fn a_failed_job_does_not_wait_long_for_a_silent_host() {
    let mut cluster = Cluster::launch(&job(2, 1, 2), &[]);
    cluster.cut.push(1);
    cluster.send(0, &[INIT]);
    cluster.exit(0, Exit::Status(1));
    cluster.wait(10 * SECOND);
    assert!(cluster.is_over());
}

#[test]
fn a_suspension_counts_towards_no_limit() {
    let mut cluster = Cluster::launch(&Job { timeout: Some(2000 * SECOND), ..job(3, 1, 1) }, &[]);
    cluster.now += 100_000 * SECOND;
    cluster.wait(1000 * SECOND);
    cluster.signal(Signal::TSTP);
    cluster.wait(5000 * SECOND);
    cluster.signal(Signal::CONT);
    cluster.wait(990 * SECOND);
    assert!(cluster.said.is_empty() && cluster.cause().is_none());
    cluster.wait(10 * SECOND);
    assert!(cluster.cause().unwrap().contains("timed out"));
}

#[test]
fn a_slow_start_is_reported_once_and_in_short() {
    let mut cluster = Cluster::launch(&Job { start_report: Some(30 * SECOND), ..job(100, 10, 100) }, &[]);
    cluster.wait(100 * SECOND);
    assert!(cluster.said.is_empty(), "a job need not use MPI");
    (0..990).filter(|rank| rank % 100 != 7).for_each(|rank| cluster.send(rank, &[INIT, BARRIER]));
    cluster.send(7, &[INIT]);
    cluster.wait(29 * SECOND);
    cluster.cut.push(99);
    cluster.wait(3 * SECOND);
    cluster.cut.clear();
    cluster.wait(1000 * SECOND);
    let report = "start-up is not over after 30 s; still waiting
  no answer from the host:                 ranks 990-999 (n99)
  running, but not yet in MPI_Init:        ranks 107,207,307,407 and 5 more (n10, n20, n30, n40 and 5 more)
  in MPI_Init, but not yet at its barrier: rank 7 (n0)
  waiting for the others in MPI_Init:      ranks 0-6,8-106,108-206,208-306 and 676 more (n0, n1, n2, n3 and 95 more)";
    assert_eq!(cluster.said, [report]);
    assert_eq!(cluster.cause(), None);
}

#[test]
fn tasks_outlive_a_failure_until_one_turns_out_to_use_mpi() {
    let mut cluster = Cluster::launch(&job(3, 1, 1), &[]);
    cluster.exit(0, Exit::Status(3));
    cluster.exit(1, Exit::Status(4));
    cluster.wait(60 * SECOND);
    assert_eq!(cluster.signals, []);
    cluster.send(2, &[INIT]);
    cluster.wait(SECOND);
    assert_eq!(cluster.signals, [(2, 0, Signal::TERM, Duration::from_millis(60_100))]);
    assert_eq!(cluster.cause().unwrap(), "rank 0 (n0) exited with status 3");
}
