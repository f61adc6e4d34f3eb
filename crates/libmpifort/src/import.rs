//! How `libmpi`'s C functions are declared.

pub use std::ffi::{c_char, c_double, c_int, c_void};

pub type Aint = isize;
pub type File = *mut c_void;
pub type Status = [c_int; 5];

macro_rules! handles {
    ($($name:ident)*) => { $(pub type $name = c_int;)* };
}

handles!(Comm Datatype Errhandler Group Info Message Op Request Session Win);

/// Defines a function that calls the C function of that name, or if `P` its profiling twin.
macro_rules! import {
    ($name:ident($($parameter:ident: $type:ty),*) -> $result:ty) => {
        #[inline(always)]
        pub unsafe fn $name<const P: bool>($($parameter: $type),*) -> $result {
            unsafe extern "C-unwind" {
                fn $name($($parameter: $type),*) -> $result;
                #[link_name = concat!("P", stringify!($name))]
                fn twin($($parameter: $type),*) -> $result;
            }
            if P { twin($($parameter),*) } else { $name($($parameter),*) }
        }
    };
}

pub(crate) use import;
