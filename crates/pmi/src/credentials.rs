//! What tells one job from all others.

use std::io;

use rustix::rand::{GetRandomFlags, getrandom};

/// The key under which ranks find their job's credentials.
pub(crate) const KEY: &str = "candor-job";
/// Candor's launcher names a job with this and its identity, which spares the ranks asking for it.
const NAME_PREFIX: &str = "candor-";

/// A job's random identity, which its owner sees and its sockets' names are hashed from, and its secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Credentials([u8; Self::BYTES]);

impl Credentials {
    /// The length of [`Self::to_bytes`].
    pub const BYTES: usize = 40;

    /// Credentials for a new job.
    pub fn random() -> io::Result<Self> {
        let mut bytes = [0; Self::BYTES];
        getrandom(&mut bytes, GetRandomFlags::empty())?;
        Ok(Self(bytes))
    }

    /// Takes what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        Self(bytes)
    }

    /// The identity and the secret together.
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        self.0
    }

    /// The part that may be shown.
    pub fn identity(&self) -> u64 {
        u64::from_be_bytes(*self.0.first_chunk().expect("it is longer"))
    }

    /// The part that must not be.
    pub fn secret(&self) -> [u8; 32] {
        *self.0.last_chunk().expect("it is longer")
    }

    /// What Candor's launcher calls the job, for ranks that have run so many MPI programs before.
    pub fn job_name(&self, earlier_programs: u64) -> String {
        format!("{NAME_PREFIX}{:016x}-{earlier_programs}", self.identity())
    }
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.job_name(0))
    }
}

/// The identity and the count of earlier programs in a job's name, if Candor's launcher gave that.
pub(crate) fn parse_name(job_name: &str) -> Option<(u64, u64)> {
    let (identity, earlier_programs) = job_name.strip_prefix(NAME_PREFIX)?.split_once('-')?;
    Some((u64::from_str_radix(identity, 16).ok()?, earlier_programs.parse().ok()?))
}
