//! Decides where each stream of each rank and child goes.
//!
//! A file that only one host's ranks write is written on that host. All else goes up the tree, merged at each
//! agent on the way.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::fstat;

use super::merge::{Sink, Source, Writer};
use super::{Pump, Pumps, pattern};
use crate::message::Stream;
use crate::plan::Plan;
use crate::{Error, Output};

const STREAMS: [Stream; 2] = [Stream::Output, Stream::Error];

/// Whether standard output and standard error lead to the same file.
pub fn are_joined(output: &Output) -> io::Result<bool> {
    let identity = |stream| fstat(stream).map(|file| (file.st_dev, file.st_ino));
    let (stdout, stderr) = (rustix::stdio::stdout(), rustix::stdio::stderr());
    Ok(output.stdout == output.stderr && (output.stdout.is_some() || identity(stdout)? == identity(stderr)?))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Destination {
    /// The root's own stream, or that of any other agent's link to its parent.
    Stream(Stream),
    File(PathBuf),
}

pub struct Routes<'a> {
    plan: &'a Plan,
    is_root: bool,
    routes: BTreeMap<Destination, (Sink, Vec<Source>)>,
    /// What is to be sent to the parent.
    upward: Vec<(Stream, PipeReader)>,
}

impl<'a> Routes<'a> {
    /// Opens the destinations that all hosts share.
    pub fn new(plan: &'a Plan, is_root: bool) -> Result<Self, Error> {
        let mut this = Self { plan, is_root, routes: BTreeMap::new(), upward: Vec::new() };
        for stream in this.carried() {
            this.open(this.destination(stream, 0))?;
        }
        if is_root {
            this.open(Destination::Stream(Stream::Error))?;
        }
        Ok(this)
    }

    /// The streams that cross links.
    pub fn carried(&self) -> Vec<Stream> {
        let streams = &STREAMS[usize::from(self.plan.joined)..];
        streams
            .iter()
            .copied()
            .filter(|&stream| !self.pattern(stream).is_some_and(pattern::is_per_host))
            .collect()
    }

    /// Opens the files of this host's ranks.
    pub fn open_files<'r>(&mut self, ranks: impl Iterator<Item = &'r u32>) -> Result<(), Error> {
        ranks
            .flat_map(|&rank| STREAMS.map(|stream| (stream, rank)))
            .try_for_each(|(stream, rank)| self.open(self.destination(stream, rank)))
    }

    pub fn add_rank(&mut self, rank: u32, stdout: PipeReader, stderr: PipeReader) {
        let label = self.plan.job.output.label.as_ref().map(|label| pattern::expand(label, self.plan, rank));
        for (stream, pipe) in STREAMS.into_iter().zip([stdout, stderr]) {
            self.add(&self.destination(stream, rank), Source::new(Writer::Rank(rank), label.clone(), pipe));
        }
    }

    pub fn add_child(&mut self, child: usize, stream: Stream, pipe: PipeReader) {
        self.add(&self.destination(stream, 0), Source::new(Writer::Child(child), None, pipe));
    }

    /// Adds the launcher's own lines.
    pub fn add_notes(&mut self, pipe: PipeReader) {
        self.add(&Destination::Stream(Stream::Error), Source::new(Writer::Launcher, None, pipe));
    }

    /// Starts to copy, and gives the streams that are to be sent to the parent.
    pub fn start(self) -> io::Result<(Pumps, Vec<(Stream, PipeReader)>)> {
        let mut pumps = Pumps { stderr: None, others: Vec::new() };
        for (destination, (sink, sources)) in self.routes {
            let pump = Pump::start(sources, sink)?;
            match destination {
                Destination::Stream(Stream::Error) => pumps.stderr = Some(pump),
                _ => pumps.others.push(pump),
            }
        }
        Ok((pumps, self.upward))
    }

    fn pattern(&self, stream: Stream) -> Option<&OsStr> {
        let output = &self.plan.job.output;
        if stream == Stream::Output { output.stdout.as_deref() } else { output.stderr.as_deref() }
    }

    fn destination(&self, stream: Stream, rank: u32) -> Destination {
        match self.pattern(stream).filter(|&pattern| self.is_root || pattern::is_per_host(pattern)) {
            Some(pattern) => {
                let name = OsString::from_vec(pattern::expand(pattern, self.plan, rank));
                Destination::File(Path::new(&self.plan.origin.directory).join(name))
            }
            None => Destination::Stream(if self.plan.joined { Stream::Error } else { stream }),
        }
    }

    fn open(&mut self, destination: Destination) -> Result<(), Error> {
        let sink: Sink = match &destination {
            _ if self.routes.contains_key(&destination) => return Ok(()),
            Destination::File(path) => {
                Box::new(File::create(path).map_err(|error| Error::File(path.clone(), error))?)
            }
            Destination::Stream(Stream::Output) if self.is_root => Box::new(io::stdout()),
            Destination::Stream(_) if self.is_root => Box::new(io::stderr()),
            Destination::Stream(stream) => {
                let (reader, writer) = io::pipe()?;
                self.upward.push((*stream, reader));
                Box::new(writer)
            }
        };
        self.routes.insert(destination, (sink, Vec::new()));
        Ok(())
    }

    fn add(&mut self, destination: &Destination, source: Source) {
        self.routes.get_mut(destination).expect("it has been opened").1.push(source);
    }
}
