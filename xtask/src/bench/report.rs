//! Lays out a table's samples as Markdown.

use super::measure::Column;
use super::rows::{Row, Table, Timing};
use super::stats::{Placement, geometric_mean, median};
use super::verdict::{Judgement, Times, beats, judge};

const ABSENT: &str = "-";

/// One section for each placement of the cores that was seen.
pub fn report(table: &Table, columns: &[Column]) -> String {
    let samples = columns.iter().flat_map(|column| column.rounds.iter().flatten());
    let hops: Vec<f64> = samples.filter_map(|sample| sample.hops).flatten().collect();
    let section = |name: &str, placement| section(table, columns, name, placement);
    let mut text = match Placement::find(&hops)[..] {
        [near, far] => section(", near", Some(near)) + &section(", far", Some(far)),
        [only] => section("", Some(only)),
        _ => section("", None),
    };
    for column in columns {
        if let Some(failure) = &column.failure {
            let cause = failure.to_string();
            let cause = cause.lines().next().unwrap_or_default();
            text += &format!("{} failed, and was left out from then on: {cause}.\n\n", column.mpi.title);
        }
    }
    text
}

fn section(table: &Table, columns: &[Column], name: &str, placement: Option<Placement>) -> String {
    let (unit, microseconds) =
        if matches!(table.timing, Timing::WholeJob) { ("ms", 1e3) } else { ("µs", 1.0) };
    let mut heading = vec![format!("Row ({unit})")];
    heading.extend(columns.iter().map(|column| column.mpi.title.into()));
    heading.extend(["Floor", "Ratio", "By round", "Target", "Verdict"].map(String::from));

    let (mut lines, judgements): (Vec<_>, Vec<_>) =
        table.rows.iter().map(|row| line(row, columns, placement, microseconds)).unzip();
    lines.insert(0, heading);
    let hop = placement.map_or(String::new(), |placement| format!(" (hop {} µs)", figure(placement.hop)));
    let mut text = format!("### {}{name}{hop}\n\n{}\n", table.title, markdown(&lines));

    let judgements: Vec<Judgement> = judgements.into_iter().flatten().collect();
    let ratios: Vec<f64> = judgements.iter().map(|judgement| judgement.ratio).collect();
    if let Some(mean) = geometric_mean(&ratios) {
        let met = judgements.iter().filter(|judgement| judgement.verdict.passes()).count();
        text += &format!(
            "Geometric mean of the ratios: {mean:.2}. Targets met: {met} of {}.\n",
            table.rows.len()
        );
        let each: Vec<_> =
            columns.iter().filter_map(|peer| mean_against(peer, table, columns, placement)).collect();
        text += &format!("Against each peer: {}.\n\n", each.join(", "));
    }
    text
}

/// Names the geometric mean of Candor's ratios to one peer.
fn mean_against(
    peer: &Column,
    table: &Table,
    columns: &[Column],
    placement: Option<Placement>,
) -> Option<String> {
    let candor = columns.iter().find(|column| column.mpi.is_candor() && !peer.mpi.is_candor())?;
    let ratio = |row: &Row| {
        Some(peer.times(row.name, placement).median()? / candor.times(row.name, placement).median()?)
    };
    let ratios: Vec<f64> = table.rows.iter().filter_map(ratio).collect();
    Some(format!("{} {:.2}", peer.mpi.title, geometric_mean(&ratios)?))
}

fn line(
    row: &Row,
    columns: &[Column],
    placement: Option<Placement>,
    unit: f64,
) -> (Vec<String>, Option<Judgement>) {
    let (mut candor, mut peers, mut medians) = (Times::default(), Vec::new(), Vec::new());
    for column in columns {
        let times = column.times(row.name, placement);
        medians.push(times.median());
        if column.mpi.is_candor() { candor = times } else { peers.push(times) }
    }
    let floor = row.floor.and_then(|floor| {
        median(columns.iter().flat_map(|column| column.times(floor, placement).0).map(|(_, time)| time))
    });
    let judgement = judge(&candor, &peers, floor, row.target, columns[0].rounds.len());

    let time = |time: Option<f64>| time.map_or(ABSENT.into(), |time| figure(time / unit));
    let ratio = |ratio: Option<f64>| ratio.map_or(ABSENT.into(), |ratio| format!("{ratio:.2}"));
    let beaten = floor.is_some_and(|floor| medians.iter().flatten().any(|&time| beats(time, floor)));
    let by_round = judgement.iter().flat_map(|judgement| judgement.by_round.iter().copied().map(ratio));
    let mut cells = vec![row.name.to_owned()];
    cells.extend(medians.iter().copied().map(time));
    cells.extend([
        time(floor) + if beaten { " (beaten)" } else { "" },
        ratio(judgement.as_ref().map(|judgement| judgement.ratio)),
        by_round.collect::<Vec<_>>().join(" "),
        format!("{}x", row.target),
        judgement.as_ref().map_or(ABSENT, |judgement| judgement.verdict.label()).into(),
    ]);
    (cells, judgement)
}

/// Three significant digits, or all the whole ones.
fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}

/// A table that also lines up as plain text. The first line is its heading.
fn markdown(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..lines[0].len()).map(width).collect();
    let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
    let mut text = String::new();
    for cells in [&lines[0], &rule].into_iter().chain(&lines[1..]) {
        text.extend(cells.iter().zip(&widths).map(|(cell, &width)| format!("| {cell:width$} ")));
        text += "|\n";
    }
    text
}

#[cfg(test)]
mod tests {
    use super::super::{job::Sample, mpis::ALL, rows::tables};
    use super::*;

    #[test]
    fn placements_are_compared_like_with_like() {
        let (near, far, moved) = ([0.05; 2], [0.2; 2], [0.05, 0.2]);
        let column = |index: usize, samples: &[(f64, [f64; 2])]| {
            let sample =
                |&(microseconds, hops)| Sample { row: "pingpong:8".into(), microseconds, hops: Some(hops) };
            Column { mpi: &ALL[index], rounds: vec![samples.iter().map(sample).collect()], failure: None }
        };
        let candor = column(0, &[(0.1, near), (0.4, far), (0.4, far), (9.0, moved)]);
        let peer = column(1, &[(0.2, near), (0.2, near), (0.5, far)]);
        let text = report(&tables()[0], &[candor, peer]);
        let lines =
            text.lines().filter(|line| line.contains("pingpong:8") || line.starts_with(['#', 'G', 'A']));
        assert_eq!(
            lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>(),
            [
                "### Two ranks, near (hop 0.050 µs)",
                "| pingpong:8 | 0.100 | 0.200 | - | 2.00 | 2.00 | 1.5x | met |",
                "Geometric mean of the ratios: 2.00. Targets met: 1 of 22.",
                "Against each peer: MVAPICH 2.00.",
                "### Two ranks, far (hop 0.200 µs)",
                "| pingpong:8 | 0.400 | 0.500 | - | 1.25 | 1.25 | 1.5x | **short** |",
                "Geometric mean of the ratios: 1.25. Targets met: 0 of 22.",
                "Against each peer: MVAPICH 1.25.",
            ]
        );
    }

    #[test]
    fn figures_have_three_digits() {
        assert_eq!([0.1764, 1.444, 18.42, 8176.3].map(figure), ["0.176", "1.44", "18.4", "8176"]);
    }
}
