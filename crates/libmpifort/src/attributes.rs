//! Attributes, which Fortran holds as integers: of an address's size or, in the calls of MPI 1, of the default one.

use std::ptr::with_exposed_provenance_mut;

use crate::prelude::*;

/// Tells `libmpi` that a value is Fortran's.
const INTEGER: c_int = 1;

type CopyCallback<I> =
    unsafe extern "C-unwind" fn(&mut c_int, &mut c_int, &mut I, &mut I, &mut I, &mut c_int, &mut c_int);
type DeleteCallback<I> = unsafe extern "C-unwind" fn(&mut c_int, &mut c_int, &mut I, &mut I, &mut c_int);
type CreateKeyval = unsafe fn(Argument, Argument, *mut c_int, Argument) -> c_int;

unsafe extern "C" {
    fn MPII_Keyval_set_proxy(keyval: c_int, copy: *const (), delete: *const ());
}

/// One of the two sizes. A word is what C would take for a pointer.
trait Integer: Default + Copy {
    fn from_word(word: Argument) -> Self;
    fn word(self) -> Argument;
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Integer for $type {
            fn from_word(word: Argument) -> Self {
                word.expose_provenance() as Self
            }

            fn word(self) -> Argument {
                with_exposed_provenance_mut(self as usize)
            }
        }
    )*};
}

integers!(Aint c_int);

unsafe extern "C-unwind" fn call_copy<I: Integer>(
    callback: CopyCallback<I>,
    mut object: c_int,
    mut keyval: c_int,
    extra_state: Argument,
    _kind: c_int,
    value: Argument,
    copy: &mut Argument,
    flag: &mut c_int,
) -> c_int {
    let (mut new, mut code) = (I::default(), MPI_SUCCESS);
    callback(
        &mut object,
        &mut keyval,
        &mut I::from_word(extra_state),
        &mut I::from_word(value),
        &mut new,
        flag,
        &mut code,
    );
    *copy = new.word();
    code
}

unsafe extern "C-unwind" fn call_delete<I: Integer>(
    callback: DeleteCallback<I>,
    mut object: c_int,
    mut keyval: c_int,
    _kind: c_int,
    value: Argument,
    extra_state: Argument,
) -> c_int {
    let mut code = MPI_SUCCESS;
    callback(&mut object, &mut keyval, &mut I::from_word(value), &mut I::from_word(extra_state), &mut code);
    code
}

unsafe fn create_keyval<I: Integer>(
    create: CreateKeyval,
    [copy, delete, keyval, extra_state]: [Argument; 4],
) -> c_int {
    let code = create(copy, delete, keyval.cast(), read::<I>(extra_state).word());
    if code == MPI_SUCCESS {
        MPII_Keyval_set_proxy(read(keyval), call_copy::<I> as _, call_delete::<I> as _);
    }
    code
}

unsafe fn duplicate<I: Integer>(value: Argument, copy: Argument, flag: Argument) -> c_int {
    (*copy.cast(), *flag.cast()) = (read::<I>(value), c_int::from(true));
    MPI_SUCCESS
}

/// Declares the calls of `libmpi` that are told the language of a value.
macro_rules! accessors {
    ($($set:ident $get:ident),*) => {
        unsafe extern "C-unwind" {$(
            fn $set(object: c_int, keyval: c_int, value: Argument, kind: c_int) -> c_int;
            fn $get(object: c_int, keyval: c_int, value: Argument, flag: Argument, kind: c_int) -> c_int;
        )*}
    };
}

accessors! {
    MPII_Comm_set_attr MPII_Comm_get_attr, MPII_Type_set_attr MPII_Type_get_attr, MPII_Win_set_attr MPII_Win_get_attr
}

routine!(
    mpi_comm_create_keyval as MPI_COMM_CREATE_KEYVAL,
    comm_create_keyval_f08(copy, delete, keyval, extra) =
        create_keyval::<Aint>(c::MPI_Comm_create_keyval::<P>, [copy, delete, keyval, extra])
);
routine!(
    mpi_type_create_keyval as MPI_TYPE_CREATE_KEYVAL,
    type_create_keyval_f08(copy, delete, keyval, extra) =
        create_keyval::<Aint>(c::MPI_Type_create_keyval::<P>, [copy, delete, keyval, extra])
);
routine!(
    mpi_win_create_keyval as MPI_WIN_CREATE_KEYVAL,
    win_create_keyval_f08(copy, delete, keyval, extra) =
        create_keyval::<Aint>(c::MPI_Win_create_keyval::<P>, [copy, delete, keyval, extra])
);
routine!(
    mpi_keyval_create as MPI_KEYVAL_CREATE(copy, delete, keyval, extra) =
        create_keyval::<c_int>(c::MPI_Keyval_create::<P>, [copy, delete, keyval, extra])
);

