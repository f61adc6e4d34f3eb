//! Ports, and the calls that connect running jobs.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use candor_engine::SELF;
use candor_transport::tcp::port::{Line, Port, PortName};
use rustix::net::{SocketType, sockopt};

use super::join_groups;
use crate::Info;
use crate::api::comm::enter_intra;
use crate::api::prelude::*;
use crate::dynamic::errand::{keep_moving, patiently};

pub(super) fn open() -> Result<Port> {
    Port::open(runtime::enter()?.engine.settings())
        .map_err(|error| Error::new(Class::Other, format_args!("cannot open a port: {error}")))
}

fn parse(name: &[u8]) -> Result<PortName> {
    let error = || {
        Error::new(
            Class::Port,
            format_args!("port_name is \"{}\", which is no port's name", name.escape_ascii()),
        )
    };
    PortName::parse(name).ok_or_else(error)
}

/// The place among this process's ports of the argument `port_name`.
unsafe fn own_port(state: &State, port_name: *const c_char) -> Result<usize> {
    let name = parse(arg::string("port_name", port_name)?)?;
    let found = state.dynamic.ports.iter().position(|port| *port.name() == name);
    found.ok_or_else(|| Error::new(Class::Port, "port_name names no port that this process has open"))
}

/// Waits for the owner of the port `name` to accept, for up to `limit`.
pub(super) fn call(name: &[u8], limit: Option<Duration>) -> Result<Line<OwnedFd>> {
    let (name, settings, start) = (parse(name)?, runtime::enter()?.engine.settings().clone(), Instant::now());
    let mut wait = patiently("the owner of a port to call MPI_Comm_accept");
    let line = name.call(&settings, &mut || match limit {
        Some(limit) if start.elapsed() > limit => Err(io::Error::other(format!(
            "nobody accepted within {limit:?}, which info's timeout or else CANDOR_CONNECT_TIMEOUT sets"
        ))),
        _ => wait(),
    });
    line.map_err(|error| Error::new(Class::Port, format_args!("cannot connect to the port: {error}")))
}

/// `MPI_Open_port`.
pub unsafe fn open_port<A: Abi>(info: A::Info, port_name: *mut c_char) -> Result<()> {
    Info::from_handle::<A>(info)?;
    let port = open()?;
    arg::write_string("port_name", port_name, A::MAX_PORT_NAME as usize, port.name().to_string().as_bytes())?;
    runtime::enter()?.dynamic.ports.push(Arc::new(port));
    Ok(())
}

/// `MPI_Close_port`. Those who are waiting to connect fail.
pub unsafe fn close_port(port_name: *const c_char) -> Result<()> {
    let mut mpi = runtime::enter()?;
    let place = own_port(&mpi, port_name)?;
    mpi.dynamic.ports.swap_remove(place);
    Ok(())
}

/// `MPI_Comm_accept`.
pub unsafe fn comm_accept<A: Abi>(
    port_name: *const c_char,
    info: A::Info,
    root: c_int,
    comm: A::Comm,
    newcomm: *mut A::Comm,
) -> Result<()> {
    let ((mpi, parent), newcomm) = (enter_intra::<A>("comm", comm)?, arg::new_handle("newcomm", newcomm)?);
    let key = join_groups::<A, _>(mpi, parent, root, || {
        Info::from_handle::<A>(info)?;
        let port =
            runtime::enter().and_then(|mpi| Ok(mpi.dynamic.ports[own_port(&mpi, port_name)?].clone()))?;
        let is_open = || {
            runtime::enter().is_ok_and(|mpi| mpi.dynamic.ports.iter().any(|open| Arc::ptr_eq(open, &port)))
        };
        port.answer(&mut || {
            if is_open() { keep_moving() } else { Err(io::Error::other("another thread closed it")) }
        })
        .map_err(|error| Error::new(Class::Port, format_args!("cannot accept on the port: {error}")))
    })?;
    newcomm.set(Handle::object(key));
    Ok(())
}

/// `MPI_Comm_connect`. As in MPICH, the key `timeout` limits the wait, in seconds.
pub unsafe fn comm_connect<A: Abi>(
    port_name: *const c_char,
    info: A::Info,
    root: c_int,
    comm: A::Comm,
    newcomm: *mut A::Comm,
) -> Result<()> {
    let ((mpi, parent), newcomm) = (enter_intra::<A>("comm", comm)?, arg::new_handle("newcomm", newcomm)?);
    let key = join_groups::<A, _>(mpi, parent, root, || {
        let usual =
            Some(runtime::enter()?.engine.settings().connect_timeout as f64).filter(|&seconds| seconds > 0.0);
        let seconds = Info::from_handle::<A>(info)?.parse("timeout").or(usual);
        call(
            arg::string("port_name", port_name)?,
            seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        )
    })?;
    newcomm.set(Handle::object(key));
    Ok(())
}

/// `MPI_Comm_join`.
pub unsafe fn comm_join<A: Abi>(fd: c_int, intercomm: *mut A::Comm) -> Result<()> {
    let intercomm = arg::new_handle("intercomm", intercomm)?;
    let socket = (fd >= 0).then(|| BorrowedFd::borrow_raw(fd));
    let Some(socket) = socket.filter(|socket| sockopt::socket_type(socket) == Ok(SocketType::STREAM)) else {
        bail!(Arg, "fd is {fd}, which is no stream socket");
    };
    intercomm.set(Handle::object(join_groups::<A, _>(runtime::enter()?, SELF, 0, || Ok(Line(socket)))?));
    Ok(())
}
