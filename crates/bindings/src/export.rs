//! What a library needs to export the entry points for one ABI.

use std::ffi::c_int;

pub use crate::error::raise;
pub use crate::form::{Blocking, Persistent};
pub use crate::runtime::{Call, Stopwatch, is_tallying};
use crate::{Class, Error};

/// Makes a panic end the process, so that none unwinds into the program. The library runs this as it loads.
pub extern "C" fn install_panic_hook() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map_or(String::new(), |place| format!(" at {place}"));
        let cause = panic.payload_as_str().unwrap_or("no message");
        crate::error::report(format_args!("internal error{place}: {cause}"));
        std::process::abort()
    }));
}

/// The error of a call that has no function in [`api`](crate::api).
#[cold]
pub fn unsupported() -> Error {
    let version = env!("CARGO_PKG_VERSION");
    Error::new(Class::UnsupportedOperation, format_args!("Candor {version} does not support this call"))
}

/// The code for an error of the tool interface, which has no handlers and returns bare classes of its own.
#[cold]
pub fn returned<A: crate::abi::Abi>(error: Error) -> c_int {
    let class = error.class_number::<A>();
    let is_bad_argument = [Class::Arg, Class::Count, Class::Info].map(A::class_number).contains(&class);
    if is_bad_argument { A::class_number(Class::ToolInvalid) } else { class }
}

/// Defines the names that the generated invocations of [`export!`] use, for the given ABI, and what runs as
/// the library loads.
#[macro_export]
macro_rules! export_types {
    ($abi:ty) => {
        use std::ffi::{c_char, c_double, c_int, c_void};
        use $crate::abi::*;
        use $crate::{api, export};

        #[used]
        #[unsafe(link_section = ".init_array")]
        static ON_LOAD: extern "C" fn() = export::install_panic_hook;

        type A = $abi;
        $crate::export_types!(@each Comm Datatype Errhandler File Group Info Message Op Request Session Status Win);
    };
    (@each $($name:ident)*) => { $(type $name = <A as Abi>::$name;)* };
}

/// Exports a call under its two names, with one body.
#[macro_export]
macro_rules! export {
    (@twins $name:ident $twin:ident ($($parameter:ident: $type:ty),*) $result:ty $body:block) => {
        #[allow(non_snake_case, reason = "a backtrace names the call")]
        mod $name {
            use super::*;

            // Each name is a jump to this, so the body is compiled once.
            #[inline(never)]
            unsafe extern "C-unwind" fn body($($parameter: $type),*) -> $result $body
            #[used]
            #[unsafe(link_section = "candor_calls")]
            static CALL: export::Call = export::Call(body as *const (), stringify!($name));
            #[cold]
            #[inline(never)]
            unsafe extern "C-unwind" fn timed($($parameter: $type),*) -> $result {
                let stopwatch = export::Stopwatch::start(&CALL);
                // SAFETY: the program keeps to the standard's contract for the call.
                let result = unsafe { body($($parameter),*) };
                stopwatch.stop();
                result
            }
            export!(@jump $name ($($parameter: $type),*) $result);
            export!(@jump $twin ($($parameter: $type),*) $result);
        }
    };
    (@jump $name:ident ($($parameter:ident: $type:ty),*) $result:ty) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
            // SAFETY: the program keeps to the standard's contract for the call.
            unsafe { if export::is_tallying() { timed($($parameter),*) } else { body($($parameter),*) } }
        }
    };
    (@call $function:path $([$form:ident])?, ($($parameter:ident: $type:ty),*)) => {
        export!(@apply $function, $($parameter,)* $(export::$form)?)
    };
    (@call $function:path [$($argument:ident),+; $form:ident $fields:tt], $parameters:tt) => {
        export!(@apply $function, $($argument,)+ export::$form $fields)
    };
    (@apply $function:path, $($arguments:tt)*) => {{
        #[allow(unused_unsafe, reason = "some calls take no pointer")]
        // SAFETY: the program keeps to the standard's contract for the call.
        let result = unsafe { $function($($arguments)*) };
        result
    }};
    (@outcome $name:ident $result:expr, returned) => {
        $result.map_or_else(export::returned::<A>, |()| A::SUCCESS)
    };
    (@outcome $name:ident $result:expr, raised($comm:expr)) => {{
        #[allow(unused_unsafe, reason = "most communicators are passed by value")]
        // SAFETY: a pointer to a communicator is null or valid.
        let comm: Comm = unsafe { $comm };
        match $result {
            Ok(()) => A::SUCCESS,
            Err(error) => export::raise::<A>(error, stringify!($name), comm),
        }
    }};
    (@unsupported ($($parameter:ident: $type:ty),*)) => {{
        let _ = ($($parameter,)*);
        Err::<(), _>(export::unsupported())
    }};

    ($name:ident, $twin:ident $parameters:tt = $function:path $([$($form:tt)+])?, $($errors:tt)+) => {
        export!(@twins $name $twin $parameters c_int {
            export!(@outcome $name export!(@call $function $([$($form)+])?, $parameters), $($errors)+)
        });
    };
    ($name:ident, $twin:ident $parameters:tt unsupported, $($errors:tt)+) => {
        export!(@twins $name $twin $parameters c_int {
            export!(@outcome $name export!(@unsupported $parameters), $($errors)+)
        });
    };
    ($name:ident, $twin:ident $parameters:tt -> $result:ty = $function:path) => {
        export!(@twins $name $twin $parameters $result { export!(@call $function, $parameters) });
    };
    ($name:ident, $twin:ident $parameters:tt -> $result:ty, unsupported) => {
        export!(@twins $name $twin $parameters $result {
            export!(@outcome $name export!(@unsupported $parameters), raised(Comm::NULL));
            Default::default()
        });
    };
}
