//! Windows: their handles, and what the engine does not keep of them.

use std::collections::HashMap;
use std::ffi::c_int;

use candor_engine::{Key, Window, WindowError};

use crate::abi::{Abi, Aint, Decoded, Handle};
use crate::api::window::Loan;
use crate::runtime::State;
use crate::{Class, Error, ErrorHandler, Info, Result};

/// What a window has besides its memory and its epochs.
pub(crate) struct WindowData {
    pub error_handler: ErrorHandler,
    pub name: Vec<u8>,
    pub hints: Info,
    /// The program is given their addresses, and may keep them.
    pub attributes: Box<WindowAttributes>,
    pub _loan: Option<Loan>,
}

/// The values of a window's predefined attributes.
pub(crate) struct WindowAttributes {
    pub base: usize,
    pub size: Aint,
    pub unit: c_int,
    pub flavor: c_int,
    pub model: c_int,
}

/// Each window's data, by its key.
#[derive(Default)]
pub(crate) struct Windows {
    pub all: HashMap<Key, WindowData>,
    /// Counts the calls that need no progress, but that a program may wait by repeating.
    repeats: u32,
}

impl Windows {
    /// Counts such a call, and says whether it is the one in many that makes progress all the same.
    #[inline(always)]
    pub fn is_due_to_poll(&mut self) -> bool {
        self.repeats = self.repeats.wrapping_add(1);
        self.repeats.is_multiple_of(32)
    }

    /// Whether it is also the one in thousands that gives up a shared CPU, which takes as long as hundreds.
    pub fn is_due_to_yield(&self) -> bool {
        self.repeats.is_multiple_of(4096)
    }
}

impl std::ops::Index<Key> for Windows {
    type Output = WindowData;

    fn index(&self, key: Key) -> &WindowData {
        &self.all[&key]
    }
}

impl std::ops::IndexMut<Key> for Windows {
    fn index_mut(&mut self, key: Key) -> &mut WindowData {
        self.all.get_mut(&key).expect("the window is live")
    }
}

impl State {
    /// The window of a handle, if that is valid.
    #[inline(always)]
    pub(crate) fn find_window<A: Abi>(&mut self, win: A::Win) -> Option<(Key, &mut Window)> {
        let Decoded::Object(key) = win.decode() else { return None };
        Some((key, self.engine.window_mut(key)?))
    }

    /// The window that the argument `win` is a handle of.
    #[inline(always)]
    pub(crate) fn window<A: Abi>(&mut self, win: A::Win) -> Result<(Key, &mut Window)> {
        self.find_window::<A>(win).ok_or_else(|| win.invalid("win"))
    }
}

impl From<WindowError> for Error {
    #[cold]
    fn from(error: WindowError) -> Self {
        let class = match error {
            WindowError::Sync(_) => Class::RmaSync,
            WindowError::Outside(_) | WindowError::Refused(_) => Class::RmaRange,
            WindowError::NotDynamic => Class::RmaFlavor,
            WindowError::Overlaps(_) => Class::RmaAttach,
            WindowError::NotAttached(_) => Class::Base,
            WindowError::Engine(error) => return error.into(),
        };
        Self::new(class, error)
    }
}
