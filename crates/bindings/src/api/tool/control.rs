//! Control variables: the library's settings, which a tool can write until MPI starts.

use std::ffi::OsString;
use std::ptr::null_mut;
use std::sync::LazyLock;

use candor_datatype::Predefined;
use candor_settings::{Description, Settings, Shape, Sources};

use super::*;

/// The room that a tool gives the value of a setting that is text.
const TEXT_BYTES: usize = 256;

pub(super) static VARIABLES: LazyLock<Vec<Description>> = LazyLock::new(Settings::describe);
static WRITTEN: Mutex<Vec<(OsString, OsString)>> = Mutex::new(Vec::new());

/// What tools have written, as variables that come after those of the environment.
pub(crate) fn written_settings() -> Vec<(OsString, OsString)> {
    lock(&WRITTEN).clone()
}

pub(super) fn choices(index: usize) -> Option<(&'static str, &'static [&'static str])> {
    match &VARIABLES[index] {
        Description { name, shape: Shape::Choice(words), .. } => Some((name, words)),
        _ => None,
    }
}

fn element(shape: &Shape) -> Predefined {
    match shape {
        Shape::Number { most } if c_int::try_from(*most).is_err() => Predefined::UnsignedLongLong,
        Shape::Number { .. } | Shape::Choice(_) => Predefined::Int,
        Shape::Text => Predefined::Char,
    }
}

/// A handle is just the variable's index, since it is bound to nothing.
fn variable(handle: ToolHandle) -> Result<(usize, &'static Description)> {
    check_started()?;
    let index = Tag::Control.number(handle)? as usize;
    Ok((index, VARIABLES.get(index).ok_or_else(|| Tag::Control.invalid())?))
}

/// `MPI_T_cvar_get_num`.
pub unsafe fn t_cvar_get_num(num_cvar: *mut c_int) -> Result<()> {
    give_count(num_cvar, VARIABLES.len())
}

/// `MPI_T_cvar_get_index`.
pub unsafe fn t_cvar_get_index(name: *const c_char, cvar_index: *mut c_int) -> Result<()> {
    give_index(cvar_index, name, VARIABLES.iter().map(|variable| Some(variable.name)))
}

/// `MPI_T_cvar_get_info`.
pub unsafe fn t_cvar_get_info<A: Abi>(
    cvar_index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    verbosity: *mut c_int,
    datatype: *mut A::Datatype,
    enumtype: *mut ToolHandle,
    desc: *mut c_char,
    desc_len: *mut c_int,
    bind: *mut c_int,
    scope: *mut c_int,
) -> Result<()> {
    let Description { name: own_name, meaning, expected, shape, .. } = item(&VARIABLES, cvar_index)?;
    offer(verbosity, A::T_VERBOSITY_TUNER_BASIC);
    offer(datatype, Handle::predefined(element(shape)));
    offer(
        enumtype,
        choices(cvar_index as usize).map_or(null_mut(), |_| Tag::Enumeration.handle(cvar_index as u32)),
    );
    offer(bind, A::T_BIND_NO_OBJECT);
    offer(scope, A::T_SCOPE_ALL_EQ);
    offer_string(name, name_len, own_name)?;
    offer_string(desc, desc_len, &format!("{meaning} It is {expected}."))
}

/// `MPI_T_cvar_handle_alloc`.
pub unsafe fn t_cvar_handle_alloc(
    cvar_index: c_int,
    _obj_handle: *mut c_void,
    handle: *mut ToolHandle,
    count: *mut c_int,
) -> Result<()> {
    let is_text = matches!(item(&VARIABLES, cvar_index)?.shape, Shape::Text);
    arg::write("count", count, if is_text { TEXT_BYTES as c_int } else { 1 })?;
    arg::write("handle", handle, Tag::Control.handle(cvar_index as u32))
}

/// `MPI_T_cvar_handle_free`.
pub unsafe fn t_cvar_handle_free(handle: *mut ToolHandle) -> Result<()> {
    variable(arg::read("handle", handle)?)?;
    arg::write("handle", handle, null_mut())
}

/// `MPI_T_cvar_read`.
pub unsafe fn t_cvar_read(handle: ToolHandle, buf: *mut c_void) -> Result<()> {
    let (index, Description { shape, .. }) = variable(handle)?;
    let settings = match runtime::enter() {
        Ok(mpi) => mpi.engine.settings().clone(),
        Err(_) => Sources::new(std::env::vars_os().chain(written_settings()))
            .settings()
            .map_err(|error| Error::new(Class::ToolInvalid, error))?,
    };
    let text = &settings.values()[index];
    match (shape.number(text), element(shape)) {
        (Some(number), Predefined::Int) => arg::write("buf", buf.cast(), number as c_int),
        (Some(number), _) => arg::write("buf", buf.cast(), number as u64),
        (None, _) => arg::write_string("buf", buf.cast(), TEXT_BYTES, text.as_bytes()).map(drop),
    }
}

/// `MPI_T_cvar_write`.
pub unsafe fn t_cvar_write(handle: ToolHandle, buf: *const c_void) -> Result<()> {
    let (_, Description { name, shape, .. }) = variable(handle)?;
    // Rings, slots and the peers' view of them are shaped by the settings.
    ensure!(runtime::world_rank().is_none(), ToolCvarSetNever, "MPI has started");
    let text: String = match (shape, element(shape)) {
        (Shape::Text, _) => String::from_utf8_lossy(arg::string("buf", buf.cast())?).into(),
        (Shape::Choice(words), _) => match words.get(arg::read::<c_int>("buf", buf.cast())? as usize) {
            Some(word) => (*word).into(),
            None => bail!(ToolInvalid, "the value is none of the enumeration's"),
        },
        (_, Predefined::Int) => arg::read::<c_int>("buf", buf.cast())?.to_string(),
        (_, _) => arg::read::<u64>("buf", buf.cast())?.to_string(),
    };
    let only_this = |wanted| (wanted == *name).then(|| text.clone().into());
    Settings::read(only_this).map_err(|error| Error::new(Class::ToolInvalid, error))?;
    let mut written = lock(&WRITTEN);
    written.retain(|(earlier, _)| earlier != name);
    written.push((name.into(), text.into()));
    Ok(())
}
