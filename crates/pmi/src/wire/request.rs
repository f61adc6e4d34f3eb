//! What a rank asks.

use super::{Fields, Version, unexpected};
use crate::Error;

/// Where a key is looked up. PMI-1 has only the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Table {
    /// What the ranks have put.
    Job,
    /// What the launcher says of the job.
    Attributes,
    /// What the ranks of one host have put for each other, which needs no barrier.
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request<'a> {
    Init {
        version: u32,
    },
    /// PMI-2's second greeting, and PMI-1's first on a port. `id` is the launcher's name for the rank.
    Hello {
        job: &'a str,
        id: &'a str,
    },
    Maxes,
    Appnum,
    UniverseSize,
    JobName,
    Put {
        table: Table,
        job: &'a str,
        key: &'a str,
        value: &'a str,
    },
    Barrier,
    Get {
        table: Table,
        job: &'a str,
        key: &'a str,
        wait: bool,
    },
    Abort {
        code: i32,
    },
    Finalize,
}

impl<'a> Request<'a> {
    pub fn parse(fields: Fields<'a>) -> Result<Self, Error> {
        let either = |one, two| fields.find(one).or(fields.find(two)).unwrap_or_default();
        let job = either("kvsname", "jobid");
        let put =
            |table| Ok(Self::Put { table, job, key: fields.word("key")?, value: fields.word("value")? });
        let wait = fields.find("wait") == Some("TRUE");
        let get = |table| Ok(Self::Get { table, job, key: fields.word("key")?, wait });
        match (fields.version, fields.word("cmd")?) {
            (Version::One, "init") => Ok(Self::Init { version: fields.number("pmi_version")? }),
            (Version::Two, "fullinit") => {
                Ok(Self::Hello { job: either("pmijobid", "jobid"), id: either("pmirank", "pmiid") })
            }
            (Version::One, "get_maxes") => Ok(Self::Maxes),
            (Version::One, "get_appnum") => Ok(Self::Appnum),
            (Version::One, "get_universe_size") => Ok(Self::UniverseSize),
            (_, "get_my_kvsname" | "job-getid") => Ok(Self::JobName),
            (_, "put" | "kvs-put") => put(Table::Job),
            (Version::Two, "info-putnodeattr") => put(Table::Host),
            (_, "barrier_in" | "kvs-fence") => Ok(Self::Barrier),
            (_, "get" | "kvs-get") => get(Table::Job),
            (Version::Two, "info-getjobattr") => get(Table::Attributes),
            (Version::Two, "info-getnodeattr") => get(Table::Host),
            (_, "abort") => Ok(Self::Abort { code: fields.number("exitcode").unwrap_or(1) }),
            (_, "finalize") => Ok(Self::Finalize),
            _ => Err(unexpected(fields.text)),
        }
    }

    pub fn spell(&self, version: Version) -> String {
        let bare = |names| version.spell(names, &[]);
        match (self, version) {
            (Self::Init { version: number }, _) => {
                let subversion = u32::from(*number == 1);
                version.spell(["init"; 2], &[("pmi_version", number), ("pmi_subversion", &subversion)])
            }
            (Self::Hello { id, .. }, Version::One) => version.spell(["initack"; 2], &[("pmiid", id)]),
            // Slurm insists on all three fields.
            (Self::Hello { job, id }, Version::Two) => {
                version.spell(["fullinit"; 2], &[("pmijobid", job), ("pmirank", id), ("threaded", &"FALSE")])
            }
            (Self::Maxes, _) => bare(["get_maxes"; 2]),
            (Self::Appnum, _) => bare(["get_appnum"; 2]),
            (Self::UniverseSize, _) => bare(["get_universe_size"; 2]),
            (Self::JobName, _) => bare(["get_my_kvsname", "job-getid"]),
            (Self::Put { job, key, value, .. }, Version::One) => {
                version.spell(["put"; 2], &[("kvsname", job), ("key", key), ("value", value)])
            }
            (Self::Put { table, key, value, .. }, Version::Two) => {
                version.spell([table.put_command(); 2], &[("key", key), ("value", value)])
            }
            (Self::Barrier, _) => bare(["barrier_in", "kvs-fence"]),
            (Self::Get { job, key, .. }, Version::One) => {
                version.spell(["get"; 2], &[("kvsname", job), ("key", key)])
            }
            (Self::Get { table, job, key, wait }, Version::Two) => {
                let wait = if *wait { "TRUE" } else { "FALSE" };
                let name = table.get_command();
                version.spell([name; 2], &[("jobid", job), ("srcid", &-1), ("key", key), ("wait", &wait)])
            }
            (Self::Abort { code }, Version::One) => version.spell(["abort"; 2], &[("exitcode", code)]),
            // Without `isworld`, Slurm lets the other ranks run on.
            (Self::Abort { code }, Version::Two) => version
                .spell(["abort"; 2], &[("exitcode", code), ("isworld", &"TRUE"), ("msg", &"MPI_Abort")]),
            (Self::Finalize, _) => bare(["finalize"; 2]),
        }
    }
}

impl Table {
    pub(super) fn put_command(self) -> &'static str {
        if self == Self::Host { "info-putnodeattr" } else { "kvs-put" }
    }

    pub(super) fn get_command(self) -> &'static str {
        match self {
            Self::Job => "kvs-get",
            Self::Attributes => "info-getjobattr",
            Self::Host => "info-getnodeattr",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Request::*;
    use super::*;

    fn read_back(version: Version, requests: &[Request]) {
        for request in requests.iter().chain(&[JobName, Barrier, Abort { code: -3 }, Finalize]) {
            assert_eq!(Request::parse(Fields { version, text: &request.spell(version) }).unwrap(), *request);
        }
    }

    #[test]
    fn every_request_reads_back() {
        let put = |table, job| Put { table, job, key: "k", value: "a=b" };
        let get = |table, wait| Get { table, job: "j", key: "value", wait };
        let first =
            [Init { version: 2 }, Maxes, Appnum, UniverseSize, put(Table::Job, "j"), get(Table::Job, false)];
        read_back(Version::One, &first);
        read_back(Version::Two, &[Hello { job: "7.0", id: "2" }, put(Table::Job, ""), put(Table::Host, "")]);
        read_back(
            Version::Two,
            &[get(Table::Job, false), get(Table::Attributes, false), get(Table::Host, true)],
        );
    }
}
