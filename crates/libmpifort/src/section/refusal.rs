//! Raises the error for a section that a call cannot take.

use std::ffi::CString;

use crate::prelude::*;

unsafe extern "C-unwind" {
    fn MPIR_Err_return_comm(comm: Argument, call: *const c_char, code: c_int) -> c_int;
}

/// The argument whose error handler serves the call.
#[derive(Clone, Copy)]
pub enum Subject {
    Comm(Argument),
    Win(Argument),
    File(Argument),
    Nothing,
}

impl Subject {
    pub(super) unsafe fn raise(self, call: &str, class: c_int, problem: &str) -> c_int {
        let c_string = |text: &str| CString::new(text).unwrap_or_default();
        // Only for a communicator can `libmpi` be told the call's name.
        let is_named = matches!(self, Self::Comm(_) | Self::Nothing);
        let text = if is_named { problem.into() } else { format!("{call}: {problem}") };
        let mut code = class;
        c::MPI_Add_error_code::<true>(class, &mut code);
        c::MPI_Add_error_string::<true>(code, c_string(&text).as_ptr());
        match self {
            Self::Comm(comm) => MPIR_Err_return_comm(comm, c_string(call).as_ptr(), code),
            Self::Nothing => MPIR_Err_return_comm(null_mut(), c_string(call).as_ptr(), code),
            Self::Win(win) => c::MPI_Win_call_errhandler::<true>(read(win), code),
            Self::File(file) => c::MPI_File_call_errhandler::<true>(c_file(file), code),
        };
        code
    }
}
