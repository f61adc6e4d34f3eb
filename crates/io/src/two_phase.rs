//! Collective accesses, in which aggregators turn the ranks' short pieces into long requests.
//!
//! In each round of the [`Plan`] a rank tells each aggregator where its bytes lie in that one's window. The
//! data then goes as messages straight between the program's buffers and their places in the windows.
#![allow(unsafe_code, reason = "a window is selected from")]

use std::ops::Range;

use candor_datatype::{Buffer, Runs};
use candor_engine::{Collective, Rank};

use crate::coverage::Coverage;
use crate::memory::{Window, fill_bytes, with_bytes};
use crate::plan::Wish;
use crate::team::{all_to_all, decode, encode, greatest};
use crate::{Access, Claim, Direction, File, Plan, Region, Result, Team, agree, gather_all};

/// Stands for the next offset of a rank that has no more.
const FINISHED: usize = usize::MAX;

/// What a rank has in one aggregator's window.
struct Part {
    aggregator: Rank,
    /// Its runs, encoded.
    places: Buffer,
    data: Buffer,
}

/// The runs that each rank has in this aggregator's window.
type Requests = Vec<(Rank, Vec<Runs>)>;

impl File {
    /// Makes an access together with all other ranks, and says how many bytes this one moved.
    ///
    /// If an aggregator fails, every rank does.
    pub async fn access_together(&self, team: &impl Team, access: Access) -> Result<usize> {
        // Most accesses need no plan, and to learn that takes one byte in place of a claim from every rank.
        let wish = greatest(team, Wish::of(&access, &self.aggregators) as u8).await?;
        if matches!(Wish::ALL[wish as usize], Wish::None | Wish::Never) {
            return self.access(&access);
        }
        let claims = gather_all(team, Claim::new(&access, &self.aggregators).encode()).await?;
        let claims: Vec<_> = claims.into_iter().map(Claim::decode).collect();
        let Some(plan) = Plan::new(&claims, &self.aggregators) else { return self.access(&access) };

        let Access { direction, region: mut rest, data, .. } = access;
        // A rank that fails stays to the last round, since the others depend on it.
        let mut outcome = Ok(());
        if direction == Direction::Read && !rest.is_empty() {
            outcome = self.storage.size().map(|size| rest = rest.take_below(size));
        }
        let (len, mut next, mut window) = (rest.len(), plan.start, self.swap_window(Window::default()));
        while next != FINISHED {
            let mut parts = share_out(plan.round(next), data.slice(len - rest.len(), rest.len()), &mut rest);
            let own_next = if rest.is_empty() { FINISHED } else { rest.span().start };
            let requests;
            (requests, next) = announce(team, &mut parts, own_next).await?;
            let span = span_of(&requests);
            window.move_to(span.clone());
            if direction == Direction::Read {
                outcome = outcome.and_then(|()| self.load(&window, span.clone()));
            }
            // SAFETY: the window stays as it is until the exchange is over.
            let selected =
                requests.iter().map(|(rank, runs)| (*rank, unsafe { window.select(runs) })).collect();
            let own = parts.into_iter().map(|part| (part.aggregator, part.data)).collect();
            if direction == Direction::Read {
                exchange(team, selected, own).await?;
            } else {
                exchange(team, own, selected).await?;
                outcome = outcome.and_then(|()| self.store(&window, span, &requests));
            }
        }
        self.swap_window(window);
        agree(team, outcome).await.map(|()| len)
    }

    fn load(&self, window: &Window, span: Range<usize>) -> Result<()> {
        let _lock = self.storage.protect(Direction::Read, span.clone(), false)?;
        let filled = fill_bytes(&window.at(span.clone()), |bytes| {
            // The file is shorter than a rank has just seen only if something else is cutting it.
            self.storage.read(span.start, bytes).inspect(|&read| bytes[read..].fill(0))
        });
        filled.map(drop)
    }

    fn store(&self, window: &Window, span: Range<usize>, requests: &Requests) -> Result<()> {
        let mut coverage = Coverage::new(span.clone());
        requests.iter().flat_map(|(_, runs)| runs).for_each(|&runs| coverage.add(runs));
        let _lock = self.storage.protect(Direction::Write, span, false)?;
        let write = |piece: Range<usize>| {
            with_bytes(&window.at(piece.clone()), |bytes| self.storage.write(piece.start, bytes))
        };
        coverage.pieces().try_for_each(write)
    }
}

/// Takes from `rest`, whose bytes are `data`, what lies in a round's windows.
fn share_out(
    windows: impl Iterator<Item = (Rank, Range<usize>)>,
    data: Buffer,
    rest: &mut Region,
) -> Vec<Part> {
    let part = |(aggregator, window): (Rank, Range<usize>)| {
        let start = data.len() - rest.len();
        let region = Some(rest.take_below(window.end)).filter(|region| !region.is_empty())?;
        let places = encode(
            region.runs().map(|runs| [runs.offset as usize, runs.len, runs.stride as usize, runs.count]),
        );
        Some(Part { aggregator, places, data: data.slice(start, region.len()) })
    };
    windows.filter_map(part).collect()
}

/// Tells the aggregators of this rank's parts. Gives what this rank is told, and where the next round starts,
/// which skips the stretches that no rank touches.
async fn announce(team: &impl Team, parts: &mut [Part], own_next: usize) -> Result<(Requests, usize)> {
    let mut headers = vec![[0, own_next]; team.size() as usize];
    parts.iter().for_each(|part| headers[part.aggregator as usize][0] = part.places.len());
    let headers = all_to_all(team, headers).await?;

    let senders = (0..).zip(&headers).filter(|(_, [len, _])| *len > 0);
    let told: Vec<_> = senders.map(|(rank, &[len, _])| (rank, Buffer::scratch(len))).collect();
    let places = parts.iter().map(|part| (part.aggregator, part.places.clone())).collect();
    exchange(team, places, told.clone()).await?;

    let runs = |[offset, len, stride, count]: [usize; 4]| Runs {
        offset: offset as isize,
        len,
        stride: stride as isize,
        count,
    };
    let requests =
        told.into_iter().map(|(rank, places)| (rank, decode(&places).into_iter().map(runs).collect()));
    Ok((requests.collect(), headers.iter().map(|&[_, next]| next).min().unwrap_or(FINISHED)))
}

async fn exchange(
    team: &impl Team,
    mut sends: Vec<(Rank, Buffer)>,
    mut receives: Vec<(Rank, Buffer)>,
) -> Result<()> {
    let take_own =
        |list: &mut Vec<(Rank, Buffer)>| list.extract_if(.., |(rank, _)| *rank == team.rank()).next();
    if let Some(((_, from), (_, to))) = take_own(&mut sends).zip(take_own(&mut receives)) {
        to.copy_from(&from);
    }
    team.run(Collective::Neighbors { sends, receives }).await
}

/// From the first byte that any rank has in the window to the last.
fn span_of(requests: &Requests) -> Range<usize> {
    let runs = || requests.iter().flat_map(|(_, runs)| runs);
    let start = runs().map(|runs| runs.offset as usize).min().unwrap_or(0);
    start..runs().map(|runs| runs.last() as usize + runs.len).max().unwrap_or(0)
}
