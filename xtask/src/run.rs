//! `cargo xtask run`: builds Candor, compiles one source file and runs it.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::install;

const USAGE: &str = "usage: cargo xtask run [MPIEXEC OPTIONS] SOURCE.{c,cc,cpp,cxx,f,f90} [ARGUMENTS]";

pub fn main(words: &[OsString]) -> Result<()> {
    let (position, wrapper) = words
        .iter()
        .enumerate()
        .find_map(|(position, word)| Some((position, wrapper_for(word.as_ref())?)))
        .context(USAGE)?;
    let (options, source, arguments) =
        (&words[..position], Path::new(&words[position]), &words[position + 1..]);
    let source = source.canonicalize().with_context(|| format!("cannot read {}", source.display()))?;
    let commands = install::stage()?.join("bin");

    // A folder for each source, and a rename into place, keep runs that overlap from each other.
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    let folder = install::target_folder()?.join(format!("run/{:016x}", hasher.finish()));
    std::fs::create_dir_all(&folder)?;
    let new = folder.join(format!(".{}", std::process::id()));
    let mut compiler = Command::new(commands.join(wrapper));
    let status = compiler.args(["-O2", "-g", "-pthread", "-o"]).args([&new, &source]).arg("-lm").status()?;
    ensure!(status.success(), "cannot compile {}", source.display());
    let program = folder.join(source.file_stem().context(USAGE)?);
    std::fs::rename(new, &program)?;

    // Becoming mpiexec passes on signals and the exit status.
    Err(Command::new(commands.join("mpiexec")).args(options).arg(program).args(arguments).exec())
        .context("cannot run mpiexec")
}

fn wrapper_for(source: &Path) -> Option<&'static str> {
    match source.extension()?.to_str()? {
        "c" => Some("mpicc"),
        "cc" | "cpp" | "cxx" => Some("mpicxx"),
        "f" | "F" | "f90" | "F90" => Some("mpifort"),
        _ => None,
    }
}
