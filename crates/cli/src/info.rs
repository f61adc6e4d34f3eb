//! `candor info`: the version, the transports and the settings in effect.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use candor_affinity::Rule;
use candor_settings::{Sources, aliases, describe};

use crate::{VERSION, adapters, prefix, print};

pub const HELP: &str = "usage: candor info

Prints Candor's version and folder, this host's RDMA ports, the value of every setting
with where it came from, and what becomes of each MV2_* variable that is set.";

pub fn main(words: Vec<OsString>) -> Result<()> {
    ensure!(words.is_empty(), "candor info takes no arguments");
    let sources = Sources::new(std::env::vars_os());
    print(format!("Candor {VERSION}, in {}", prefix()?.display()))?;
    print(
        "MPI 5.0, with MPICH's binary interface\nTransports: shm (shared memory), tcp, verbs (InfiniBand, RoCE, iWARP)",
    )?;
    sources.settings().iter().try_for_each(|settings| print(adapters::findings(settings)))?;
    print(format!("\nSettings:\n{}", settings(&sources)))?;
    sources.warnings().iter().try_for_each(|warning| print(format!("warning: {}", warning.text)))?;
    Rule::new(&sources.settings().and(sources.launch()).and(sources.affinity())?)?;
    Ok(())
}

/// A line for each setting, then one for each of MVAPICH2's variables that is set.
pub fn settings(sources: &Sources) -> String {
    let own = describe().into_iter().map(|setting| {
        let line = match sources.origin(setting.name) {
            Some(origin) => format!("  {:28} {:10} (from {origin})", setting.name, origin.value),
            None => format!("  {:28} {}", setting.name, setting.default),
        };
        line.trim_end().to_owned()
    });
    let foreign = sources.all().filter_map(|origin| {
        Some(format!("  {origin} is {:?}, and {}", origin.value, aliases::fate(origin.name)?))
    });
    own.chain(foreign).collect::<Vec<_>>().join("\n")
}
