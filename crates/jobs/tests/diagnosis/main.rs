//! What is said of hangs and crashes, on one host, across hosts and under `srun`.

mod crashes;
mod deadlocks;
mod pictures;
mod stalls;

use candor_jobs::{Bed, Outcome, Program, Venue, file};

/// Whether a job is to succeed.
const ENDS_WELL: bool = true;
const FAILS: bool = false;

/// Makes the rest of a script a batch job.
const IN_GRID_ENGINE: &str = "echo localhost 4 all.q UNDEFINED >slots; export PE_HOSTFILE=$PWD/slots;";

/// Runs a case of `accidents.c` in every venue, and checks its status and that its errors have each phrase.
#[track_caller]
fn check(case: &str, settings: &str, ends_well: bool, phrases: &[&str]) -> Vec<Outcome> {
    let script = format!("{settings} launch {case} 2>errors; status=$?; cat errors >&2; exit $status");
    let outcomes = everywhere(Venue::all(), &script);
    for outcome in &outcomes {
        assert_eq!(outcome.status.success(), ends_well, "{outcome}");
        says(outcome, &outcome.stderr, phrases);
    }
    outcomes
}

fn everywhere(venues: Vec<Venue>, script: &str) -> Vec<Outcome> {
    let Some(program) = Program::compile("accidents.c") else { return Vec::new() };
    std::thread::scope(|scope| {
        let runs: Vec<_> = venues.iter().map(|venue| scope.spawn(|| venue.run(script, &program))).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    })
}

/// The columns of a report are as wide as their text, so runs of spaces count as one.
#[track_caller]
fn says(outcome: &Outcome, text: &str, phrases: &[&str]) {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "nothing says `{phrase}`: {outcome}"));
}

/// The place of the line of `accidents.c` that ends with this comment.
fn marked(comment: &str) -> String {
    let source = std::fs::read_to_string(file("programs/accidents.c")).unwrap();
    format!(
        "accidents.c:{}",
        1 + source.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap()
    )
}

#[track_caller]
fn healthy(case: &str) -> Vec<Outcome> {
    let outcomes = check(case, "CANDOR_STALL_REPORT=1", ENDS_WELL, &[]);
    outcomes.iter().for_each(|outcome| assert_eq!(outcome.stderr, "", "{outcome}"));
    outcomes
}

/// Starts a job in which ranks 1 to 3 wait for rank 0, and goes on once `candor status` shows that.
const WAITING_JOB: &str = r#"
    trap 'cat errors >&2' EXIT
    set -m; launch ${case-until_told} $$ 2>errors & set +m
    status() { if [[ ${SLURM_CONF-} ]]; then bed-on node1 candor status "$@"; else candor status "$@"; fi; }
    until job=$(status | sed -n "s/^job \([0-9a-f]*\): .*_told $$ .*/\1/p") && [[ $job ]] &&
        status "$job" | grep -q 'ranks 1-3 .* for '; do sleep 0.2; done
"#;

/// Sets `$all` to every process of that job.
const ALL_PROCESSES: &str = r"tree() { echo $1; for child in $(cat /proc/$1/task/*/children); do tree $child; done; }
    all=$(tree $!);";
