//! How a job's programs turn into files and environments on this host.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{Access, access};

use crate::{Error, Job, Program, swap};

pub type Environment = BTreeMap<OsString, OsString>;

/// A program that has been found on this host.
pub struct Located<'a> {
    pub program: &'a Program,
    pub path: PathBuf,
    pub environment: Environment,
}

impl Job {
    pub(crate) fn size(&self) -> usize {
        self.programs.iter().map(|program| program.ranks).sum()
    }

    /// Finds every program, so that a mistake shows before any rank starts.
    pub(crate) fn locate(&self) -> Result<Vec<Located<'_>>, Error> {
        let library = self.swap_from.as_deref().map(swap::library).transpose()?;
        let located = self.programs.iter().map(|program| {
            let mut environment: Environment = std::env::vars_os().collect();
            environment.extend(self.environment.iter().chain(&program.environment).cloned());
            let path = program.find(&environment)?;
            swap::arrange(&mut environment, library.as_deref(), &path);
            Ok(Located { program, path, environment })
        });
        located.collect()
    }
}

impl Program {
    /// Looks in `PATH` for a bare name, then in the ranks' directory, then in the launcher's.
    fn find(&self, environment: &Environment) -> Result<PathBuf, Error> {
        let mut start = PathBuf::from(".");
        if let Some(directory) = &self.directory {
            start = directory
                .join(".")
                .canonicalize()
                .map_err(|error| Error::Directory(directory.clone(), error))?;
        }
        let is_bare = !self.name.as_bytes().contains(&b'/');
        let search_path = environment.get(OsStr::new("PATH")).filter(|_| is_bare);
        let folders =
            search_path.into_iter().flat_map(std::env::split_paths).map(|folder| start.join(folder));
        let mut error = Error::NoProgram(self.name.clone());
        for folder in folders.chain([start.clone(), ".".into()]) {
            let path = folder.join(&self.name);
            let flaw = match path.metadata() {
                Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied && !is_bare => {
                    "permission denied"
                }
                Err(_) => continue,
                Ok(file) if file.is_dir() => "it is a directory",
                Ok(_) if access(&path, Access::EXEC_OK).is_err() => "it is not executable",
                Ok(_) => return Ok(std::path::absolute(path)?),
            };
            error = Error::NotExecutable(self.name.clone().into(), flaw.into());
        }
        Err(error)
    }
}
