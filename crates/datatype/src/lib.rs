//! MPI datatypes and built-in reductions, free of handles and of communication.
//!
//! A [`Datatype`] never holds its type map. Its constructor derives three summaries from those of
//! its parts: the bounds, the layout (where the bytes are, as copy loops) and the signature (which
//! predefined types the bytes hold). A [`Kernel`] applies an [`Op`] to packed elements.

mod array;
mod bounds;
mod buffer;
mod construct;
mod copy;
mod datatype;
mod error;
mod external32;
mod layout;
mod placement;
mod predefined;
mod reduce;
mod room;
mod signature;
mod simd;
mod wide_float;
mod word;

pub use array::{DistributedDimension, Distribution, Order, SubarrayDimension};
pub use buffer::{Buffer, Operand, Plain};
pub use copy::{Stores, set_cache_size};
pub use datatype::Datatype;
pub use error::{Argument, Error};
pub use layout::Runs;
pub use placement::Placement;
pub use predefined::Predefined;
pub use reduce::{Kernel, Op};
pub use room::Room;
pub use word::Word;
