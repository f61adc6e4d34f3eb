//! Starting jobs. The root opens a port and runs `mpiexec`; the new job connects to that port in `MPI_Init`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use candor_engine::WORLD;

use super::connect::{call, open};
use super::join_groups;
use crate::Info;
use crate::api::comm::enter_intra;
use crate::api::comm::link::{Side, length};
use crate::api::prelude::*;
use crate::dynamic::children::Child;
use crate::dynamic::command::{Program, launcher, take_parents_port};
use crate::dynamic::errand::patiently;

/// One program's arguments, whose names are given. `argv` may be `MPI_ARGV_NULL`.
unsafe fn program<A: Abi>(
    (command_name, command): (&str, *const c_char),
    argv: *mut *mut c_char,
    (maxprocs_name, maxprocs): (&str, c_int),
    info: A::Info,
) -> Result<Program> {
    ensure!(maxprocs > 0, Arg, "{maxprocs_name} is {maxprocs}, but must be positive");
    let mut words = vec![OsStr::from_bytes(arg::string(command_name, command)?).into()];
    while !argv.is_null()
        && let Ok(word) = arg::string("argv", *argv.add(words.len() - 1))
    {
        words.push(OsStr::from_bytes(word).into());
    }
    Ok(Program { words, count: maxprocs as usize, info: Info::from_handle::<A>(info)? })
}

/// Starts all the processes or none. Only the root calls `programs`.
unsafe fn spawn<A: Abi>(
    programs: impl FnOnce() -> Result<Vec<Program>>,
    root: c_int,
    comm: A::Comm,
    intercomm: *mut A::Comm,
    array_of_errcodes: *mut c_int,
) -> Result<()> {
    let ((mpi, parent), intercomm) =
        (enter_intra::<A>("comm", comm)?, arg::new_handle("intercomm", intercomm)?);
    let side = Side::new(&mpi, parent, ("root", Class::Root), root)?;
    let own_size = mpi.engine.comm(WORLD).expect("it is never freed").size() as usize;
    drop(mpi);
    let programs = side.is_leader.then(programs);
    let count = |programs: Vec<_>| programs.iter().map(|program: &Program| program.count).sum::<usize>();
    let total =
        length(&side.tell::<A>(programs.clone().map(|programs| Ok(count(programs?).to_le_bytes().into())))?);

    let mut child = None;
    let made = join_groups::<A, _>(runtime::enter()?, parent, root, || {
        let (programs, port) = (programs.expect("this is the root")?, open()?);
        let mut wait = patiently("the processes that it spawned to call MPI_Init");
        let line = Child::start(launcher(&programs, port.name(), own_size)?).and_then(|started| {
            let child = child.insert(started);
            port.answer(&mut || child.check_alive().and_then(|()| wait()))
        });
        let name = &programs[0].words[0];
        line.map_err(|error| {
            Error::new(Class::Spawn, format_args!("cannot start the processes of {name:?}: {error}"))
        })
    });
    if !array_of_errcodes.is_null() {
        let code = if made.is_ok() { A::SUCCESS } else { A::class_number(Class::Spawn) };
        arg::slice_mut("array_of_errcodes", array_of_errcodes, total)?.fill(code);
    }
    let key = made?;
    if let Some(child) = child {
        child.connect(runtime::enter()?.engine.comm(key).expect("it was just made").remote().clone());
    }
    intercomm.set(Handle::object(key));
    Ok(())
}

/// Connects a job that is starting to the group that spawned it, if one did.
pub(crate) fn meet_parents<A: Abi>() -> Result<()> {
    let Some(port) = take_parents_port() else { return Ok(()) };
    let key = join_groups::<A, _>(runtime::enter()?, WORLD, 0, || call(port.as_bytes(), None))?;
    let mut mpi = runtime::enter()?;
    mpi.dynamic.parent = Some(key);
    mpi.comms[key].labels.get_or_insert_default().name = Some(b"MPI_COMM_PARENT".into());
    Ok(())
}

/// `MPI_Comm_get_parent`.
pub unsafe fn comm_get_parent<A: Abi>(parent: *mut A::Comm) -> Result<()> {
    arg::write("parent", parent, runtime::enter()?.dynamic.parent.map_or(Handle::NULL, Handle::object))
}

/// `MPI_Comm_spawn`.
pub unsafe fn comm_spawn<A: Abi>(
    command: *const c_char,
    argv: *mut *mut c_char,
    maxprocs: c_int,
    info: A::Info,
    root: c_int,
    comm: A::Comm,
    intercomm: *mut A::Comm,
    array_of_errcodes: *mut c_int,
) -> Result<()> {
    let programs = || Ok(vec![program::<A>(("command", command), argv, ("maxprocs", maxprocs), info)?]);
    spawn::<A>(programs, root, comm, intercomm, array_of_errcodes)
}

/// `MPI_Comm_spawn_multiple`.
pub unsafe fn comm_spawn_multiple<A: Abi>(
    count: c_int,
    array_of_commands: *mut *mut c_char,
    array_of_argv: *mut *mut *mut c_char,
    array_of_maxprocs: *const c_int,
    array_of_info: *const A::Info,
    root: c_int,
    comm: A::Comm,
    intercomm: *mut A::Comm,
    array_of_errcodes: *mut c_int,
) -> Result<()> {
    let programs = || {
        ensure!(count > 0, Count, "count is {count}, but must be positive");
        let count = count as usize;
        let commands = arg::slice("array_of_commands", array_of_commands, count)?;
        let counts = arg::slice("array_of_maxprocs", array_of_maxprocs, count)?;
        let infos = arg::slice("array_of_info", array_of_info, count)?;
        let each = |index: usize| {
            let argv = if array_of_argv.is_null() { std::ptr::null_mut() } else { *array_of_argv.add(index) };
            let [command, maxprocs] =
                ["commands", "maxprocs"].map(|name| format!("array_of_{name}[{index}]"));
            program::<A>((&command, commands[index]), argv, (&maxprocs, counts[index]), infos[index])
        };
        (0..count).map(each).collect()
    };
    spawn::<A>(programs, root, comm, intercomm, array_of_errcodes)
}
