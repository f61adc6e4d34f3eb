//! Publishing the names of ports.

use crate::Info;
use crate::api::prelude::*;
use crate::dynamic::names::Listing;

/// The listing of the argument `service_name`, and how an error quotes that.
unsafe fn listing<A: Abi>(service_name: *const c_char, info: A::Info) -> Result<(Listing, String)> {
    Info::from_handle::<A>(info)?;
    let service = arg::string("service_name", service_name)?;
    Ok((Listing::of(service)?, format!("service_name is \"{}\"", service.escape_ascii())))
}

/// `MPI_Publish_name`.
pub unsafe fn publish_name<A: Abi>(
    service_name: *const c_char,
    info: A::Info,
    port_name: *const c_char,
) -> Result<()> {
    let port = arg::string("port_name", port_name)?;
    let (length, limit) = (port.len(), A::MAX_PORT_NAME as usize);
    ensure!(length < limit, Port, "port_name has {length} characters, but MPI_MAX_PORT_NAME is {limit}");
    listing::<A>(service_name, info)?.0.publish(port)
}

/// `MPI_Unpublish_name`.
pub unsafe fn unpublish_name<A: Abi>(
    service_name: *const c_char,
    info: A::Info,
    port_name: *const c_char,
) -> Result<()> {
    let (listing, given) = listing::<A>(service_name, info)?;
    let was_listed = listing.withdraw(arg::string("port_name", port_name)?)?;
    ensure!(was_listed, Service, "{given}, which is not published for that port");
    Ok(())
}

/// `MPI_Lookup_name`.
pub unsafe fn lookup_name<A: Abi>(
    service_name: *const c_char,
    info: A::Info,
    port_name: *mut c_char,
) -> Result<()> {
    let (listing, given) = listing::<A>(service_name, info)?;
    let Some(port) = listing.look_up()? else {
        bail!(
            Name,
            "{given}, which is not published; jobs that were started apart need the same CANDOR_NAME_SCOPE"
        );
    };
    arg::write_string("port_name", port_name, A::MAX_PORT_NAME as usize, &port).map(drop)
}
