//! Reads `mpiexec`'s command line: groups of options, a program and its arguments, with `:` between them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use candor_launcher::{Job, Program};

use super::options::FLAGS;

/// What the user asks for.
#[derive(Debug, PartialEq)]
pub enum Request {
    Run(Box<Job>),
    Help,
    Version,
}

/// What an option may read and change.
pub struct Parser {
    pub job: Job,
    /// The program whose options are being read.
    pub program: Program,
    words: std::vec::IntoIter<OsString>,
    answer: Option<Request>,
}

/// `libraries` is the folder of Candor's libraries.
pub fn parse(words: Vec<OsString>, libraries: PathBuf) -> Result<Request> {
    let job = Job { swap_from: Some(libraries), ..Job::default() };
    let mut parser = Parser { job, program: Program::default(), words: words.into_iter(), answer: None };
    loop {
        parser.program.ranks = 1;
        parser.program.directory = parser.job.programs.first().and_then(|first| first.directory.clone());
        parser.read_options()?;
        if let Some(request) = parser.answer {
            return Ok(request);
        }
        let is_last = !parser.words.as_slice().iter().any(|word| word == ":");
        let mut command = parser.words.by_ref().take_while(|word| word != ":");
        parser.program.name = command.next().context("no program to run; mpiexec -help shows the usage")?;
        parser.program.arguments = command.collect();
        parser.job.programs.push(std::mem::take(&mut parser.program));
        if is_last {
            return Ok(Request::Run(parser.job.into()));
        }
    }
}

impl Parser {
    /// Reads up to the program's name.
    fn read_options(&mut self) -> Result<()> {
        while self.answer.is_none()
            && self.words.as_slice().first().is_some_and(|word| word.as_bytes().starts_with(b"-"))
        {
            let word = self.operand()?;
            if word == "--" {
                break;
            }
            let text = word.to_string_lossy();
            let name = text.strip_prefix("--").unwrap_or(&text[1..]);
            let Some(flag) = FLAGS.iter().find(|flag| flag.names.contains(&name)) else {
                bail!("unknown option {word:?}; mpiexec -help lists the options");
            };
            (flag.apply)(self).with_context(|| format!("{text} {}", flag.operands))?;
        }
        Ok(())
    }

    /// Stops reading, and runs no job.
    pub fn answer(&mut self, request: Request) -> Result<()> {
        self.answer = Some(request);
        Ok(())
    }

    pub fn operand(&mut self) -> Result<OsString> {
        self.words.next().context("the value is missing")
    }

    pub fn count(&mut self) -> Result<usize> {
        let word = self.operand()?;
        let count = word.to_str().and_then(|text| text.parse::<i32>().ok()).filter(|&count| count > 0);
        Ok(count.with_context(|| format!("{word:?} is not a number from 1 to {}", i32::MAX))? as usize)
    }

    /// Reads `NAME VALUE` or `NAME=VALUE`.
    pub fn variable(&mut self) -> Result<(OsString, OsString)> {
        let word = self.operand()?;
        let mut parts =
            word.as_bytes().splitn(2, |&byte| byte == b'=').map(|part| OsStr::from_bytes(part).into());
        let name: OsString = parts.next().unwrap_or_default();
        ensure!(!name.is_empty(), "{word:?} names no variable");
        Ok((name, parts.next().map_or_else(|| self.operand(), Ok)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Request> {
        parse(line.split_whitespace().map(Into::into).collect(), "lib".into())
    }

    #[test]
    fn options_end_at_the_program() {
        let Request::Run(job) =
            read("--np 3 -genv A=b=c -wdir d app -n 5 --help : -env B -1 -- -odd").unwrap()
        else {
            panic!("not a job");
        };
        let [first, second] = &job.programs[..] else { panic!("{job:?}") };
        assert_eq!((first.ranks, second.ranks), (3, 1));
        assert_eq!(first.arguments, ["-n", "5", "--help"]);
        assert_eq!(job.environment, [("A".into(), "b=c".into())]);
        assert_eq!(second.environment, [("B".into(), "-1".into())]);
        assert_eq!((&second.name, &second.directory), (&"-odd".into(), &Some("d".into())));
    }

    #[test]
    fn mistakes_are_named() {
        for (line, expected) in [
            ("", "no program"),
            ("app :", "no program"),
            ("-n 2 : app", "no program"),
            ("-n", "-n COUNT: the value is missing"),
            ("-n 0 app", "\"0\" is not a number"),
            ("-np -2 app", "\"-2\" is not a number"),
            ("-n 99999999999 app", "\"99999999999\" is not a number"),
            ("-n app", "\"app\" is not a number"),
            ("-env =x app", "names no variable"),
            ("-genv A", "-genv NAME VALUE: the value is missing"),
            ("-bogus app", "unknown option \"-bogus\""),
            ("- app", "unknown option \"-\""),
        ] {
            let message = format!("{:#}", read(line).unwrap_err());
            assert!(message.contains(expected), "{line}: {message}");
        }
    }
}
