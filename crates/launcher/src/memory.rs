//! Tells whether the kernel killed a rank for lack of memory, by the count that the rank's cgroup keeps.

use std::fs;
use std::path::PathBuf;

use crate::cause::Exit;

/// The kills in the agent's cgroup, which the ranks inherit.
pub struct Kills {
    file: PathBuf,
    /// Those from before the job, and those that a rank's end has been put down to.
    explained: u64,
}

impl Kills {
    /// `None` where no cgroup counts them.
    pub fn watch() -> Option<Self> {
        let file = counter_file(&fs::read_to_string("/proc/self/cgroup").ok()?)?;
        Some(Self { explained: count(&fs::read_to_string(&file).ok()?)?, file })
    }

    /// Puts `exit` down to a new kill, if there is one and it fits. A script passes a kill on as its status.
    pub fn explain(&mut self, exit: Exit) -> Exit {
        let kills = || count(&fs::read_to_string(&self.file).ok()?);
        if exit.status() == Exit::OutOfMemory.status() && kills() > Some(self.explained) {
            self.explained += 1;
            return Exit::OutOfMemory;
        }
        exit
    }
}

fn counter_file(cgroups: &str) -> Option<PathBuf> {
    let path = |controller| cgroups.lines().find_map(|line| line.split_once(':')?.1.strip_prefix(controller));
    let version_1 = path("memory:").map(|path| format!("/sys/fs/cgroup/memory{path}/memory.oom_control"));
    version_1
        .or_else(|| path(":").map(|path| format!("/sys/fs/cgroup{path}/memory.events")))
        .map(PathBuf::from)
}

fn count(counters: &str) -> Option<u64> {
    counters.lines().find_map(|line| line.strip_prefix("oom_kill "))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_versions_of_cgroups_are_read() {
        assert_eq!(counter_file("0::/job/7\n").unwrap(), *"/sys/fs/cgroup/job/7/memory.events");
        let mixed = "5:cpu:/\n4:memory:/job\n0::/\n";
        assert_eq!(counter_file(mixed).unwrap(), *"/sys/fs/cgroup/memory/job/memory.oom_control");
        assert_eq!(count("oom_kill_disable 0\nunder_oom 0\noom_kill 3\n"), Some(3));
    }
}
