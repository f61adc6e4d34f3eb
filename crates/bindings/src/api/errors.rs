//! Error classes, codes, strings and handlers.

use super::prelude::*;
use crate::ErrorHandler;
use crate::error::code;

/// `MPI_Error_class`. A number that is no code, such as a callback may return, has the class `MPI_ERR_UNKNOWN`.
pub unsafe fn error_class<A: Abi>(errorcode: c_int, errorclass: *mut c_int) -> Result<()> {
    let class = code::class_of::<A>(errorcode).unwrap_or(A::class_number(Class::Unknown));
    arg::write("errorclass", errorclass, class)
}

/// `MPI_Error_string`. It describes any number, since it is called where a second error would hide the first.
pub unsafe fn error_string<A: Abi>(
    errorcode: c_int,
    string: *mut c_char,
    resultlen: *mut c_int,
) -> Result<()> {
    let text = code::text::<A>(errorcode).unwrap_or_else(|| format!("unknown error code {errorcode}").into());
    let length = arg::write_string("string", string, A::MAX_ERROR_STRING as usize, &text)?;
    arg::write("resultlen", resultlen, length)
}

/// `MPI_Add_error_class`.
pub unsafe fn add_error_class<A: Abi>(errorclass: *mut c_int) -> Result<()> {
    arg::out("errorclass", errorclass)?.set(code::add::<A>(None)?);
    Ok(())
}

/// `MPI_Add_error_code`.
pub unsafe fn add_error_code<A: Abi>(errorclass: c_int, errorcode: *mut c_int) -> Result<()> {
    arg::out("errorcode", errorcode)?.set(code::add::<A>(Some(errorclass))?);
    Ok(())
}

/// `MPI_Add_error_string`.
pub unsafe fn add_error_string<A: Abi>(errorcode: c_int, string: *const c_char) -> Result<()> {
    let string = arg::string("string", string)?;
    let (length, limit) = (string.len(), A::MAX_ERROR_STRING as usize);
    ensure!(length <= limit, Arg, "string has {length} characters, but MPI_MAX_ERROR_STRING is {limit}");
    code::replace_text(errorcode, Some(string.to_vec())).map(drop)
}

/// `MPI_Remove_error_class`.
pub fn remove_error_class(errorclass: c_int) -> Result<()> {
    code::remove(errorclass, true)
}

/// `MPI_Remove_error_code`.
pub fn remove_error_code(errorcode: c_int) -> Result<()> {
    code::remove(errorcode, false)
}

/// `MPI_Remove_error_string`.
pub fn remove_error_string(errorcode: c_int) -> Result<()> {
    let missing = || Error::new(Class::Arg, format_args!("errorcode is {errorcode}, which has no string"));
    code::replace_text(errorcode, None)?.map(drop).ok_or_else(missing)
}

unsafe fn create_errhandler<A: Abi, H: Handle>(
    name: &str,
    function: ErrhandlerFunction<H>,
    errhandler: *mut A::Errhandler,
) -> Result<()> {
    arg::out("errhandler", errhandler)?.set(ErrorHandler::create::<A, H>(name, function)?);
    Ok(())
}

/// `MPI_Comm_create_errhandler`.
pub unsafe fn comm_create_errhandler<A: Abi>(
    function: ErrhandlerFunction<A::Comm>,
    errhandler: *mut A::Errhandler,
) -> Result<()> {
    create_errhandler::<A, _>("comm_errhandler_fn", function, errhandler)
}

/// `MPI_File_create_errhandler`.
pub unsafe fn file_create_errhandler<A: Abi>(
    function: ErrhandlerFunction<A::File>,
    errhandler: *mut A::Errhandler,
) -> Result<()> {
    create_errhandler::<A, _>("file_errhandler_fn", function, errhandler)
}

/// `MPI_Session_create_errhandler`.
pub unsafe fn session_create_errhandler<A: Abi>(
    function: ErrhandlerFunction<A::Session>,
    errhandler: *mut A::Errhandler,
) -> Result<()> {
    create_errhandler::<A, _>("session_errhandler_fn", function, errhandler)
}

/// `MPI_Win_create_errhandler`.
pub unsafe fn win_create_errhandler<A: Abi>(
    function: ErrhandlerFunction<A::Win>,
    errhandler: *mut A::Errhandler,
) -> Result<()> {
    create_errhandler::<A, _>("win_errhandler_fn", function, errhandler)
}

/// `MPI_Errhandler_free`.
pub unsafe fn errhandler_free<A: Abi>(errhandler: *mut A::Errhandler) -> Result<()> {
    ErrorHandler::free::<A>(arg::read("errhandler", errhandler)?)?;
    crate::extra_state::ExtraState::destroy_unused();
    arg::write("errhandler", errhandler, Handle::NULL)
}
