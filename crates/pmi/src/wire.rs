//! The lines of PMI-1: `cmd=NAME key=value ...`, ended by a newline.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// The protocol's limits, each counting a C string's terminator.
pub const MAX_NAME: usize = 256;
pub const MAX_KEY: usize = 64;
pub const MAX_VALUE: usize = 1024;
const MAX_LINE: usize = 4096;

/// What a rank asks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request<'a> {
    Init { version: u32 },
    Maxes,
    Appnum,
    UniverseSize,
    JobName,
    Put { job: &'a str, key: &'a str, value: &'a str },
    Barrier,
    Get { job: &'a str, key: &'a str },
    Abort { code: i32 },
    Finalize,
}

/// What the launcher answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply<'a> {
    Init { accepted: bool },
    Maxes,
    Appnum(i64),
    UniverseSize(i64),
    JobName(&'a str),
    Put { stored: bool },
    Barrier,
    Get(Option<&'a str>),
    Finalize,
}

impl<'a> Request<'a> {
    pub fn parse(line: &'a str) -> Result<Self, Error> {
        let fields = Fields(line);
        Ok(match fields.text("cmd")? {
            "init" => Self::Init { version: fields.number("pmi_version")? },
            "get_maxes" => Self::Maxes,
            "get_appnum" => Self::Appnum,
            "get_universe_size" => Self::UniverseSize,
            "get_my_kvsname" => Self::JobName,
            "put" => Self::Put {
                job: fields.text("kvsname")?,
                key: fields.text("key")?,
                value: fields.text("value")?,
            },
            "barrier_in" => Self::Barrier,
            "get" => Self::Get { job: fields.text("kvsname")?, key: fields.text("key")? },
            "abort" => Self::Abort { code: fields.number("exitcode")? },
            "finalize" => Self::Finalize,
            _ => return Err(fields.unexpected()),
        })
    }
}

impl fmt::Display for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Init { version } => writeln!(f, "cmd=init pmi_version={version} pmi_subversion=1"),
            Self::Maxes => writeln!(f, "cmd=get_maxes"),
            Self::Appnum => writeln!(f, "cmd=get_appnum"),
            Self::UniverseSize => writeln!(f, "cmd=get_universe_size"),
            Self::JobName => writeln!(f, "cmd=get_my_kvsname"),
            Self::Put { job, key, value } => writeln!(f, "cmd=put kvsname={job} key={key} value={value}"),
            Self::Barrier => writeln!(f, "cmd=barrier_in"),
            Self::Get { job, key } => writeln!(f, "cmd=get kvsname={job} key={key}"),
            Self::Abort { code } => writeln!(f, "cmd=abort exitcode={code}"),
            Self::Finalize => writeln!(f, "cmd=finalize"),
        }
    }
}

impl<'a> Reply<'a> {
    pub fn parse(line: &'a str) -> Result<Self, Error> {
        let fields = Fields(line);
        let succeeded = fields.find("rc").is_none_or(|code| code == "0");
        Ok(match fields.text("cmd")? {
            "response_to_init" => Self::Init { accepted: succeeded },
            "maxes" => Self::Maxes,
            "appnum" => Self::Appnum(fields.number("appnum")?),
            "universe_size" => Self::UniverseSize(fields.number("size")?),
            "my_kvsname" => Self::JobName(fields.text("kvsname")?),
            "put_result" => Self::Put { stored: succeeded },
            "barrier_out" if succeeded => Self::Barrier,
            "get_result" => Self::Get(fields.find("value").filter(|_| succeeded)),
            "finalize_ack" => Self::Finalize,
            _ => return Err(fields.unexpected()),
        })
    }
}

