//! Lets `MPI_Init` follow binding variables that a wrapper script set after the launcher had bound the rank.

use candor_settings::affinity::Affinity;

use crate::{Cpus, Error, Machine, Rule};

/// What the launcher went by when it bound a program's ranks.
pub struct Record {
    /// The mask that it shared out.
    pub allowed: Cpus,
    /// The program's settings then.
    pub settings: Affinity,
}

impl Record {
    /// The variable that carries it to the ranks.
    pub const VARIABLE: &str = "CANDOR_JOB_BINDING";

    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let (allowed, values) = text.split_once(';')?;
        let values: Vec<_> = Affinity::describe().iter().map(|row| row.name).zip(values.split(';')).collect();
        let value = |wanted| values.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.into());
        Some(Self {
            allowed: Cpus::parse(allowed, ',').unwrap_or_default(),
            settings: Affinity::read(value).ok()?,
        })
    }

    /// Where the rank in `place`, of a host's `ranks`, must move now that it has `settings`. `own` is its view.
    pub fn revise(
        &self,
        settings: &Affinity,
        own: Machine,
        place: usize,
        ranks: usize,
    ) -> Result<Option<Cpus>, Error> {
        let is_explicit = Rule::of_variables(settings)?.is_some();
        let threads = if is_explicit { settings.threads } else { self.settings.threads };
        if (Affinity { threads, show: self.settings.show, ..settings.clone() }).values()
            == self.settings.values()
        {
            return Ok(None);
        }
        let (current, machine) = (own.allowed, Machine { allowed: self.allowed.clone(), ..own });
        let share = |settings: &Affinity| -> Result<Cpus, Error> {
            let all = Rule::new(settings)?.assign(&machine, &vec![settings.threads; ranks])?;
            Ok(all.map_or_else(|| self.allowed.clone(), |mut all| all.swap_remove(place)))
        };
        // A wrapper that turns binding off may have bound the rank itself, with `taskset` or `numactl`.
        (is_explicit || share(&self.settings)? == current).then(|| share(settings)).transpose()
    }
}

impl std::fmt::Display for Record {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{};{}", self.allowed, self.settings.values().join(";"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the first of two ranks moves from `current`. The launcher gave it CPUs 0-1 of 0-3.
    fn revise(current: &[usize], name: &str, value: &str) -> Option<String> {
        let record =
            Record { allowed: (0..4).collect(), settings: Affinity { threads: 1, ..Affinity::default() } };
        let read = Affinity::read(|wanted| (wanted == name).then(|| value.into())).unwrap();
        let allowed = current.iter().copied().collect();
        let own = Machine { sysfs: "/nonexistent".into(), allowed, permitted: || (0..4).collect() };
        let record = Record::parse(&record.to_string()).unwrap();
        record.revise(&Affinity { threads: 1, ..read }, own, 0, 2).unwrap().map(|cpus| cpus.to_string())
    }

    #[test]
    fn a_wrapper_s_variables_apply_to_the_launcher_s_mask() {
        assert_eq!(revise(&[0, 1], "CANDOR_CPU_MAPPING", "3:0").unwrap(), "3");
        assert_eq!(revise(&[2], "CANDOR_CPU_POLICY", "bunch").unwrap(), "0");
        assert_eq!(revise(&[0, 1], "CANDOR_AFFINITY", "0").unwrap(), "0-3");
    }

    #[test]
    fn a_rank_stays_if_nothing_changed_or_its_wrapper_bound_it() {
        assert_eq!(revise(&[0, 1], "CANDOR_SHOW_BINDING", "1"), None);
        assert_eq!(revise(&[2], "CANDOR_AFFINITY", "0"), None);
    }
}
