//! A survey that the ranks are answering.

use std::time::Duration;

use super::roll::Roll;
use crate::{Depth, Finding, Picture, Standing};

/// How long a survey stays open after its last answer.
const PATIENCE: Duration = Duration::from_secs(2);
/// The same, when a signal waits for the picture.
const HASTE: Duration = Duration::from_millis(400);

pub enum Purpose {
    Screening,
    /// To see whether this, which the picture showed, holds.
    Confirming(Finding, Picture),
    /// For those who asked, and for a signal.
    Showing {
        depth: Depth,
        is_asked: bool,
        signal: Option<String>,
    },
}

impl Purpose {
    pub fn is_for_signal(&self) -> bool {
        matches!(self, Self::Showing { signal: Some(_), .. })
    }

    fn patience(&self) -> Duration {
        if self.is_for_signal() { HASTE } else { PATIENCE }
    }
}

pub struct Open {
    pub number: u32,
    pub purpose: Purpose,
    pub picture: Picture,
    pub closes: Duration,
    missing: usize,
}

impl Open {
    pub fn new(number: u32, purpose: Purpose, roll: &Roll, now: Duration) -> Self {
        let missing = roll.alive().count();
        let closes = if missing == 0 { now } else { now + purpose.patience() };
        Self { number, purpose, picture: roll.blank_picture(), closes, missing }
    }

    pub fn record(&mut self, rank: u32, standing: Standing, now: Duration) {
        let old = std::mem::replace(&mut self.picture.0[rank as usize], standing);
        self.missing = self.missing.saturating_sub(matches!(old, Standing::Silent).into());
        self.closes = now + self.purpose.patience();
    }

    pub fn is_over(&self, now: Duration) -> bool {
        self.missing == 0 || self.closes <= now
    }
}
