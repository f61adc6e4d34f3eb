//! `candor site`, which reads debug information for a rank that is about to report an error of its own.

use std::io::{self, Write};
use std::time::Duration;

use candor_diagnose::{Frame, Stack, report};

use crate::DebugInfo;

/// The report is waiting, and is of use without a place.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Prints the place that says best where some frames are. Each word is `ADDRESS:FILE`, innermost first.
pub fn print_site(words: impl Iterator<Item = String>) -> io::Result<()> {
    std::thread::spawn(|| {
        std::thread::sleep(TIME_LIMIT);
        std::process::exit(1)
    });
    let frames = words.filter_map(|word| {
        let (address, file) = word.split_once(':')?;
        Some(Frame { file: file.into(), address: address.parse().ok()? })
    });
    let site = report::site(&Stack { call: None, frames: frames.collect() }, &mut DebugInfo::default());
    io::stdout().write_all(site.unwrap_or_default().as_bytes())
}
