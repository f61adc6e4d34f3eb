//! Who waits for whom. Each search takes time in proportion to the ranks and their waits.

use crate::{Picture, Snapshot, Standing};

fn awaits(picture: &Picture, rank: u32) -> Option<&[u32]> {
    picture.snapshot(rank).filter(|snapshot| snapshot.activity.is_waiting())?.awaits.as_deref()
}

/// The largest set of `stuck` ranks that wait only for each other, or for ranks that have finished.
pub fn knot(picture: &Picture, stuck: impl Fn(&Snapshot) -> bool) -> Vec<u32> {
    let mut waiters = vec![Vec::new(); picture.0.len()];
    let mut is_tied = vec![true; picture.0.len()];
    let mut loose = Vec::new();
    for (rank, standing) in (0..).zip(&picture.0) {
        match (standing, awaits(picture, rank)) {
            (Standing::Finished, _) => {}
            (Standing::Answered(snapshot), Some(peers))
                if stuck(snapshot) && peers.iter().all(|&peer| peer < picture.size()) =>
            {
                peers.iter().for_each(|&peer| waiters[peer as usize].push(rank));
            }
            _ => loose.push(rank),
        }
    }
    while let Some(rank) = loose.pop() {
        if std::mem::take(&mut is_tied[rank as usize]) {
            loose.append(&mut waiters[rank as usize]);
        }
    }
    picture.snapshots().map(|(rank, _)| rank).filter(|&rank| is_tied[rank as usize]).collect()
}

/// Ranks out of `among`, each of which waits for the next and for no other, and the last for the first.
pub fn cycle(picture: &Picture, among: &[u32]) -> Option<Vec<u32>> {
    let next = |&rank: &u32| match awaits(picture, rank)? {
        &[peer] if peer < picture.size() => Some(peer),
        _ => None,
    };
    let mut reached_from = vec![None; picture.0.len()];
    for &start in among {
        for rank in std::iter::successors(Some(start), next) {
            match reached_from[rank as usize].replace(start) {
                None => {}
                Some(earlier) if earlier != start => break,
                Some(_) => {
                    let mut cycle = vec![rank];
                    cycle.extend(std::iter::successors(next(&rank), next).take_while(|&peer| peer != rank));
                    let lowest = (0..cycle.len()).min_by_key(|&at| cycle[at])?;
                    cycle.rotate_left(lowest);
                    return Some(cycle);
                }
            }
        }
    }
    None
}

/// The ranks at which the chains of waits from `waiter` end.
pub fn holding_up(picture: &Picture, waiter: u32) -> Vec<u32> {
    let is_end = |&rank: &u32| picture.snapshot(rank).is_none_or(|snapshot| !snapshot.activity.is_waiting());
    let mut is_reached = vec![false; picture.0.len()];
    let mut frontier = vec![waiter];
    while let Some(rank) = frontier.pop() {
        if is_reached.get_mut(rank as usize).is_none_or(|reached| std::mem::replace(reached, true))
            || is_end(&rank)
        {
            continue;
        }
        match awaits(picture, rank) {
            Some(peers) => frontier.extend(peers),
            None => return (0..picture.size()).filter(is_end).collect(),
        }
    }
    (0..picture.size()).filter(|&rank| is_reached[rank as usize]).filter(is_end).collect()
}
