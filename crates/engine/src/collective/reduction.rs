//! The operations that reductions apply.

use std::sync::Arc;

use candor_datatype::{Buffer, Kernel};

/// A program's own operation, bound to the datatype of one call.
pub trait UserOperation: Send + Sync {
    /// Sets each element of `into` to `left op into`. Both hold packed elements, in one run of bytes.
    fn apply(&self, left: &Buffer, into: &Buffer);

    /// Applies each of the `operands`, which lie end to end, from the last to the first.
    fn apply_each(&self, operands: &Buffer, into: &Buffer) {
        let len = into.len();
        if operands.len() == len {
            return self.apply(operands, into);
        }
        for start in (0..operands.len()).step_by(len).rev() {
            self.apply(&operands.slice(start, len), into);
        }
    }

    /// The packed size of an element.
    fn element_size(&self) -> usize;
}

/// What a reduction applies.
#[derive(Clone)]
pub enum Reduction {
    /// One of MPI's own operations.
    BuiltIn(Kernel),
    /// A program's, which the engine leaves to its owner as [`Callback`]s.
    User(Arc<dyn UserOperation>),
}

impl Reduction {
    /// Whether its operands may be reordered, and cut unasked. Ranks need not agree on whether a program's own operation
    /// commutes, nor on the size of its elements.
    pub(super) fn is_built_in(&self) -> bool {
        matches!(self, Self::BuiltIn(_))
    }

    /// The size of its elements, if all ranks are known to have the same.
    pub(super) fn common_unit(&self) -> Option<usize> {
        self.is_built_in().then(|| self.element_size())
    }

    pub(super) fn element_size(&self) -> usize {
        match self {
            Self::BuiltIn(kernel) => kernel.element_size(),
            Self::User(operation) => operation.element_size(),
        }
    }
}

/// User code that a collective is waiting for. Run it with the engine not borrowed, then hand it to
/// [`Engine::finish_callback`](crate::Engine::finish_callback).
#[must_use]
pub struct Callback {
    pub(super) operation: usize,
    pub(super) user: Arc<dyn UserOperation>,
    pub(super) left: Buffer,
    pub(super) into: Buffer,
}

impl Callback {
    /// Runs the user code.
    pub fn run(&self) {
        self.user.apply_each(&self.left, &self.into);
    }
}
