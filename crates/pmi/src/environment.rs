//! What the environment says of the launcher.

use crate::Error;

/// Variables in which launchers give the number of ranks, the innermost launcher's first.
const SIZES: [&str; 4] = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];
/// Variables that show a launcher but not the size of its job.
const TRACES: [&str; 2] = ["PMI_PORT", "PMIX_RANK"];

/// A rank's place in its job.
#[derive(Debug, PartialEq)]
pub struct Placement {
    pub descriptor: i32,
    pub rank: usize,
    pub size: usize,
    pub ranks_on_host: Option<usize>,
}

impl Placement {
    /// Reads the variables that `lookup` gives. `None` means that the process is a job by itself.
    pub fn read(lookup: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, Error> {
        if lookup("PMI_FD").is_none() {
            let evidence = SIZES.into_iter().chain(TRACES).find_map(|name| Some((name, lookup(name)?)));
            return match evidence {
                None => Ok(None),
                Some((variable, value)) if SIZES.contains(&variable) && value == "1" => Ok(None),
                Some((variable, value)) => Err(Error::ForeignLauncher { variable, value }),
            };
        }
        let number = |variable, expected, range: std::ops::Range<i32>| {
            let value = lookup(variable).unwrap_or_default();
            let number = value.parse().ok().filter(|number| range.contains(number));
            number.ok_or(Error::Environment { variable, expected, value })
        };
        let size = number("PMI_SIZE", "the number of ranks", 1..i32::MAX)?;
        Ok(Some(Self {
            descriptor: number("PMI_FD", "a file descriptor", 0..i32::MAX)?,
            rank: number("PMI_RANK", "a rank below PMI_SIZE", 0..size)? as usize,
            size: size as usize,
            ranks_on_host: lookup("MPI_LOCALNRANKS").and_then(|count| count.parse().ok()),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> Result<Option<Placement>, Error> {
        Placement::read(|name| {
            variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        })
    }

    #[test]
    fn a_lone_process_has_no_launcher() {
        assert_eq!(read("").unwrap(), None);
        assert_eq!(read("OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0").unwrap(), None);
    }

    #[test]
    fn a_launcher_that_cannot_be_joined_is_named() {
        for variable in ["PMI_PORT=h:1", "PMIX_RANK=1", "OMPI_COMM_WORLD_SIZE=2", "SLURM_STEP_NUM_TASKS=4"] {
            let message = read(variable).unwrap_err().to_string();
            assert!(message.starts_with(variable.split('=').next().unwrap()), "{message}");
        }
    }

    #[test]
    fn the_rank_must_lie_in_the_job() {
        let placement = Placement { descriptor: 5, rank: 1, size: 2, ranks_on_host: None };
        assert_eq!(read("PMI_FD=5 PMI_RANK=1 PMI_SIZE=2").unwrap(), Some(placement));
        assert!(read("PMI_FD=5 PMI_RANK=2 PMI_SIZE=2").unwrap_err().to_string().contains("PMI_RANK"));
    }
}
