//! `mpiexec`'s options.

use anyhow::{Result, bail, ensure};
use candor_launcher::{Inherit, report};

use super::open_mpi;
use super::plan::{Answer, Batch, Order, Plan, Universe};
use crate::flags::{Flag, Options, Words, count, flag, set};
use crate::hosts::batch::System;
use crate::hosts::{self, Entry};
use crate::launch;

pub const OPTIONS: Options<Plan> = Options {
    command: "mpiexec",
    usage: &[
        "[OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...",
        "[OPTIONS] -configfile FILE",
    ],
    sections: &[
        ("For the program that follows", PROGRAM),
        ("Hosts", HOSTS),
        ("Environment", ENVIRONMENT),
        ("Input and output", STREAMS),
        ("CPUs", CPUS),
        ("Reaching the hosts", REMOTE),
        ("The job", JOB),
        ("Accepted for other launchers' command lines, with no effect", IGNORED),
        ("Hydra's options that are not supported", REFUSED),
    ],
    abbreviates: false,
};

/// Variables that give an option its default.
pub const VARIABLES: [(&str, &str); 10] = [
    ("HYDRA_BOOTSTRAP", "-launcher"),
    ("HYDRA_LAUNCHER", "-launcher"),
    ("HYDRA_BOOTSTRAP_EXEC", "-launcher-exec"),
    ("HYDRA_LAUNCHER_EXEC", "-launcher-exec"),
    ("HYDRA_BOOTSTRAP_EXTRA_ARGS", "-launcher-args"),
    ("HYDRA_LAUNCHER_EXTRA_ARGS", "-launcher-args"),
    ("HYDRA_RMK", "-rmk"),
    ("HYDRA_BINDING", "-bind-to"),
    ("HYDRA_MAPPING", "-map-by"),
    ("HYDRA_IFACE", "-iface"),
];

const PROGRAM: &[Flag<Plan>] = &[
    flag("n np c", "COUNT", "run COUNT ranks (default: one for each slot of the hosts)", |plan, words| {
        set(&mut plan.group.program.ranks, words.count()?)
    }),
    flag("wdir wd", "DIR", "start in DIR", |plan, words| {
        set(&mut plan.group.program.directory, Some(words.operand()?.into()))
    }),
    flag("path", "DIRS", "look for the program in these folders before PATH", |plan, words| {
        let folders = words.operand()?;
        set(&mut plan.group.program.search_first, std::env::split_paths(&folders).map(Into::into).collect())
    }),
    flag(
        "words",
        "COUNT",
        "take COUNT words for the program and its arguments, even a `:`",
        |plan, words| set(&mut plan.group.literal_words, words.count()?),
    ),
    flag("env", "NAME VALUE", "set a variable; NAME=VALUE works too", |plan, words| {
        words.variable(|words, _| words.operand()).map(|pair| plan.group.program.environment.push(pair))
    }),
    flag("envlist", "A,B", "pass only these of mpiexec's variables", |plan, words| {
        set(&mut plan.group.inherit, Some(only(words)?))
    }),
    flag("envnone", "", "pass none of them", |plan, _| {
        set(&mut plan.group.inherit, Some(Inherit::Only(vec![])))
    }),
    flag("envall", "", "pass all of them", |plan, _| set(&mut plan.group.inherit, Some(Inherit::All))),
];

const HOSTS: &[Flag<Plan>] = &[
    flag(
        "f hostfile machinefile",
        "FILE",
        "take the hosts from FILE, a HOST[:SLOTS] on each line",
        |plan, words| {
            ensure!(plan.group.hosts.is_empty(), "the hosts have been given already");
            match words.operand()? {
                path if path == "HYDRA_USE_LOCALHOST" => {
                    set(&mut plan.group.hosts, vec![Entry::new("localhost", 1)])
                }
                path => set(&mut plan.group.hosts, hosts::from_file(path)?),
            }
        },
    ),
    flag(
        "hosts host H hostlist machine machines machinelist",
        "A,B:2",
        "run on these; the first program's hosts are the default for all",
        |plan, words| hosts::from_list(&words.text()?).map(|entries| plan.group.hosts.extend(entries)),
    ),
    flag("ppn perhost npernode N", "COUNT", "give each host COUNT slots", |plan, words| {
        set(&mut plan.per_host, Some(words.count()?))
    }),
    flag("pernode", "", "give each host one slot", |plan, _| set(&mut plan.per_host, Some(1))),
    flag("bynode rr", "", "take one slot from each host in turn", |plan, _| set(&mut plan.by_host, true)),
    flag("order-nodes", "ORDER", "sort the hosts by slots: ascending or descending", |plan, words| {
        let orders = [("ascending", Order::Ascending), ("descending", Order::Descending)];
        set(&mut plan.order, Some(words.choice(&orders)?))
    }),
    flag("skip-launch-node nolocal", "", "run no rank on this host", |plan, _| {
        set(&mut plan.skips_own_host, true)
    }),
    flag("rmk", "SYSTEM", "ask only slurm, pbs, lsf or sge for hosts; user asks none", |plan, words| {
        let systems = [
            ("user", Batch::None),
            ("slurm", Batch::Only(System::Slurm)),
            ("pbs", Batch::Only(System::Pbs)),
            ("lsf", Batch::Only(System::Lsf)),
            ("sge", Batch::Only(System::GridEngine)),
        ];
        set(&mut plan.batch, words.choice(&systems)?)
    }),
];

