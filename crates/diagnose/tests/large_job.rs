//! The deadlock of a job far larger than any that the tests can run.

use std::time::{Duration, Instant};

use candor_diagnose::report::{self, Place, Symbols};
use candor_diagnose::*;

const RANKS: u32 = 100_000;

/// Each frame is the line of that number.
struct Lines;

impl Symbols for Lines {
    fn resolve(&mut self, frame: &Frame) -> Vec<Place> {
        vec![Place { function: None, line: Some(("/src/solver.c".into(), frame.address as u32)) }]
    }
}

fn receiving(rank: u32, source: u32, line: u64) -> Snapshot {
    let comm = Comm { context: (0, 0), name: "MPI_COMM_WORLD".into() };
    let peer = Some(Party { rank: source, world: source, is_guest: false });
    let detail = Detail {
        host: format!("node{}", rank / 128),
        stacks: vec![Stack {
            call: Some(("MPI_Recv".into(), 0)),
            frames: vec![Frame { file: "/bin/solver".into(), address: line }],
        }],
        pending: vec![Operation {
            kind: Kind::Receive,
            comm,
            peer,
            tag: Some(3),
            len: 0,
            stage: Stage::Unstarted,
        }],
        waits_for_first: true,
        ..Detail::default()
    };
    Snapshot {
        activity: Activity::Blocked,
        awaits: Some(vec![source]),
        detail: Some(detail.into()),
        ..Snapshot::default()
    }
}

/// With `--release --nocapture`, this prints how long the judge and the report take.
fn report_of(snapshot: impl Fn(u32) -> Snapshot) -> String {
    let snapshots: Vec<_> = (0..RANKS).map(snapshot).collect();
    let limits =
        Limits { stall: Duration::from_secs(10), long_wait: Duration::from_secs(600), ends_deadlocks: true };
    let (start, mut judge) = (Instant::now(), Judge::new(RANKS, true));
    (0..RANKS).for_each(|rank| judge.hear(rank, Testimony::Waiting(limits), Duration::ZERO));
    loop {
        match judge.poll().expect("the judge has more to say") {
            Ruling::Order(Order::Survey(survey)) => (0..).zip(&snapshots).for_each(|(rank, snapshot)| {
                judge.hear(rank, Testimony::Answer(survey.number, snapshot.clone()), Duration::ZERO)
            }),
            Ruling::Found(finding, picture) => {
                let report = report::finding(&finding, &picture, &mut Lines);
                println!("{:?} for\n{report}", start.elapsed());
                return report;
            }
            other => panic!("the judge rules {other:?}"),
        }
    }
}

#[test]
fn a_ring_of_receives_is_one_row() {
    assert_eq!(
        report_of(|rank| receiving(rank, (rank + RANKS - 1) % RANKS, 88)),
        "deadlock: all 100000 ranks are waiting and no message is in flight\n  \
         each rank waits for a message that the next has not sent: \
         0 -> 99999 -> 99998 -> 99997 -> 99996 -> 99995 -> ... (100000 ranks) -> 0\n  \
         ranks 0-99999  MPI_Recv(source=rank-1, tag=3, MPI_COMM_WORLD)  solver.c:88"
    );
}

#[test]
fn ranks_in_a_thousand_places_fit_a_screen_and_the_odd_one_is_shown() {
    let line = |rank| if rank == 77_777 { 5000 } else { u64::from(rank % 1000) };
    let report = report_of(|rank| receiving(rank, rank.wrapping_mul(2_654_435_761) % RANKS, line(rank)));
    assert!(report.lines().count() <= 24 && report.lines().all(|line| line.len() <= 160), "{report}");
    assert!(report.contains("rank 77777 (node607)") && report.contains("in 993 other places"), "{report}");
}
