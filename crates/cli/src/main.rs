//! Candor's commands. They are one program, which acts on the name that it is called by.

mod adapters;
mod commands;
mod compiler;
mod doctor;
mod exec;
mod flags;
mod hosts;
mod info;
mod launch;
mod manual;
mod mpiexec;
mod mpirun_rsh;
mod status;
mod text_file;
mod version;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The exit status for a command line that cannot be carried out.
const MISUSE: u8 = 2;

fn main() -> ExitCode {
    candor_launcher::serve_if_agent();
    match dispatch() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            candor_launcher::report(format_args!("{error:#}"));
            ExitCode::from(MISUSE)
        }
    }
}

/// Runs the command that the program is named after, or else the one that its first argument names.
fn dispatch() -> Result<()> {
    let mut words = std::env::args_os();
    let called = words.next().unwrap_or_default();
    let command = match Path::new(&called).file_name().and_then(commands::find) {
        Some(command) => command,
        None => match words.next() {
            // Not for users: a rank runs it under a launcher that is not Candor's.
            Some(word) if word == "hub" => return Ok(candor_watch::serve_alone()?),
            // Nor is this: a rank runs it for the report of an error.
            Some(word) if word == "site" => {
                return Ok(candor_watch::print_site(words.map(|word| word.to_string_lossy().into()))?);
            }
            Some(word) if word == "--version" => return print_version(),
            Some(word) if word == "--help" || word == "-h" || word == "help" => {
                return print(commands::help());
            }
            Some(word) => commands::find(&word)
                .with_context(|| format!("there is no command {word:?}; candor --help lists them"))?,
            None => bail!(commands::help()),
        },
    };
    let words: Vec<_> = words.collect();
    if words.first().is_some_and(|word| word == "--help") {
        print((command.help)())
    } else {
        (command.run)(words)
    }
}

/// The value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// The folder that holds `bin`, `include` and `lib`, wherever it has been moved.
fn prefix() -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot find where Candor is installed")?;
    Ok(program.ancestors().nth(2).unwrap_or(Path::new("/")).to_owned())
}

fn print_version() -> Result<()> {
    print(format!("Candor {VERSION}"))
}

/// Prints a line that need not be UTF-8.
fn print(line: impl AsRef<[u8]>) -> Result<()> {
    std::io::stdout().write_all(&[line.as_ref(), b"\n"].concat()).context("cannot write to standard output")
}
