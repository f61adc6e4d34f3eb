//! Finds the likely mistakes behind a standstill.

use std::collections::BTreeMap;

use super::operation::party;
use crate::{Detail, Kind, Message, Operation, Picture, Standing, graph, text};

/// How many ranks of a cycle are named.
const LONGEST_CYCLE: usize = 6;
/// Explains why sends that face each other may have worked on smaller inputs.
const SIZE_HINT: &str =
    "this depends on message size: short sends are buffered, long ones wait; use MPI_Sendrecv or MPI_Isend";

/// A sentence for each, the likeliest first. Only `ranks` stand still.
pub(super) fn of(picture: &Picture, ranks: &[u32]) -> Vec<String> {
    let details = || ranks.iter().filter_map(|&rank| Some((rank, picture.detail(rank)?)));
    let silent = picture.silent_ranks();
    let mut causes = Vec::new();
    if !silent.is_empty() {
        let verb = if silent.len() == 1 { "does not answer: it is" } else { "do not answer: they are" };
        causes.push(format!("{} {verb} stopped, held in a debugger or cut off", text::ranks(&silent)));
    }
    causes.extend(details().find_map(|(rank, detail)| busy_link(picture, rank, detail)));
    let miss = details().find_map(|(rank, detail)| near_miss(rank, detail));
    let skipped = skipped_collective(picture, ranks);
    let departed = details().find_map(|(rank, _)| departed_peer(picture, rank));
    let abroad = || details().find_map(|(rank, _)| send_to_other_job(picture, rank));
    causes.extend(miss.or(skipped).or(departed).or_else(|| cycle(picture, ranks)).or_else(abroad));
    causes
}

/// The operations that a rank may be waiting for.
fn awaited(detail: &Detail) -> &[Operation] {
    if detail.waits_for_first { detail.pending.get(..1).unwrap_or_default() } else { &detail.pending }
}

fn busy_link(picture: &Picture, rank: u32, detail: &Detail) -> Option<String> {
    let (peer, state) = detail.links.first().filter(|_| !picture.is_still())?;
    let there = picture.detail(*peer).map_or(String::new(), |peer| format!(" ({})", peer.host));
    Some(text::plain(&format!(
        "the link from rank {rank} ({}) to rank {peer}{there} is silent: {state}",
        detail.host
    )))
}

/// A message that would match a receive but for one thing.
fn near_miss(rank: u32, detail: &Detail) -> Option<String> {
    let differences = |receive: &Operation, message: &Message| {
        [
            receive.tag.is_some_and(|tag| tag != message.tag),
            receive.comm.context != message.comm.context,
            receive.peer.is_some_and(|peer| peer.world != message.source.world),
        ]
    };
    let receives = || awaited(detail).iter().filter(|operation| operation.is_unmatched_receive());
    let pairs =
        || receives().flat_map(|receive| detail.unmatched.iter().map(move |message| (receive, message)));
    let only = |which: usize| {
        pairs()
            .find(|(receive, message)| differences(receive, message) == std::array::from_fn(|at| at == which))
    };
    if let Some((receive, message)) = only(0) {
        let (source, wanted) = (party(message.source), receive.tag?);
        Some(format!(
            "rank {rank} asks for tag {wanted}, but the message that it has from rank {source} has tag {}",
            message.tag
        ))
    } else if let Some((receive, message)) = only(1) {
        Some(text::plain(&format!(
            "rank {rank} receives on {}, but the message that it has from rank {} with tag {} came on {}",
            receive.comm.name, message.source.world, message.tag, message.comm.name
        )))
    } else {
        let (receive, message) = only(2)?;
        let (wanted, source) = (party(receive.peer?), party(message.source));
        Some(format!(
            "rank {rank} asks for source {wanted}, but the message that it has with tag {} is from rank {source}",
            message.tag
        ))
    }
}

fn call_of(picture: &Picture, rank: u32) -> Option<&str> {
    picture.detail(rank)?.stacks.first()?.call()
}

fn is_in_standard_send(picture: &Picture, rank: u32) -> bool {
    call_of(picture, rank).is_some_and(|call| call.trim_end_matches("_c") == "MPI_Send")
}

