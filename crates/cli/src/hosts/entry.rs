//! One line of a host file.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::names::{self, is_address, is_host_name};

pub const FORM: &str = "HOST[:COUNT][:ADAPTER[:PORT]] [slots=COUNT] [user=NAME] [binding=WHAT]";
/// How much of a bad line a message quotes.
const QUOTED: usize = 60;

/// A host, and how many ranks it takes in its turn.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub name: String,
    pub slots: usize,
    pub user: Option<String>,
    /// A value of `-bind-to` for this host.
    pub binding: Option<String>,
}

impl Entry {
    pub fn new(name: impl Into<String>, slots: usize) -> Self {
        Self { name: name.into(), slots, ..Self::default() }
    }

    /// Adds the hosts of `line`, which are several if it has a range.
    pub(super) fn parse(line: &str, entries: &mut Vec<Self>) -> Result<()> {
        Self::parse_words(line, entries).map_err(|flaw| {
            let start: String = line.chars().take(QUOTED).collect();
            anyhow!("{start:?}{} {flaw}; expected {FORM}", if start.len() < line.len() { "..." } else { "" })
        })
    }

    fn parse_words(line: &str, entries: &mut Vec<Self>) -> Result<()> {
        let tight = |text: &str, mark| text.split(mark).map(str::trim).collect::<Vec<_>>().join(mark);
        let line = tight(&tight(line, ":"), "=");
        let mut words = line.split_whitespace();
        let first = words.next().unwrap_or_default();
        let (mut user, first) =
            first.split_once('@').map_or((None, first), |(user, rest)| (Some(user), rest));
        let (pattern, fields) = split_host(first);
        let (mut count, mut binding) = (count_of(&fields)?, None);
        for word in words {
            match word.split_once('=') {
                Some(("slots" | "cpu" | "count", value)) => {
                    ensure!(count.replace(value).is_none(), "has two counts");
                }
                Some(("max_slots" | "max-slots", _)) => {}
                Some(("user" | "username", value)) => user = Some(value),
                Some(("binding", value)) => binding = Some(value.to_owned()),
                _ => bail!("has a word too many"),
            }
        }
        let slots = count.map_or(Some(1), |count| usize::try_from(count.parse::<i32>().ok()?).ok());
        let slots =
            slots.with_context(|| format!("has a count that is not a number from 0 to {}", i32::MAX))?;
        let is_user =
            |name: &str| !name.is_empty() && !name.starts_with('-') && !name.contains(char::is_control);
        ensure!(user.is_none_or(is_user), "has a bad user name");
        for name in names::expand(pattern, entries.len())? {
            ensure!(is_host_name(&name), "does not start with a host name");
            entries.push(Self { name, slots, user: user.map(Into::into), binding: binding.clone() });
        }
        Ok(())
    }
}

/// The host, and the fields after it. An IPv6 address needs brackets to have any.
fn split_host(word: &str) -> (&str, Vec<&str>) {
    let bracketed = word.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let (host, rest) = match bracketed {
        _ if is_address(word) => (word, ""),
        Some((host, rest)) if is_address(host) && (rest.is_empty() || rest.starts_with(':')) => (host, rest),
        _ => word.split_at(word.find(':').unwrap_or(word.len())),
    };
    (host, rest.split(':').skip(1).collect())
}

/// Adapters and ports are ignored, but one that is a mistyped count must not pass.
fn count_of<'a>(fields: &[&'a str]) -> Result<Option<&'a str>> {
    let is_adapter = |field: &str| {
        field.starts_with(char::is_alphabetic) && field.contains(|letter: char| letter.is_ascii_digit())
    };
    let count = fields.first().copied().filter(|field| !is_adapter(field));
    match fields[usize::from(count.is_some())..] {
        [] => Ok(count),
        [adapter] if is_adapter(adapter) => Ok(count),
        [adapter, port] if is_adapter(adapter) && port.parse::<u8>().is_ok() => Ok(count),
        _ => bail!("has a field that is no count, adapter or port"),
    }
}
