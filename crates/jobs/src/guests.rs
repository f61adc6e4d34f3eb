//! Two emulated machines with RDMA devices, made by `scripts/beds/rdma-guest`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use crate::{Outcome, Program, cached, candor, file, lacking};

/// Seconds for one script, and for the guests' whole life. Emulation on a busy machine is very slow.
const SCRIPT_LIMIT: u32 = 900;
const LIFE_LIMIT: &str = "7200";
/// Where the bed's own complaints go.
const LOG: &str = "guests.log";

/// `node1` and `node2`, each with two rails. They run one script at a time, and stop when this process ends.
pub struct Guests {
    /// The bed. It runs a shell on `node1`, which answers each line with an exit status.
    bed: Mutex<Child>,
    shared: PathBuf,
    candor: PathBuf,
}

impl Guests {
    /// Starts to boot guests that can write in the folder `shared`. `None` if the test has to be skipped.
    pub fn boot(shared: &Path) -> Option<Self> {
        let candor = candor()?;
        if !cached("mpi-guest").is_some_and(|folder| folder.exists()) {
            return lacking("the emulated guests are missing; run scripts/guest, as root");
        }
        let mut bed = Command::new(file("../../scripts/beds/rdma-guest"));
        bed.args(["-r", "2", "-t", LIFE_LIMIT, "-i", "--", "bash", "--norc"]).current_dir(shared);
        bed.stdin(Stdio::piped()).stdout(Stdio::piped());
        bed.stderr(File::create(shared.join(LOG)).expect("cannot keep the guests' log"));
        let bed = bed.spawn().expect("cannot run the bed").into();
        Some(Self { bed, shared: shared.canonicalize().expect("it was just used"), candor })
    }

    /// Runs a Bash script on `node1`, as [`Bed::run`](crate::Bed::run) does on a head.
    #[track_caller]
    pub fn run(&self, script: &str, programs: &[&Program]) -> Outcome {
        let folder = TempDir::new_in(&self.shared).expect("cannot create a folder for the script");
        let paths: Vec<_> = programs.iter().map(|program| quoted(&program.path)).collect();
        let text = format!("PATH={}/bin:$PATH; set -- {}\n{script}", quoted(&self.candor), paths.join(" "));
        fs::write(folder.path().join("script"), text).expect("cannot write the script");
        let code = self.ask(&format!(
            "(cd {} && timeout -k 10 {SCRIPT_LIMIT} bash script </dev/null >stdout 2>stderr); echo $?",
            quoted(folder.path())
        ));
        let Some(code) = code else {
            panic!(
                "the guests have stopped: {}",
                fs::read_to_string(self.shared.join(LOG)).unwrap_or_default()
            )
        };
        Outcome::left_in(folder.path(), script.into(), ExitStatus::from_raw(code << 8))
    }

    fn ask(&self, line: &str) -> Option<i32> {
        let mut bed = self.bed.lock().unwrap_or_else(PoisonError::into_inner);
        writeln!(bed.stdin.as_mut()?, "{line}").ok()?;
        BufReader::new(bed.stdout.as_mut()?).lines().next()?.ok()?.parse().ok()
    }
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
