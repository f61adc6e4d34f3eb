//! Says why a start takes long under another launcher, where nobody can see which ranks hold it up.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use candor_pmi::Client;
use candor_settings::Sources;

use crate::error::report;

/// Speaks once, unless it is dropped in time.
pub(super) struct Reminder {
    _alive: Sender<()>,
}

impl Reminder {
    /// Starts the time. Any rank may be the missing one, so several speak, but few even in a large job.
    pub fn set(client: &Client) -> Option<Self> {
        let (rank, size) = (client.rank(), client.size());
        if client.is_under_candor() || rank > 0 && !rank.is_power_of_two() {
            return None;
        }
        Self::of(format!(
            "rank {rank} ({}) is in MPI_Init, at the launcher's barrier, which some of the {size} ranks have not reached",
            candor_os::net::host_name()
        ))
    }

    /// Starts the time for a wait that `state` describes.
    pub fn of(state: String) -> Option<Self> {
        let seconds = Sources::new(std::env::vars_os()).launch().ok()?.start_report;
        let (alive, dropped) = channel();
        let remind = move || {
            // Counting in steps leaves out the time for which the job is suspended.
            let passes = |_| dropped.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout);
            if seconds > 0 && (0..seconds).all(passes) {
                report(format_args!("start-up is not over after {seconds} s; still waiting: {state}"));
            }
        };
        candor_os::thread::spawn_without_signals("candor-reminder", remind).ok()?;
        Some(Self { _alive: alive })
    }
}
