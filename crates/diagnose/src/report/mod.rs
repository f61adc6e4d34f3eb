//! Reports. Each leads with the cause, folds alike ranks together, and fits a screen at any job size.

mod adapters;
mod causes;
mod crash;
mod operation;
mod places;
mod table;

use std::fmt::Write;

pub use crash::crash;
pub use operation::describe;
pub use places::{Place, Symbols, backtrace, site};
use table::Table;

use crate::ties::Ties;
use crate::{Activity, Finding, Picture, graph, text};

/// The report of a finding, without the mark that starts every report.
pub fn finding(finding: &Finding, picture: &Picture, symbols: &mut dyn Symbols) -> String {
    let everyone: Vec<u32> = (0..picture.size()).collect();
    let mut table = Table { picture, symbols, shows_stages: true, shows_times: false, shows_stacks: false };
    let (headline, ranks) = match finding {
        Finding::Deadlock => {
            table.shows_stages = false;
            (
                format!("deadlock: {} and no message is in flight{}", all_waiting(picture), others(picture)),
                &everyone,
            )
        }
        Finding::Stall => (stall(picture), &everyone),
        Finding::Knot(ranks) => {
            let whom = if ranks.len() == 1 { "waits in vain" } else { "wait only for each other" };
            (format!("stall: {} {whom}, while the rest work; the job goes on", text::ranks(ranks)), ranks)
        }
        Finding::LongWait(waiter) => {
            let holders = graph::holding_up(picture, *waiter);
            let quiet = text::time(picture.snapshot(*waiter).map(|waiter| waiter.quiet).unwrap_or_default());
            let whom = match holders.as_slice() {
                [] => String::new(),
                [only] if only == waiter => String::new(),
                _ => format!(" for {}", text::ranks(&holders)),
            };
            table.shows_stages = false;
            return format!(
                "rank {waiter} has waited {quiet}{whom}; the job goes on\n{}",
                table.of(&everyone)
            );
        }
    };
    let mut report = headline + "\n";
    causes::of(picture, ranks).iter().for_each(|cause| _ = writeln!(report, "  {cause}"));
    report + &table.of(ranks)
}

/// Where each rank is, what it waits for and since when.
pub fn picture(picture: &Picture, shows_stacks: bool, symbols: &mut dyn Symbols) -> String {
    let everyone: Vec<u32> = (0..picture.size()).collect();
    let table = Table { picture, symbols, shows_stages: true, shows_times: true, shows_stacks }.of(&everyone);
    adapters::of(picture).iter().fold(table, |all, line| all + "\n  " + &text::plain(line))
}

/// The same, as a signal ends the job.
pub fn interruption(signal: &str, picture: &Picture, symbols: &mut dyn Symbols) -> String {
    format!("{signal}; this is where the ranks are\n{}", self::picture(picture, false, symbols))
}

/// The report of a rank that has gone, where no launcher of Candor's has seen how.
pub fn vanishing(rank: u32, host: &str) -> String {
    let host = text::plain(host);
    format!("rank {rank} ({host}) exited or was killed without calling MPI_Finalize, so the job cannot go on")
}

fn all_waiting(picture: &Picture) -> String {
    match (picture.snapshots().count(), picture.0.len()) {
        (1, 1) => "the only rank is waiting".into(),
        (2, 2) => "both ranks are waiting".into(),
        (waiting, size) if waiting == size => format!("all {size} ranks are waiting"),
        _ => "every rank that has not finished is waiting".into(),
    }
}

/// What has become of the jobs that a deadlocked one is connected to.
fn others(picture: &Picture) -> &'static str {
    match Ties::of(picture).count() {
        0 if picture.snapshots().all(|(_, snapshot)| snapshot.ties.is_empty()) => "",
        0 => "; every job that this one is connected to has called MPI_Finalize",
        1 => "; the job that this one is connected to waits too",
        _ => "; the jobs that this one is connected to wait too",
    }
}

fn stall(picture: &Picture) -> String {
    let quiet = picture.snapshots().map(|(_, snapshot)| snapshot.quiet).min().unwrap_or_default();
    let any = |activity| picture.snapshots().any(|(_, snapshot)| snapshot.activity == activity);
    let doubt = if !picture.silent_ranks().is_empty() {
        "not every rank answers"
    } else if !picture.is_drained() {
        "messages are in flight"
    } else if any(Activity::Polling) {
        "a loop of tests may give up"
    } else if picture.is_still() {
        "a job that it is connected to may go on"
    } else {
        "another thread may call MPI"
    };
    format!(
        "stall: no rank has computed and no message has moved for {}; the job goes on, since {doubt}",
        text::time(quiet)
    )
}
