//! Tables of options, from which both the parsers and the help texts work.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};

/// One option of a command that fills in an `S`. It takes one dash or two before any of its names.
pub struct Flag<S> {
    /// With spaces between them.
    names: &'static str,
    operands: &'static str,
    help: &'static str,
    apply: fn(&mut S, &mut Words) -> Result<()>,
}

pub const fn flag<S>(
    names: &'static str,
    operands: &'static str,
    help: &'static str,
    apply: fn(&mut S, &mut Words) -> Result<()>,
) -> Flag<S> {
    Flag { names, operands, help, apply }
}

/// The body of an option that sets one field.
pub fn set<T>(field: &mut T, value: T) -> Result<()> {
    *field = value;
    Ok(())
}

/// All options of a command.
pub struct Options<S: 'static> {
    pub command: &'static str,
    /// The forms of the command line, after the command's name.
    pub usage: &'static [&'static str],
    /// Options under headings.
    pub sections: &'static [(&'static str, &'static [Flag<S>])],
    /// Whether the start of a name will do, if it fits only one option.
    pub abbreviates: bool,
}

impl<S> Options<S> {
    /// Applies the options at the start of `words`. An operand may be joined to its option by `=`.
    pub fn read(&self, state: &mut S, words: &mut Words) -> Result<()> {
        while let Some(word) = words.0.pop_front_if(|word| word.as_bytes().starts_with(b"-")) {
            if word == "--" {
                break;
            }
            let (option, joined) = split_assignment(&word).map_or((&*word, None), |(a, b)| (a, Some(b)));
            let option = option.to_string_lossy();
            let flag = self.find(&option)?;
            if let Some(operand) = joined {
                ensure!(!flag.operands.is_empty(), "{option} takes no value");
                words.0.push_front(operand.into());
            }
            (flag.apply)(state, words)
                .with_context(|| format!("{option} {}", flag.operands).trim_end().to_owned())?;
        }
        Ok(())
    }

    /// Applies `option` if the environment has `variable`, whose value is its operand.
    pub fn read_variable(&self, state: &mut S, variable: &str, option: &str) -> Result<()> {
        let Some(value) = crate::variable(variable) else { return Ok(()) };
        (self.find(option)?.apply)(state, &mut Words::from_iter([value])).context(variable.to_owned())
    }

    fn find(&self, option: &str) -> Result<&Flag<S>> {
        let name = option.strip_prefix("--").unwrap_or(&option[1..]);
        let names = || self.flags().flat_map(|flag| flag.names.split(' ').map(move |name| (name, flag)));
        if let Some((_, flag)) = names().find(|(known, _)| *known == name) {
            return Ok(flag);
        }
        let mut longer: Vec<_> =
            names().filter(|(known, _)| self.abbreviates && known.starts_with(name)).collect();
        longer.dedup_by_key(|(_, flag)| flag.names);
        match longer[..] {
            [(_, flag)] => Ok(flag),
            [(one, _), (other, _), ..] if !name.is_empty() => bail!("{option} could be -{one} or -{other}"),
            _ => match candor_settings::closest(name, names().map(|(name, _)| name)) {
                Some(meant) => bail!("unknown option {option:?}; did you mean -{meant}?"),
                None => bail!("unknown option {option:?}; {} -help lists the options", self.command),
            },
        }
    }

    fn flags(&self) -> impl Iterator<Item = &Flag<S>> {
        self.sections.iter().flat_map(|(_, flags)| *flags)
    }

    pub fn help(&self) -> String {
        const INDENT: usize = 28;
        let forms: Vec<_> = self.usage.iter().map(|form| format!("{} {form}", self.command)).collect();
        let mut text = format!("usage: {}", forms.join("\n       "));
        for (heading, flags) in self.sections {
            text += &format!("\n\n{heading}:");
            for Flag { names, operands, help, .. } in *flags {
                let form = format!("  -{} {operands}", names.replace(' ', ", -"));
                text += &match form.trim_end() {
                    form if help.is_empty() => format!("\n{form}"),
                    form if form.len() + 2 > INDENT => format!("\n{form}\n{:INDENT$}{help}", ""),
                    form => format!("\n{form:INDENT$}{help}"),
                };
            }
        }
        text
    }
}

/// The rest of a command line.
pub struct Words(pub VecDeque<OsString>);

impl<W: Into<OsString>> FromIterator<W> for Words {
    fn from_iter<I: IntoIterator<Item = W>>(words: I) -> Self {
        Self(words.into_iter().map(Into::into).collect())
    }
}

impl Words {
    pub fn operand(&mut self) -> Result<OsString> {
        self.0.pop_front().context("the value is missing")
    }

    pub fn text(&mut self) -> Result<String> {
        self.operand()?.into_string().or_else(|word| bail!("{word:?} is not text"))
    }

    pub fn count(&mut self) -> Result<usize> {
        count(&self.text()?)
    }

    /// Reads one of the words of `choices`, in any case.
    pub fn choice<T: Clone>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        let word = self.text()?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        Ok(chosen.with_context(|| format!("{word:?} is not one of {}", names.join(", ")))?.1.clone())
    }

    /// Reads `NAME=VALUE`, or else `NAME`, with the value that `otherwise` finds.
    pub fn variable<V: From<OsString>>(
        &mut self,
        otherwise: impl FnOnce(&mut Self, &OsStr) -> Result<V>,
    ) -> Result<(OsString, V)> {
        let word = self.operand()?;
        ensure!(!matches!(word.as_bytes(), [] | [b'=', ..]), "{word:?} names no variable");
        match split_assignment(&word) {
            Some((name, value)) => Ok((name.into(), value.to_owned().into())),
            None => otherwise(self, &word).map(|value| (word, value)),
        }
    }
}

/// Reads a number of ranks.
pub fn count(text: &str) -> Result<usize> {
    let count = text.trim().parse::<i32>().ok().filter(|&count| count > 0);
    Ok(count.with_context(|| format!("{text:?} is not a number from 1 to {}", i32::MAX))? as usize)
}

/// The parts before and after the first `=`.
pub fn split_assignment(word: &OsStr) -> Option<(&OsStr, &OsStr)> {
    let (name, rest) = word.as_bytes().split_at(word.as_bytes().iter().position(|&byte| byte == b'=')?);
    Some((OsStr::from_bytes(name), OsStr::from_bytes(&rest[1..])))
}
