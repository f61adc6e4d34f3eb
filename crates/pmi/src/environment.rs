//! What the environment says of the launcher.

use crate::Error;
use crate::wire::Version;

/// Variables in which launchers give the number of ranks, the innermost launcher's first.
const SIZES: [&str; 5] =
    ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS"];
/// Variables in which launchers give a rank's number.
const RANKS: [&str; 4] = ["PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE"];

/// How to reach the launcher.
#[derive(Debug, PartialEq)]
pub enum Launcher {
    /// There is none: the process is a job by itself.
    Absent,
    Socket(Socket),
    /// Through `libpmix`. A rank that is known to be the only one can do without.
    Pmix {
        is_needed: bool,
    },
}

/// A launcher that speaks PMI-1 or PMI-2.
#[derive(Debug, PartialEq)]
pub struct Socket {
    pub address: Address,
    pub version: Version,
    /// The job's name, if the launcher wants to be greeted with it.
    pub job: Option<String>,
    pub ranks_on_host: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub enum Address {
    /// An open socket, and the rank's place in the job.
    Descriptor { descriptor: i32, rank: u32, size: u32 },
    /// `HOST:PORT`, and the name by which the launcher knows the rank.
    Port { port: String, id: u32 },
}

impl Launcher {
    /// Reads the variables that `lookup` gives.
    pub fn read(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let number = |variable, expected, range: std::ops::Range<u32>| {
            let value = lookup(variable).unwrap_or_default();
            let number = value.parse().ok().filter(|number| range.contains(number));
            number.ok_or(Error::Environment { variable, expected, value })
        };
        let most = i32::MAX as u32;
        let address = if lookup("PMI_FD").is_some() {
            let size = number("PMI_SIZE", "the number of ranks", 1..most)?;
            let descriptor = number("PMI_FD", "a file descriptor", 0..most)? as i32;
            Address::Descriptor {
                descriptor,
                rank: number("PMI_RANK", "a rank below PMI_SIZE", 0..size)?,
                size,
            }
        } else if let Some(port) = lookup("PMI_PORT") {
            Address::Port { port, id: number("PMI_ID", "a number", 0..most)? }
        } else {
            return match (lookup("PMIX_NAMESPACE"), sign_of_other_ranks(&lookup)) {
                (Some(_), sign) => Ok(Self::Pmix { is_needed: sign.is_some() }),
                (None, Some((variable, value))) => Err(Error::ForeignLauncher { variable, value }),
                (None, None) => Ok(Self::Absent),
            };
        };
        let ranks_on_host = lookup("MPI_LOCALNRANKS").and_then(|count| count.parse().ok());
        // Slurm gives this for PMI-2. Launchers that count the local ranks have only inherited it.
        let job = lookup("PMI_JOBID").filter(|_| ranks_on_host.is_none());
        let version = match lookup("PMI_VERSION") {
            Some(_) if number("PMI_VERSION", "1 or 2", 1..3)? == 2 => Version::Two,
            None if job.is_some() => Version::Two,
            _ => Version::One,
        };
        Ok(Self::Socket(Socket { address, version, job, ranks_on_host }))
    }
}

/// A variable which shows that the process may be one of several ranks, and its value.
fn sign_of_other_ranks(lookup: impl Fn(&str) -> Option<String>) -> Option<(&'static str, String)> {
    let read = |name| Some((name, lookup(name)?));
    let mut ranks = RANKS.into_iter().filter_map(read);
    match SIZES.into_iter().find_map(read) {
        Some((_, size)) if size == "1" => ranks.find(|(_, rank)| rank != "0"),
        size => size.or_else(|| ranks.next()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> Result<Launcher, Error> {
        Launcher::read(|name| {
            variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        })
    }

    fn socket(variables: &str) -> Socket {
        let Ok(Launcher::Socket(socket)) = read(variables) else { panic!("no socket in {variables}") };
        socket
    }

    #[test]
    fn a_lone_process_needs_no_launcher() {
        assert_eq!(read("").unwrap(), Launcher::Absent);
        assert_eq!(read("SLURM_STEP_NUM_TASKS=1 SLURM_NTASKS=8").unwrap(), Launcher::Absent);
        for (rank, is_needed) in [(0, false), (1, true)] {
            let launcher = read(&format!("SLURM_STEP_NUM_TASKS=1 PMIX_NAMESPACE=n PMIX_RANK={rank}"));
            assert_eq!(launcher.unwrap(), Launcher::Pmix { is_needed });
        }
    }

    #[test]
    fn a_launcher_that_cannot_be_joined_is_named() {
        for variable in ["PALS_RANKID=0", "PMIX_RANK=1", "OMPI_COMM_WORLD_SIZE=2", "SLURM_STEP_NUM_TASKS=4"] {
            let message = read(variable).unwrap_err().to_string();
            assert!(message.starts_with(variable.split('=').next().unwrap()), "{message}");
        }
    }

    #[test]
    fn the_rank_must_lie_in_the_job() {
        let address = Address::Descriptor { descriptor: 5, rank: 1, size: 2 };
        assert_eq!(socket("PMI_FD=5 PMI_RANK=1 PMI_SIZE=2 PMIX_NAMESPACE=outer").address, address);
        assert!(read("PMI_FD=5 PMI_RANK=2 PMI_SIZE=2").unwrap_err().to_string().contains("PMI_RANK"));
    }

    #[test]
    fn slurm_is_spoken_to_in_pmi_2() {
        let version = |variables| socket(&format!("PMI_PORT=h:1 PMI_ID=0 {variables}")).version as u8;
        let cases = [
            "",
            "PMI_JOBID=7.0",
            "PMI_JOBID=7.0 MPI_LOCALNRANKS=1",
            "PMI_VERSION=2",
            "PMI_JOBID=7 PMI_VERSION=1",
        ];
        assert_eq!(cases.map(version), [1, 2, 1, 2, 1]);
    }
}
