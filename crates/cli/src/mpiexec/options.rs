//! The table of `mpiexec`'s options, from which both the parser and the help text work.

use anyhow::Result;

use super::parser::{Parser, Request};

/// One option. It takes one dash or two before any of its names.
pub struct Flag {
    pub names: &'static [&'static str],
    pub operands: &'static str,
    help: &'static str,
    pub apply: fn(&mut Parser) -> Result<()>,
}

pub const FLAGS: &[Flag] = &[
    Flag {
        names: &["n", "np"],
        operands: "COUNT",
        help: "run COUNT ranks of this program (default 1)",
        apply: |parser| parser.count().map(|count| parser.program.ranks = count),
    },
    Flag {
        names: &["wdir"],
        operands: "DIR",
        help: "start this program's ranks in DIR; before the first program, the default for all",
        apply: |parser| parser.operand().map(|path| parser.program.directory = Some(path.into())),
    },
    Flag {
        names: &["env"],
        operands: "NAME VALUE",
        help: "set a variable for this program; NAME=VALUE works too",
        apply: |parser| parser.variable().map(|variable| parser.program.environment.push(variable)),
    },
    Flag {
        names: &["genv"],
        operands: "NAME VALUE",
        help: "set a variable for every program",
        apply: |parser| parser.variable().map(|variable| parser.job.environment.push(variable)),
    },
    Flag {
        names: &["no-swap"],
        operands: "",
        help: "leave programs on the MPI library that they were built for",
        apply: |parser| {
            parser.job.swap_from = None;
            Ok(())
        },
    },
    Flag {
        names: &["h", "help"],
        operands: "",
        help: "print this help",
        apply: |parser| parser.answer(Request::Help),
    },
    Flag {
        names: &["V", "version"],
        operands: "",
        help: "print Candor's version",
        apply: |parser| parser.answer(Request::Version),
    },
];

pub fn help() -> String {
    let mut text =
        "usage: mpiexec [OPTIONS] PROGRAM [ARGUMENTS] [: [OPTIONS] PROGRAM [ARGUMENTS]]...\n".to_owned();
    for Flag { names, operands, help, .. } in FLAGS {
        text += &format!("\n  {:18}{help}", format!("-{} {operands}", names.join(", -")));
    }
    text
}
