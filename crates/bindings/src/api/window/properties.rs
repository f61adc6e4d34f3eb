//! A window's group, memory, attributes, hints, name and error handler.

use std::ptr::{from_mut, with_exposed_provenance_mut};

use super::{found, member, with_window};
use crate::api::comm::comm_group;
use crate::api::info::write_info;
use crate::api::prelude::*;
use crate::{Attributes, ErrorHandler, Info};

pub(super) const NONCONTIGUOUS: &str = "alloc_shared_noncontig";

struct Hint {
    key: &'static str,
    default: Option<&'static str>,
    is_valid: fn(&str) -> bool,
    /// Whether it counts only when the window is made.
    shapes_memory: bool,
}

const fn hint(key: &'static str, default: Option<&'static str>, is_valid: fn(&str) -> bool) -> Hint {
    Hint { key, default, is_valid, shapes_memory: false }
}

fn is_flag(value: &str) -> bool {
    value.parse::<bool>().is_ok()
}

fn is_list_of(value: &str, items: &[&str]) -> bool {
    value.split(',').all(|item| items.contains(&item.trim()))
}

/// The standard's hints. All but those that shape memory are promises, which are kept only to be reported.
const HINTS: [Hint; 9] = [
    hint("no_locks", Some("false"), is_flag),
    hint("accumulate_ordering", Some("rar,raw,war,waw"), |value| {
        value == "none" || is_list_of(value, &["rar", "raw", "war", "waw"])
    }),
    hint("accumulate_ops", Some("same_op_no_op"), |value| matches!(value, "same_op" | "same_op_no_op")),
    hint("mpi_accumulate_granularity", Some("0"), |value| value.parse::<usize>().is_ok()),
    hint("same_size", Some("false"), is_flag),
    hint("same_disp_unit", Some("false"), is_flag),
    hint("mpi_assert_memory_alloc_kinds", None, |value| {
        value.split(',').all(|kind| matches!(kind.split(':').next(), Some("mpi" | "system")))
    }),
    Hint { shapes_memory: true, ..hint(NONCONTIGUOUS, Some("false"), is_flag) },
    Hint {
        shapes_memory: true,
        ..hint("mpi_minimum_memory_alignment", None, |value| value.parse().is_ok_and(usize::is_power_of_two))
    },
];

/// Adds to `hints` those of `info` that mean something.
pub(super) fn take_hints(hints: &mut Info, info: &Info, is_new: bool) {
    for Hint { key, is_valid, .. } in HINTS.iter().filter(|hint| is_new || !hint.shapes_memory) {
        if let Some(value) = info.parse::<String>(key).filter(|value| is_valid(value)) {
            hints.set(key, value);
        }
    }
}

/// `MPI_Win_set_info`.
pub fn win_set_info<A: Abi>(win: A::Win, info: A::Info) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        take_hints(&mut mpi.windows[key].hints, &Info::from_handle::<A>(info)?, false);
        Ok(())
    })
}

/// `MPI_Win_get_info`.
pub unsafe fn win_get_info<A: Abi>(win: A::Win, info_used: *mut A::Info) -> Result<()> {
    with_window::<A, _>(win, |mpi, key| {
        let mut info = Info::default();
        for Hint { key: name, default, .. } in &HINTS {
            if let Some(value) = mpi.windows[key].hints.get(name).or(default.map(str::as_bytes)) {
                info.set(name, value);
            }
        }
        info.set("mpi_memory_alloc_kinds", "mpi,system");
        write_info::<A>("info_used", info_used, info)
    })
}

/// `MPI_Win_get_group`.
pub unsafe fn win_get_group<A: Abi>(win: A::Win, group: *mut A::Group) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let comm = found(&mut mpi, key).comm();
        drop(mpi);
        comm_group::<A>(Handle::object(comm), group)
    })
}

/// `MPI_Win_shared_query`. Memory that this process cannot load from and store to has no size.
pub unsafe fn win_shared_query<A: Abi, C: Count>(
    win: A::Win,
    rank: c_int,
    size: *mut Aint,
    disp_unit: *mut C,
    baseptr: *mut c_void,
) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let is_dynamic = mpi.windows[key].attributes.flavor == A::WIN_FLAVOR_DYNAMIC;
        ensure!(!is_dynamic, RmaFlavor, "the window is dynamic, and has no memory to share");
        let window = found(&mut mpi, key);
        let rank = member::<A>("rank", rank, window)?.unwrap_or_else(|| window.first_with_memory());
        let neighbour = window.neighbour(rank);
        let (base, len, unit) =
            neighbour.map_or((None, 0, 1), |it| (it.memory.address(), it.memory.len(), it.unit));
        arg::write("size", size, len as Aint)?;
        arg::write("disp_unit", disp_unit, C::narrow("disp_unit", unit)?)?;
        arg::write("baseptr", baseptr.cast(), base.unwrap_or_default())
    })
}

