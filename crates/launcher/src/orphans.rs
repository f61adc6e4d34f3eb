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
        let killed: Vec<Pid> = all_pids()?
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

/// Each process that may be a child. `/proc` may belong to an outer PID namespace, which has other numbers for them.
fn all_pids() -> io::Result<impl Iterator<Item = Pid>> {
    let depth = numbers_of("self").map_or(0, |numbers| numbers.len() - 1);
    Ok(std::fs::read_dir("/proc")?.filter_map(move |entry| {
        let name = entry.ok()?.file_name().into_string().ok()?;
        let outermost = name.parse().ok()?;
        Pid::from_raw(if depth == 0 { outermost } else { *numbers_of(&name)?.get(depth)? })
    }))
}

/// A process's number in each namespace, from that of `/proc` inwards.
fn numbers_of(name: &str) -> Option<Vec<i32>> {
    let status = std::fs::read(format!("/proc/{name}/status")).ok()?;
    let line = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"NSpid:"))?;
    str::from_utf8(line).ok()?.split_whitespace().map(|number| number.parse().ok()).collect()
}

fn has_child(id: WaitId) -> bool {
    process::waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}
