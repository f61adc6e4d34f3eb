//! The routines that have no `ierror`, or no C call.

use crate::prelude::*;
use crate::section::descriptor::Descriptor;

routine!(mpi_pcontrol as MPI_PCONTROL, pcontrol_f08(level) -> () = _ = c::MPI_Pcontrol::<P>(read(level)));

// Calling it is all that it is for.
routine!(mpi_f_sync_reg as MPI_F_SYNC_REG, f_sync_reg_f08(_buffer) -> () = ());
names!(mpi_f_sync_reg: f_sync_reg_f08ts);

routine!(
    mpi_sizeof,
    sizeof_f08ts(variable, size) = {
        *size.cast() = Descriptor::new(variable).element as c_int;
        MPI_SUCCESS
    }
);

pub extern "C" fn equal(a: &c_int, b: &c_int) -> c_int {
    (a == b).into()
}

pub extern "C" fn unequal(a: &c_int, b: &c_int) -> c_int {
    (a != b).into()
}

macro_rules! comparisons {
    ($($kind:literal)*) => {$(
        export!(equal: "mpir_", $kind, "_eq_");
        export!(unequal: "mpir_", $kind, "_neq_");
    )*};
}

comparisons!("comm" "datatype" "errhandler" "file" "group" "info" "message" "op" "request" "session" "win");