const ENVIRONMENT: &[Flag<Plan>] = &[
    flag("genv", "NAME VALUE", "set a variable for every program; NAME=VALUE works too", |plan, words| {
        words.variable(|words, _| words.operand()).map(|pair| plan.job.environment.push(pair))
    }),
    flag("x", "NAME[=VALUE]", "the same, with mpiexec's own value by default", |plan, words| {
        let (name, value) = words.variable(|_, name| Ok(std::env::var_os(name)))?;
        value.map_or(Ok(()), |value| plan.export(name, value))
    }),
    flag("genvlist", "A,B", "pass only these of mpiexec's variables", |plan, words| {
        set(&mut plan.inherit, only(words)?)
    }),
    flag("genvnone", "", "pass none of them", |plan, _| set(&mut plan.inherit, Inherit::Only(vec![]))),
    flag("genvall", "", "pass all of them (default)", |plan, _| set(&mut plan.inherit, Inherit::All)),
];

const STREAMS: &[Flag<Plan>] = &[
    flag("l prepend-rank tag-output", "", "start each line with [RANK]", |plan, _| {
        set(&mut plan.job.output.label, Some("[%r] ".into()))
    }),
    flag(
        "prepend-pattern",
        "PATTERN",
        "start each line with PATTERN: %r is the rank, %h the host",
        |plan, words| set(&mut plan.job.output.label, Some(words.operand()?)),
    ),
    flag("outfile-pattern outfile", "PATTERN", "write standard output to these files", |plan, words| {
        set(&mut plan.job.output.stdout, Some(words.operand()?))
    }),
    flag("errfile-pattern errfile", "PATTERN", "write standard error to these files", |plan, words| {
        set(&mut plan.job.output.stderr, Some(words.operand()?))
    }),
    flag("stdin", "0|none", "whether rank 0 reads standard input", |plan, words| {
        set(&mut plan.job.no_input, words.choice(&[("0", false), ("none", true)])?)
    }),
];

const CPUS: &[Flag<Plan>] = &[
    flag(
        "bind-to binding",
        "WHAT",
        "none, rr, user:0+1,2+3, or hwthread, core, l3cache, numa or socket[:COUNT]",
        |plan, words| open_mpi::bind_to(plan, &words.text()?),
    ),
    flag("map-by", "WHAT", "what the ranks take in turn: core, socket and so on, or node", |plan, words| {
        open_mpi::map_by(plan, &words.text()?)
    }),
    flag("report-bindings", "", "print each rank's CPUs", |plan, _| plan.export("CANDOR_SHOW_BINDING", "2")),
    flag(
        "membind",
        "POLICY",
        "none or firsttouch, which is Linux's default; others get a warning",
        |_, words| {
            let policy = words.text()?;
            if !["none", "firsttouch"].contains(&&*policy) {
                report(format_args!(
                    "warning: -membind {policy:?} is ignored; run the program under numactl"
                ));
            }
            Ok(())
        },
    ),
];

