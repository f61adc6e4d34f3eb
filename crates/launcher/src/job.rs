//! What to run, where, and how: all that a command line says.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Names and values of environment variables. A later one replaces an earlier one of the same name.
pub type Variables = Vec<(OsString, OsString)>;

/// The programs that form one `MPI_COMM_WORLD`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// Ranks are numbered through the programs in order.
    pub programs: Vec<Program>,
    /// Where the ranks run, each on exactly one host. With no hosts, all run on this one.
    pub hosts: Vec<Host>,
    /// Variables for every rank, on top of those that it inherits.
    pub environment: Variables,
    /// The folder of Candor's libraries, if they are to replace the MPI that the programs were built for.
    #[serde(with = "path_form")]
    pub swap_from: Option<PathBuf>,
    /// How other hosts are reached.
    pub remote: Remote,
    /// Where the ranks' output goes.
    pub output: Output,
    /// Whether rank 0 reads end of file like the others, instead of the launcher's standard input.
    pub no_input: bool,
    /// How long the job may run.
    pub timeout: Option<Duration>,
    /// How long start-up may take before the user is told what holds it up.
    pub start_report: Option<Duration>,
    /// `MPI_UNIVERSE_SIZE`, if it is not the number of ranks.
    pub universe: Option<usize>,
    /// Whether the other ranks run on when one fails.
    pub keep_going: bool,
    /// Whether to list how every rank ended.
    pub list_exits: bool,
    /// Whether to tell each step of the launch on standard error.
    pub trace: bool,
    /// Whether to print how the hosts would be reached and what they would run, and run nothing.
    pub show_only: bool,
}

/// One program of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// How many ranks run it.
    pub ranks: usize,
    /// The name or path of the program.
    pub name: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// Which of the launcher's variables its ranks get.
    pub inherit: Inherit,
    /// Variables for its ranks, on top of the job's and the host's.
    pub environment: Variables,
    /// Where its ranks start, if not in the launcher's directory.
    #[serde(with = "path_form")]
    pub directory: Option<PathBuf>,
    /// Folders in which a bare name is looked for before `PATH`. They may be relative to the ranks' directory.
    pub search_first: Vec<OsString>,
}

/// Which of the launcher's variables a rank gets. Those that describe a host or a login never travel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Inherit {
    /// Every one.
    #[default]
    All,
    /// Those that the remote shell has not set.
    Unset,
    /// These, and what the host's shell has. On the launcher's own host, that is every one.
    Login(Vec<OsString>),
    /// These, and what a remote shell has, or else a few such as `HOME` and `PATH`.
    Only(Vec<OsString>),
}

/// A host and its part in a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// The name or address that the remote shell gets. Entries that have the same name are one host.
    pub name: String,
    /// Who to log in as.
    pub user: Option<String>,
    /// The ranks that run here. A host that has none is not contacted.
    pub ranks: Vec<usize>,
    /// How many ranks the host list allows here, which spawned jobs go by.
    pub slots: usize,
    /// Variables for these ranks, on top of the job's.
    pub environment: Variables,
}

/// How agents are started on other hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remote {
    /// The kind of command.
    pub method: Method,
    /// The command, if it is not the one that the method is named after.
    pub executable: Option<OsString>,
    /// More options for the command.
    pub arguments: Vec<OsString>,
    /// The name that means this host, beside `localhost`, in place of the one that the kernel has.
    pub local_name: Option<String>,
    /// The ports on which the launcher may await the agents that `srun` starts. With 0, the kernel chooses.
    pub ports: RangeInclusive<u16>,
    /// How many agents one agent starts.
    pub tree_width: usize,
    /// How long a host may take to start its agent.
    pub start_timeout: Duration,
    /// How long a host may be silent before it counts as lost. `None` waits for ever.
    pub host_timeout: Option<Duration>,
}

impl Default for Remote {
    fn default() -> Self {
        let defaults = candor_settings::Launch::default();
        Self {
            method: Method::default(),
            executable: None,
            arguments: Vec::new(),
            local_name: None,
            ports: 0..=0,
            tree_width: defaults.tree_width,
            start_timeout: Duration::from_secs(defaults.start_timeout as u64),
            host_timeout: Some(Duration::from_secs(defaults.host_timeout as u64)),
        }
    }
}

impl Remote {
    pub(crate) fn command(&self) -> &OsStr {
        self.executable.as_deref().unwrap_or(self.method.name().as_ref())
    }
}

/// A way to start an agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// `ssh`, in a tree.
    #[default]
    Ssh,
    /// `rsh`, in a tree.
    Rsh,
    /// Every host's agent runs on this one, whatever the hosts are called.
    Fork,
    /// One `srun` for all hosts, inside a Slurm allocation.
    Srun,
}

impl Method {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ssh => "ssh",
            Self::Rsh => "rsh",
            Self::Fork => "fork",
            Self::Srun => "srun",
        }
    }
}

/// Patterns, in which `%r` is the rank, `%g` the job (0), `%p` the host's number, `%h` its name and `%%` a `%`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// What to put before each line.
    pub label: Option<OsString>,
    /// The file for standard output.
    pub stdout: Option<OsString>,
    /// The file for standard error.
    pub stderr: Option<OsString>,
}

/// Serde's own form of a path takes only UTF-8.
mod path_form {
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, OsString, PathBuf, Serialize};

    pub fn serialize<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_ref().map(|path| path.as_os_str()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<PathBuf>, D::Error> {
        Ok(Option::<OsString>::deserialize(deserializer)?.map(PathBuf::from))
    }
}
