//! Error handlers, and raising an error on one.

#![allow(unsafe_code, reason = "a handler may be a function of the program's")]

use std::ffi::c_int;
use std::mem::transmute;
use std::sync::Arc;

use super::{Subject, report};
use crate::abi::*;
use crate::extra_state::ExtraState;
use crate::registry::{Registered, Registry};
use crate::{Class, Error, Result, ensure, runtime};

static FUNCTIONS: Registry<Function> = Registry::new();

/// What an object does with its errors. A clone keeps the program's handler alive after its handles are freed.
#[derive(Clone)]
pub struct ErrorHandler(Action);

#[derive(Clone)]
enum Action {
    Predefined(PredefinedErrhandler),
    Call(Registered<Function>),
}

#[derive(Clone)]
struct Function {
    /// The [`Kind::NOUN`] of the handle that `pointer` takes.
    noun: &'static str,
    pointer: OpaqueFunction,
    /// With one, `pointer` is an [`ErrhandlerClosure`].
    state: Option<Arc<ExtraState>>,
}

impl ErrorHandler {
    /// `MPI_ERRORS_ARE_FATAL`.
    pub const FATAL: Self = Self(Action::Predefined(PredefinedErrhandler::Fatal));
    /// `MPI_ERRORS_RETURN`.
    pub const RETURN: Self = Self(Action::Predefined(PredefinedErrhandler::Return));

    /// A handle for `function`, the argument `name`.
    pub(crate) fn create<A: Abi, H: Handle>(
        name: &str,
        function: ErrhandlerFunction<H>,
    ) -> Result<A::Errhandler> {
        ensure!(function.is_some(), Arg, "{name} is a null pointer");
        // SAFETY: both are function pointers, and `call` restores the type.
        let pointer = unsafe { transmute::<ErrhandlerFunction<H>, OpaqueFunction>(function) };
        let function = Function { noun: H::Predefined::NOUN, pointer, state: None };
        FUNCTIONS.insert(function, "error handlers").map(Handle::object)
    }

    /// A handle for `function`, which is not null and takes `state`.
    pub(crate) fn with_state<A: Abi, H: Handle>(
        function: ErrhandlerClosure<H>,
        state: Arc<ExtraState>,
    ) -> Result<A::Errhandler> {
        // SAFETY: both are function pointers, and `call` restores the type.
        let pointer = unsafe { transmute::<ErrhandlerClosure<H>, OpaqueFunction>(function) };
        let function = Function { noun: H::Predefined::NOUN, pointer, state: Some(state) };
        FUNCTIONS.insert(function, "error handlers").map(Handle::object)
    }

    pub(crate) fn free<A: Abi>(errhandler: A::Errhandler) -> Result<()> {
        match errhandler.decode() {
            Decoded::Predefined(_) => Ok(()),
            Decoded::Object(key) if FUNCTIONS.free_handle(key).is_some() => Ok(()),
            _ => Err(errhandler.invalid("errhandler")),
        }
    }

    /// The handler that the argument `errhandler` names, for an object whose handle is an `H`.
    pub fn from_handle<A: Abi, H: Handle>(errhandler: A::Errhandler) -> Result<Self> {
        let function = match errhandler.decode() {
            Decoded::Predefined(predefined) => return Ok(Self(Action::Predefined(predefined))),
            Decoded::Object(key) => FUNCTIONS.get(key),
            Decoded::Null | Decoded::Invalid => None,
        };
        let function = function.ok_or_else(|| errhandler.invalid("errhandler"))?;
        let (made_for, wanted) = (function.value.noun, H::Predefined::NOUN);
        ensure!(made_for == wanted, Errhandler, "errhandler was made for a {made_for}, not for a {wanted}");
        Ok(Self(Action::Call(function)))
    }

    /// Like [`ErrorHandler::from_handle`], for a call that makes the object. As in MPICH, null is the default.
    pub(crate) fn or_fatal<A: Abi, H: Handle>(errhandler: A::Errhandler) -> Result<Self> {
        if errhandler == Handle::NULL { Ok(Self::FATAL) } else { Self::from_handle::<A, H>(errhandler) }
    }

    /// A handle that the program must free, as `MPI_Comm_get_errhandler` gives.
    pub fn new_handle<A: Abi>(&self) -> A::Errhandler {
        match &self.0 {
            Action::Predefined(predefined) => Handle::predefined(*predefined),
            Action::Call(function) => Handle::object(function.new_handle()),
        }
    }

    /// Handles the failure of `call` on `object`, and returns the call's code. No lock may be held.
    #[cold]
    pub fn call<A: Abi, H: Handle>(&self, error: Error, call: &str, mut object: H) -> c_int {
        match &self.0 {
            Action::Predefined(PredefinedErrhandler::Return) => error.into_code::<A>(call),
            Action::Predefined(PredefinedErrhandler::Fatal | PredefinedErrhandler::Abort) => {
                let site = runtime::call_site().map(|site| format!("\n  at {site}")).unwrap_or_default();
                report(format_args!("{}{site}", error.text::<A>(call)));
                // An exit status has eight bits, and must not read as success.
                let status = Some(error.class_number::<A>()).filter(|class| (1..128).contains(class));
                runtime::abort(status.unwrap_or(A::class_number(Class::Other)))
            }
            Action::Call(function) => {
                assert_eq!(function.value.noun, H::Predefined::NOUN);
                let mut code = error.into_code::<A>(call);
                if let Some(state) = &function.value.state {
                    // SAFETY: `with_state` was given a function for this kind of handle.
                    unsafe {
                        let function =
                            transmute::<OpaqueFunction, ErrhandlerClosure<H>>(function.value.pointer);
                        function.expect("it is not null")(object, code, state.pointer());
                    }
                    return code;
                }
                // SAFETY: `create` was given a function for this kind of handle.
                unsafe {
                    let function = transmute::<OpaqueFunction, ErrhandlerFunction<H>>(function.value.pointer);
                    function.expect("`create` refuses null")(&mut object, &mut code);
                }
                code
            }
        }
    }
}

/// Raises the failure of `call` on `comm`, unless the error names an object of its own.
#[cold]
#[inline(never)]
pub fn raise<A: Abi>(mut error: Error, call: &str, comm: A::Comm) -> c_int {
    let (subject, handler) = error.0.subject.take().unwrap_or_else(|| {
        let (comm, handler) = runtime::error_handler(comm.decode());
        (Subject::Comm(comm), handler)
    });
    match subject {
        Subject::Comm(comm) => handler.call::<A, _>(error, call, A::Comm::encode(comm)),
        Subject::Win(key) => handler.call::<A, _>(error, call, A::Win::object(key)),
        Subject::File(key) => {
            handler.call::<A, A::File>(error, call, key.map_or(Handle::NULL, Handle::object))
        }
        Subject::Session(key) => {
            handler.call::<A, A::Session>(error, call, key.map_or(Handle::NULL, Handle::object))
        }
    }
}
