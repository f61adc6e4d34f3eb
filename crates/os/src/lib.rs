//! What the library needs from Linux, behind safe interfaces.

mod clock;
pub mod cpus;
mod doorbell;
pub mod fatal;
pub mod fork;
pub mod handover;
pub mod limits;
mod lock;
mod mapping;
pub mod net;
pub mod pages;
pub mod password;
pub mod sample;
pub mod stack;
pub mod streams;
pub mod sync;
pub mod thread;
mod words;

pub use clock::JobClock;
pub use doorbell::{BellAddress, Doorbell};
pub use lock::{BiasedLock, Guard};
pub use mapping::{Mapping, ensure_room};
pub use words::Words;

/// A monotonic time that all processes of the host can compare.
pub fn host_clock() -> std::time::Duration {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.try_into().expect("the monotonic clock is not negative")
}
