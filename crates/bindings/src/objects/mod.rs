//! What handles name, for the objects that exist only while the engine runs.

mod buffer;
mod comm;
mod datatype;
mod dispute;
mod generalized;
mod group;
mod op;
mod outcome;
mod recipe;
mod session;
mod window;

pub(crate) use buffer::{AttachedBuffer, Holder};
pub(crate) use comm::{CommData, Comms};
pub(crate) use datatype::{BufferNames, Datatypes, DerivedType, plain};
pub(crate) use dispute::give_warning;
pub(crate) use generalized::Generalized;
pub(crate) use op::UserOp;
pub(crate) use op::plain_kernel;
pub(crate) use outcome::fill_status;
pub(crate) use recipe::{Component, Parameter, Recipe};
pub(crate) use session::Session;
pub(crate) use window::{WindowAttributes, WindowData, Windows};
