//! The places where a job must behave alike.

use std::process::Command;

use tempfile::TempDir;

use crate::job::TIME_LIMIT;
use crate::{Bed, Outcome, Program};

/// A place, with its way to launch.
pub enum Venue {
    /// `mpiexec` on this host.
    Here,
    /// `mpiexec` on two hosts, which it reaches by ssh.
    Hosts(Bed),
    /// `srun` on two hosts, with no launcher of Candor's.
    Slurm(Bed),
}

impl Venue {
    /// Those that can be had here.
    pub fn all() -> Vec<Self> {
        let slurm = Bed::new("slurm", 2, "/usr/sbin/slurmd");
        [Some(Self::Here), Bed::hosts(2).map(Self::Hosts), slurm.map(Self::Slurm)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// Runs a script as [`Bed::run`] does. In it, `launch ARGUMENTS` runs `program` on four ranks, two to a host.
    #[track_caller]
    pub fn run(&self, script: &str, program: &Program) -> Outcome {
        let launcher = match self {
            Self::Here => "mpiexec -n 4",
            Self::Hosts(_) => "mpiexec -f \"$BED_HOSTFILE\" -ppn 2 -n 4",
            Self::Slurm(_) => "srun --quiet --mpi=pmi2 -N 2 --ntasks-per-node=2",
        };
        let script =
            format!("ulimit -c 0; program=$1; launch() (exec {launcher} \"$program\" \"$@\"); {script}");
        if let Self::Hosts(bed) | Self::Slurm(bed) = self {
            return bed.run(&script, &[program]);
        }
        let folder = TempDir::new().expect("cannot create a folder for the script");
        let mut shell = Command::new("timeout");
        shell.args(["--kill-after=10s", TIME_LIMIT, "bash", "-c", &format!("PATH=$0:$PATH; {script}")]);
        shell
            .arg(program.candor.join("bin"))
            .arg(&program.path)
            .current_dir(&folder)
            .env_remove("LD_LIBRARY_PATH");
        Outcome::of(&mut shell, folder.path())
    }
}
