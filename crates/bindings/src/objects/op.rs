//! Reduction operations.

use candor_datatype::Kernel;
use candor_engine::Reduction;

use crate::Result;
use crate::abi::{Abi, Decoded, Handle};
use crate::runtime::State;

/// An operation that the program made.
pub(crate) enum UserOp {}

impl State {
    /// What the arguments `op` and `datatype` reduce with.
    #[inline(always)]
    pub(crate) fn reduction<A: Abi>(&self, op: A::Op, datatype: A::Datatype) -> Result<Reduction> {
        if let (Decoded::Predefined(op), Decoded::Predefined(element)) = (op.decode(), datatype.decode())
            && let Some(kernel) = Kernel::find(op, element)
        {
            return Ok(Reduction::BuiltIn(kernel));
        }
        Err(op.invalid("op"))
    }
}
