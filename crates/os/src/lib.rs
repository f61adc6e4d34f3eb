//! What the library needs from Linux, behind safe interfaces.

pub mod cpus;
mod doorbell;
pub mod handover;
mod lock;
mod mapping;
pub mod sync;
pub mod thread;

pub use doorbell::{BellAddress, Doorbell};
pub use lock::{BiasedLock, Guard};
pub use mapping::Mapping;
