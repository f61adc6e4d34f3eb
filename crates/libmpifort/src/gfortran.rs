//! What gfortran would put in the modules' object files: those of Candor's modules, and those of MPICH's.
//!
//! With these here a program needs only `-lmpifort`, whichever compiler links it.

use crate::generated::c;
use crate::import::Status;
use crate::local::{equal, unequal};
use crate::prelude::*;

/// Defines a constant handle, and the variable that `mpi_f08` has for it.
macro_rules! handle {
    ($name:ident, $lower:literal, $value:literal) => {
        pub const $name: c_int = $value;
        const _: () = {
            #[unsafe(export_name = concat!("__mpi_f08_compile_constants_MOD_", $lower))]
            static VARIABLE: c_int = $value;
        };
    };
}

pub(crate) use handle;

/// What a polymorphic variable knows of its type.
#[repr(C)]
struct TypeTable<T: 'static> {
    hash: u32,
    size: usize,
    parent: usize,
    initial_value: &'static T,
    copy: unsafe extern "C" fn(*const T, *mut T),
    finalize: usize,
    deallocate: usize,
}

/// gfortran tells types apart by this hash of their names.
const fn hash(name: &str) -> u32 {
    let (mut hash, mut rest) = (0_u32, name.as_bytes());
    while let [byte, others @ ..] = rest {
        (hash, rest) = (hash.wrapping_mul(65599).wrapping_add(*byte as u32), others);
    }
    hash % 100_000_000
}

unsafe extern "C" fn copy<T: Copy>(from: *const T, to: *mut T) {
    *to = *from;
}

macro_rules! derived_type {
    ($name:expr, $type:ty = $zero:expr) => {
        derived_type!("mpi_f08_types", $name, $type = $zero);
        derived_type!("mpi_constants", $name, $type = $zero);
    };
    ($module:literal, $name:expr, $type:ty = $zero:expr) => {
        export!(copy::<$type>: "__", $module, "_MOD___copy_", $module, "_", $name);
        const _: () = {
            #[unsafe(export_name = concat!("__", $module, "_MOD___def_init_", $module, "_", $name))]
            static INITIAL_VALUE: $type = $zero;
            #[unsafe(export_name = concat!("__", $module, "_MOD___vtab_", $module, "_", $name))]
            static TABLE: TypeTable<$type> = TypeTable {
                hash: hash(concat!($module, "_", $name)),
                size: size_of::<$type>(),
                parent: 0,
                initial_value: &INITIAL_VALUE,
                copy: copy::<$type>,
                finalize: 0,
                deallocate: 0,
            };
        };
    };
}

macro_rules! handle_types {
    ($($x:literal $kind:literal),*) => {$(
        derived_type!(concat!("Mpi", $x, "_", $kind), c_int = 0);
        handle_types!(@operator $x $kind equal "eq");
        handle_types!(@operator $x $kind unequal "neq");
    )*};
    (@operator $x:literal $kind:literal $function:ident $name:literal) => {
        export!($function: "__mpi_constants_MOD_", $kind, $name);
        export!($function: "__mpi_f08_types_MOD_mpi", $x, "_", $kind, "_", $name);
        export!($function: "__mpi_f08_types_MOD_mpi", $x, "_", $kind, "_f08_", $name, "_f");
        export!($function: "__mpi_f08_types_MOD_mpi", $x, "_", $kind, "_f_", $name, "_f08");
    };
}

derived_type!("Mpi_status", Status = [0; _]);
handle_types! {
    "" "comm", "" "datatype", "" "errhandler", "" "file", "" "group", "" "info", "" "message", "" "op",
    "" "request", "" "session", "" "win", "x" "stream"
}

routine!(convert_status(from, to) = c::MPI_Status_f2f08::<P>(from.cast(), to.cast()));

macro_rules! status_conversions {
    ($($name:literal)*) => {$(
        export!(convert_status::<true>: "__mpi_f08_types_MOD_mpi_status_", $name);
        export!(convert_status::<true>: "__mpi_f08_types_MOD_pmpi_status_", $name);
    )*};
}

status_conversions!("f2f08" "f082f");

unsafe extern "C" fn size<const BYTES: c_int>(
    _variable: Argument,
    size: *mut c_int,
    ierror: Option<&mut c_int>,
) {
    *size = BYTES;
    set_ierror(ierror, MPI_SUCCESS);
}

/// MPICH's forms of `MPI_Sizeof`, by their names in its versions' `mpi` and in `mpi_f08`.
macro_rules! sizes {
    ($($bytes:literal: $($old:literal)* / $($new:literal)*;)*) => {$(
        $(
            export!(size::<$bytes>: "__mpi_sizeofs_MOD_mpi_sizeof_", $old);
            export!(size::<$bytes>: "__mpi_sizeofs_MOD_mpi_sizeof_", $old, "v");
        )*
        $(export!(size::<$bytes>: "__mpi_f08_types_MOD_mpi_sizeof_", $new);)*
    )*};
}

sizes! {
    1: "ch" "ch1" "i1" / "character" "xint8";
    2: "i2" / "xint16";
    4: "i" "i4" "l" "l4" "r" "r4" / "logical" "xint32" "xreal32";
    8: "i8" "d" "r8" "cx" "cx8" / "xint64" "xreal64" "xcomplex32";
    16: "cx16" / "xreal128" "xcomplex64";
    32: / "xcomplex128";
}
