//! Info objects. All of these calls work before `MPI_Init`.

use super::prelude::*;
use crate::Info;

unsafe fn checked_key<'a, A: Abi>(key: *const c_char) -> Result<&'a [u8]> {
    ensure!(!key.is_null(), InfoKey, "key is a null pointer");
    let key = arg::string("key", key)?;
    let (length, limit) = (key.len(), A::MAX_INFO_KEY as usize);
    ensure!(
        (1..=limit).contains(&length),
        InfoKey,
        "key has {length} characters, but must have 1 to {limit}"
    );
    Ok(key)
}

/// The value of `key`. It sets `flag` to whether there is one.
unsafe fn look_up<A: Abi>(info: A::Info, key: *const c_char, flag: *mut c_int) -> Result<Option<Vec<u8>>> {
    let key = checked_key::<A>(key)?;
    let value = Info::with::<A, _>(info, |info| info.get(key).map(<[u8]>::to_vec))?;
    arg::write("flag", flag, value.is_some().into())?;
    Ok(value)
}

/// Hands `info` to the program through the output `name`.
pub(crate) unsafe fn write_info<A: Abi>(name: &str, pointer: *mut A::Info, info: Info) -> Result<()> {
    arg::out(name, pointer)?.set(info.into_handle::<A>()?);
    Ok(())
}

/// `MPI_Info_create`.
pub unsafe fn info_create<A: Abi>(info: *mut A::Info) -> Result<()> {
    write_info::<A>("info", info, Info::default())
}

/// `MPI_Info_create_env`. As in MPICH, starting MPI does not change its result.
pub unsafe fn info_create_env<A: Abi>(argc: c_int, argv: *mut *mut c_char, info: *mut A::Info) -> Result<()> {
    let argv = arg::slice("argv", argv, argc.non_negative("argc", Class::Arg)?)?;
    let words = argv.iter().map(|&word| Ok(arg::string("an element of argv", word)?.to_vec()));
    let mut environment = Info::of_process();
    environment.set_command(&words.collect::<Result<Vec<_>>>()?);
    write_info::<A>("info", info, environment)
}

/// `MPI_Info_dup`.
pub unsafe fn info_dup<A: Abi>(info: A::Info, newinfo: *mut A::Info) -> Result<()> {
    write_info::<A>("newinfo", newinfo, Info::with::<A, _>(info, |info| info.clone())?)
}

/// `MPI_Info_free`.
pub unsafe fn info_free<A: Abi>(info: *mut A::Info) -> Result<()> {
    Info::free::<A>(arg::read("info", info)?)?;
    arg::write("info", info, Handle::NULL)
}

/// `MPI_Info_set`.
pub unsafe fn info_set<A: Abi>(info: A::Info, key: *const c_char, value: *const c_char) -> Result<()> {
    let key = checked_key::<A>(key)?;
    ensure!(!value.is_null(), InfoValue, "value is a null pointer");
    let value = arg::string("value", value)?;
    let (length, limit) = (value.len(), A::MAX_INFO_VAL as usize);
    ensure!(length <= limit, InfoValue, "value has {length} characters, but MPI_MAX_INFO_VAL is {limit}");
    Info::with::<A, _>(info, |info| info.set(key, value))
}

/// `MPI_Info_delete`.
pub unsafe fn info_delete<A: Abi>(info: A::Info, key: *const c_char) -> Result<()> {
    let key = checked_key::<A>(key)?;
    let removed = Info::with::<A, _>(info, |info| info.remove(key))?;
    ensure!(removed, InfoNokey, "key is \"{}\", which info does not hold", key.escape_ascii());
    Ok(())
}

/// `MPI_Info_get`.
pub unsafe fn info_get<A: Abi>(
    info: A::Info,
    key: *const c_char,
    valuelen: c_int,
    value: *mut c_char,
    flag: *mut c_int,
) -> Result<()> {
    let capacity = valuelen.non_negative("valuelen", Class::Arg)? + 1;
    let Some(found) = look_up::<A>(info, key, flag)? else { return Ok(()) };
    arg::write_string("value", value, capacity, &found).map(drop)
}

/// `MPI_Info_get_string`.
pub unsafe fn info_get_string<A: Abi>(
    info: A::Info,
    key: *const c_char,
    buflen: *mut c_int,
    value: *mut c_char,
    flag: *mut c_int,
) -> Result<()> {
    let capacity = arg::read("buflen", buflen)?.non_negative("buflen", Class::Arg)?;
    let Some(found) = look_up::<A>(info, key, flag)? else { return Ok(()) };
    arg::write_string("value", value, capacity, &found)?;
    arg::write("buflen", buflen, Count::narrow("buflen", found.len() + 1)?)
}

/// `MPI_Info_get_valuelen`.
pub unsafe fn info_get_valuelen<A: Abi>(
    info: A::Info,
    key: *const c_char,
    valuelen: *mut c_int,
    flag: *mut c_int,
) -> Result<()> {
    let Some(found) = look_up::<A>(info, key, flag)? else { return Ok(()) };
    arg::write("valuelen", valuelen, Count::narrow("valuelen", found.len())?)
}

/// `MPI_Info_get_nkeys`.
pub unsafe fn info_get_nkeys<A: Abi>(info: A::Info, nkeys: *mut c_int) -> Result<()> {
    arg::write("nkeys", nkeys, Count::narrow("nkeys", Info::with::<A, _>(info, |info| info.iter().len())?)?)
}

/// `MPI_Info_get_nthkey`.
pub unsafe fn info_get_nthkey<A: Abi>(info: A::Info, n: c_int, key: *mut c_char) -> Result<()> {
    let index = n.non_negative("n", Class::Arg)?;
    Info::with::<A, _>(info, |info| match info.key_at(index) {
        Some(found) => arg::write_string("key", key, A::MAX_INFO_KEY as usize + 1, found).map(drop),
        None => bail!(Arg, "n is {n}, but info has {} keys", info.iter().len()),
    })?
}
