//! The search for an address at which one peer answers.

use std::fmt;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::Line;
use crate::tcp::addresses::Candidates;
use crate::tcp::card::{Card, Name, Secret};

/// How long an address has to itself before the next one is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
/// The pause before an address that may yet work is tried again.
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// Why an attempt came to nothing.
#[derive(Clone, Debug)]
pub struct Setback {
    pub cause: String,
    /// Whether trying again is useless. Silence never is, since a cut may heal.
    pub is_final: bool,
}

impl Setback {
    pub fn lasting(cause: impl fmt::Display) -> Self {
        Self { cause: cause.to_string(), is_final: true }
    }

    pub fn passing(cause: impl fmt::Display) -> Self {
        Self { cause: cause.to_string(), is_final: false }
    }
}

/// How long a silent host is waited for.
#[derive(Clone, Copy)]
pub struct Timeout(pub Duration);

impl Timeout {
    /// How long one attempt to connect lasts, and how often a connection is checked.
    pub fn step(self) -> Duration {
        (self.0 / 8).max(Duration::from_secs(1))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Due(Instant),
    Trying(Line, Instant),
    GivenUp,
}

struct Route {
    address: SocketAddr,
    stage: Stage,
    last_setback: Option<String>,
    /// How long it has been tried in vain, without the time that this process was suspended.
    wasted: Duration,
}

pub struct Dial {
    pub name: Name,
    pub host: String,
    pub secret: Secret,
    pub began: Instant,
    /// The line on which the peer has been sent a hello. No other is tried meanwhile.
    committed: Option<Line>,
    routes: Vec<Route>,
}

impl Dial {
    pub fn new(
        card: Card,
        secret: Secret,
        Candidates { usable, mirrored }: Candidates,
        now: Instant,
    ) -> Self {
        let route = |address, stage, cause: Option<&str>| Route {
            address: SocketAddr::new(address, card.port),
            stage,
            last_setback: cause.map(str::to_owned),
            wasted: Duration::ZERO,
        };
        let usable =
            (0..).zip(usable).map(|(n, address)| route(address, Stage::Due(now + HEAD_START * n), None));
        let skipped = Some("skipped, since both hosts have this address");
        let mirrored = mirrored.into_iter().map(|address| route(address, Stage::GivenUp, skipped));
        let routes = usable.chain(mirrored).collect();
        Self { name: card.name, host: card.host, secret, began: now, committed: None, routes }
    }

    /// When the next attempt is due.
    pub fn deadline(&self) -> Option<Instant> {
        let due = |route: &Route| if let Stage::Due(time) = route.stage { Some(time) } else { None };
        self.routes.iter().filter_map(due).min().filter(|_| self.committed.is_none())
    }

    /// Starts an attempt on `line` if one is due, and says where to.
    pub fn attempt(&mut self, line: Line, now: Instant) -> Option<SocketAddr> {
        let due = self.deadline().filter(|&due| due <= now)?;
        let route = self.routes.iter_mut().find(|route| route.stage == Stage::Due(due))?;
        route.stage = Stage::Trying(line, now);
        Some(route.address)
    }

    /// The lines of the attempts that are under way.
    pub fn lines(&self) -> impl Iterator<Item = Line> {
        self.routes.iter().filter_map(|route| match route.stage {
            Stage::Trying(line, _) => Some(line),
            _ => None,
        })
    }

    pub fn is_committed(&self) -> bool {
        self.committed.is_some()
    }

    /// Stakes all on `line`, where the peer has answered. It returns the other lines, which are to be closed.
    pub fn commit(&mut self, line: Line, now: Instant) -> Vec<Line> {
        self.committed = Some(line);
        let mut others = Vec::new();
        for route in &mut self.routes {
            if let Stage::Trying(other, _) = route.stage
                && other != line
            {
                others.push(other);
                route.stage = Stage::Due(now);
            }
        }
        others
    }

    /// Notes that the attempt on `line` is over.
    pub fn set_back(&mut self, line: Line, setback: Setback, timeout: Timeout, now: Instant) {
        self.committed.take_if(|committed| *committed == line);
        for route in &mut self.routes {
            if let Stage::Trying(tried, since) = route.stage
                && tried == line
            {
                route.wasted += (now - since).min(2 * timeout.step()) + RETRY_AFTER;
                let is_over = setback.is_final || route.wasted > timeout.0;
                route.stage = if is_over { Stage::GivenUp } else { Stage::Due(now + RETRY_AFTER) };
                route.last_setback = Some(setback.cause);
                break;
            }
        }
        let is_untried =
            |route: &&mut Route| route.last_setback.is_none() && matches!(route.stage, Stage::Due(_));
        if let Some(next) = self.routes.iter_mut().find(is_untried) {
            next.stage = Stage::Due(now);
        }
    }

    pub fn is_hopeless(&self) -> bool {
        self.routes.iter().all(|route| route.stage == Stage::GivenUp)
    }

    /// Each address, with what came of it.
    pub fn tried(&self) -> String {
        let describe = |route: &Route| {
            let unknown =
                if matches!(route.stage, Stage::Due(_)) { "not tried yet" } else { "no answer yet" };
            format!("{} ({})", route.address, route.last_setback.as_deref().unwrap_or(unknown))
        };
        self.routes.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}
