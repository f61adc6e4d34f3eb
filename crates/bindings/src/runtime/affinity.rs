//! Follows MVAPICH2's binding variables under a launcher that knows nothing of them.

use std::error::Error;

use candor_affinity::{Cpus, Machine, Rule};
use candor_settings::{CHECKED, Sources};

use super::job::Job;
use crate::error::report;

pub(super) fn bind(job: &Job, sources: &Sources) -> Result<(), Box<dyn Error>> {
    // Candor's own launcher has bound its ranks already.
    if sources.variable(CHECKED).is_some() {
        return Ok(());
    }
    let settings = sources.affinity()?;
    if let Some(rule) = Rule::of_variables(&settings)? {
        let threads = vec![settings.threads; job.layout.count_on(job.host()) as usize];
        if let Some(cpus) = rule.assign(&Machine::own(), &threads)? {
            cpus[job.layout.local_rank(job.rank) as usize].bind()?;
        }
    }
    if settings.shows(job.host() == 0) {
        let host = rustix::system::uname();
        report(format_args!(
            "{}",
            candor_affinity::describe(&host.nodename().to_string_lossy(), &Cpus::own())
        ));
    }
    Ok(())
}
