//! Runs a Bash script in an empty folder, with the commands on its `PATH` and a time limit.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

const TIME_LIMIT: &str = "120";
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

/// The audit library as it is shipped. Cargo builds no `cdylib` for a test.
static SWAP_LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(SCRATCH).join("swap");
    let build = ["build", "--quiet", "--profile=swap", "--package", "candor-swap", "--target-dir"];
    assert!(Command::new(env!("CARGO")).args(build).arg(&target).status().unwrap().success());
    target.join("swap/libcandor_swap.so")
});

/// What a script did.
#[derive(Debug)]
pub struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

/// Runs `script`, which finds Candor, without its MPI library, in `prefix`.
pub fn run(script: &str) -> Outcome {
    let folder = tempfile::tempdir_in(SCRATCH).unwrap();
    let (bin, lib) = (folder.path().join("prefix/bin"), folder.path().join("prefix/lib"));
    fs::create_dir_all(&bin).unwrap();
    fs::create_dir_all(&lib).unwrap();
    fs::hard_link(&*SWAP_LIBRARY, lib.join("libcandor_swap.so")).unwrap();
    for name in ["candor", "mpiexec", "mpirun", "mpirun_rsh", "mpicc", "mpicxx"] {
        fs::hard_link(env!("CARGO_BIN_EXE_candor"), bin.join(name)).unwrap();
    }
    let output = Command::new("timeout")
        .args(["--signal=KILL", TIME_LIMIT, "bash", "-c", script])
        .current_dir(&folder)
        .env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()))
        .env("BASH_ENV", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/commands/prelude.sh"))
        .env("HOME", folder.path())
        .env("LC_ALL", "C")
        // Cargo points this at its own build folders, where a debug build of the library may lie.
        .env_remove("LD_LIBRARY_PATH")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let here = folder.path().canonicalize().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).replace(here.to_str().unwrap(), "$HERE");
    Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

impl Outcome {
    /// The script succeeded, printed `stdout` and complained of nothing.
    #[track_caller]
    pub fn prints(&self, stdout: &str) {
        self.is(0, stdout, "");
    }

    /// The script failed with `status`, and all that it printed is one report.
    #[track_caller]
    pub fn fails(&self, status: i32, report: &str) {
        self.is(status, "", &format!("candor: {report}\n"));
    }

    #[track_caller]
    pub fn is(&self, status: i32, stdout: &str, stderr: &str) {
        assert_eq!((self.status, &*self.stdout, &*self.stderr), (Some(status), stdout, stderr));
    }
}
