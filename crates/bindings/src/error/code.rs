//! Error codes, and the classes and texts behind them.
//!
//! A code that the library makes is a serial number over the number of its class, and never exceeds
//! `MPI_ERR_LASTCODE`. The classes and codes that the program adds lie above that.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::sync::Mutex;

use crate::abi::Abi;
use crate::{Class, Error, Result, bail, ensure, lock};

const CLASS_BITS: u32 = 7;
const CLASS_MASK: c_int = (1 << CLASS_BITS) - 1;
/// Keeps codes clear of the classes of any ABI.
const FIRST_SERIAL: c_int = 16;
/// How many codes keep their message. An older one still has its class.
const REMEMBERED: usize = 100;

/// The latest codes and their messages, newest first.
static RECENT: Mutex<VecDeque<(c_int, String)>> = Mutex::new(VecDeque::new());
static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());
/// How many codes each class of the program's has. It is locked after [`ADDED`].
static CLASSES: Mutex<BTreeMap<c_int, usize>> = Mutex::new(BTreeMap::new());

/// A code of the program's. It is a class if `class` is its own number.
struct Added {
    class: c_int,
    text: Option<Vec<u8>>,
}

/// A new code of `class`, whose text is `message`.
pub(super) fn remember<A: Abi>(class: Class, message: String) -> c_int {
    let class = A::class_number(class);
    if class > CLASS_MASK {
        return class;
    }
    let mut recent = lock(&RECENT);
    let next = recent.front().map(|(code, _)| (code >> CLASS_BITS) + 1);
    let serial = next.filter(|&serial| serial < A::ERR_LASTCODE >> CLASS_BITS).unwrap_or(FIRST_SERIAL);
    let code = serial << CLASS_BITS | class;
    recent.truncate(REMEMBERED - 1);
    recent.push_front((code, message));
    code
}

fn predefined_class<A: Abi>(code: c_int) -> Option<Class> {
    let made = (FIRST_SERIAL << CLASS_BITS..A::ERR_LASTCODE).contains(&code);
    let number = if made { code & CLASS_MASK } else { code };
    Class::ALL.iter().copied().find(|&class| A::class_number(class) == number)
}

/// The class of `code`, unless there is no such code.
pub(crate) fn class_of<A: Abi>(code: c_int) -> Option<c_int> {
    if code == A::SUCCESS || code == A::ERR_LASTCODE {
        return Some(code);
    }
    predefined_class::<A>(code).map(A::class_number).or_else(|| Some(lock(&ADDED).get(&code)?.class))
}

/// The text of `code`, unless there is no such code.
pub(crate) fn text<A: Abi>(code: c_int) -> Option<Vec<u8>> {
    if let Some((_, message)) = lock(&RECENT).iter().find(|(recent, _)| *recent == code) {
        return Some(message.clone().into());
    }
    match predefined_class::<A>(code) {
        Some(class) => Some(format!("{}: {}", class.name(), class.meaning()).into()),
        None if code == A::SUCCESS => Some("MPI_SUCCESS: no error".into()),
        None if code == A::ERR_LASTCODE => Some("MPI_ERR_LASTCODE: the last predefined code".into()),
        None => Some(lock(&ADDED).get(&code)?.text.clone().unwrap_or_default()),
    }
}

/// The value of the attribute `MPI_LASTUSEDCODE`: the largest class.
pub(crate) fn last_used_code<A: Abi>() -> c_int {
    lock(&CLASSES).last_key_value().map_or(A::ERR_LASTCODE, |(class, _)| *class)
}

/// Adds a code to `class`, or a class if there is none.
pub(crate) fn add<A: Abi>(class: Option<c_int>) -> Result<c_int> {
    if let Some(class) = class {
        ensure!(class_of::<A>(class) == Some(class), Arg, "errorclass is {class}, which is no error class");
    }
    let mut added = lock(&ADDED);
    let last = added.last_key_value().map_or(A::ERR_LASTCODE, |(code, _)| *code);
    let code = last.checked_add(1).ok_or_else(|| Error::too_many("error codes"))?;
    added.insert(code, Added { class: class.unwrap_or(code), text: None });
    match class {
        Some(class) => _ = lock(&CLASSES).entry(class).and_modify(|codes| *codes += 1),
        None => _ = lock(&CLASSES).insert(code, 0),
    }
    Ok(code)
}

/// Removes a class or a code of the program's, once nothing depends on it.
pub(crate) fn remove(code: c_int, is_class: bool) -> Result<()> {
    let noun = if is_class { "class" } else { "code" };
    let mut added = lock(&ADDED);
    let Some(entry) = added.get(&code).filter(|entry| (entry.class == code) == is_class) else {
        bail!(Arg, "error{noun} is {code}, which is no {noun} that the program added");
    };
    ensure!(entry.text.is_none(), Other, "error{noun} is {code}, whose string must be removed first");
    let mut classes = lock(&CLASSES);
    if is_class {
        ensure!(classes[&code] == 0, Other, "errorclass is {code}, whose codes must be removed first");
        classes.remove(&code);
    } else {
        classes.entry(entry.class).and_modify(|codes| *codes -= 1);
    }
    added.remove(&code);
    Ok(())
}

/// Gives a code of the program's a text, or none, and returns the one it had.
pub(crate) fn replace_text(code: c_int, text: Option<Vec<u8>>) -> Result<Option<Vec<u8>>> {
    match lock(&ADDED).get_mut(&code) {
        Some(entry) => Ok(std::mem::replace(&mut entry.text, text)),
        None => bail!(Arg, "errorcode is {code}, which is no class or code that the program added"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::{Constants, Mpich};

    #[test]
    fn an_old_code_loses_its_message_and_keeps_its_class() {
        let code = remember::<Mpich>(Class::Tag, "the message".into());
        assert_eq!(text::<Mpich>(code).unwrap(), b"the message");
        for _ in 0..REMEMBERED {
            remember::<Mpich>(Class::Rank, "another".into());
        }
        assert_eq!(text::<Mpich>(code).unwrap(), b"MPI_ERR_TAG: invalid tag");
        assert_eq!(class_of::<Mpich>(code), Some(Mpich::class_number(Class::Tag)));
    }
}
