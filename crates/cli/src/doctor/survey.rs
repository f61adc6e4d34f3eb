//! What a rank finds on its host, within the limits that ranks get there.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use candor_affinity::Cpus;
use candor_settings::Sources;
use rustix::process::{Resource, getrlimit};

use super::library;
use crate::{adapters, prefix, print};

/// Starts a finding that needs mending.
pub const PROBLEM: &str = "problem: ";
/// Enough for an agent with a rank on each of a thousand CPUs, and for a rank with as many TCP peers.
const OPEN_FILES: u64 = 4096;
/// How much of a launcher's report is quoted.
const REPORT_LINES: usize = 12;

pub fn problem(report: &str, remedy: &str) -> String {
    let lines: Vec<_> =
        report.lines().take(REPORT_LINES).map(|line| line.trim_start_matches("candor: ")).collect();
    format!("{PROBLEM}{}\n  to mend it: {remedy}", lines.join("\n  "))
}

pub fn main() -> Result<()> {
    let (cpus, files) = (Cpus::own(), getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX));
    print(format!("{}, CPUs {cpus}, up to {files} open files", library::version()?))?;
    let adapters = entries("/sys/class/net").into_iter().filter_map(|path| adapter(&path));
    print(format!(
        "interfaces: {}",
        Some(adapters.collect::<Vec<_>>().join(", "))
            .filter(|list| !list.is_empty())
            .unwrap_or("none".into())
    ))?;
    print(adapters::findings(&Sources::new(std::env::vars_os()).settings()?))?;
    if files < OPEN_FILES {
        let remedy = format!(
            "raise nofile to {OPEN_FILES} or more in /etc/security/limits.conf, or in the batch daemon's unit"
        );
        print(problem(&format!("the hard limit of {files} open files is too low for large jobs"), &remedy))?;
    }
    if let Some(usable) = candor_os::cpus::quota() {
        print(format!(
            "note: the cgroup's quota pays for {usable} CPUs, so more ranks than that take turns"
        ))?;
    }
    let own = prefix()?.join("bin");
    let path = std::env::var_os("PATH").unwrap_or_default();
    for command in ["mpiexec", "mpicc"] {
        let found =
            std::env::split_paths(&path).map(|folder| folder.join(command)).find(|file| file.is_file());
        if let Some(other) =
            found.filter(|file| !file.canonicalize().is_ok_and(|file| file.starts_with(&own)))
        {
            print(format!(
                "note: {} comes before Candor's in PATH; put {} first",
                other.display(),
                own.display()
            ))?;
        }
    }
    Ok(())
}

fn entries(folder: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// An interface that has a link, with its speed if it tells.
fn adapter(path: &Path) -> Option<String> {
    let number = |file| fs::read_to_string(path.join(file)).ok()?.trim().parse::<u32>().ok();
    let speed = number("speed").map_or(String::new(), |speed| format!(" ({speed} Mb/s)"));
    (number("carrier") == Some(1) && name(path) != "lo").then(|| format!("{}{speed}", name(path)))
}
