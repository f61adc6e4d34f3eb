//! Private clusters made of namespaces, by the scripts in `scripts/beds`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::job::TIME_LIMIT;
use crate::{Outcome, Program, candor, file, lacking};

/// A cluster of `node1` to `nodeN`, which is set up anew for each job or script.
pub struct Bed {
    script: PathBuf,
    nodes: usize,
    options: Vec<OsString>,
    candor: PathBuf,
}

impl Bed {
    /// Hosts that are reached by ssh. `None` if the test has to be skipped.
    pub fn hosts(nodes: usize) -> Option<Self> {
        Self::new("hosts", nodes, "/usr/sbin/sshd")
    }

    /// The bed that `scripts/beds/NAME` makes, which needs the program `daemon`.
    pub fn new(name: &str, nodes: usize, daemon: &str) -> Option<Self> {
        let candor = candor()?;
        let namespaces = Command::new("unshare").args(["--net", "--mount", "true"]).output();
        if !namespaces.is_ok_and(|output| output.status.success()) {
            return lacking("a bed needs root, and the right to make namespaces");
        }
        if !Path::new(daemon).exists() {
            return lacking(&format!("{daemon} is not installed"));
        }
        Some(Self { script: file("../../scripts/beds").join(name), nodes, options: Vec::new(), candor })
    }

    /// Passes the words of `options` to the bed's script.
    #[must_use]
    pub fn options(mut self, options: &str) -> Self {
        self.options.extend(options.split_whitespace().map(Into::into));
        self
    }

    /// Runs a Bash script on the head, with Candor's commands on its `PATH`.
    ///
    /// It starts in an empty folder that all nodes see, and gets the paths of `programs` as `$1`, `$2` and so on.
    #[track_caller]
    pub fn run(&self, script: &str, programs: &[&Program]) -> Outcome {
        let folder = TempDir::new().expect("cannot create a folder for the script");
        let paths: Vec<&Path> = programs.iter().map(|program| program.path.as_path()).collect();
        let mut shell = Command::new("bash");
        shell.args(["-c", &format!("PATH=$0:$PATH; {script}")]).arg(self.candor.join("bin")).args(&paths);
        Outcome::of(&mut self.around(&shell, &paths, folder.path()), folder.path())
    }

    /// Writes a host file that spreads `ranks` evenly, and gives its path.
    pub(crate) fn host_file(&self, ranks: usize, folder: &Path) -> PathBuf {
        let line = |node| format!("node{node}:{}\n", (ranks + self.nodes - node) / self.nodes);
        let path = folder.join("hosts");
        let lines: String = (1..=self.nodes.min(ranks)).map(line).collect();
        fs::write(&path, lines).expect("cannot write the host file");
        path
    }

    /// A command that runs `inner` on the head, in `folder`. The nodes see that, Candor and `programs`.
    pub(crate) fn around(&self, inner: &Command, programs: &[&Path], folder: &Path) -> Command {
        let mut command = Command::new(&self.script);
        command.args(["-n", &self.nodes.to_string(), "-t", TIME_LIMIT]).args(&self.options);
        for shared in programs.iter().filter_map(|path| path.parent()).chain([self.candor.as_path()]) {
            command.arg("-w").arg(shared);
        }
        // The variables are set inside, where they cannot disturb the bed's own programs.
        command.args(["--", "env"]);
        for (name, value) in inner.get_envs() {
            command.args(value.map(|value| [name, value].join("=".as_ref())));
        }
        command.arg(inner.get_program()).args(inner.get_args());
        command.current_dir(folder).env_remove("LD_LIBRARY_PATH");
        command
    }
}
