//! The lines of a picture that tell how a job uses its RDMA adapters.

use std::collections::BTreeSet;

use crate::{Adapters, Picture, text};

/// How many links are described.
const LISTED: usize = 3;

/// There are none if no rank uses an adapter.
pub(super) fn of(picture: &Picture) -> Vec<String> {
    let details = (0..picture.size()).filter_map(|rank| Some((rank, picture.detail(rank)?)));
    let users: Vec<_> =
        details.filter_map(|(rank, detail)| Some((rank, detail, detail.adapters.as_ref()?))).collect();
    if users.is_empty() {
        return Vec::new();
    }
    let ranks: Vec<_> = users.iter().map(|&(rank, ..)| rank).collect();
    let ports: BTreeSet<_> = users.iter().flat_map(|(.., own)| &own.ports).map(String::as_str).collect();
    let sum = |count: fn(&Adapters) -> usize| users.iter().map(|(.., own)| count(own)).sum::<usize>();
    let mut lines = vec![format!(
        "verbs: {} on {}; links: {} connected, {} on datagrams, {} on TCP",
        text::ranks(&ranks),
        Vec::from_iter(ports).join(", "),
        sum(|own| own.connected),
        sum(|own| own.on_datagrams),
        sum(|own| own.on_tcp),
    )];
    let links = users.iter().flat_map(|(rank, detail, _)| detail.links.iter().map(move |link| (rank, link)));
    lines.extend(
        links.take(LISTED).map(|(rank, (peer, state))| format!("  rank {rank} to rank {peer}: {state}")),
    );
    lines
}
