//! A tool's registrations for events, and their callbacks.

use super::journal::{Callback, REGISTRATIONS, Registration};
use super::*;

/// The place of a level of safety among all, the least first.
fn safety_level<A: Abi>(cb_safety: c_int) -> Result<usize> {
    let levels = [
        A::T_CB_REQUIRE_NONE,
        A::T_CB_REQUIRE_MPI_RESTRICTED,
        A::T_CB_REQUIRE_THREAD_SAFE,
        A::T_CB_REQUIRE_ASYNC_SIGNAL_SAFE,
    ];
    let level = levels.into_iter().position(|level| level == cb_safety);
    level.ok_or_else(|| Error::new(Class::ToolInvalid, "cb_safety is no level of safety"))
}

/// `MPI_T_event_handle_alloc`.
pub unsafe fn t_event_handle_alloc<A: Abi>(
    event_index: c_int,
    _obj_handle: *mut c_void,
    info: A::Info,
    event_registration: *mut ToolHandle,
) -> Result<()> {
    item(event::TYPES, event_index)?;
    Info::from_handle::<A>(info)?;
    let place = arg::out("event_registration", event_registration)?;
    place.set(REGISTRATIONS.insert(Registration::new(event_index as usize, A::T_CB_REQUIRE_NONE))?);
    if let Ok(mut mpi) = runtime::enter() {
        attach(&mut mpi);
    }
    Ok(())
}

/// `MPI_T_event_handle_free`. Events that are still waiting are handed over first.
pub unsafe fn t_event_handle_free<A: Abi>(
    event_registration: ToolHandle,
    user_data: *mut c_void,
    free_cb_function: EventFreeFunction,
) -> Result<()> {
    journal::deliver();
    let registration = REGISTRATIONS.remove(event_registration)?;
    if let Some(function) = free_cb_function {
        let addresses = [event_registration, user_data].map(<*mut c_void>::expose_provenance);
        *lock(&registration.farewell.0) = Some(Box::new(move || {
            let [handle, user_data] = addresses.map(std::ptr::with_exposed_provenance_mut);
            function(handle, A::T_CB_REQUIRE_NONE, user_data);
        }));
    }
    Ok(())
}

/// `MPI_T_event_register_callback`. A null function removes the callback of that level.
pub fn t_event_register_callback<A: Abi>(
    event_registration: ToolHandle,
    cb_safety: c_int,
    info: A::Info,
    user_data: *mut c_void,
    event_cb_function: EventFunction,
) -> Result<()> {
    t_event_callback_set_info::<A>(event_registration, cb_safety, info)?;
    let (level, user_data) = (safety_level::<A>(cb_safety)?, user_data.expose_provenance());
    let callback = event_cb_function.map(|_| Callback { function: event_cb_function, user_data });
    REGISTRATIONS.with(event_registration, |registration| registration.callbacks[level] = callback)
}

/// `MPI_T_event_set_dropped_handler`.
pub fn t_event_set_dropped_handler(
    event_registration: ToolHandle,
    dropped_cb_function: DroppedFunction,
) -> Result<()> {
    REGISTRATIONS.with(event_registration, |registration| registration.on_dropped = dropped_cb_function)
}

/// `MPI_T_event_handle_set_info`. No hint has a meaning.
pub fn t_event_handle_set_info<A: Abi>(event_registration: ToolHandle, info: A::Info) -> Result<()> {
    REGISTRATIONS.with(event_registration, |_| ())?;
    Info::from_handle::<A>(info).map(drop)
}

/// `MPI_T_event_handle_get_info`.
pub unsafe fn t_event_handle_get_info<A: Abi>(
    event_registration: ToolHandle,
    info_used: *mut A::Info,
) -> Result<()> {
    REGISTRATIONS.with(event_registration, |_| ())?;
    offer_no_hints::<A>(info_used)
}

/// `MPI_T_event_callback_set_info`.
pub fn t_event_callback_set_info<A: Abi>(
    event_registration: ToolHandle,
    cb_safety: c_int,
    info: A::Info,
) -> Result<()> {
    t_event_handle_set_info::<A>(event_registration, info)?;
    safety_level::<A>(cb_safety).map(drop)
}

/// `MPI_T_event_callback_get_info`.
pub unsafe fn t_event_callback_get_info<A: Abi>(
    event_registration: ToolHandle,
    cb_safety: c_int,
    info_used: *mut A::Info,
) -> Result<()> {
    t_event_callback_set_info::<A>(event_registration, cb_safety, Handle::NULL)?;
    t_event_handle_get_info::<A>(event_registration, info_used)
}
