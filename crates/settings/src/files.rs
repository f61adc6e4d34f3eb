//! `mvapich2.conf`, and the lines of any file that a person writes.

use std::io::ErrorKind;
use std::path::Path;

use crate::Warning;

/// The lines of `text` that hold more than a `#` comment, without it, each with its number. They may end in any way.
pub fn meaningful_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    // Files that were joined with `cat` have a byte-order mark at the start of each part.
    let lines =
        lines.map(|line| line.split('#').next().unwrap_or(line).trim_start_matches('\u{feff}').trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

/// The `NAME = VALUE` lines of a file that need not exist. Its flaws are warnings, since every job reads it.
pub fn assignments(path: &Path, warnings: &mut Vec<Warning>) -> Vec<(String, String)> {
    let mut warn = |text| warnings.push(Warning { name: String::new(), text });
    let bytes = std::fs::read(path).unwrap_or_else(|error| {
        // A home folder that is closed to this user holds no settings of theirs.
        if error.kind() != ErrorKind::NotFound && path.exists() {
            warn(format!("cannot read {}: {error}", path.display()));
        }
        Vec::new()
    });
    let text = String::from_utf8_lossy(&bytes);
    let assignments = meaningful_lines(&text).filter_map(|(number, line)| {
        let assignment = assignment(line);
        if assignment.is_none() {
            warn(format!("{}:{number}: {line:?} is ignored; expected NAME = VALUE", path.display()));
        }
        assignment
    });
    assignments.collect()
}

/// Also reads the line as a shell script would have it: `export NAME="VALUE"`.
fn assignment(line: &str) -> Option<(String, String)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let (name, value) = (name.trim(), value.trim());
    let unquoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_name.then(|| (name.into(), unquoted.unwrap_or(value).into()))
}
