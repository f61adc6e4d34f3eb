//! MPI's entry points, written once for every ABI.
//!
//! # Adding a call
//! Write it in a `pub mod` under [`api`] and run `cargo xtask generate`, which exports it.
//!
//! ```text
//! pub unsafe fn send<A: Abi, C: Count>(
//!     buf: *const c_void, count: C, datatype: A::Datatype, dest: c_int, tag: c_int, comm: A::Comm,
//! ) -> Result<()>
//! ```
//!
//! - The name is the standard's in lower case, without `MPI_`; an extension keeps its `mpix_`. The generator reads
//!   `pub fn` and `pub unsafe fn` at the start of a line, so helpers are private or `pub(crate)`.
//! - Parameters have the standard's names, order and constness. `MPI_Aint` is [`Aint`](abi::Aint), `MPI_Count` and
//!   `MPI_Offset` are `i64`, an array is a pointer, and a callback is one of the aliases in [`abi`].
//! - The ABI's type parameter is named `A`, and is left out if unused. The others are inferred from the arguments.
//! - One function serves the `int`, `_c` and `_x` forms, generic over [`Count`], with a second `D: Count` where
//!   displacements have another type. A function whose name ends in `_c` takes over that form. Deprecated
//!   synonyms, such as `MPI_Attr_get`, go to their successors.
//! - A function whose last parameter is an `F: Form<A>` serves the blocking call and the one with `I` before its name.
//!   With an `F: CollectiveForm<A>` it serves the `_init` call too.
//! - A call that returns an error code returns `Result<()>`; `MPI_Wtime` and its like return their value.
//! - Mark a hot call `#[inline(always)]`, so that the exported function is the call itself.
//!
//! # Arguments
//! [`Handle::decode`](abi::Handle::decode) turns a handle into a [`Decoded`](abi::Decoded), and
//! [`Handle::invalid`](abi::Handle::invalid) is the error for a null, stale or foreign one. Constants are `A::ANY_TAG`
//! and so on. [`arg`] checks pointers, arrays and strings, and [`Count`] checks and narrows numbers. Each takes
//! the argument's name first, for the message.
//!
//! `runtime::enter()?` takes the engine and the tables of `objects`, whose methods turn handles into what they name.
//!
//! # Errors
//! `ensure!(test, Rank, "dest is {dest}, but ...")` and `bail!` return an [`Error`] of a [`Class`]. The message names
//! the argument and its value; the exported function adds the call and raises the error on the first communicator
//! that the call reads, or on the one given to [`Error::on`]. [`Error::into_code`] makes a code without raising it.
//!
//! # User code
//! Callbacks may call MPI or throw a C++ exception, so they run with no lock held: release the engine before
//! using [`Attributes`] or calling an [`ErrorHandler`].

pub mod abi;
pub mod api;
pub mod arg;
mod attributes;
mod count;
mod dynamic;
mod error;
pub mod export;
mod extra_state;
mod form;
mod info;
pub mod languages;
mod lifetime;
mod objects;
mod registry;
mod runtime;

pub use attributes::{Attributed, Attributes};
pub use count::Count;
pub use error::{Class, Error, ErrorHandler, Result, Subject};
pub(crate) use error::{bail, ensure};
pub use form::Form;
pub use info::Info;

/// Locks one of the tables that live outside the engine.
fn lock<T>(table: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    table.lock().expect("a panic ends the process")
}