impl fmt::Display for Reply<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let code = |succeeded: &bool| if *succeeded { 0 } else { -1 };
        match self {
            Self::Init { accepted } => {
                writeln!(f, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={}", code(accepted))
            }
            Self::Maxes => {
                writeln!(
                    f,
                    "cmd=maxes rc=0 kvsname_max={MAX_NAME} keylen_max={MAX_KEY} vallen_max={MAX_VALUE}"
                )
            }
            Self::Appnum(appnum) => writeln!(f, "cmd=appnum rc=0 appnum={appnum}"),
            Self::UniverseSize(size) => writeln!(f, "cmd=universe_size rc=0 size={size}"),
            Self::JobName(name) => writeln!(f, "cmd=my_kvsname rc=0 kvsname={name}"),
            Self::Put { stored } => writeln!(f, "cmd=put_result rc={}", code(stored)),
            Self::Barrier => writeln!(f, "cmd=barrier_out"),
            Self::Get(Some(value)) => writeln!(f, "cmd=get_result rc=0 value={value}"),
            Self::Get(None) => writeln!(f, "cmd=get_result rc=-1 msg=no_such_key"),
            Self::Finalize => writeln!(f, "cmd=finalize_ack"),
        }
    }
}

/// One line, read by field name. Launchers differ in the order of fields and add their own.
struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    fn find(&self, name: &str) -> Option<&'a str> {
        self.0.split_ascii_whitespace().find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    fn text(&self, name: &str) -> Result<&'a str, Error> {
        self.find(name).ok_or_else(|| self.unexpected())
    }

    fn number<T: FromStr>(&self, name: &str) -> Result<T, Error> {
        self.text(name)?.parse().map_err(|_| self.unexpected())
    }

    fn unexpected(&self) -> Error {
        unexpected(self.0)
    }
}

/// The error for a line that makes no sense, quoting only its start.
pub fn unexpected(line: &str) -> Error {
    Error::Unexpected(line.trim_end().chars().take(120).collect())
}

/// Checks that `text` can travel as one field of under `max` bytes.
pub fn field(text: &str, max: usize) -> Result<&str, Error> {
    if (1..max).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic()) {
        Ok(text)
    } else {
        Err(Error::Unsendable { text: text.to_owned(), limit: max - 1 })
    }
}

/// Cuts a stream of bytes into lines.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub fn pop(&mut self) -> Result<Option<String>, Error> {
        match self.0.iter().position(|&byte| byte == b'\n') {
            Some(end) => Ok(Some(String::from_utf8_lossy(self.0.drain(..=end).as_slice()).trim_end().into())),
            None if self.0.len() > MAX_LINE => {
                Err(unexpected(&String::from_utf8_lossy(&std::mem::take(&mut self.0))))
            }
            None => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_reads_back() {
        use Request::*;
        let put = Put { job: "j", key: "k", value: "a=b" };
        let get = Get { job: "j", key: "value" };
        let bare = [Maxes, Appnum, UniverseSize, JobName, Barrier, Finalize];
        for request in [Init { version: 1 }, put, get, Abort { code: -3 }].into_iter().chain(bare) {
            assert_eq!(Request::parse(&request.to_string()).unwrap(), request);
        }
        for reply in [
            Reply::Init { accepted: false },
            Reply::Maxes,
            Reply::Appnum(-1),
            Reply::UniverseSize(8),
            Reply::JobName("j"),
            Reply::Put { stored: true },
            Reply::Barrier,
            Reply::Get(Some("rc=1")),
            Reply::Get(None),
            Reply::Finalize,
        ] {
            assert_eq!(Reply::parse(&reply.to_string()).unwrap(), reply);
        }
    }

    #[test]
    fn a_failed_get_has_no_value() {
        let line = "cmd=get_result rc=-1 msg=key_k_not_found value=unknown";
        assert_eq!(Reply::parse(line).unwrap(), Reply::Get(None));
    }

    #[test]
    fn lines_are_reassembled_and_bounded() {
        let mut lines = Lines::default();
        lines.push(b"cmd=a\ncmd");
        assert_eq!(lines.pop().unwrap().unwrap(), "cmd=a");
        assert_eq!(lines.pop().unwrap(), None);
        lines.push(b"=b\n");
        assert_eq!(lines.pop().unwrap().unwrap(), "cmd=b");
        lines.push(&[b'x'; MAX_LINE + 1]);
        assert!(lines.pop().is_err());
    }

    #[test]
    fn fields_that_would_break_a_line_are_refused() {
        for text in ["", "a b", "a\n", "toolong"] {
            assert!(field(text, 7).is_err(), "{text:?}");
        }
    }
}
