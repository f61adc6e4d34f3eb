//! The spawning calls, whose lists of arguments end with a blank string.

use std::ffi::CString;

use crate::prelude::*;

/// Strings, and the list of them that C takes.
struct List {
    _strings: Vec<CString>,
    pointers: Vec<*mut c_char>,
}

impl List {
    fn new(strings: impl Iterator<Item = CString>) -> Self {
        let strings = Vec::from_iter(strings);
        let pointers = strings.iter().map(|string| string.as_ptr().cast_mut()).chain([null_mut()]).collect();
        Self { _strings: strings, pointers }
    }

    fn pass(&mut self) -> *mut *mut c_char {
        self.pointers.as_mut_ptr()
    }
}

/// Every `step`th string of an array, from the one at `first`.
unsafe fn strings(
    array: Argument,
    length: Length,
    first: usize,
    step: usize,
) -> impl Iterator<Item = CString> {
    (first..).step_by(step).map(move |index| stripped(array.byte_add(index * length as usize), length))
}

/// Only the root's strings mean anything, or need have an end. For a null `comm`, the call itself should fail.
unsafe fn is_root(root: Argument, comm: Argument) -> bool {
    let mut rank = 0;
    read::<c_int>(comm) != MPI_COMM_NULL
        && c::MPI_Comm_rank::<true>(read(comm), &mut rank) == MPI_SUCCESS
        && rank == read(root)
}

fn c_errcodes(errcodes: Argument) -> *mut c_int {
    if is_errcodes_ignore(errcodes) { null_mut() } else { errcodes.cast() }
}

routine!(mpi_comm_spawn as MPI_COMM_SPAWN, comm_spawn_f08(
    command, argv, maxprocs, info, root, comm, intercomm, errcodes; command_length, argv_length
) = {
    let has_arguments = is_root(root, comm) && !is_argv_null(argv);
    let arguments = has_arguments.then(|| strings(argv, argv_length, 0, 1).take_while(|it| !it.is_empty()));
    c::MPI_Comm_spawn::<P>(
        stripped(command, command_length).as_ptr(),
        List::new(arguments.into_iter().flatten()).pass(),
        read(maxprocs),
        read(info),
        read(root),
        read(comm),
        intercomm.cast(),
        c_errcodes(errcodes),
    )
});

routine!(mpi_comm_spawn_multiple as MPI_COMM_SPAWN_MULTIPLE, comm_spawn_multiple_f08(
    count, commands, argvs, maxprocs, infos, root, comm, intercomm, errcodes; command_length, argv_length
) = {
    let programs = if is_root(root, comm) { read::<c_int>(count).max(0) as usize } else { 0 };
    let mut lists = Vec::from_iter((0..programs).map(|program| {
        let arguments = (!is_argvs_null(argvs)).then(|| strings(argvs, argv_length, program, programs));
        List::new(arguments.into_iter().flatten().take_while(|it| !it.is_empty()))
    }));
    c::MPI_Comm_spawn_multiple::<P>(
        read(count),
        List::new(strings(commands, command_length, 0, 1).take(programs)).pass(),
        Vec::from_iter(lists.iter_mut().map(List::pass)).as_mut_ptr(),
        maxprocs.cast(),
        infos.cast(),
        read(root),
        read(comm),
        intercomm.cast(),
        c_errcodes(errcodes),
    )
});
