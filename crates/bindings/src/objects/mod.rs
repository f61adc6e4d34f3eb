//! What handles name, for the objects that exist only while the engine runs.

mod comm;
mod datatype;
mod op;
mod outcome;

pub(crate) use comm::{CommData, Comms};
pub(crate) use datatype::{BufferNames, DerivedType};
pub(crate) use op::UserOp;
pub(crate) use outcome::fill_status;
