//! The name service: a file for each published name, in a folder that only its user can read.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::{Class, Error, Result, lock, runtime};

/// Hands the identity of the first job down to all that are spawned from it.
pub(super) const FAMILY: &str = "CANDOR_JOB_FAMILY";

/// What this process has published, with each port's name.
static PUBLISHED: Mutex<Vec<(PathBuf, Vec<u8>)>> = Mutex::new(Vec::new());

pub(super) fn family() -> Result<String> {
    std::env::var(FAMILY).or_else(|_| Ok(format!("{:016x}", runtime::job_identity()?)))
}

/// Where a service is listed, or would be.
pub(crate) struct Listing(PathBuf);

impl Listing {
    pub fn of(service: &[u8]) -> Result<Self> {
        let settings = runtime::enter()?.engine.settings().clone();
        let folder = match settings.name_folder.as_str() {
            "" => std::env::home_dir().unwrap_or_default().join(".cache/candor/names"),
            chosen => chosen.into(),
        };
        let mut hasher = DefaultHasher::new();
        (if settings.name_scope.is_empty() { family()? } else { settings.name_scope }, service)
            .hash(&mut hasher);
        Ok(Self(folder.join(format!("{:016x}", hasher.finish()))))
    }

    /// The error for `result`, if that has one.
    fn explain<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| {
            let path = self.0.display();
            Error::new(
                Class::Other,
                format_args!("cannot use {path}: {error}; CANDOR_NAME_FOLDER chooses another folder"),
            )
        })
    }

    /// Lists `port`, in place of any other: a server that crashed leaves its name behind.
    pub fn publish(self, port: &[u8]) -> Result<()> {
        // Only a whole file appears under the name.
        let draft = self.0.with_extension(format!(
            "{}-{}",
            candor_os::net::host_name(),
            rustix::thread::gettid().as_raw_nonzero()
        ));
        let write = || {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(self.0.parent().expect("it was joined to one"))?;
            File::options().write(true).create_new(true).mode(0o600).open(&draft)?.write_all(port)?;
            fs::rename(&draft, &self.0)
        };
        self.explain(write())?;
        lock(&PUBLISHED).push((self.0, port.to_vec()));
        Ok(())
    }

    /// The port that is listed, if any.
    pub fn look_up(&self) -> Result<Option<Vec<u8>>> {
        self.explain(read(&self.0))
    }

    /// Removes the listing if it is of `port`, and says whether it was.
    pub fn withdraw(&self, port: &[u8]) -> Result<bool> {
        lock(&PUBLISHED).retain(|(path, listed)| (path, &listed[..]) != (&self.0, port));
        self.explain(remove(&self.0, port))
    }
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    fs::read(path)
        .map(Some)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

fn remove(path: &Path, port: &[u8]) -> io::Result<bool> {
    if read(path)?.as_deref() == Some(port) { fs::remove_file(path).map(|()| true) } else { Ok(false) }
}

/// Removes what this process left published, since its ports close with it.
pub(crate) fn withdraw_all() {
    lock(&PUBLISHED).drain(..).for_each(|(path, port)| drop(remove(&path, &port)));
}
