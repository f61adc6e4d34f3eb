//! What a rank says as a signal kills it.

use candor_diagnose::{Crash, Testimony};
use candor_os::fatal::{Allocator, Death, FAULTS};

use super::{buffers, calls};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

pub(super) fn testimony(death: &Death) -> Testimony {
    if !FAULTS.contains(&death.signal) {
        return Testimony::Interrupted(death.name().into());
    }
    let (stack, address) = (calls::stack(&death.trace), death.address.map(|address| address as u64));
    Testimony::Crashed(Box::new(Crash {
        host: candor_os::net::host_name(),
        signal: death.name().into(),
        address,
        has_overflowed: death.is_overflow(),
        buffer: address.filter(|_| stack.call.is_some()).and_then(buffers::holding),
        stack,
    }))
}
