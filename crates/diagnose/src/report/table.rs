//! The part of a report that says where the ranks are, with alike ranks in one row.

use std::collections::HashMap;
use std::fmt::Write;

use super::{Symbols, operation, places};
use crate::{Activity, Detail, Kind, Operation, Party, Picture, Snapshot, Stack, Standing, text};

/// How many rows a table shows, how many operations and messages a row, and how many lines a table.
const ROWS: usize = 8;
const ITEMS: usize = 3;
const LINES: usize = 32;
/// Up to this many ranks in one place get a row each if their operations differ.
const FEW: usize = 4;

pub(super) struct Table<'a> {
    pub picture: &'a Picture,
    pub symbols: &'a mut dyn Symbols,
    pub shows_stages: bool,
    pub shows_times: bool,
    pub shows_stacks: bool,
}

/// What ranks of one row have in common.
#[derive(PartialEq, Eq, Hash)]
enum Likeness<'a> {
    Silent,
    Finished,
    At { activity: &'a Activity, stacks: &'a [Stack], has_mail: bool },
}

struct Row {
    who: String,
    what: String,
    site: String,
    notes: Vec<String>,
}

impl Table<'_> {
    pub fn of(&mut self, ranks: &[u32]) -> String {
        let groups = self.groups(ranks);
        let mut rows = Vec::new();
        let mut lines = 0;
        for group in groups.iter().take(ROWS) {
            if lines >= LINES && !self.shows_stacks {
                break;
            }
            rows.push((group[0], self.row(group)));
            lines += rows.last().map_or(0, |(_, row)| 1 + row.notes.len());
        }
        let left_out = &groups[rows.len()..];
        rows.sort_by_key(|&(first, _)| first);
        let width =
            |column: fn(&Row) -> &String| rows.iter().map(|(_, row)| column(row).len()).max().unwrap_or(0);
        let (first, second) = (width(|row| &row.who), width(|row| &row.what));
        let mut table = String::new();
        for (_, Row { who, what, site, notes }) in &rows {
            _ = writeln!(table, "{}", format!("  {who:first$}  {what:second$}  {site}").trim_end());
            notes.iter().for_each(|note| _ = writeln!(table, "  {:first$}    {note}", ""));
        }
        if !left_out.is_empty() {
            let ranks = text::count(left_out.iter().map(Vec::len).sum(), "more rank");
            _ = writeln!(table, "  and {ranks} in {}", text::count(left_out.len(), "other place"));
        }
        table.trim_end().into()
    }

    /// The largest group, and then the others from the smallest, since the odd ranks are the likely cause.
    fn groups(&self, ranks: &[u32]) -> Vec<Vec<u32>> {
        let mut alike = HashMap::<Likeness, Vec<u32>>::new();
        for &rank in ranks {
            let likeness = match &self.picture.0[rank as usize] {
                Standing::Silent => Likeness::Silent,
                Standing::Finished => Likeness::Finished,
                Standing::Answered(Snapshot { activity, detail, .. }) => Likeness::At {
                    activity,
                    stacks: detail.as_ref().map_or(&[], |detail| &detail.stacks),
                    has_mail: detail.as_ref().is_some_and(|detail| !detail.unmatched.is_empty()),
                },
            };
            alike.entry(likeness).or_default().push(rank);
        }
        let mut groups: Vec<Vec<u32>> = Vec::new();
        for group in alike.into_values() {
            let pending =
                |rank: u32| self.picture.detail(rank).map(|detail| (&detail.pending, &detail.unmatched));
            if group.len() <= FEW && group.iter().any(|&rank| pending(rank) != pending(group[0])) {
                groups.extend(group.into_iter().map(|rank| vec![rank]));
            } else {
                groups.push(group);
            }
        }
        groups.sort_by_key(|group| (group.len(), group[0]));
        groups.rotate_right(usize::from(!ranks.is_empty()));
        groups
    }

    fn row(&mut self, group: &[u32]) -> Row {
        let mut row =
            Row { who: text::ranks(group), what: String::new(), site: String::new(), notes: Vec::new() };
        let snapshot = match &self.picture.0[group[0] as usize] {
            Standing::Silent => return Row { what: "no answer".into(), ..row },
            Standing::Finished => return Row { what: "finished with MPI".into(), ..row },
            Standing::Answered(snapshot) => snapshot,
        };
        let Some(detail) = &snapshot.detail else { return Row { what: "has not started MPI".into(), ..row } };
        if group.iter().all(|&rank| self.picture.detail(rank).is_some_and(|other| other.host == detail.host))
        {
            _ = write!(row.who, " ({})", text::plain(&detail.host));
        }
        row.site =
            detail.stacks.first().and_then(|stack| places::site(stack, self.symbols)).unwrap_or_default();
        if self.shows_times && snapshot.activity.is_at_rest() {
            row.site = format!("{}  for {}", row.site, text::time(snapshot.quiet)).trim_start().into();
        }
        self.fill_in_operations(&mut row, group, snapshot, detail);
        for (index, stack) in detail.stacks.iter().enumerate() {
            if index > 0 {
                let site = places::site(stack, self.symbols).unwrap_or_default();
                row.notes.push(format!("another thread is in {}  {site}", stack.call().unwrap_or("MPI")));
            }
            if self.shows_stacks {
                row.notes
                    .extend(places::backtrace(stack, self.symbols).iter().map(|line| format!("at {line}")));
            }
        }
        row
    }

    fn fill_in_operations(&self, row: &mut Row, group: &[u32], snapshot: &Snapshot, detail: &Detail) {
        let call = detail.stacks.first().and_then(Stack::call);
        let is_own = |call: &&str| {
            detail.waits_for_first && !["MPI_Wait", "MPI_Test"].iter().any(|name| call.starts_with(name))
        };
        let own_call = call.filter(is_own).filter(|_| !detail.pending.is_empty());
        row.what = match (&snapshot.activity, own_call) {
            (_, Some(call)) => self.describe(group, 0, Some(call)),
            (Activity::Computing, None) if call.is_none() => "outside MPI".into(),
            (_, None) => call.unwrap_or("in MPI").into(),
        };
        match &snapshot.activity {
            Activity::Polling => row.what += " in a loop",
            Activity::Depending(what) => row.notes.push(text::plain(what)),
            Activity::Computing if call.is_some() => row.notes.push("it computes meanwhile".into()),
            _ => {}
        }
        if !snapshot.activity.is_at_rest() && !self.shows_times {
            return;
        }
        for (index, operation) in detail.pending.iter().enumerate().take(ITEMS) {
            let stages = operation::stages(self.picture, group[0], operation).filter(|_| self.shows_stages);
            match (index == 0 && own_call.is_some(), stages) {
                (true, stages) => row.notes.extend(stages.map(|stages| format!("it {stages}"))),
                (false, None) => row.notes.push(self.describe(group, index, None)),
                (false, Some(stages)) => {
                    row.notes.push(format!("{} {stages}", self.describe(group, index, None)))
                }
            }
        }
        if let more @ 1.. = detail.pending.len().saturating_sub(ITEMS) + detail.unlisted {
            row.notes.push(format!("and {}", text::count(more, "more operation")));
        }
        let place = if group.len() == 1 { String::new() } else { format!("at rank {}, ", group[0]) };
        row.notes.extend(detail.unmatched.iter().take(ITEMS).map(|message| {
            text::plain(&format!(
                "{place}a message from rank {} with tag {} on {} has arrived and matches no receive",
                operation::party(message.source),
                message.tag,
                message.comm.name
            ))
        }));
    }

    /// The operation at `index` of every rank of `group`, or of the first if they have too little in common.
    fn describe(&self, group: &[u32], index: usize, call: Option<&str>) -> String {
        let of = |rank: u32| self.picture.detail(rank)?.pending.get(index);
        let Some(first) = of(group[0]) else { return String::new() };
        let size = self.picture.size();
        let offset = |rank: u32, peer: Option<Party>| {
            peer.filter(|peer| peer.rank == peer.world && !peer.is_guest)
                .map(|peer| (peer.world + size - rank) % size)
        };
        let all = |test: &dyn Fn(u32, &Operation) -> bool| {
            group
                .iter()
                .all(|&rank| of(rank).is_some_and(|other| is_alike(first, other) && test(rank, other)))
        };
        let plain = operation::with_peer(first, call, first.peer.map(operation::party).as_deref());
        if all(&|_, other| other.peer == first.peer) {
            return plain;
        }
        match offset(group[0], first.peer) {
            Some(step) if all(&|rank, other| offset(rank, other.peer) == Some(step)) => {
                let peer =
                    if step <= size / 2 { format!("rank+{step}") } else { format!("rank-{}", size - step) };
                operation::with_peer(first, call, Some(&peer))
            }
            _ => format!("{plain} at rank {}, and the like", group[0]),
        }
    }
}

fn is_alike(one: &Operation, other: &Operation) -> bool {
    let is_same_kind = match (&one.kind, &other.kind) {
        (Kind::Collective { call, .. }, Kind::Collective { call: other, .. }) => call == other,
        (one, other) => one == other,
    };
    is_same_kind && (&one.comm.name, one.tag, one.len) == (&other.comm.name, other.tag, other.len)
}
