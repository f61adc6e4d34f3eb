//! How a job's programs turn into files on this host.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::fs::{Access, access};

use crate::environment::{self, Environment};
use crate::plan::{HostId, Plan};
use crate::{Error, Program, swap, text};

/// A program that has been found on this host.
pub struct Located<'a> {
    pub program: &'a Program,
    /// Its ranks on this host.
    pub ranks: Vec<u32>,
    pub path: PathBuf,
    pub environment: Environment,
}

/// Finds every program of `host`, which is this one, so that a mistake shows before any rank starts.
pub fn programs(plan: &Plan, host: HostId) -> Result<Vec<Located<'_>>, Error> {
    if plan.local != Some(host)
        && let Err(error) = std::env::set_current_dir(&plan.origin.directory)
        && plan
            .programs_on(host)
            .any(|(program, _)| program.directory.as_ref().is_none_or(|path| path.is_relative()))
    {
        return Err(Error::Directory(plan.origin.directory.clone().into(), error));
    }
    let library = plan.job.swap_from.as_deref().map(swap::library).transpose()?;
    let located = plan.programs_on(host).map(|(program, ranks)| {
        let mut environment = environment::of_program(plan, host, program);
        let path = program.find(&environment)?;
        if let Some(directory) = &program.directory {
            environment.insert("PWD".into(), directory.canonicalize()?.into());
        } else if plan.local != Some(host) {
            environment.insert("PWD".into(), plan.origin.directory.clone());
        }
        swap::arrange(&mut environment, library.as_deref(), &path);
        Ok(Located { program, ranks, path, environment })
    });
    located.collect()
}

impl Program {
    pub(crate) fn command_line(&self) -> String {
        text::command(&self.name, self.arguments.iter().map(AsRef::as_ref))
    }

    /// Looks in `search_first` and `PATH` for a bare name, then in the ranks' directory, then in the launcher's.
    fn find(&self, environment: &Environment) -> Result<PathBuf, Error> {
        let mut start = PathBuf::from(".");
        if let Some(directory) = &self.directory {
            start = directory
                .join(".")
                .canonicalize()
                .map_err(|error| Error::Directory(directory.clone(), error))?;
        }
        let is_bare = !self.name.as_bytes().contains(&b'/');
        let search_path = environment.get(OsStr::new("PATH")).into_iter().flat_map(std::env::split_paths);
        let folders = self.search_first.iter().map(PathBuf::from).chain(search_path);
        let folders = folders.filter(|_| is_bare).map(|folder| start.join(folder));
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
