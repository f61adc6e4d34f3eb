//! The messages of PMI-1 and PMI-2, which say much the same in two spellings.
//!
//! PMI-1 has lines, `cmd=NAME key=value ...`. PMI-2 has six characters of length, then `cmd=NAME;key=value;...`,
//! where a semicolon in a value is doubled. Either starts with PMI-1's `init`, which names the version.

mod reply;
mod request;

use std::fmt::{Display, Write};
use std::str::FromStr;

use crate::Error;
pub use reply::Reply;
pub use request::{Request, Table};

/// The protocol's limits, each counting a C string's terminator.
pub const MAX_NAME: usize = 256;
pub const MAX_KEY: usize = 64;
pub const MAX_VALUE: usize = 1024;
/// The attribute in which PMI-2 gives the size of the universe.
pub const UNIVERSE_KEY: &str = "universeSize";
const MAX_MESSAGE: usize = 4096;
const LENGTH_WIDTH: usize = 6;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Version {
    #[default]
    One = 1,
    Two = 2,
}

impl Version {
    /// Makes a message out of what [`Request::spell`] or [`Reply::spell`] gave.
    pub fn frame(self, text: &str) -> String {
        match self {
            Self::One => format!("{text}\n"),
            Self::Two => format!("{:<LENGTH_WIDTH$}{text}", text.len()),
        }
    }

    /// Spells a command, whose names in the two versions are `names`.
    fn spell(self, names: [&str; 2], fields: &[(&str, &dyn Display)]) -> String {
        let mut text = format!("cmd={}", names[self as usize - 1]);
        let separator = if self == Self::One { ' ' } else { ';' };
        for (name, value) in fields {
            write!(text, "{separator}{name}={value}").expect("a string takes anything");
        }
        text.extend((self == Self::Two).then_some(separator));
        text
    }
}

/// One message, read by field name. Launchers differ in the order of fields and add their own.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub version: Version,
    pub text: &'a str,
}

impl<'a> Fields<'a> {
    pub fn find(&self, name: &str) -> Option<&'a str> {
        let mut rest = self.text;
        while !rest.is_empty() {
            let field;
            (field, rest) = self.split(rest);
            if let Some(value) = field.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')) {
                return Some(value);
            }
        }
        None
    }

    /// The first field of `text`, and the rest. Doubled semicolons stay so, since values only pass through.
    fn split(&self, text: &'a str) -> (&'a str, &'a str) {
        if self.version == Version::One {
            return text.split_once(' ').unwrap_or((text, ""));
        }
        let mut semicolons = text.match_indices(';').map(|(at, _)| at).peekable();
        let end = std::iter::from_fn(|| semicolons.next().map(|at| (at, semicolons.next_if_eq(&(at + 1)))))
            .find_map(|(at, twin)| twin.is_none().then_some(at));
        end.map_or((text, ""), |end| (&text[..end], &text[end + 1..]))
    }

    pub fn word(&self, name: &str) -> Result<&'a str, Error> {
        self.find(name).ok_or_else(|| unexpected(self.text))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<T, Error> {
        self.word(name)?.parse().map_err(|_| unexpected(self.text))
    }
}

/// The error for a message that makes no sense. It quotes only the start, and no value, which may be secret.
pub fn unexpected(text: &str) -> Error {
    Error::Unexpected(quotable(text))
}

pub fn quotable(text: &str) -> String {
    text.split("value=").next().unwrap_or_default().trim_end().chars().take(120).collect()
}

/// Checks that `text` can travel as one field of under `max` bytes.
pub fn field(text: &str, max: usize) -> Result<&str, Error> {
    if (1..max).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b';') {
        Ok(text)
    } else {
        Err(Error::Unsendable { text: text.to_owned(), limit: max - 1 })
    }
}

/// Cuts a stream of bytes into messages.
#[derive(Default)]
pub struct Stream(Vec<u8>);

impl Stream {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// The next whole message, without its frame.
    pub fn pop(&mut self, version: Version) -> Result<Option<String>, Error> {
        let (start, end) = match version {
            Version::One => match self.0.iter().position(|&byte| byte == b'\n') {
                Some(newline) => (0, newline + 1),
                None if self.0.len() > MAX_MESSAGE => return Err(self.give_up()),
                None => return Ok(None),
            },
            Version::Two => {
                let Some(digits) = self.0.get(..LENGTH_WIDTH) else { return Ok(None) };
                match String::from_utf8_lossy(digits).trim().parse() {
                    Ok(length @ ..=MAX_MESSAGE) => (LENGTH_WIDTH, LENGTH_WIDTH + length),
                    _ => return Err(self.give_up()),
                }
            }
        };
        let message = self.0.get(start..end).map(|bytes| String::from_utf8_lossy(bytes).trim_end().into());
        Ok(message.inspect(|_| drop(self.0.drain(..end))))
    }

    fn give_up(&mut self) -> Error {
        unexpected(&String::from_utf8_lossy(&std::mem::take(&mut self.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_reassembled_and_bounded() {
        for version in [Version::One, Version::Two] {
            let (mut stream, mut messages) = (Stream::default(), Vec::new());
            for byte in ["cmd=a", "cmd=bb"].map(|text| version.frame(text)).concat().bytes() {
                stream.push(&[byte]);
                messages.extend(stream.pop(version).unwrap());
            }
            assert_eq!(messages, ["cmd=a", "cmd=bb"]);
            stream.push(&[b'9'; MAX_MESSAGE + 1]);
            assert!(stream.pop(version).is_err());
        }
    }

    #[test]
    fn a_doubled_semicolon_belongs_to_its_value() {
        let fields = Fields { version: Version::Two, text: "cmd=x;jobid=;value=a;;key=b;;;key=c;" };
        let found = ["jobid", "value", "key", "other"].map(|name| fields.find(name));
        assert_eq!(found, [Some(""), Some("a;;key=b;;"), Some("c"), None]);
    }

    #[test]
    fn fields_that_would_break_a_message_are_refused() {
        for text in ["", "a b", "a\n", "a;b", "toolong"] {
            assert!(field(text, 7).is_err(), "{text:?}");
        }
    }
}
