//! `mpirun_rsh`, which takes the command lines of MVAPICH2's own launcher.

mod options;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use candor_launcher::{Inherit, Job, Program};
pub use options::OPTIONS;
use options::Request;

use crate::flags::{Words, count, split_assignment};
use crate::hosts::{self, Entry, Placement, batch, is_host_name};
use crate::text_file::TextFile;
use crate::{launch, print, variable};

/// How the names start that are passed without `-export`. MVAPICH2 passes only the first, and so drops the
/// settings that a job script exports.
const ALWAYS_PASSED: [&str; 4] = ["LD_LIBRARY_PATH", "CANDOR_", "MV2_", "MVP_"];

pub fn main(words: Vec<OsString>) -> Result<()> {
    let (mut request, mut words) =
        (Request { job: launch::new_job()?, ..Request::default() }, Words::from_iter(words));
    OPTIONS.read(&mut request, &mut words)?;
    let launcher = request.launcher;
    match request.answer.take() {
        Some(answer) => print(answer),
        None => launch::run(request.into_job(words)?, launcher),
    }
}

impl Request {
    /// `words` are those after the options.
    fn into_job(mut self, mut words: Words) -> Result<Job> {
        let mut programs =
            self.config_file.as_ref().map_or(Ok(Vec::new()), |path| configured(&TextFile::read(path)?))?;
        let ranks = match self.config_file {
            Some(_) => programs.iter().map(|program| program.ranks).sum(),
            None => self.ranks.context("-np is missing; mpirun_rsh -help shows the usage")?,
        };
        let mut entries = self.hosts(ranks, &mut words)?;
        while let Some((name, value)) = words.0.front().and_then(|word| assignment(word)) {
            self.job.environment.push((name.into(), value.into()));
            words.0.pop_front();
        }
        match (words.0.pop_front(), programs.is_empty()) {
            (Some(name), true) => {
                programs.push(Program { ranks, name, arguments: words.0.into(), ..Program::default() })
            }
            (Some(word), false) => bail!("{word:?} is one word too many: -config names the programs"),
            (None, true) => bail!("no program to run; mpirun_rsh -help shows the usage"),
            (None, false) => {}
        }
        // Unlike Hydra's, this `-ppn` multiplies the counts.
        entries.iter_mut().for_each(|entry| entry.slots *= self.per_slot.unwrap_or(1));
        let mut placement = Placement::default();
        let mut walk = placement.walk(&entries, false)?;
        placement.place(&mut walk, ranks)?;
        let programs = programs.into_iter().map(|program| self.complete(program)).collect();
        Ok(Job { programs, hosts: placement.into_hosts(), ..self.job })
    }

    fn hosts(&self, ranks: usize, words: &mut Words) -> Result<Vec<Entry>> {
        if let Some(path) = &self.host_file {
            return hosts::from_file(path);
        }
        if self.starts_with_hosts(ranks, words) {
            return Ok(words.0.drain(..ranks).map(|name| Entry::new(name.to_string_lossy(), 1)).collect());
        }
        if let Some(entries) = batch::hosts(None)? {
            return Ok(entries);
        }
        let in_home = variable("HOME").map(|home| Path::new(&home).join(".mpirun_hosts"));
        hosts::from_file(in_home.filter(|path| path.exists()).with_context(|| {
            format!(
                "no hosts; give -hostfile FILE, or a host for each of the {ranks} ranks before the program"
            )
        })?)
    }

    /// MVAPICH2 goes by the number of words alone, and so takes a program and its arguments for hosts.
    fn starts_with_hosts(&self, ranks: usize, Words(words): &Words) -> bool {
        let is_host = |word: &OsString| word.to_str().is_some_and(is_host_name);
        if words.len() < ranks || !words.iter().take(ranks).all(is_host) {
            return false;
        }
        match words.iter().skip(ranks).find(|word| assignment(word).is_none()) {
            Some(program) => is_program(program) || !is_program(&words[0]),
            None => self.config_file.is_some(),
        }
    }

    fn complete(&self, mut program: Program) -> Program {
        program.search_first = vec![".".into()];
        program.inherit = self.inherit.clone().unwrap_or_else(|| {
            let is_passed = |name: &OsString| {
                ALWAYS_PASSED.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()))
            };
            Inherit::Login(std::env::vars_os().map(|(name, _)| name).filter(is_passed).collect())
        });
        if self.window.is_empty() && self.group.is_none() {
            return program;
        }
        // The wrappers look only in `PATH`.
        let here = Path::new(".").join(&program.name);
        let name = if here.is_file() { here.into() } else { program.name };
        let mut command: Vec<OsString> =
            self.window.iter().map(Into::into).chain([name]).chain(program.arguments).collect();
        if let Some(group) = &self.group {
            let quoted = command.iter().map(|word| crate::compiler::quoted(word.as_bytes()));
            let line = [b"exec".to_vec()].into_iter().chain(quoted).collect::<Vec<_>>().join(&b' ');
            command = vec!["sg".into(), group.clone(), "-c".into(), OsStr::from_bytes(&line).into()];
        }
        program.environment.extend(variable("DISPLAY").map(|display| ("DISPLAY".into(), display)));
        Program { name: command.remove(0), arguments: command, search_first: Vec::new(), ..program }
    }
}