const REMOTE: &[Flag<Plan>] = &[
    flag(
        "launcher bootstrap",
        "NAME",
        "ssh, rsh, slurm, lsf, sge, or fork to run all hosts here",
        |plan, words| set(&mut plan.launcher, launch::launcher(words)?),
    ),
    flag("launcher-exec bootstrap-exec", "PROGRAM", "the launcher's program", |plan, words| {
        set(&mut plan.job.remote.executable, Some(words.operand()?))
    }),
    flag("launcher-args bootstrap-exec-args", "WORDS", "more options for it", |plan, words| {
        let options =
            shlex::split(&words.text()?).ok_or_else(|| anyhow::anyhow!("a quotation has no end"))?;
        set(&mut plan.job.remote.arguments, options.into_iter().map(Into::into).collect())
    }),
    flag("enable-x", "", "have ssh forward X11", |plan, _| set(&mut plan.forwards_x, true)),
    flag("disable-x", "", "do not (default)", |plan, _| set(&mut plan.forwards_x, false)),
    flag("iface", "NAMES", "the interfaces or networks that TCP uses", |plan, words| {
        plan.export("CANDOR_TCP_INTERFACE", words.operand()?)
    }),
    flag("localhost", "NAME", "the name of this host in the host list", |plan, words| {
        set(&mut plan.job.remote.local_name, Some(words.text()?))
    }),
];

const JOB: &[Flag<Plan>] = &[
    flag(
        "configfile app",
        "FILE",
        "read options and programs from FILE, one program a line",
        |plan, words| {
            ensure!(plan.config_file.replace(words.operand()?).is_none(), "one has been given already");
            Ok(())
        },
    ),
    flag("timeout", "SECONDS", "end the job after this long", |plan, words| {
        set(&mut plan.job.timeout, launch::time_limit(&words.text()?)?)
    }),
    flag("usize", "SIZE", "MPI_UNIVERSE_SIZE: a number, SYSTEM for the slots, or INFINITE", |plan, words| {
        plan.universe = match &*words.text()?.to_ascii_uppercase() {
            "SYSTEM" => Some(Universe::System),
            "INFINITE" => None,
            size => Some(Universe::Size(count(size)?)),
        };
        Ok(())
    }),
    flag("disable-auto-cleanup", "", "let the other ranks run on when one fails", |plan, _| {
        set(&mut plan.job.keep_going, true)
    }),
    flag("enable-auto-cleanup", "", "end them (default)", |plan, _| set(&mut plan.job.keep_going, false)),
    flag("print-all-exitcodes", "", "list how every rank ended", |plan, _| {
        set(&mut plan.job.list_exits, true)
    }),
    flag("summary", "", "end with the time and bytes of each MPI call", |plan, _| {
        plan.export("CANDOR_SUMMARY", "1")
    }),
    flag("no-swap", "", "leave programs on the MPI library that they were built for", |plan, _| {
        set(&mut plan.job.swap_from, None)
    }),
    flag("v verbose debug", "", "tell each step of the launch", |plan, _| set(&mut plan.job.trace, true)),
    flag("show", "", "print what would run where, and run nothing", |plan, _| {
        set(&mut plan.job.show_only, true)
    }),
    flag("h help", "", "print this help", |plan, words| answer(plan, words, Answer::Help)),
    flag("V version info", "", "print Candor's version", |plan, words| answer(plan, words, Answer::Version)),
];

const IGNORED: &[Flag<Plan>] = &[
    flag("oversubscribe allow-run-as-root use-hwthread-cpus byslot q quiet", "", "", |_, _| Ok(())),
    flag("disable-hostname-propagation enable-hostname-propagation", "", "", |_, _| Ok(())),
    flag("hybrid-hosts pmi-port profile", "", "", |_, _| Ok(())),
    flag("demux topolib nameserver memory-alloc-kinds prefix", "VALUE", "", |_, words| {
        words.operand().map(drop)
    }),
    flag("mca gmca prtemca pmixmca", "NAME VALUE", "", |_, words| {
        words.operand().and(words.operand()).map(drop)
    }),
];

const REFUSED: &[Flag<Plan>] = &[
    flag("rankmap", "MAP", "", |_, _| bail!("not supported; list the ranks' hosts in order in a host file")),
    flag("output-from", "RANKS", "", |_, _| {
        bail!("not supported; -outfile-pattern out.%r keeps each rank's output apart")
    }),
    flag("g gpus-per-proc", "COUNT", "", |_, _| bail!("not supported; Candor assigns no GPUs")),
    flag("ckpoint-interval ckpoint-prefix ckpoint-num ckpointlib", "VALUE", "", |_, _| {
        bail!("not supported; Candor takes no checkpoints")
    }),
];

fn only(words: &mut Words) -> Result<Inherit> {
    Ok(Inherit::Only(words.text()?.split(',').map(|name| name.trim().into()).collect()))
}

/// Stops reading, and runs no job.
fn answer(plan: &mut Plan, words: &mut Words, answer: Answer) -> Result<()> {
    words.0.clear();
    set(&mut plan.answer, Some(answer))
}
