//! Follows MVAPICH2's binding variables where the launcher has not: it is another, or a wrapper set them.

use std::error::Error;

use candor_affinity::{Cpus, Machine, Record, Rule};
use candor_settings::Sources;

use super::job::Job;
use crate::error::report;

pub(super) fn bind(job: &Job, sources: &Sources) -> Result<(), Box<dyn Error>> {
    let settings = sources.affinity()?;
    let (place, ranks) = (job.layout.local_rank(job.rank) as usize, job.layout.count_on(job.host()) as usize);
    if let Some(record) = sources.variable(Record::VARIABLE).and_then(Record::parse) {
        match record.revise(&settings, Machine::own(), place, ranks)? {
            Some(cpus) => cpus.bind()?,
            // Candor's own launcher has bound the rank, and shown that.
            None if record.settings.shows(job.host() == 0) => return Ok(()),
            None => {}
        }
    } else if let Some(rule) = Rule::of_variables(&settings)?
        && let Some(cpus) = rule.assign(&Machine::own(), &vec![settings.threads; ranks])?
    {
        cpus[place].bind()?;
    }
    if settings.shows(job.host() == 0) {
        report(format_args!("{}", candor_affinity::describe(&candor_os::net::host_name(), &Cpus::own())));
    }
    Ok(())
}
