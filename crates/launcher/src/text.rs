//! Ways to put things into words.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

pub use candor_diagnose::text::count;
use candor_diagnose::text::{plain, runs};

/// Names ascending ranks, as in "rank 3" or "ranks 0,2-5", however many there are.
pub fn ranks(ranks: &[u32]) -> String {
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, runs(ranks).collect::<Vec<_>>().join(","))
}

/// `word` as a shell takes it, whether a Bourne shell or a C shell. A plain word stays as it is.
pub fn quote(word: &OsStr) -> OsString {
    let bytes = word.as_bytes();
    if !bytes.is_empty()
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+=:,@".contains(byte))
    {
        return word.into();
    }
    let mut quoted = vec![b'\''];
    for &byte in bytes {
        match byte {
            b'\'' | b'!' | b'\\' => quoted.extend([b'\'', b'\\', byte, b'\'']),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'\'');
    OsString::from_vec(quoted)
}

/// A command as the user would type it.
pub fn command<'a>(program: &'a OsStr, arguments: impl IntoIterator<Item = &'a OsStr>) -> String {
    let words: Vec<_> = std::iter::once(program).chain(arguments).map(quote).collect();
    words.join(" ".as_ref()).to_string_lossy().into_owned()
}

/// The lines that another program printed, without the characters that would act on a terminal.
pub fn lines(printed: &[u8]) -> Vec<String> {
    let clean = |line: &str| plain(line).trim().to_owned();
    String::from_utf8_lossy(printed).lines().map(clean).filter(|line| !line.is_empty()).collect()
}
