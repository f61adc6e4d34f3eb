//! File names, with ROMIO's prefixes for file systems.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use crate::{Error, Kind, Result};

/// The file systems that ROMIO reaches through POSIX calls.
const POSIX: [&str; 6] = ["ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"];
/// Those that need a library of their own. Taking such a name for a path would put the data somewhere else.
const FOREIGN: [&str; 5] = ["daos:", "ime:", "pvfs2:", "quobyte:", "testfs:"];

/// What a file's name stands for.
pub(crate) struct Name<'a> {
    pub path: &'a Path,
    pub says_nfs: bool,
}

fn prefix_of(name: &[u8]) -> Option<&'static str> {
    let has = |prefix: &&str| {
        name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
    };
    POSIX.into_iter().chain(FOREIGN).find(has)
}

impl<'a> Name<'a> {
    /// A name with no prefix has the one in `ROMIO_FSTYPE_FORCE`.
    pub fn parse(name: &'a [u8]) -> Result<Self> {
        let own = prefix_of(name);
        let prefix = own.or_else(|| prefix_of(&std::env::var_os("ROMIO_FSTYPE_FORCE")?.into_vec()));
        let path = Path::new(OsStr::from_bytes(&name[own.map_or(0, str::len)..]));
        if let Some(prefix) = prefix.filter(|prefix| FOREIGN.contains(prefix)) {
            let message = format_args!(
                "{path:?} is on the file system `{prefix}`, which Candor reaches only where it is mounted"
            );
            return Err(Error::new(Kind::Io, message));
        }
        if path.as_os_str().is_empty() {
            return Err(Error::new(Kind::BadFile, "filename is empty"));
        }
        Ok(Self { path, says_nfs: prefix == Some("nfs:") })
    }
}
