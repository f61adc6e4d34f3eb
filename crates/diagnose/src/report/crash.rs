//! The report of a crash.

use std::fmt::Write;

use super::{Symbols, places};
use crate::{Crash, Lent, text};

/// Nothing is mapped this low, so a fault there comes of a null pointer.
const NULL_PAGE: u64 = 4096;

/// The report of the crash of `rank`.
pub fn crash(rank: u32, crash: &Crash, symbols: &mut dyn Symbols) -> String {
    let Crash { host, signal, address, has_overflowed, buffer, stack } = crash;
    let mut report = format!("rank {rank} ({}) crashed with {signal}", text::plain(host));
    stack.call().inspect(|call| _ = write!(report, " in {call}"));
    match (*address, buffer) {
        _ if *has_overflowed => {
            report += "\n  its stack has overflowed: look for endless recursion or a large local array, or raise `ulimit -s`";
        }
        (Some(address), &Some(Lent { start, len })) => {
            let (offset, len) = (address.saturating_sub(start), text::count(len as usize, "byte"));
            _ = write!(
                report,
                "\n  the fault is at byte {offset} of the call's buffer ({start:#x}, {len} by its count and datatype): \
                 the buffer is {}",
                if offset == 0 { "freed, read-only or no buffer" } else { "shorter than that" }
            );
        }
        (Some(address @ ..NULL_PAGE), None) => {
            _ = write!(report, "\n  the address {address:#x} comes of a null pointer")
        }
        (Some(address), None) => _ = write!(report, "\n  the fault is at the address {address:#x}"),
        (None, _) => {}
    }
    places::backtrace(stack, symbols).iter().for_each(|line| _ = write!(report, "\n    at {line}"));
    report
}
