//! Host files and configuration files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const LONGEST: u64 = 64 << 20;

/// A file that a person wrote, with the name that messages give it.
pub struct TextFile {
    pub path: PathBuf,
    pub text: String,
}

impl TextFile {
    /// The path `-` is standard input. Bytes that are not UTF-8 do no harm in a comment.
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
        Ok(Self { path, text: String::from_utf8_lossy(&bytes).into_owned() })
    }

    /// Names a line, for the start of a message.
    pub fn at(&self, line: usize) -> String {
        format!("{}:{line}", self.path.display())
    }

    /// The words of each line that has any, with its number. Quotes, `#` and a last `\` work as in a shell.
    pub fn commands(&self) -> Result<Vec<(usize, Vec<String>)>> {
        let mut commands: Vec<(usize, Vec<String>)> = Vec::new();
        let mut continues = false;
        for (number, line) in candor_settings::numbered_lines(&self.text) {
            let unfinished = line.strip_suffix('\\').filter(|_| !line.starts_with('#'));
            let words = shlex::split(unfinished.unwrap_or(line))
                .with_context(|| format!("{}: a quotation has no end", self.at(number)))?;
            match commands.last_mut().filter(|_| continues) {
                Some((_, command)) => command.extend(words),
                None => commands.push((number, words)),
            }
            continues = unfinished.is_some();
        }
        commands.retain(|(_, words)| !words.is_empty());
        Ok(commands)
    }
}