/// The collective that most ranks are in, and the ranks that it waits for but that are somewhere else.
fn skipped_collective(picture: &Picture, ranks: &[u32]) -> Option<String> {
    let collective = |rank: u32| {
        let operation = awaited(picture.detail(rank)?).first()?;
        let Kind::Collective { number, .. } = operation.kind else { return None };
        (call_of(picture, rank) != Some("MPI_Finalize")).then_some((operation.comm.context, number))
    };
    let mut members = BTreeMap::<_, Vec<u32>>::new();
    ranks.iter().for_each(|&rank| {
        collective(rank).into_iter().for_each(|which| members.entry(which).or_default().push(rank))
    });
    let (which, inside) = members.into_iter().rev().max_by_key(|(_, inside)| inside.len())?;
    let awaits = inside.iter().filter_map(|&rank| picture.snapshot(rank)?.awaits.as_ref()).flatten();
    let mut absent: Vec<u32> = awaits.copied().filter(|&rank| collective(rank) != Some(which)).collect();
    absent.sort_unstable();
    absent.dedup();
    let elsewhere = call_of(picture, *absent.first()?)?;
    absent.retain(|&rank| call_of(picture, rank) == Some(elsewhere));
    let comm = text::plain(&picture.detail(inside[0])?.pending[0].comm.name);
    let verb = |ranks: &[u32]| if ranks.len() == 1 { "is" } else { "are" };
    Some(format!(
        "{} {} in {elsewhere}, and not in the {} on {comm} that {} {} in",
        text::ranks(&absent),
        verb(&absent),
        call_of(picture, inside[0])
            .filter(|_| picture.detail(inside[0]).is_some_and(|detail| detail.waits_for_first))
            .unwrap_or("collective"),
        text::ranks(&inside),
        verb(&inside),
    ))
}

/// A peer that a message of `rank` is with, and that is done with MPI.
fn departed_peer(picture: &Picture, rank: u32) -> Option<String> {
    awaited(picture.detail(rank)?).iter().find_map(|operation| {
        let peer = operation.peer?.world;
        let has_left = call_of(picture, peer) == Some("MPI_Finalize")
            || matches!(picture.0.get(peer as usize), Some(Standing::Finished));
        let (wish, deed) = if operation.is_send() {
            ("sends to", "receiving")
        } else {
            ("waits for a message from", "sending")
        };
        (has_left && peer != rank).then(|| {
            format!("rank {rank} {wish} rank {peer}, which has called MPI_Finalize without {deed} it")
        })
    })
}

/// A send that may be part of a cycle, of which this job's picture shows only its own ranks.
fn send_to_other_job(picture: &Picture, rank: u32) -> Option<String> {
    let peer = awaited(picture.detail(rank)?).first()?.peer.filter(|peer| peer.is_guest)?;
    is_in_standard_send(picture, rank).then(|| {
        format!(
            "rank {rank} sends to rank {}, which does not receive it\n  if that rank is sending too, {SIZE_HINT}",
            party(peer)
        )
    })
}

fn cycle(picture: &Picture, ranks: &[u32]) -> Option<String> {
    let cycle = graph::cycle(picture, ranks)?;
    let mut chain: Vec<String> = cycle.iter().take(LONGEST_CYCLE).map(u32::to_string).collect();
    if cycle.len() > LONGEST_CYCLE {
        chain.push(format!("... ({} ranks)", cycle.len()));
    }
    let chain = format!("{} -> {}", chain.join(" -> "), cycle[0]);
    let all = |test: fn(&Operation) -> bool| {
        cycle
            .iter()
            .all(|&rank| picture.detail(rank).and_then(|detail| awaited(detail).first()).is_some_and(test))
    };
    Some(if cycle.iter().all(|&rank| is_in_standard_send(picture, rank)) {
        format!("each rank sends before it receives: {chain}\n  {SIZE_HINT}")
    } else if all(Operation::is_send) {
        format!("each rank sends before it receives: {chain}")
    } else if all(Operation::is_unmatched_receive) {
        format!("each rank waits for a message that the next has not sent: {chain}")
    } else {
        format!("each rank waits for the next: {chain}")
    })
}
