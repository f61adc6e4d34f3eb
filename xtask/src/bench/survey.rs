//! Times many rows briefly, and again those on which Candor looks slower.

use super::field::Field;
use super::job::Sample;
use super::markdown::{self, figure};
use super::mpis::Mpi;
use super::stats::{Placement, geometric_mean, median};
use super::tables::{Row, Table};
use super::verdict::{CONVINCING_ROUNDS, loses};

/// How often a round is tried while the cores move under it.
const TRIES: usize = 3;
/// How many kinds of row the summary lists.
const WORST: usize = 25;

/// One round of one row, with every time from the same placement.
#[derive(Clone)]
struct Round {
    placement: Option<Placement>,
    /// Microseconds on each MPI. Candor is first.
    times: Vec<Option<f64>>,
}

impl Round {
    /// Takes the placement, of those that Candor ran in, which most MPIs ran in.
    fn of(samples: &[Vec<Sample>]) -> Option<Self> {
        let round = |sample: &Sample| {
            let placement = sample.hops.map(|[before, after]| Placement { hop: before.midpoint(after) });
            let time = |samples: &Vec<Sample>| {
                median(samples.iter().filter(|sample| sample.is_in(placement)).map(|sample| sample.value))
            };
            Self { placement, times: samples.iter().map(time).collect() }
        };
        let rounds = samples.first()?.iter().map(round).filter(|round| round.times[0].is_some());
        rounds.max_by_key(|round| round.times.iter().flatten().count())
    }

    /// The quickest peer, and its time over Candor's.
    fn best_peer(&self) -> Option<(usize, f64)> {
        let ratios = self
            .times
            .iter()
            .enumerate()
            .skip(1)
            .filter_map(|(peer, &time)| Some((peer, time? / self.times[0]?)));
        ratios.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn ratio(&self) -> f64 {
        self.best_peer().map_or(f64::NAN, |(_, ratio)| ratio)
    }
}

/// A row, and its rounds in which Candor and a peer could be compared. There is at least one.
struct Finding {
    row: Row,
    rounds: Vec<Round>,
}

impl Finding {
    /// Rows that move nothing count as one kind, or they would crowd out the rest.
    fn kind(&self) -> &str {
        if self.row.name.ends_with(":0") { "" } else { self.row.kind() }
    }

    fn middle(&self) -> Round {
        let mut rounds = self.rounds.clone();
        rounds.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        rounds.swap_remove(rounds.len() / 2)
    }

    fn ratio(&self) -> f64 {
        self.middle().ratio()
    }

    fn is_slower(&self) -> bool {
        self.rounds.iter().all(|round| loses(round.ratio()))
    }

    fn by_round(&self) -> String {
        self.rounds.iter().map(|round| format!("{:.2}", round.ratio())).collect::<Vec<_>>().join(" ")
    }
}

/// What one table showed.
pub struct Survey {
    name: &'static str,
    title: &'static str,
    mpis: Vec<&'static Mpi>,
    /// The worst is first.
    findings: Vec<Finding>,
    /// The rows that could not be compared.
    missed: Vec<String>,
}

/// `sample` times the row once more on the MPIs.
fn take_round(mut sample: impl FnMut() -> Vec<Vec<Sample>>) -> Option<Round> {
    let mut samples = sample();
    for _ in 1..TRIES {
        let ran = samples.iter().filter(|samples| !samples.is_empty()).count();
        if samples.first()?.is_empty()
            || Round::of(&samples).is_some_and(|round| round.times.iter().flatten().count() == ran)
        {
            break;
        }
        samples.iter_mut().zip(sample()).for_each(|(samples, more)| samples.extend(more));
    }
    Round::of(&samples).filter(|round| round.best_peer().is_some())
}

impl Survey {
    /// Gives each row `rounds`, and more while it has been slower in all of too few. Candor is first in `field`.
    pub fn take(table: &Table, field: &mut Field, rounds: usize) -> Self {
        let (mpis, mut findings, mut missed) = (field.mpis(), Vec::new(), Vec::new());
        for (index, row) in table.rows.iter().enumerate() {
            let taken = (0..rounds).filter_map(|round| take_round(|| field.time_on_all(row, index + round)));
            let mut finding = Finding { row: row.clone(), rounds: taken.collect() };
            let Some((rival, _)) = finding.rounds.first().and_then(Round::best_peer) else {
                missed.push(row.name.clone());
                continue;
            };
            for _ in finding.rounds.len()..CONVINCING_ROUNDS {
                if finding.is_slower() {
                    let mut duel =
                        |mpi| if mpi == 0 || mpi == rival { field.time_on(mpi, row) } else { Vec::new() };
                    finding.rounds.extend(take_round(|| (0..mpis.len()).map(&mut duel).collect()));
                }
            }
            findings.push(finding);
        }
        findings.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()));
        Self { name: table.name, title: table.title, mpis, findings, missed }
    }

    fn slower(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_slower())
    }

    /// Every row, the worst first.
    pub fn full(&self) -> String {
        let titles = self.mpis.iter().map(|mpi| mpi.title);
        let heading = ["Row (µs)"].into_iter().chain(titles).chain(["Hop", "Ratio", "By round", "Verdict"]);
        let mut lines = vec![heading.map(String::from).collect::<Vec<_>>()];
        for finding in &self.findings {
            // Only the first round is sure to have every MPI.
            let first = &finding.rounds[0];
            let figures = first.times.iter().copied().chain([first.placement.map(|placement| placement.hop)]);
            let mut cells = vec![finding.row.name.clone()];
            cells.extend(figures.map(|time| time.map_or("-".into(), figure)));
            let verdict = if finding.is_slower() { "**slower**" } else { "" };
            cells.extend([format!("{:.2}", finding.ratio()), finding.by_round(), verdict.into()]);
            lines.push(cells);
        }
        let missed = if self.missed.is_empty() {
            String::new()
        } else {
            format!("Not compared: {}.\n", self.missed.join(", "))
        };
        format!("### {}\n\n{}\n{missed}", self.title, markdown::table(&lines))
    }

    /// The worst row of each kind that has a slower one, with its ratio.
    fn worst_of_kinds(&self) -> Vec<(f64, Vec<String>)> {
        let kin = |finding: &Finding| -> Vec<_> {
            self.slower().filter(|other| other.kind() == finding.kind()).collect()
        };
        let line = |finding: &Finding| {
            let round = finding.middle();
            let (peer, ratio) = round.best_peer()?;
            let cells = vec![
                self.name.into(),
                finding.row.name.clone(),
                figure(round.times[0]?),
                format!("{} {}", figure(round.times[peer]?), self.mpis[peer].title),
                round.placement.map_or("-".into(), |placement| figure(placement.hop)),
                finding.by_round(),
                kin(finding).len().to_string(),
            ];
            Some((ratio, cells))
        };
        self.slower()
            .filter(|finding| kin(finding)[0].row.name == finding.row.name)
            .filter_map(line)
            .collect()
    }
}

