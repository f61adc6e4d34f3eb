//! Candor's commands. They are one program, which acts on the name that it is called by.

mod compiler;
mod mpiexec;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The exit status for a command line that cannot be carried out.
const MISUSE: u8 = 2;

type Command = fn(Vec<OsString>) -> Result<()>;

const COMMANDS: [(&str, Command); 5] = [
    ("mpiexec", mpiexec::main),
    ("mpirun", mpiexec::main),
    ("mpicc", |words| compiler::C.main(words)),
    ("mpicxx", |words| compiler::CXX.main(words)),
    ("mpic++", |words| compiler::CXX.main(words)),
];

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
    let find = |word: &OsStr| COMMANDS.iter().find(|(name, _)| *name == word).map(|(_, command)| command);
    let mut words = std::env::args_os();
    let called = words.next().unwrap_or_default();
    if let Some(command) = Path::new(&called).file_name().and_then(find) {
        return command(words.collect());
    }
    let word = words.next().unwrap_or_default();
    let usage = format!("usage: candor {} [ARGUMENTS]", COMMANDS.map(|(name, _)| name).join("|"));
    match find(&word) {
        Some(command) => command(words.collect()),
        None if word == "--version" => print_version(),
        None if word == "--help" || word == "-h" => print(usage),
        None if word.is_empty() => bail!(usage),
        None => bail!("there is no command {word:?}; {usage}"),
    }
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
