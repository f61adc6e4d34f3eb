//! `mpichversion` and `mpiname`, in the forms that scripts parse.

use std::ffi::OsString;

use anyhow::{Context, Result, bail};

use crate::compiler::{C, CXX, FORTRAN, FORTRAN_77};
use crate::{VERSION, print};

const DEVICE: &str = "shm:tcp:verbs";
/// For a release date, and for the options of `configure`.
const UNRELEASED: &str = "unreleased development copy";
const CONFIGURATION: &str = "none";

pub const MPICHVERSION_HELP: &str = "usage: mpichversion [OPTIONS]

Prints facts about Candor in MPICH's form: a label, a tab and a value on each line.

Options, which choose among the lines:
  -v, -version    the version
  -D, -date       the release date
  -d, -device     the transports
  -c, -configure  the build options
  -b, -compiler   the compilers that the wrappers run";

pub const MPINAME_HELP: &str = "usage: mpiname [OPTIONS]

Prints facts about Candor in MVAPICH2's form; with no option, its name.

Options:
  -n  the name
  -v  the version
  -r  the release date
  -d  the transports
  -c  the compilers that the wrappers run
  -o  the build options
  -a  all of these";

fn compilers() -> [(&'static str, &'static str); 4] {
    [("CC", C.compiler), ("CXX", CXX.compiler), ("F77", FORTRAN_77.compiler), ("FC", FORTRAN.compiler)]
}

pub fn mpichversion(words: Vec<OsString>) -> Result<()> {
    let options = [("v", "version"), ("D", "date"), ("d", "device"), ("c", "configure"), ("b", "compiler")];
    let mut chosen = [words.is_empty(); 5];
    for word in &words {
        let name = word.to_str().and_then(|word| word.strip_prefix("--").or(word.strip_prefix('-')));
        if matches!(name, Some("h" | "help")) {
            return print(MPICHVERSION_HELP);
        }
        let index = options.iter().position(|(short, long)| name == Some(short) || name == Some(long));
        chosen[index
            .with_context(|| format!("unknown option {word:?}; mpichversion --help lists the options"))?] =
            true;
    }
    let facts: [&[_]; 5] = [
        &[("Version", VERSION)],
        &[("Release date", UNRELEASED)],
        &[("Device", DEVICE)],
        &[("configure", CONFIGURATION)],
        &compilers(),
    ];
    let mut lines = facts.into_iter().zip(chosen).filter(|(_, chosen)| *chosen).flat_map(|(lines, _)| lines);
    lines.try_for_each(|(label, value)| print(format!("Candor {:13}\t{value}", format!("{label}:"))))
}

pub fn mpiname(words: Vec<OsString>) -> Result<()> {
    let mut letters = if words.is_empty() { "n".to_owned() } else { String::new() };
    for word in &words {
        match word.to_str().and_then(|word| word.strip_prefix('-')) {
            Some("h") => return print(MPINAME_HELP),
            Some(more) if !more.is_empty() && more.chars().all(|letter| "nvrdcoa".contains(letter)) => {
                letters += more
            }
            _ => bail!("unknown option {word:?}; mpiname --help lists the options"),
        }
    }
    let chosen = |facts: &[(char, &str)]| -> Vec<String> {
        facts
            .iter()
            .filter(|(letter, _)| letters.contains([*letter, 'a']))
            .map(|(_, text)| text.to_string())
            .collect()
    };
    let line = chosen(&[('n', "Candor"), ('v', VERSION), ('r', UNRELEASED), ('d', DEVICE)]).join(" ");
    let compilers = compilers().map(|(label, compiler)| format!("\n{label}: {compiler}")).concat();
    let blocks =
        [('c', &*format!("Compilation{compilers}")), ('o', &*format!("Configuration\n{CONFIGURATION}"))];
    print(
        Vec::from_iter(Some(line).filter(|line| !line.is_empty()).into_iter().chain(chosen(&blocks)))
            .join("\n\n"),
    )
}
