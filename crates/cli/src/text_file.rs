//! Host files and configuration files.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const LONGEST: u64 = 64 << 20;

/// A file that a person wrote, with the name that messages give it.
pub struct TextFile {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl TextFile {
    /// The path `-` is standard input.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let mut bytes = Vec::new();
        let mut read = |source: &mut dyn Read| source.take(LONGEST + 1).read_to_end(&mut bytes);
        let done = if path == Path::new("-") {
            read(&mut std::io::stdin())
        } else {
            File::open(&path).and_then(|mut file| read(&mut file))
        };
        done.with_context(|| format!("cannot read {path:?}"))?;
        ensure!(!bytes.contains(&0), "{}:1: expected plain text; save the file as UTF-8", path.display());
        ensure!(bytes.len() as u64 <= LONGEST, "{} is longer than {} MiB", path.display(), LONGEST >> 20);
        Ok(Self { path, bytes })
    }

    /// Names a line, for the start of a message.
    pub fn at(&self, line: usize) -> String {
        format!("{}:{line}", self.path.display())
    }

    /// The file's text, with a mark in place of bytes that are not UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    /// The words of each line that has any, with its number. Their bytes stay as they are.
    pub fn commands(&self) -> Result<Vec<(usize, Vec<OsString>)>> {
        let lines = self.bytes.split(|&byte| byte == b'\n');
        let lines =
            lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));
        let (mut commands, mut command, mut start) = (Vec::new(), Command::default(), 1);
        // The empty line ends a command that the last one leaves unfinished.
        for (number, line) in (1..).zip(lines.chain([&[][..]])) {
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
            if command.read(line).with_context(|| self.at(number))? == Line::Ends {
                commands.push((start, std::mem::take(&mut command.words)));
                start = number + 1;
            }
        }
        commands.retain(|(_, words)| !words.is_empty());
        Ok(commands)
    }
}

#[derive(PartialEq)]
enum Line {
    Ends,
    Continues,
}

/// Splits words as a shell does, but keeps, as Hydra does, a `\` or a quote that can only be meant as text.
#[derive(Default)]
struct Command {
    words: Vec<OsString>,
    unfinished: Option<Vec<u8>>,
}

impl Command {
    fn read(&mut self, mut line: &[u8]) -> Result<Line> {
        while let Some(&byte) = line.split_off_first() {
            match (byte, line) {
                (b'#', _) if self.unfinished.is_none() => break,
                (b'\\', []) => return Ok(Line::Continues),
                (b'\\', [b' ' | b'\t' | b'\'' | b'"' | b'#' | b'\\', ..]) => {
                    self.word().extend(line.split_off_first())
                }
                (b'\'' | b'"', _) => match quotation(byte, line) {
                    Some((text, rest)) => {
                        self.word().extend(text);
                        line = rest;
                    }
                    None => self.unfinished.as_mut().context("a quotation has no end")?.push(byte),
                },
                _ if byte.is_ascii_whitespace() => self.end_word(),
                _ => self.word().push(byte),
            }
        }
        self.end_word();
        Ok(Line::Ends)
    }

    fn word(&mut self) -> &mut Vec<u8> {
        self.unfinished.get_or_insert_default()
    }

    fn end_word(&mut self) {
        self.words.extend(self.unfinished.take().map(OsString::from_vec));
    }
}

/// The text up to the closing `quote`, if there is one, and the rest of the line.
fn quotation(quote: u8, mut line: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut text = Vec::new();
    loop {
        match (*line.split_off_first()?, line) {
            (byte, rest) if byte == quote => return Some((text, rest)),
            (b'\\', [b'"' | b'\\', ..]) if quote == b'"' => text.extend(line.split_off_first()),
            (byte, _) => text.push(byte),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    /// Each command after its line's number, with `|` between the words.
    fn read(bytes: &[u8]) -> Result<Vec<u8>> {
        let commands = TextFile { path: "c".into(), bytes: bytes.into() }.commands()?;
        let show = |(number, words): &(usize, Vec<OsString>)| {
            [format!("<{number}>").as_bytes(), words.join("|".as_ref()).as_bytes()].concat()
        };
        Ok(commands.iter().flat_map(show).collect())
    }

    #[test]
    fn words_arrive_as_they_were_meant() {
        let cases: [(&[u8], &[u8]); _] = [
            (b"x # note \\\ny", b"<1>x<2>y"),
            (b"ab\\\r\ncd \\\n e\\\n f\n\ng\\", b"<1>abcd|e|f<6>g"),
            (b"\xef\xbb\xbfcaf\xe9\rb", b"<1>caf\xe9<2>b"),
            (br"a\.b it's a#b c\ d \\", br"<1>a\.b|it's|a#b|c d|\"),
            (br#"'' "a \"b\" \." x='#\ y'"#, br#"<1>|a "b" \.|x=#\ y"#),
        ];
        for (file, expected) in cases {
            assert_eq!(read(file).unwrap(), expected, "{}", file.escape_ascii());
        }
        assert_eq!(format!("{:#}", read(b"\na 'b").unwrap_err()), "c:2: a quotation has no end");
    }
}
