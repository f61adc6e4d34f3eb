//! The judge, with a clock and with the words for its rulings.

use std::time::{Duration, Instant};

use candor_diagnose::{Judge, Order, Picture, Ruling, report};
use candor_os::JobClock;

use crate::DebugInfo;

pub struct Court {
    pub judge: Judge,
    clock: JobClock,
    born: Instant,
}

/// A ruling, ready to be carried out.
pub enum Act {
    Order(Order),
    Say(String),
    Show(Picture),
}

impl Court {
    pub fn new(size: u32, is_supervised: bool) -> Self {
        let born = Instant::now();
        Self { judge: Judge::new(size, is_supervised), clock: JobClock::new(born), born }
    }

    /// The judge's time, which stands still while this process does.
    pub fn now(&mut self) -> Duration {
        self.clock.read(Instant::now()) - self.born
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.clock.wake_for(self.born.checked_add(self.judge.deadline()?)?)
    }

    pub fn poll(&mut self) -> Option<Act> {
        let symbols = &mut DebugInfo::default();
        Some(match self.judge.poll()? {
            Ruling::Order(order) => Act::Order(order),
            Ruling::Summary(summary) => Act::Say(summary.to_string()),
            Ruling::Warning(text) => Act::Say(format!("warning: {text}")),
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
