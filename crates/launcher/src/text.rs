//! Ways to put things into words.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// A number of things, as in "1 host" or "2 hosts".
pub fn count(number: u32, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// Names ascending ranks, as in "rank 3" or "ranks 0,2-5".
pub fn ranks(ranks: &[u32]) -> String {
    let runs = ranks.chunk_by(|rank, next| rank + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, runs.collect::<Vec<_>>().join(","))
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
    let clean = |line: &str| line.replace(char::is_control, " ").trim().to_owned();
    String::from_utf8_lossy(printed).lines().map(clean).filter(|line| !line.is_empty()).collect()
}
