//! Reads `mpiexec`'s command line and configuration files: groups of options, a program and its arguments,
//! with `:` between them.

use std::ffi::OsString;
use std::mem::take;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use candor_launcher::Inherit;
use candor_settings::aliases::{Fate, fate};

use super::options::{OPTIONS, VARIABLES};
use super::plan::Plan;
use crate::flags::Words;
use crate::text_file::TextFile;
use crate::{launch, variable};

const NO_PROGRAM: &str = "no program to run; mpiexec -help shows the usage";

/// The command line beats the user's file of defaults, which beats the variables.
pub fn parse(words: Vec<OsString>) -> Result<Plan> {
    let mut plan = Plan { job: launch::new_job()?, ..Plan::default() };
    for (name, option) in VARIABLES {
        // A setting's own name beats its alias.
        if !matches!(fate(name), Some(Fate::Same(setting)) if variable(setting).is_some()) {
            OPTIONS.read_variable(&mut plan, name, option)?;
        }
    }
    if variable("HYDRA_ENV").is_some_and(|which| which.eq_ignore_ascii_case("none")) {
        plan.inherit = Inherit::Only(Vec::new());
    }
    let in_home = variable("HOME").map(|home| Path::new(&home).join(".mpiexec.hydra.conf"));
    let defaults = [variable("HYDRA_CONFIG_FILE").map(PathBuf::from), in_home];
    if let Some(path) = defaults.iter().flatten().find(|path| path.is_file()) {
        plan.read_file(path)?;
    }
    plan.read_command_line(Words::from_iter(words))?;
    Ok(plan)
}

impl Plan {
    fn read_command_line(&mut self, mut words: Words) -> Result<()> {
        self.read_groups(&mut words)?;
        if self.answer.is_some() {
            return Ok(());
        }
        self.share_hosts();
        if let Some(path) = self.config_file.clone() {
            self.read_file(Path::new(&path))?;
        }
        ensure!(!self.groups.is_empty(), NO_PROGRAM);
        Ok(())
    }

    /// A line is a group. Options with no program after them carry on to the next.
    fn read_file(&mut self, path: &Path) -> Result<()> {
        let file = TextFile::read(path)?;
        for (number, mut line) in file.commands()? {
            line.pop_if(|word| word == ":");
            let mut words = Words::from_iter(line);
            words.0.pop_front_if(|word| word == ":");
            self.read_groups(&mut words).with_context(|| file.at(number))?;
        }
        self.share_hosts();
        Ok(())
    }

    fn read_groups(&mut self, words: &mut Words) -> Result<()> {
        let mut after_colon = false;
        loop {
            OPTIONS.read(self, words)?;
            if words.0.is_empty() && (!after_colon || self.answer.is_some()) {
                return Ok(());
            }
            let literal = self.group.literal_words;
            let mut command =
                (0..).map_while(|taken| words.0.pop_front_if(|word| taken < literal || word != ":"));
            self.group.program.name = command.next().context(NO_PROGRAM)?;
            self.group.program.arguments = command.collect();
            if self.groups.is_empty() {
                self.share_hosts();
            }
            self.groups.push(take(&mut self.group));
            after_colon = words.0.pop_front().is_some();
            if !after_colon {
                return Ok(());
            }
        }
    }

    /// Makes the hosts that were just named the default for all programs.
    fn share_hosts(&mut self) {
        if !self.group.hosts.is_empty() {
            self.hosts = take(&mut self.group.hosts);
        }
    }
}

#[cfg(test)]
mod tests {
    use candor_launcher::Job;

    use super::*;

    fn read(line: &str) -> Result<Job> {
        let mut plan = Plan::default();
        plan.read_command_line(line.split_whitespace().collect())?;
        Ok(plan.into_job()?.0)
    }

    /// The first letter of each rank's host.
    fn placement(line: &str) -> String {
        let hosts = read(line).unwrap().hosts;
        let ranks = hosts.iter().flat_map(|host| host.ranks.iter().map(|rank| (rank, &host.name[..1])));
        ranks.collect::<std::collections::BTreeMap<_, _>>().into_values().collect()
    }

    #[test]
    fn ranks_go_round_the_slots() {
        for (line, expected) in [
            ("-hosts a:2,b app", "aab"),
            ("-hosts a:2,b -n 7 app", "aabaaba"),
            ("-hosts a:3,b -ppn 2 -n 5 app", "aabba"),
            ("-hosts a,a,b,a -ppn 2 app", "aabbaa"),
            ("-hosts a:2,b:2 -n 3 app : -n 3 app", "aabbaa"),
            ("-hosts a:2,b app : app", "aabaab"),
            ("-host a -n 2 app : -host b,c app : -n 1 app", "aabca"),
            ("-H a:3 -H b:2 --map-by node -n 7 app", "ababaab"),
            ("-hosts a,b --map-by=ppr:2:node:PE=2 app", "aabb"),
            ("-hosts a,b:3,c:2 -order-nodes descending app", "bbbcca"),
            ("-hosts localhost:2,127.0.0.1,b:0,c -skip-launch-node -n 2 app", "cc"),
        ] {
            assert_eq!(placement(line), expected, "{line}");
        }
    }

    #[test]
    fn open_mpi_s_flags_are_understood() {
        let line = "--oversubscribe --allow-run-as-root --mca btl self --map-by socket:PE=4 --bind-to core -x A=b -np=2 app";
        let expected = [("CANDOR_BIND_TO", "core:4"), ("CANDOR_MAP_BY", "socket"), ("A", "b")];
        assert_eq!(
            read(line).unwrap().environment,
            expected.map(|(name, value)| (name.into(), value.into()))
        );
    }

    #[test]
    fn options_end_at_the_program() {
        let job = read("-rmk user --np 3 -genv A=b=c -wdir d app -n 5 --help : -env B -1 -- -odd").unwrap();
        let [first, second] = &job.programs[..] else { panic!("{job:?}") };
        assert_eq!((first.ranks, second.ranks), (3, 1));
        assert_eq!(first.arguments, ["-n", "5", "--help"]);
        assert_eq!(job.environment, [("A".into(), "b=c".into())]);
        assert_eq!(second.environment, [("B".into(), "-1".into())]);
        assert_eq!(second.name, "-odd");
        assert_eq!((&first.directory, &second.directory), (&Some("d".into()), &None));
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
            ("-hostfiel h app", "did you mean -hostfile?"),
            ("-l=1 app", "-l takes no value"),
            ("-hosts a -n 2000000000 app", "the limit is 16777216"),
            ("-hosts -oProxyCommand=x app", "does not start with a host name"),
            ("-launcher telnet app", "not one of ssh, rsh, fork"),
            ("-rankmap (vector,(0,1,1)) app", "-rankmap MAP: not supported"),
            ("-output-from 0 app", "-output-from RANKS: not supported"),
            ("-g 1 app", "-g COUNT: not supported"),
            ("-ckpoint-interval 60 app", "-ckpoint-interval VALUE: not supported"),
            ("- app", "unknown option \"-\""),
        ] {
            let message = format!("{:#}", read(line).unwrap_err());
            assert!(message.contains(expected), "{line}: {message}");
        }
    }
}
