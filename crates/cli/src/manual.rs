//! `candor manual`: manual pages, made from the help texts so that the two cannot differ.

use std::ffi::OsString;

use anyhow::{Context, Result, bail};

use crate::commands::{self, COMMANDS};
use crate::{VERSION, print};

pub const HELP: &str = "usage: candor manual COMMAND

Prints the source of a command's manual page. That of candor covers its subcommands.";

pub fn main(words: Vec<OsString>) -> Result<()> {
    let [name] = &words[..] else { bail!("candor manual takes the name of one command") };
    let (summary, help) = if name == "candor" {
        let helps =
            COMMANDS.iter().map(|command| (command.help)()).filter(|help| help.starts_with("usage: candor "));
        (
            "an MPI library and launcher",
            Vec::from_iter([commands::help()].into_iter().chain(helps)).join("\n\n"),
        )
    } else {
        let command = commands::find(name).with_context(|| format!("there is no command {name:?}"))?;
        (command.summary, (command.help)())
    };
    let name = name.to_string_lossy();
    print(format!(
        ".TH {} 1 \"\" \"Candor {VERSION}\"\n.SH NAME\n{name} \\- {summary}\n.SH DESCRIPTION\n{}\n\
         .SH \"SEE ALSO\"\ncandor(1), mpiexec(1), mpirun_rsh(1), mpicc(1)",
        name.to_uppercase(),
        help.lines().map(roff).collect::<Vec<_>>().join("\n"),
    ))
}

/// A help text has forms of usage, headings that end with a colon, indented terms with their meanings, and prose.
fn roff(line: &str) -> String {
    let text = format!("\\&{}", line.trim().replace('\\', "\\e").replace('-', "\\-"));
    match line.len() - line.trim_start().len() {
        _ if line.is_empty() => ".PP".into(),
        0 if line.starts_with("usage: ") => format!(".B {}", text.replacen("usage: ", "", 1)),
        0 if line.ends_with(':') => format!(".SS {}", text.trim_end_matches(':')),
        2 => match text.split_once("  ") {
            Some((term, meaning)) => format!(".TP\n.B {term}\n\\&{}", meaning.trim_start()),
            None => format!(".TP\n.B {text}"),
        },
        indent if indent == "usage: ".len() => format!(".br\n.B {text}"),
        _ => text,
    }
}
