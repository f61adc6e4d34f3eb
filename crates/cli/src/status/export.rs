//! A picture of a job, for other programs.

use std::fmt::Write;

use candor_diagnose::report::{self, Symbols};
use candor_diagnose::{Activity, Picture, Stack, Standing};
use candor_watch::owner::Job;
use serde_json::{Value, json};

fn state(standing: &Standing) -> &'static str {
    match standing {
        Standing::Finished => "finished",
        Standing::Silent => "silent",
        Standing::Answered(snapshot) => match snapshot.activity {
            Activity::Blocked | Activity::Threaded | Activity::Depending(_) => "waiting",
            Activity::Polling => "polling",
            Activity::Communicating => "communicating",
            Activity::Computing => "computing",
        },
    }
}

fn stack(picture: &Picture, rank: u32) -> Option<&Stack> {
    picture.detail(rank)?.stacks.first()
}

pub fn json(job: &Job, picture: &Picture, symbols: &mut dyn Symbols) -> Value {
    let ranks = (0..).zip(&picture.0).map(|(rank, standing)| {
        let (resting, detail) = (picture.snapshot(rank).filter(|snapshot| snapshot.activity.is_at_rest()), picture.detail(rank));
        let stack = stack(picture, rank);
        json!({
            "rank": rank,
            "host": detail.map(|detail| &detail.host),
            "pid": detail.map(|detail| detail.pid),
            "state": state(standing),
            "call": stack.and_then(Stack::call),
            "seconds": resting.map(|snapshot| snapshot.quiet.as_secs_f64()),
            "waits_for": resting.and_then(|snapshot| snapshot.awaits.as_ref()),
            "operations": Value::from_iter(detail.iter().flat_map(|detail| &detail.pending).map(report::describe)),
            "verbs": detail.and_then(|detail| detail.adapters.as_ref()),
            "links": Value::from_iter(detail.iter().flat_map(|detail| &detail.links).map(|(peer, state)| json!({"peer": peer, "state": state}))),
            "stack": stack.map(|stack| report::backtrace(stack, symbols)).unwrap_or_default(),
        })
    });
    json!({
        "job": super::name(job),
        "command": job.command,
        "seconds": job.age.as_secs_f64(),
        "ranks": Value::from_iter(ranks),
    })
}

pub fn dot(job: &Job, picture: &Picture) -> String {
    let mut graph = format!("digraph \"{}\" {{\n", super::name(job));
    for (rank, standing) in (0..).zip(&picture.0) {
        let label = stack(picture, rank).and_then(Stack::call).unwrap_or(state(standing));
        _ = writeln!(graph, "  {rank} [label=\"rank {rank}\\n{label}\"];");
        match picture
            .snapshot(rank)
            .filter(|snapshot| snapshot.activity.is_waiting())
            .map(|snapshot| &snapshot.awaits)
        {
            Some(Some(peers)) => peers.iter().for_each(|peer| _ = writeln!(graph, "  {rank} -> {peer};")),
            Some(None) => _ = writeln!(graph, "  {rank} -> any [style=dashed];"),
            None => {}
        }
    }
    graph + "}"
}
