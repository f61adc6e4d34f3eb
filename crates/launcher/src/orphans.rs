//! Ends what a job leaves behind.
//!
//! The launcher's processes are subreapers, so a descendant whose parent dies becomes their child, even if it
//! left its process group or session. Killing children until there are none therefore reaches them all, and
//! a child's pid cannot pass to a stranger before it is reaped.

use std::io;

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

/// Makes this process the heir to its descendants' orphans.
pub fn adopt() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Whether this process has any child, living or not yet reaped.
pub fn exist() -> bool {
    has_child(WaitId::All)
}

/// Kills and reaps the children that are `chosen`, and then theirs.
pub fn kill(chosen: impl Fn(Pid) -> bool) -> io::Result<()> {
    while exist() {
        let pids = std::fs::read_dir("/proc")?
            .filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?));
        let killed: Vec<Pid> = pids
            .filter(|&pid| has_child(WaitId::Pid(pid)) && chosen(pid))
            .filter(|&pid| process::kill_process(pid, Signal::KILL).is_ok())
            .collect();
        if killed.is_empty() {
            break;
        }
        for pid in killed {
            process::waitpid(Some(pid), WaitOptions::empty())?;
        }
    }
    Ok(())
}

fn has_child(id: WaitId) -> bool {
    process::waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}
