//! Runs real MPI jobs on an installed Candor, for the tests in this package.
//!
//! `cargo xtask test` installs Candor and names its prefix in `CANDOR_PREFIX`. A test that lacks
//! something says so and passes, unless `CI` is `true`.

mod bed;
mod guests;
mod job;
mod program;
mod venue;

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use bed::Bed;
pub use guests::Guests;
pub use job::{Job, Outcome};
pub use program::Program;
pub use venue::Venue;

/// Makes a test of each row: a program, its rank counts, and then any `arguments` and `settings`.
///
/// A first line `with SETTINGS;` applies to all rows.
#[macro_export]
macro_rules! programs {
    (with $all:expr; $($test:ident: $source:literal on $ranks:expr $(, $option:ident $value:expr)*;)*) => {$(
        #[test]
        fn $test() {
            let Some(program) = $crate::Program::compile($source) else { return };
            for &ranks in $ranks {
                program.on(ranks).settings($all)$(.$option($value))*.passes();
            }
        }
    )*};
    ($($rows:tt)*) => { $crate::programs! { with ""; $($rows)* } };
}

/// The prefix of the Candor under test.
pub fn candor() -> Option<PathBuf> {
    let prefix = env::var_os("CANDOR_PREFIX").map(PathBuf::from);
    prefix.or_else(|| lacking("CANDOR_PREFIX is not set; run `cargo xtask test`"))
}

/// The prefix of another MPI, as `scripts/peers` installs it.
pub fn peer(name: &str) -> Option<PathBuf> {
    let prefix = folder("MPI_PEERS").or_else(|| cached("mpi-peers")).map(|peers| peers.join(name));
    prefix
        .filter(|prefix| prefix.join("bin/mpiexec").exists())
        .or_else(|| lacking(&format!("{name} is not installed; run scripts/peers")))
}

/// A Python that has other people's package `name`, as `scripts/suites` installs it.
pub fn suite(name: &str) -> Option<PathBuf> {
    let prefix = folder("MPI_SUITES").or_else(|| cached("mpi-suites")).map(|suites| suites.join(name));
    prefix
        .filter(|prefix| prefix.exists())
        .or_else(|| lacking(&format!("{name} is not installed; run scripts/suites")))
}

/// The recorded sysfs trees that `scripts/topologies` unpacks.
pub fn topologies() -> Option<PathBuf> {
    let trees = cached("mpi-topologies").filter(|trees| trees.exists());
    trees.or_else(|| lacking("the recorded machines are missing; run scripts/topologies"))
}

/// Whether a program that the test needs is in `PATH`.
pub fn has_program(name: &str) -> bool {
    let is_there =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|folder| folder.join(name).exists());
    is_there || lacking::<()>(&format!("{name} is not installed")).is_some()
}

fn folder(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from)
}

fn cached(name: &str) -> Option<PathBuf> {
    Some(folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?.join(name))
}

/// A file of this package.
pub fn file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Says that the current test does not run, and why.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    // The test runner would hide what `eprintln!` writes.
    let _ = writeln!(std::io::stderr(), "skipped {}: {reason}", thread.name().unwrap_or("a test"));
}

/// Skips the current test for lack of something that CI must have.
fn lacking<T>(reason: &str) -> Option<T> {
    assert!(env::var_os("CI").is_none_or(|value| value != "true"), "{reason}");
    skip(reason);
    None
}

/// The first `count` seeds and, with `CANDOR_TEST_STRESS=SECONDS`, further ones for that long.
pub fn stress_seeds(count: usize) -> impl Iterator<Item = usize> {
    let seconds =
        std::env::var("CANDOR_TEST_STRESS").map_or(0, |text| text.parse().expect("a number of seconds"));
    let end = Instant::now() + Duration::from_secs(seconds);
    (0..).take_while(move |&seed| seed < count || Instant::now() < end)
}
