//! Which CPUs each rank of a host is bound to.
//!
//! The settings become a [`Rule`], which deals out the CPUs of a [`Machine`]. The topology is read from sysfs
//! only when the rule needs it, and only for the CPUs that may be used.

mod cpus;
mod hydra;
mod policy;
mod record;
mod rule;
mod topology;

pub use cpus::Cpus;
pub use record::Record;
pub use rule::Rule;
pub use topology::{Level, Machine};

/// Why ranks cannot be bound as asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A value cannot be read.
    #[error("{name} is {value:?}, but must be {expected}")]
    #[expect(missing_docs, reason = "the message explains the fields")]
    Form { name: &'static str, value: String, expected: &'static str },
    /// A mapping has fewer lists than the host has ranks.
    #[error("{name} has CPUs for {lists} of the host's {ranks} ranks", name = rule::MAPPING)]
    #[expect(missing_docs, reason = "the message explains the fields")]
    TooFewLists { lists: usize, ranks: usize },
    /// A list names a CPU that the host lacks, or keeps from this job.
    #[error("{name} names CPU {cpu}, but the job can use only {permitted}")]
    #[expect(missing_docs, reason = "the message explains the fields")]
    NoSuchCpu { name: &'static str, cpu: usize, permitted: Cpus },
}

/// What `CANDOR_SHOW_BINDING` says of a rank.
pub fn describe(host: &str, cpus: &Cpus) -> String {
    format!("runs on CPU{} {cpus} of {host}", if cpus.len() == 1 { "" } else { "s" })
}
