//! Reads the settings, and speaks of their flaws once for the job.

use std::time::Duration;

use candor_settings::{Settings, Sources};

use super::job::Job;
use crate::error::report;
use crate::{Class, Error, Result};

/// How long the other ranks leave it to rank 0 to report a bad value and end the job.
const HEAD_START: Duration = Duration::from_secs(2);

/// Also binds the calling thread, if the settings say so.
pub(super) fn read(job: &Job) -> Result<Settings> {
    let sources = Sources::new(std::env::vars_os().chain(crate::api::tool::written_settings()));
    if job.rank == 0 {
        sources.warnings().iter().for_each(|warning| report(format_args!("warning: {}", warning.text)));
    }
    super::affinity::bind(job, &sources).and_then(|()| Ok(sources.settings()?)).map_err(|error| {
        if job.rank != 0 {
            std::thread::sleep(HEAD_START);
        }
        Error::new(Class::Arg, error)
    })
}
