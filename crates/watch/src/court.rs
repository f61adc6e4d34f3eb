//! The judge, with a clock and with the words for its rulings.

use std::time::{Duration, Instant};

use candor_diagnose::{Judge, Order, Picture, Ruling, report};

use crate::DebugInfo;

/// While the judge has a deadline, its clock is read this often. A much longer gap was a suspension.
const TICK: Duration = Duration::from_secs(1);

pub struct Court {
    pub judge: Judge,
    read_at: Instant,
    time: Duration,
}

/// A ruling, ready to be carried out.
pub enum Act {
    Order(Order),
    Say(String),
    Show(Picture),
}

impl Court {
    pub fn new(size: u32, is_supervised: bool) -> Self {
        Self { judge: Judge::new(size, is_supervised), read_at: Instant::now(), time: Duration::ZERO }
    }

    /// The judge's time, which stands still while this process does.
    pub fn now(&mut self) -> Duration {
        let before = std::mem::replace(&mut self.read_at, Instant::now());
        self.time += (self.read_at - before).min(TICK + TICK / 4);
        self.time
    }

    pub fn deadline(&self) -> Option<Instant> {
        Some(self.read_at + self.judge.deadline()?.saturating_sub(self.time).min(TICK))
    }

    pub fn poll(&mut self) -> Option<Act> {
        let symbols = &mut DebugInfo::default();
        Some(match self.judge.poll()? {
            Ruling::Order(order) => Act::Order(order),
            Ruling::Summary(summary) => Act::Say(summary.to_string()),
            Ruling::Picture(picture) => Act::Show(picture),
            Ruling::Found(finding, picture) => Act::Say(report::finding(&finding, &picture, symbols)),
            Ruling::Crashed(rank, crash) => Act::Say(report::crash(rank, &crash, symbols)),
            Ruling::Vanished(rank, host) => Act::Say(report::vanishing(rank, &host)),
            Ruling::Interrupted(signal, picture) => {
                Act::Say(report::interruption(&signal, &picture, symbols))
            }
        })
    }
}
