//! Has the dynamic loader load the audit library that puts a program on Candor.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Error;
use crate::environment::Environment;

const LIBRARY: &str = "libcandor_swap.so";
/// glibc skips an entry of `LD_AUDIT` that is longer, without a word.
const LONGEST_PATH: usize = 254;

/// With an audit library, glibc sizes static thread-local storage before it knows the program's libraries,
/// and one that needs more than is spare fails to load. This is enough for jemalloc. It comes out of every
/// thread's stack, so the sanitizers' large share is given only to their programs.
const SPARE_TLS: usize = 4 << 10;
const SANITIZER_TLS: usize = 2 << 20;
/// How far into a program to look for the names of the libraries that it needs, or into a script for its commands.
const HEAD_BYTES: u64 = 64 << 10;

/// The audit library in `folder`. The loader would run a program on its old MPI if it could not load this.
pub fn library(folder: &Path) -> Result<PathBuf, Error> {
    let path = folder.join(LIBRARY);
    let flaw = match path.as_os_str().as_bytes() {
        bytes if bytes.contains(&b':') => "the loader takes no path with a colon",
        bytes if bytes.len() > LONGEST_PATH => "the path is too long for the loader",
        _ if !path.is_file() => "the file is missing",
        _ => return Ok(path),
    };
    Err(Error::Swap(path, flaw))
}

/// A command that runs `program` on the Candor whose libraries are in `folder`.
pub fn swapped(program: &Path, folder: &Path) -> Result<Command, Error> {
    let mut environment = std::env::vars_os().collect();
    arrange(&mut environment, Some(&library(folder)?), program);
    let mut command = Command::new(program);
    command.envs(environment);
    Ok(command)
}

/// Puts `library` before the user's own audit libraries, in place of one that an outer `mpiexec` left.
pub fn arrange(environment: &mut Environment, library: Option<&Path>, program: &Path) {
    if let Some(inherited) = environment.remove(OsStr::new("LD_AUDIT")) {
        let list: Vec<PathBuf> = std::env::split_paths(&inherited).collect();
        for other in list.into_iter().rev().filter(|path| path != "" && !path.ends_with(LIBRARY)) {
            prepend(environment, "LD_AUDIT", other.into());
        }
    }
    if let Some(library) = library {
        prepend(environment, "LD_AUDIT", library.into());
        // The last setting of a tunable counts, so the user's own wins.
        let head = head_of(program);
        let mentions = |name: &str| memchr::memmem::find(&head, name.as_bytes()).is_some();
        let spare = if mentions("libtsan.so") || mentions("liblsan.so") { SANITIZER_TLS } else { SPARE_TLS };
        prepend(environment, "GLIBC_TUNABLES", format!("glibc.rtld.optional_static_tls={spare}").into());
        // With an audit library, glibc's clean-up for Valgrind frees memory that the loader never allocated.
        let mut options = OsString::from("--run-libc-freeres=no ");
        options.extend(environment.get(OsStr::new("VALGRIND_OPTS")).map(OsString::as_os_str));
        environment.insert("VALGRIND_OPTS".into(), options);
        // Without that clean-up, the stacks that glibc keeps of ended threads would be reported as leaks.
        if program.ends_with("valgrind") || mentions("valgrind") {
            prepend(environment, "GLIBC_TUNABLES", "glibc.pthread.stack_cache_size=0".into());
        }
    }
}

fn prepend(environment: &mut Environment, list: &str, mut entry: OsString) {
    if let Some(rest) = environment.get(OsStr::new(list)) {
        entry.extend([OsStr::new(":"), rest]);
    }
    environment.insert(list.into(), entry);
}

/// Empty if the file cannot be read.
fn head_of(program: &Path) -> Vec<u8> {
    let mut head = Vec::with_capacity(HEAD_BYTES as usize);
    _ = File::open(program).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
    head
}
