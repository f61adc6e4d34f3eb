//! The names outside MPI that MPICH's own Fortran and C++ libraries, and some tools, import from its `libmpi`.

use candor_bindings::languages::{self, Proxies};
use candor_bindings::{Class, Error, Result};

use super::*;

/// The kind of attribute that C sets and gets. The others are Fortran's integers.
const POINTER: c_int = 0;

fn code(call: &str, comm: Comm, result: Result<()>) -> c_int {
    result.map_or_else(|error| export::raise::<A>(error, call, comm), |()| A::SUCCESS)
}

/// Fortran's name for a predefined key is one more than C's, which is odd.
fn c_keyval(keyval: c_int) -> c_int {
    if (A::TAG_UB..=A::WIN_MODEL + 1).contains(&keyval) { (keyval - 1) | 1 } else { keyval }
}

macro_rules! attributes {
    ($handle:ty, $comm:expr, $set_name:ident = $set:path, $get_name:ident = $get:path) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $set_name(
            object: $handle,
            keyval: c_int,
            value: *mut c_void,
            kind: c_int,
        ) -> c_int {
            let result = match kind {
                POINTER => $set(object, keyval, value),
                // SAFETY: the caller keeps to the contract of the MPI call.
                _ => unsafe { languages::set_integer::<A, _>($set, object, keyval, value) },
            };
            code(&stringify!($set_name).replace("MPII", "MPI"), $comm(object), result)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $get_name(
            object: $handle,
            keyval: c_int,
            value: *mut c_void,
            flag: *mut c_int,
            kind: c_int,
        ) -> c_int {
            // SAFETY: the caller keeps to the contract of the MPI call.
            let result = unsafe {
                match kind {
                    POINTER => $get(object, keyval, value, flag),
                    _ => languages::get_integer::<A, _>($get, object, c_keyval(keyval), value.cast(), flag),
                }
            };
            code(&stringify!($get_name).replace("MPII", "MPI"), $comm(object), result)
        }
    };
}

attributes!(
    Comm,
    |comm| comm,
    MPII_Comm_set_attr = api::comm::attributes::comm_set_attr::<A>,
    MPII_Comm_get_attr = api::comm::attributes::comm_get_attr::<A>
);
attributes!(
    Datatype,
    |_| Comm::NULL,
    MPII_Type_set_attr = api::datatype::type_set_attr::<A>,
    MPII_Type_get_attr = api::datatype::type_get_attr::<A>
);
attributes!(
    Win,
    |_| Comm::NULL,
    MPII_Win_set_attr = api::window::properties::win_set_attr::<A>,
    MPII_Win_get_attr = api::window::properties::win_get_attr::<A>
);

#[unsafe(no_mangle)]
unsafe extern "C" fn MPII_Keyval_set_proxy(keyval: c_int, copy: CopyProxy, delete: DeleteProxy) {
    // SAFETY: the library that made the key knows how to call its callbacks.
    unsafe { languages::set_proxies(keyval, Proxies { copy, delete }) };
}

#[unsafe(no_mangle)]
extern "C-unwind" fn MPII_Grequest_set_lang_f77(request: Request) {
    code("MPI_Grequest_start", Comm::NULL, languages::call_back_in_fortran::<A>(request));
}

/// The arguments that follow make up a message in MPICH's catalogue, so the class has to do.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Err_create_code(
    _last: c_int,
    _fatal: c_int,
    _call: *const c_char,
    _line: c_int,
    class: c_int,
) -> c_int {
    class
}

/// In MPICH their first argument is an object that nothing outside it can have, so others pass null. Candor's
/// `libmpifort` passes the address of a communicator's handle.
macro_rules! raisers {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(comm: *const Comm, call: *const c_char, error: c_int) -> c_int {
            // SAFETY: the caller gives its name.
            let call = String::from_utf8_lossy(unsafe { candor_bindings::arg::string("call", call) }.unwrap_or_default());
            // SAFETY: it is null or valid.
            let comm = unsafe { Comm::read_or_null(comm) };
            code(&call, comm, Err(Error::with_code(error, "an argument cannot be passed on to C")))
        }
    )*};
}

raisers! {
    MPIR_Err_return_comm MPIR_Err_return_comm_create_from_group MPIR_Err_return_group
    MPIR_Err_return_session MPIR_Err_return_session_init MPIR_Err_return_win
}

/// MPICH's experimental successor to the profiling interface.
macro_rules! unsupported {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> c_int {
            A::class_number(Class::UnsupportedOperation)
        }
    )*};
}

unsupported! {
    QMPI_Get_calling_address QMPI_Get_function QMPI_Get_tool_storage
    QMPI_Register_function QMPI_Register_tool_name QMPI_Register_tool_storage
}