routine!(
    mpi_comm_set_attr as MPI_COMM_SET_ATTR,
    comm_set_attr_f08(comm, keyval, value) =
        MPII_Comm_set_attr(read(comm), read(keyval), read(value), INTEGER)
);
routine!(
    mpi_type_set_attr as MPI_TYPE_SET_ATTR,
    type_set_attr_f08(datatype, keyval, value) =
        MPII_Type_set_attr(read(datatype), read(keyval), read(value), INTEGER)
);
routine!(
    mpi_win_set_attr as MPI_WIN_SET_ATTR,
    win_set_attr_f08(win, keyval, value) = MPII_Win_set_attr(read(win), read(keyval), read(value), INTEGER)
);
routine!(
    mpi_attr_put as MPI_ATTR_PUT(comm, keyval, value) =
        MPII_Comm_set_attr(read(comm), read(keyval), read::<c_int>(value).word(), INTEGER)
);

routine!(
    mpi_comm_get_attr as MPI_COMM_GET_ATTR,
    comm_get_attr_f08(comm, keyval, value, flag) =
        MPII_Comm_get_attr(read(comm), read(keyval), value, flag, INTEGER)
);
routine!(
    mpi_type_get_attr as MPI_TYPE_GET_ATTR,
    type_get_attr_f08(datatype, keyval, value, flag) =
        MPII_Type_get_attr(read(datatype), read(keyval), value, flag, INTEGER)
);
routine!(
    mpi_win_get_attr as MPI_WIN_GET_ATTR,
    win_get_attr_f08(win, keyval, value, flag) =
        MPII_Win_get_attr(read(win), read(keyval), value, flag, INTEGER)
);
routine!(
    mpi_attr_get as MPI_ATTR_GET(comm, keyval, value, flag) =
        MPII_Comm_get_attr(read(comm), read(keyval), Narrow::new(value).pass().cast(), flag, INTEGER)
);

routine!(
    mpi_null_copy_fn as MPI_NULL_COPY_FN(_object, _keyval, _extra_state, _value, _copy, flag) = {
        *flag.cast() = c_int::from(false);
        MPI_SUCCESS
    }
);
routine!(mpi_null_delete_fn as MPI_NULL_DELETE_FN(_object, _keyval, _value, _extra_state) = MPI_SUCCESS);
routine!(
    mpi_dup_fn as MPI_DUP_FN(_object, _keyval, _extra_state, value, copy, flag) =
        duplicate::<c_int>(value, copy, flag)
);
routine!(
    mpi_comm_dup_fn as MPI_COMM_DUP_FN(_object, _keyval, _extra_state, value, copy, flag) =
        duplicate::<Aint>(value, copy, flag)
);

names!(mpi_comm_dup_fn: mpi_type_dup_fn as MPI_TYPE_DUP_FN);
names!(mpi_comm_dup_fn: mpi_win_dup_fn as MPI_WIN_DUP_FN);
names!(mpi_null_copy_fn: mpi_comm_null_copy_fn as MPI_COMM_NULL_COPY_FN);
names!(mpi_null_copy_fn: mpi_type_null_copy_fn as MPI_TYPE_NULL_COPY_FN);
names!(mpi_null_copy_fn: mpi_win_null_copy_fn as MPI_WIN_NULL_COPY_FN);
names!(mpi_null_delete_fn: mpi_comm_null_delete_fn as MPI_COMM_NULL_DELETE_FN);
names!(mpi_null_delete_fn: mpi_type_null_delete_fn as MPI_TYPE_NULL_DELETE_FN);
names!(mpi_null_delete_fn: mpi_win_null_delete_fn as MPI_WIN_NULL_DELETE_FN);

/// In MPICH's `mpi_f08` they are procedures of a module.
macro_rules! module_procedures {
    ($($kind:literal)*) => {$(
        export!(mpi_comm_dup_fn::<false>: "__mpi_f08_callbacks_MOD_mpi_", $kind, "_dup_fn");
        export!(mpi_null_copy_fn::<false>: "__mpi_f08_callbacks_MOD_mpi_", $kind, "_null_copy_fn");
        export!(mpi_null_delete_fn::<false>: "__mpi_f08_callbacks_MOD_mpi_", $kind, "_null_delete_fn");
    )*};
}

module_procedures!("comm" "type" "win");
