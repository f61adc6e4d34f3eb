//! `candor status`: the user's running jobs, and where their ranks are.

mod export;

use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};
use candor_diagnose::{Depth, report, text};
use candor_watch::DebugInfo;
use candor_watch::owner::{self, Job};

use crate::flags::{Options, Words, flag, set};
use crate::print;

#[derive(Default)]
pub struct Wishes {
    stacks: bool,
    form: Form,
}

#[derive(Default, PartialEq)]
enum Form {
    #[default]
    Text,
    Json,
    Dot,
}

pub const OPTIONS: Options<Wishes> = Options {
    command: "candor status",
    usage: &["[OPTIONS] [JOB]"],
    sections: &[(
        "Shows where the ranks of your jobs are, on the host of mpiexec or else of rank 0. JOB picks one",
        &[
            flag("stacks", "", "add a backtrace of each rank", |wishes, _| set(&mut wishes.stacks, true)),
            flag("json", "", "print every rank, as JSON", |wishes, _| set(&mut wishes.form, Form::Json)),
            flag("dot", "", "print who waits for whom, for Graphviz", |wishes, _| {
                set(&mut wishes.form, Form::Dot)
            }),
        ],
    )],
    abbreviates: false,
};

pub fn main(words: Vec<OsString>) -> Result<()> {
    let (mut wishes, mut words, mut wanted) = (Wishes::default(), Words::from_iter(words), None);
    OPTIONS.read(&mut wishes, &mut words)?;
    while let Some(word) = words.0.pop_front() {
        ensure!(wanted.replace(word).is_none(), "candor status takes one job");
        OPTIONS.read(&mut wishes, &mut words)?;
    }
    let mut jobs = owner::jobs().context("cannot list the sockets of this host")?;
    if let Some(wanted) = wanted {
        jobs.retain(|(job, _)| wanted == *name(job));
        if jobs.is_empty() {
            bail!("you have no job {wanted:?} on this host");
        }
    }
    let (depth, symbols) =
        (if wishes.stacks { Depth::Stacks } else { Depth::Places }, &mut DebugInfo::default());
    // One that ends meanwhile is no longer running.
    let pictures: Vec<_> =
        jobs.iter().filter_map(|(job, address)| Some((job, address.picture(depth).ok()?))).collect();
    let each = pictures.iter();
    print(match wishes.form {
        Form::Json => {
            format!(
                "{:#}",
                serde_json::Value::from_iter(each.map(|(job, picture)| export::json(job, picture, symbols)))
            )
        }
        Form::Dot => each.map(|(job, picture)| export::dot(job, picture)).collect::<Vec<_>>().join("\n"),
        Form::Text if pictures.is_empty() => "You have no job running on this host.".into(),
        Form::Text => each
            .map(|(job, picture)| {
                format!("{}\n{}", heading(job), report::picture(picture, wishes.stacks, symbols))
            })
            .collect::<Vec<_>>()
            .join("\n\n"),
    })
}

fn name(job: &Job) -> String {
    format!("{:08x}", job.identity >> 32)
}

fn heading(job: &Job) -> String {
    let (ranks, hosts) = (text::count(job.size as usize, "rank"), text::count(job.hosts as usize, "host"));
    format!(
        "job {}: {} ({ranks} on {hosts}, running for {})",
        name(job),
        text::plain(&job.command),
        text::time(job.age)
    )
}
