//! Lays out a table's samples as Markdown.

use super::markdown::{self, figure};
use super::measure::{Column, placements};
use super::stats::{Placement, geometric_mean, median};
use super::tables::{Purpose, Row, Sampling, Table};
use super::verdict::{Judgement, Times, beats, judge};

const ABSENT: &str = "-";

/// One section for each placement of the cores that was seen.
pub fn report(table: &Table, columns: &[Column]) -> String {
    let section = |name: &str, placement| section(table, columns, name, placement);
    match placements(columns)[..] {
        [near, far] => section(", near", Some(near)) + &section(", far", Some(far)),
        [only] => section("", Some(only)),
        _ => section("", None),
    }
}

fn section(table: &Table, columns: &[Column], name: &str, placement: Option<Placement>) -> String {
    let (unit, scale) = match table.sampling {
        Sampling::Steps { .. } => ("µs", 1.0),
        Sampling::Memory => ("MiB", 1024.0),
        Sampling::WholeJob => ("ms", 1e3),
    };
    let mut heading = vec![format!("Row ({unit})")];
    heading.extend(columns.iter().map(|column| column.mpi.title.into()));
    heading.extend(["Floor", "Ratio", "By round", "Target", "Verdict"].map(String::from));

    let (mut lines, judgements): (Vec<_>, Vec<_>) =
        table.rows.iter().map(|row| line(row, columns, placement, scale)).unzip();
    lines.insert(0, heading);
    let hop = placement.map_or(String::new(), |placement| format!(" (hop {} µs)", figure(placement.hop)));
    let mut text = format!("### {}{name}{hop}\n\n{}\n", table.title, markdown::table(&lines));

    let judgements: Vec<Judgement> = judgements.into_iter().flatten().collect();
    let ratios: Vec<f64> = judgements.iter().map(|judgement| judgement.ratio).collect();
    if let Some(mean) = geometric_mean(&ratios) {
        let met = judgements.iter().filter(|judgement| judgement.verdict.passes()).count();
        let verdict = match table.purpose {
            Purpose::Targets { mean: target } if mean < target => format!(", **short** of {target}x"),
            _ => String::new(),
        };
        text += &format!(
            "Geometric mean of the ratios: {mean:.2}{verdict}. Targets met: {met} of {}.\n",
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
        Some(peer.times(&row.name, placement).median()? / candor.times(&row.name, placement).median()?)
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
        let times = column.times(&row.name, placement);
        medians.push(times.median());
        if column.mpi.is_candor() { candor = times } else { peers.push(times) }
    }
    let floor_time = |floor: &String| {
        median(columns.iter().flat_map(|column| column.times(floor, placement).0).map(|(_, time)| time))
    };
    let floor = row.floors.iter().filter_map(floor_time).min_by(f64::total_cmp);
    let judgement = judge(&candor, &peers, floor, row.target, columns[0].rounds.len());

    let time = |time: Option<f64>| time.map_or(ABSENT.into(), |time| figure(time / unit));
    let ratio = |ratio: Option<f64>| ratio.map_or(ABSENT.into(), |ratio| format!("{ratio:.2}"));
    let beaten = floor.is_some_and(|floor| medians.iter().flatten().any(|&time| beats(time, floor)));
    let by_round = judgement.iter().flat_map(|judgement| judgement.by_round.iter().copied().map(ratio));
    let mut cells = vec![row.name.clone()];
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

#[cfg(test)]
mod tests {
    use super::super::{job::Sample, mpis::ALL, tables};
    use super::*;

    #[test]
    fn placements_are_compared_like_with_like() {
        let (near, far, moved) = ([0.05; 2], [0.2; 2], [0.05, 0.2]);
        let column = |index: usize, samples: &[(f64, [f64; 2])]| {
            let sample = |&(value, hops)| Sample { row: "pingpong:8".into(), value, hops: Some(hops) };
            Column { mpi: &ALL[index], rounds: vec![samples.iter().map(sample).collect()] }
        };
        let candor = column(0, &[(0.1, near), (0.4, far), (0.4, far), (9.0, moved)]);
        let peer = column(1, &[(0.2, near), (0.2, near), (0.5, far)]);
        let text = report(&tables::all()[0], &[candor, peer]);
        let lines =
            text.lines().filter(|line| line.contains("pingpong:8") || line.starts_with(['#', 'G', 'A']));
        assert_eq!(
            lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>(),
            [
                "### Two ranks, near (hop 0.050 µs)",
                "| pingpong:8 | 0.100 | 0.200 | - | 2.00 | 2.00 | 2x | met |",
                "Geometric mean of the ratios: 2.00. Targets met: 1 of 27.",
                "Against each peer: MVAPICH 2.00.",
                "### Two ranks, far (hop 0.200 µs)",
                "| pingpong:8 | 0.400 | 0.500 | - | 1.25 | 1.25 | 2x | **short** |",
                "Geometric mean of the ratios: 1.25, **short** of 2x. Targets met: 0 of 27.",
                "Against each peer: MVAPICH 1.25.",
            ]
        );
    }
}