/// A line for each table, and then the worst kinds of row in any.
pub fn summary(surveys: &[Survey]) -> String {
    let heading = |cells: &[&str]| vec![cells.iter().map(|&cell| cell.to_owned()).collect::<Vec<_>>()];
    let mut tables = heading(&["Table", "Rows", "Not compared", "Geometric mean", "At 2x", "Slower"]);
    for survey in surveys {
        let ratios: Vec<f64> = survey.findings.iter().map(Finding::ratio).collect();
        tables.push(vec![
            survey.name.into(),
            ratios.len().to_string(),
            survey.missed.len().to_string(),
            geometric_mean(&ratios).map_or("-".into(), |mean| format!("{mean:.2}")),
            ratios.iter().filter(|&&ratio| ratio >= 2.0).count().to_string(),
            survey.slower().count().to_string(),
        ]);
    }
    let mut text = format!("### The survey\n\n{}\n", markdown::table(&tables));

    let mut worst: Vec<_> = surveys.iter().flat_map(Survey::worst_of_kinds).collect();
    worst.sort_by(|a, b| a.0.total_cmp(&b.0));
    if !worst.is_empty() {
        let mut lines = heading(&[
            "Table",
            "Worst row (µs)",
            "Candor",
            "Best peer",
            "Hop",
            "Ratios",
            "Slower of its kind",
        ]);
        lines.extend(worst.into_iter().take(WORST).map(|(_, cells)| cells));
        text += &(markdown::table(&lines) + "\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEAR: f64 = 0.05;
    const FAR: f64 = 0.2;

    fn samples(by_mpi: &[(f64, f64)]) -> Vec<Vec<Sample>> {
        by_mpi
            .iter()
            .map(|&(value, hop)| vec![Sample { row: "ring:8".into(), value, hops: Some([hop; 2]) }])
            .collect()
    }

    #[test]
    fn a_round_is_repeated_until_all_ran_in_one_placement() {
        let mut tries =
            [[(1.0, NEAR), (2.0, NEAR), (5.0, FAR)], [(4.0, FAR), (6.0, FAR), (5.0, FAR)]].into_iter();
        let round = take_round(|| samples(&tries.next().unwrap())).unwrap();
        assert_eq!(round.best_peer(), Some((2, 1.25)));
    }

    #[test]
    fn times_from_different_placements_are_never_compared() {
        assert!(take_round(|| samples(&[(1.0, NEAR), (4.0, FAR)])).is_none());
    }

    #[test]
    fn a_row_is_slower_only_if_it_is_in_every_round() {
        let finding = |times: &[f64]| Finding {
            row: Row::new("ring:8"),
            rounds: times
                .iter()
                .map(|&time| Round::of(&samples(&[(time, NEAR), (1.0, NEAR)])).unwrap())
                .collect(),
        };
        assert!(finding(&[2.0, 1.1, 4.0]).is_slower() && !finding(&[2.0, 1.04]).is_slower());
        assert_eq!(finding(&[2.0, 1.1, 4.0]).ratio(), 0.5);
    }
}
