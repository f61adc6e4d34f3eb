//! The hosts that a batch system has given to this job.

use anyhow::{Context, Result, ensure};
use candor_settings::meaningful_lines;

use super::{Entry, from_file, from_list};
use crate::flags::count;
use crate::text_file::TextFile;

/// A batch system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Slurm,
    Pbs,
    Lsf,
    GridEngine,
}

/// Each variable that shows an allocation, the system that sets it, and how to read its value.
type Source = (&'static str, System, fn(&str) -> Result<Vec<Entry>>);

const SOURCES: [Source; 7] = [
    ("SLURM_JOB_NODELIST", System::Slurm, slurm),
    ("SLURM_NODELIST", System::Slurm, slurm),
    ("PBS_NODEFILE", System::Pbs, |path| from_file(path)),
    ("LSB_MCPU_HOSTS", System::Lsf, lsf),
    ("LSB_DJOB_HOSTFILE", System::Lsf, |path| from_file(path)),
    ("LSB_HOSTS", System::Lsf, |hosts| from_list(&hosts.replace(' ', ","))),
    ("PE_HOSTFILE", System::GridEngine, grid_engine),
];

/// The allocation that this process runs in, from one system or from any.
pub fn hosts(only: Option<System>) -> Result<Option<Vec<Entry>>> {
    let mut sources = SOURCES.iter().filter(|(_, system, _)| only.is_none_or(|only| only == *system));
    sources.find_map(|(name, _, read)| Some(read(&text(name)?).context(name))).transpose()
}

/// Whether this process runs in an allocation of any system's.
pub fn is_allocated() -> bool {
    SOURCES.iter().any(|(name, ..)| crate::variable(name).is_some())
}

fn text(name: &str) -> Option<String> {
    crate::variable(name).map(|value| value.to_string_lossy().into_owned())
}

fn slurm(list: &str) -> Result<Vec<Entry>> {
    let mut entries = from_list(list)?;
    let names = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"];
    if let Some((name, counts)) = names.iter().find_map(|name| Some((name, text(name)?))) {
        give_slots(&mut entries, &counts).with_context(|| format!("{name} is {counts:?}"))?;
    }
    Ok(entries)
}

/// Reads `4(x2),3`. A job with fewer tasks than hosts has fewer counts.
fn give_slots(entries: &mut [Entry], counts: &str) -> Result<()> {
    let mut entries = entries.iter_mut();
    for item in counts.split(',') {
        let repeated = item.strip_suffix(')').and_then(|item| item.split_once("(x"));
        let (slots, times) = repeated.unwrap_or((item, "1"));
        let slots = count(slots)?;
        entries.by_ref().take(count(times)?).for_each(|entry| entry.slots = slots);
    }
    Ok(())
}

/// Reads `a 4 b 2`.
fn lsf(pairs: &str) -> Result<Vec<Entry>> {
    let words: Vec<_> = pairs.split_whitespace().collect();
    ensure!(words.len().is_multiple_of(2), "{pairs:?} is not a list of HOST COUNT");
    from_list(&words.chunks(2).map(|pair| pair.join(":")).collect::<Vec<_>>().join(","))
}

/// Reads lines of `HOST COUNT QUEUE BINDING`.
fn grid_engine(path: &str) -> Result<Vec<Entry>> {
    let file = TextFile::read(path)?;
    let text = file.text();
    let pairs = meaningful_lines(&text).flat_map(|(_, line)| line.split_whitespace().take(2));
    lsf(&pairs.collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::super::tests::summary;
    use super::*;

    #[test]
    fn slurm_s_counts_repeat() {
        let mut entries = from_list("n[1-3],big,spare").unwrap();
        give_slots(&mut entries, "4(x2),3,16").unwrap();
        assert_eq!(summary(&entries), "n1*4 n2*4 n3*3 big*16 spare*1");
        assert!(give_slots(&mut entries, "4(2)").is_err());
    }

    #[test]
    fn lsf_gives_pairs() {
        assert_eq!(summary(&lsf("a 4 b 2 ").unwrap()), "a*4 b*2");
        assert!(lsf("a 4 b").is_err());
    }
}
