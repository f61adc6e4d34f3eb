//! One run of `mpiexec`, and what came of it.

use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use tempfile::TempDir;

use crate::{Bed, Program};

pub(crate) const TIME_LIMIT: &str = "120";
/// The exit code of `timeout` when the limit is reached.
const TIMED_OUT: i32 = 124;
/// The files that take a job's output.
const STREAMS: [&str; 2] = ["stdout", "stderr"];
/// Starts the name of the log that the dynamic loader writes for each process.
const LOADER_LOG: &str = "loader";

/// A job that is ready to run, under a time limit and in an empty folder of its own.
#[must_use]
pub struct Job<'a> {
    program: &'a Program,
    ranks: usize,
    command: Command,
    folder: TempDir,
    bed: Option<&'a Bed>,
    binding: Option<PathBuf>,
}

impl<'a> Job<'a> {
    pub(crate) fn new(program: &'a Program, ranks: usize) -> Self {
        let folder = TempDir::new().expect("cannot create a folder for the job");
        let mut command = Command::new("timeout");
        command.args(["--kill-after=10s", TIME_LIMIT]).arg(program.candor.join("bin/mpiexec"));
        command.arg("-n").arg(ranks.to_string()).arg(&program.path).current_dir(&folder);
        // Cargo points this at its own build folders, where a debug build of the library may lie.
        command.env_remove("LD_LIBRARY_PATH");
        command.env("LD_DEBUG", "libs").env("LD_DEBUG_OUTPUT", folder.path().join(LOADER_LOG));
        Self { program, ranks, command, folder, bed: None, binding: None }
    }

    /// Adds the words of `arguments` to the program's command line.
    pub fn arguments(mut self, arguments: &str) -> Self {
        self.command.args(arguments.split_whitespace());
        self
    }

    /// Sets the environment variables in a list such as `A=1 B=2`.
    pub fn settings(mut self, settings: &str) -> Self {
        let pair = |setting| str::split_once(setting, '=').expect("a setting is NAME=VALUE");
        self.command.envs(settings.split_whitespace().map(pair));
        self
    }

    /// Spreads the ranks over the hosts of `bed`, in blocks of equal size as far as they go.
    pub fn across(mut self, bed: &'a Bed) -> Self {
        self.command.env("HYDRA_HOST_FILE", bed.host_file(self.ranks, self.folder.path()));
        self.bed = Some(bed);
        self
    }

    /// Requires each process on Candor to have loaded this library of another language's bindings.
    pub fn through(mut self, binding: &Path) -> Self {
        self.binding = Some(binding.canonicalize().expect("there is no such library"));
        self
    }

    /// Puts a copy of a file in the job's folder.
    pub fn input(self, original: &Path, name: &str) -> Self {
        fs::copy(original, self.folder.path().join(name)).expect("cannot copy the input");
        self
    }

    /// Runs one of this package's programs, in which every rank must pass its checks.
    #[track_caller]
    pub fn passes(self) {
        let ranks = self.ranks;
        let outcome = self.succeeds();
        for rank in 0..ranks {
            let line = format!("rank {rank} passed");
            assert!(
                outcome.stdout.lines().any(|printed| printed == line),
                "no line says `{line}`: {outcome}"
            );
        }
        assert!(outcome.stderr.is_empty(), "a correct job has nothing to report: {outcome}");
    }

    /// Runs a job that must succeed, with Candor and no other MPI in each rank.
    #[track_caller]
    pub fn succeeds(mut self) -> Outcome {
        let outcome = self.run();
        assert!(outcome.status.success(), "the job failed: {outcome}");
        let on_candor = self.processes_on_candor(&outcome);
        assert!(on_candor >= self.ranks, "only {on_candor} processes loaded Candor: {outcome}");
        outcome
    }

    /// Runs a job that must end by itself, on Candor, with a failure.
    #[track_caller]
    pub fn fails(mut self) -> Outcome {
        let outcome = self.run();
        assert!(!outcome.status.success(), "the job should have failed: {outcome}");
        assert!(self.processes_on_candor(&outcome) > 0, "no process loaded Candor: {outcome}");
        outcome
    }

    #[track_caller]
    fn run(&mut self) -> Outcome {
        let folder = self.folder.path();
        match self.bed {
            None => Outcome::of(&mut self.command, folder),
            Some(bed) => Outcome::of(&mut bed.around(&self.command, &[&self.program.path], folder), folder),
        }
    }

    /// Counts by the loader's logs, which need nothing from the program. Fails if any shows another MPI.
    #[track_caller]
    fn processes_on_candor(&self, outcome: &Outcome) -> usize {
        let own = self.program.candor.join("lib").canonicalize().expect("Candor is not installed");
        let mut processes = 0;
        for entry in fs::read_dir(&self.folder).expect("cannot list the job's folder").flatten() {
            if entry.file_name().to_string_lossy().starts_with(LOADER_LOG) {
                let (libraries, bindings) = mpi_libraries(&read_text(&entry.path()));
                if let Some(binding) = self.binding.as_ref().filter(|_| !libraries.is_empty()) {
                    assert!(bindings.contains(binding), "{bindings:?} ran: {outcome}");
                }
                assert!(libraries.iter().all(|path| path.starts_with(&own)), "{libraries:?} ran: {outcome}");
                processes += usize::from(!libraries.is_empty());
            }
        }
        processes
    }
}

/// The MPI libraries that a process started, by its loader's log, and apart from them the bindings that call those.
fn mpi_libraries(log: &str) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    log.lines()
        .filter_map(|line| Some(Path::new(line.split_once("calling init: ")?.1)))
        .filter(|path| name(path).starts_with("libmpi"))
        // A library that the swap gave at the end of a search is logged under a path that the loader only tried.
        .map(|path| path.canonicalize().unwrap_or(path.into()))
        .partition(|path| !name(path).contains("fort") && !name(path).contains("cxx"))
}

fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).expect("cannot read what the job wrote")).into_owned()
}

/// How a job ended. It displays in full, for the message of a failed assertion.
pub struct Outcome {
    command: String,
    /// The exit status of the job or script.
    pub status: ExitStatus,
    /// What the job wrote to its standard output.
    pub stdout: String,
    /// What the job wrote to its standard error.
    pub stderr: String,
}

impl Outcome {
    /// Runs `command`, which must end within its time limit.
    #[track_caller]
    pub(crate) fn of(command: &mut Command, folder: &Path) -> Self {
        // A process left behind would hold a pipe open past the time limit, so the output goes to files.
        let [stdout, stderr] =
            STREAMS.map(|name| File::create(folder.join(name)).expect("cannot keep the output"));
        let status = command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).status();
        Self::left_in(folder, format!("{command:?}"), status.expect("cannot run `timeout`"))
    }

    /// Reads the output of a command that ran under `timeout`, and must have ended in time.
    #[track_caller]
    pub(crate) fn left_in(folder: &Path, command: String, status: ExitStatus) -> Self {
        let [stdout, stderr] = STREAMS.map(|name| read_text(&folder.join(name)));
        let outcome = Outcome { command, status, stdout, stderr };
        assert!(status.code().is_some_and(|code| code != TIMED_OUT), "no end within the limit: {outcome}");
        outcome
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(formatter, "{command}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