/// Reads `NAME=VALUE`. A path that has a `=` is no such word.
fn assignment(word: &OsStr) -> Option<(&OsStr, &OsStr)> {
    split_assignment(word).filter(|(name, _)| !name.is_empty() && !name.as_bytes().contains(&b'/'))
}

fn is_program(name: &OsStr) -> bool {
    let path = variable("PATH").unwrap_or_default();
    let is_executable =
        |file: &Path| file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok();
    std::env::split_paths(&path).chain([".".into()]).any(|folder| is_executable(&folder.join(name)))
}

/// The programs of a `-config` file.
fn configured(file: &TextFile) -> Result<Vec<Program>> {
    const FORM: &str = "expected -n COUNT : PROGRAM [ARGUMENTS]";
    let program = |words: Vec<OsString>| {
        let [flag, rest @ ..] = &words[..] else { bail!(FORM) };
        // The colon may touch the count and the program.
        let find = |word: &OsString| word.as_bytes().iter().position(|&byte| byte == b':');
        let (colon, at) = rest
            .iter()
            .take(2)
            .enumerate()
            .find_map(|(index, word)| Some((index, find(word)?)))
            .context(FORM)?;
        let (before, after) =
            (&rest[colon].as_bytes()[..at], OsStr::from_bytes(&rest[colon].as_bytes()[at + 1..]));
        ensure!((flag == "-n" || flag == "-np") && (colon == 0 || before.is_empty()), FORM);
        let ranks = count(&String::from_utf8_lossy(if colon == 0 { before } else { rest[0].as_bytes() }))?;
        let mut command = Some(after)
            .filter(|name| !name.is_empty())
            .into_iter()
            .chain(rest[colon + 1..].iter().map(|word| &**word));
        let name = command.next().context(FORM)?.into();
        Ok(Program { ranks, name, arguments: command.map(Into::into).collect(), ..Program::default() })
    };
    let programs =
        file.commands()?.into_iter().map(|(number, words)| program(words).with_context(|| file.at(number)));
    let programs: Vec<_> = programs.collect::<Result<_>>()?;
    ensure!(!programs.is_empty(), "{}: the file has no program; {FORM}", file.at(1));
    Ok(programs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Job> {
        let (mut request, mut words) = (Request::default(), line.split_whitespace().collect());
        OPTIONS.read(&mut request, &mut words)?;
        request.into_job(words)
    }

    #[test]
    fn hosts_and_variables_come_before_the_program() {
        let job = read("-rsh -n 3 a b a X=1 Y=a=b ./x=y Z=2").unwrap();
        let hosts: Vec<_> = job.hosts.iter().map(|host| (&*host.name, &*host.ranks)).collect();
        assert_eq!(hosts, [("a", &[0, 2][..]), ("b", &[1])]);
        assert_eq!(job.environment, [("X".into(), "1".into()), ("Y".into(), "a=b".into())]);
        assert_eq!(
            (&job.programs[0].name, &job.programs[0].arguments),
            (&"./x=y".into(), &vec!["Z=2".into()])
        );
    }

    #[test]
    fn a_program_s_arguments_are_not_hosts() {
        for line in ["./app -m 256", "sh script input", "X=1 app input", "a b"] {
            assert!(!Request::default().starts_with_hosts(2, &line.split(' ').collect()), "{line}");
        }
    }

    #[test]
    fn options_may_be_abbreviated() {
        assert!(read("--sho -np 1 a app").unwrap().show_only);
        assert_eq!(read("-s -np 1 a app").unwrap_err().to_string(), "-s could be -ssh or -sg");
    }

    #[test]
    fn a_config_file_has_a_program_a_line() {
        let read = |text: &str| configured(&TextFile { path: "c".into(), bytes: text.into() });
        let programs = read("# two\r\n-n 2 : a x:y 'b c'\r\n\r\n-np 3:b").unwrap();
        assert_eq!((programs[0].ranks, programs[1].ranks, &programs[1].name), (2, 3, &"b".into()));
        assert_eq!(programs[0].arguments, ["x:y", "b c"]);
        for line in ["-n 2 a", "-n 2 :", "2 : a", "-n 2 a:b", "-n : a", "-n 0 : a"] {
            assert!(format!("{:#}", read(&format!("\n{line}")).unwrap_err()).starts_with("c:2: "), "{line}");
        }
    }
}
