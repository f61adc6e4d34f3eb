//! The Fortran modules. No compiler reads another's, so each gets its own on first use, in the user's cache.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result, ensure};

use super::joined;
use crate::VERSION;

#[derive(Hash)]
struct Source {
    name: &'static str,
    text: &'static str,
    /// The first version whose descriptors of arrays have all that its routines read.
    first_gfortran: u32,
}

/// In the order in which they use each other.
const SOURCES: [Source; 2] = [
    Source { name: "mpi.f90", text: include_str!("../../../libmpifort/modules/mpi.f90"), first_gfortran: 8 },
    // Before 12, the unit of the strides is left unset by assignments such as `a = reshape(...)`.
    Source {
        name: "mpi_f08.f90",
        text: include_str!("../../../libmpifort/modules/mpi_f08.f90"),
        first_gfortran: 12,
    },
];

/// What a compiler says for `--version`.
#[derive(Hash)]
pub struct Identity(String);

impl Identity {
    pub fn of(mut compiler: Command) -> io::Result<Self> {
        let output = compiler.arg("--version").env("LC_ALL", "C").stdin(Stdio::null()).output()?;
        Ok(Self(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()))
    }

    /// The major version, if it is gfortran: `GNU Fortran (Debian 12.2.0-14) 12.2.0`.
    fn gfortran(&self) -> Option<u32> {
        let line = self.0.lines().find(|line| line.starts_with("GNU Fortran"))?;
        line.split(") ").skip(1).find_map(|rest| rest.split('.').next()?.parse().ok())
    }

    /// The flang before LLVM's calls itself clang.
    fn is_flang(&self) -> bool {
        ["flang version", "flang-new version"].iter().any(|words| self.0.contains(words))
    }

    /// The directives that let a dummy argument take any type, kind and rank. Intel's is the last.
    fn directives(&self) -> &[&str] {
        match self.gfortran() {
            Some(_) => &["!GCC$ ATTRIBUTES NO_ARG_CHECK ::"],
            None if self.is_flang() => &["!DIR$ IGNORE_TKR"],
            None => &["!DIR$ IGNORE_TKR", "!DEC$ ATTRIBUTES NO_ARG_CHECK ::"],
        }
    }

    /// Fits a source to the compiler. One with other descriptors gets the `mpi_f08` that has no array sections.
    fn adapt(&self, Source { text: source, first_gfortran, .. }: &Source) -> String {
        let source =
            match self.is_flang() || self.gfortran().is_some_and(|version| version >= *first_gfortran) {
                true => source.to_string(),
                false => source.replace("_f08ts", "_f08").replace("(..)", "(*)").replace(".true.", ".false."),
            };
        let mut adapted = String::new();
        for line in source.split_inclusive('\n') {
            adapted += line;
            if let Some((_, buffers)) =
                line.split_once("::").filter(|_| line.contains("type(*), dimension(*)"))
            {
                adapted.extend(self.directives().iter().flat_map(|directive| [directive, buffers]));
            }
        }
        adapted
    }
}

/// The flags that Fortran needs beyond those of C. Without modules a program can still use `mpif.h`.
pub fn flags(compiler: impl Fn() -> Command, identity: &Identity) -> Vec<OsString> {
    let folder = find_or_build(compiler, identity)
        .inspect_err(|error| eprintln!("candor: the modules mpi and mpi_f08 are not available: {error:#}"));
    let mut flags = Vec::from_iter(folder.map(|folder| joined("-I", &folder)));
    // Through `mpif.h` one routine gets buffers of many types, which is an error from version 10 on.
    flags.extend(
        identity.gfortran().filter(|&version| version >= 10).map(|_| "-fallow-argument-mismatch".into()),
    );
    flags
}

fn find_or_build(compiler: impl Fn() -> Command, identity: &Identity) -> Result<PathBuf> {
    let mut key = DefaultHasher::new();
    let command = compiler();
    (VERSION, SOURCES, identity, command.get_program(), Vec::from_iter(command.get_args())).hash(&mut key);
    let name = format!("fortran-{:016x}", key.finish());
    let cache = cache(&name)?;
    let folder = cache.join(&name);
    if folder.exists() {
        return Ok(folder);
    }
    // The lock only saves work, so a file system may lack locks: the rename is what keeps the cache whole.
    let lock = File::create(folder.with_extension("lock"))
        .with_context(|| format!("cannot write in {}", cache.display()))?;
    _ = lock.lock();
    if !folder.exists() {
        let new = tempfile::tempdir_in(&cache)?;
        SOURCES
            .iter()
            .try_for_each(|source| compile(compiler(), new.path(), source.name, &identity.adapt(source)))?;
        fs::rename(&new, &folder).or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(folder)
}

fn compile(mut compiler: Command, folder: &Path, name: &str, source: &str) -> Result<()> {
    fs::write(folder.join(name), source)?;
    let output = compiler.args(["-c", name]).current_dir(folder).stdin(Stdio::null()).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let start = Vec::from_iter(complaint.lines().take(10)).join("\n");
    ensure!(output.status.success(), "{} cannot compile {name}:\n{start}", compiler.get_program().display());
    Ok(())
}

/// The user's cache if it has `entry` or can be written, and else a private folder for temporary files.
fn cache(entry: &str) -> Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let create = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let usual = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    if let Some(folder) = usual.map(|usual| usual.join("candor"))
        && create(&folder).is_ok()
        && (folder.join(entry).exists() || rustix::fs::access(&folder, rustix::fs::Access::WRITE_OK).is_ok())
    {
        return Ok(folder);
    }
    let user = rustix::process::geteuid().as_raw();
    let folder = std::path::absolute(env::temp_dir())?.join(format!("candor-cache-{user}"));
    create(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let found = fs::symlink_metadata(&folder)?;
    ensure!(
        found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0,
        "others can write in {}; set XDG_CACHE_HOME to a folder of your own",
        folder.display()
    );
    Ok(folder)
}
