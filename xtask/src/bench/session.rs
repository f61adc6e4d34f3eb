//! A job that sleeps until it is asked for a row. So all MPIs can time one row within moments of each other.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use tempfile::TempDir;

use super::job::{self, Sample};
use super::mpis::Mpi;

const START_LIMIT: Duration = Duration::from_secs(40);
const ROW_LIMIT: Duration = Duration::from_secs(10);
const END_LIMIT: Duration = Duration::from_secs(10);
/// How long a job that has failed gets to say why.
const LAST_WORDS: Duration = Duration::from_millis(200);
const LAST_LINES: usize = 10;
const OUTPUT: &str = "output";

pub struct Session {
    /// `None` once it has ended.
    launcher: Option<Child>,
    /// The connection of each rank. Rank 0 answers on its own.
    ranks: Vec<BufReader<UnixStream>>,
    folder: TempDir,
}

impl Session {
    /// `command` starts `ranks` of a program that has the harness, and takes the harness's options.
    pub fn start(mpi: &Mpi, mut command: Command, ranks: usize) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let socket = folder.path().join("socket");
        let (listener, output) = (UnixListener::bind(&socket)?, File::create(folder.path().join(OUTPUT))?);
        let launcher = job::spawn(command.arg("-d").arg(socket).stdout(output.try_clone()?).stderr(output))?;
        let mut session = Self { launcher: Some(launcher), ranks: Vec::new(), folder };
        match session
            .accept(&listener, ranks)
            .and_then(|()| job::check_library(mpi, &read_line(&mut session.ranks[0])?))
        {
            Ok(()) => Ok(session),
            Err(error) => Err(session.abandon(&error)),
        }
    }

    fn accept(&mut self, listener: &UnixListener, ranks: usize) -> Result<()> {
        let start = Instant::now();
        listener.set_nonblocking(true)?;
        while self.ranks.len() < ranks {
            match listener.accept() {
                Ok((stream, _)) => {
                    stream.set_read_timeout(Some(ROW_LIMIT))?;
                    let mut rank = BufReader::new(stream);
                    let place = if read_line(&mut rank)? == "0" { 0 } else { self.ranks.len() };
                    self.ranks.insert(place, rank);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if let Some(status) = self.launcher.as_mut().context("it has ended")?.try_wait()? {
                        bail!("it ended with {status}");
                    }
                    ensure!(start.elapsed() < START_LIMIT, "it did not start in {START_LIMIT:?}");
                    thread::sleep(Duration::from_millis(5));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// After an error the job has ended.
    pub fn time(&mut self, row: &str) -> Result<Vec<Sample>> {
        self.ask(row).map_err(|error| self.abandon(&error))
    }

    fn ask(&mut self, row: &str) -> Result<Vec<Sample>> {
        for rank in &mut self.ranks {
            rank.get_mut().write_all(format!("{row}\n").as_bytes())?;
        }
        let mut samples = Vec::new();
        loop {
            match read_line(&mut self.ranks[0])?.as_str() {
                "done" => return Ok(samples),
                line => samples.extend(Sample::parse(line)),
            }
        }
    }

    /// Ends the job, and adds the last that it printed to `error`.
    fn abandon(&mut self, error: &Error) -> Error {
        self.end(LAST_WORDS);
        let output = fs::read(self.folder.path().join(OUTPUT)).unwrap_or_default();
        let output = String::from_utf8_lossy(&output);
        let lines: Vec<_> = output.lines().collect();
        anyhow!("{error:#}\n{}", lines[lines.len().saturating_sub(LAST_LINES)..].join("\n"))
    }

    fn end(&mut self, limit: Duration) {
        self.ranks.clear();
        if let Some(Err(error)) =
            self.launcher.take().map(|child| job::await_end(child, Instant::now(), limit))
        {
            eprintln!("a job was left behind: {error:#}");
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end(END_LIMIT);
    }
}

fn read_line(rank: &mut BufReader<UnixStream>) -> Result<String> {
    match rank.lines().next().context("it ended")? {
        Err(error) if error.kind() == ErrorKind::WouldBlock => bail!("it was silent for {ROW_LIMIT:?}"),
        line => Ok(line?),
    }
}