/// `MPI_Win_get_attr`.
pub unsafe fn win_get_attr<A: Abi>(
    win: A::Win,
    win_keyval: c_int,
    attribute_val: *mut c_void,
    flag: *mut c_int,
) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        let (out, flag) = (arg::out("attribute_val", attribute_val.cast())?, arg::out("flag", flag)?);
        let values = &mut *mpi.windows[key].attributes;
        let predefined: [(c_int, *mut c_void); _] = [
            (A::WIN_BASE, with_exposed_provenance_mut(values.base)),
            (A::WIN_SIZE, from_mut(&mut values.size).cast()),
            (A::WIN_DISP_UNIT, from_mut(&mut values.unit).cast()),
            (A::WIN_CREATE_FLAVOR, from_mut(&mut values.flavor).cast()),
            (A::WIN_MODEL, from_mut(&mut values.model).cast()),
        ];
        drop(mpi);
        let value = match predefined.into_iter().find(|(keyval, _)| *keyval == win_keyval) {
            Some((_, value)) => Some(value),
            None => Attributes::<A, _>::of(win).get(win_keyval)?,
        };
        flag.set(value.inspect(|&value| out.set(value)).is_some().into());
        Ok(())
    })
}

/// `MPI_Win_set_attr`.
pub fn win_set_attr<A: Abi>(win: A::Win, win_keyval: c_int, attribute_val: *mut c_void) -> Result<()> {
    with_window::<A, _>(win, |mpi, _| {
        drop(mpi);
        Attributes::<A, _>::of(win).set(win_keyval, attribute_val)
    })
}

/// `MPI_Win_delete_attr`.
pub fn win_delete_attr<A: Abi>(win: A::Win, win_keyval: c_int) -> Result<()> {
    with_window::<A, _>(win, |mpi, _| {
        drop(mpi);
        Attributes::<A, _>::of(win).delete(win_keyval)
    })
}

/// `MPI_Win_set_name`. Trailing spaces are no part of a name.
pub unsafe fn win_set_name<A: Abi>(win: A::Win, win_name: *const c_char) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        mpi.windows[key].name = arg::string("win_name", win_name)?.trim_ascii_end().to_vec();
        Ok(())
    })
}

/// `MPI_Win_get_name`.
pub unsafe fn win_get_name<A: Abi>(win: A::Win, win_name: *mut c_char, resultlen: *mut c_int) -> Result<()> {
    let write = |name: &[u8]| {
        let length = arg::write_string("win_name", win_name, A::MAX_OBJECT_NAME as usize, name)?;
        arg::write("resultlen", resultlen, length)
    };
    if win == Handle::NULL {
        return write(PredefinedWin::NULL_NAME.as_bytes());
    }
    with_window::<A, _>(win, |mpi, key| write(&mpi.windows[key].name))
}

/// `MPI_Win_set_errhandler`.
pub fn win_set_errhandler<A: Abi>(win: A::Win, errhandler: A::Errhandler) -> Result<()> {
    with_window::<A, _>(win, |mut mpi, key| {
        mpi.windows[key].error_handler = ErrorHandler::from_handle::<A, A::Win>(errhandler)?;
        Ok(())
    })
}

/// `MPI_Win_get_errhandler`.
pub unsafe fn win_get_errhandler<A: Abi>(win: A::Win, errhandler: *mut A::Errhandler) -> Result<()> {
    with_window::<A, _>(win, |mpi, key| {
        arg::out("errhandler", errhandler)?.set(mpi.windows[key].error_handler.new_handle::<A>());
        Ok(())
    })
}

/// `MPI_Win_call_errhandler`, which succeeds if the handler returns.
pub fn win_call_errhandler<A: Abi>(win: A::Win, errorcode: c_int) -> Result<()> {
    let handler = with_window::<A, _>(win, |mpi, key| Ok(mpi.windows[key].error_handler.clone()))?;
    let error = Error::with_code(errorcode, format_args!("the program raised errorcode {errorcode}"));
    handler.call::<A, _>(error, "MPI_Win_call_errhandler", win);
    Ok(())
}
