//! What the launcher answers.

use super::{Fields, MAX_KEY, MAX_NAME, MAX_VALUE, Table, Version, unexpected};
use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply<'a> {
    /// The version that the launcher will speak.
    Init(u32),
    /// PMI-2's answer to a greeting.
    Hello {
        rank: u32,
        size: u32,
        appnum: i64,
    },
    Maxes,
    Appnum(i64),
    UniverseSize(i64),
    JobName(&'a str),
    Put(Table),
    Barrier,
    Get(Table, Option<&'a str>),
    Finalize,
    /// Any answer that reports an error, but for a missing key.
    Refusal,
}

impl<'a> Reply<'a> {
    pub fn parse(fields: Fields<'a>) -> Result<Self, Error> {
        let succeeded = fields.find("rc").is_none_or(|code| code == "0");
        let value = fields.find("value").filter(|_| succeeded && fields.find("found") != Some("FALSE"));
        Ok(match fields.word("cmd")? {
            "get_result" | "kvs-get-response" => Self::Get(Table::Job, value),
            "info-getjobattr-response" => Self::Get(Table::Attributes, value),
            "info-getnodeattr-response" => Self::Get(Table::Host, value),
            _ if !succeeded => Self::Refusal,
            "response_to_init" => Self::Init(fields.number("pmi_version")?),
            "fullinit-response" => Self::Hello {
                rank: fields.number("rank")?,
                size: fields.number("size")?,
                appnum: fields.number("appnum")?,
            },
            "maxes" => Self::Maxes,
            "appnum" => Self::Appnum(fields.number("appnum")?),
            "universe_size" => Self::UniverseSize(fields.number("size")?),
            "my_kvsname" => Self::JobName(fields.word("kvsname")?),
            "job-getid-response" => Self::JobName(fields.word("jobid")?),
            "put_result" | "kvs-put-response" => Self::Put(Table::Job),
            "info-putnodeattr-response" => Self::Put(Table::Host),
            "barrier_out" | "kvs-fence-response" => Self::Barrier,
            "finalize_ack" | "finalize-response" => Self::Finalize,
            _ => return Err(unexpected(fields.text)),
        })
    }

    pub fn spell(&self, version: Version) -> String {
        let success = ("rc", &0 as &dyn std::fmt::Display);
        let response = |command| format!("{command}-response");
        match (self, version) {
            (Self::Init(number), _) => {
                let subversion = u32::from(*number == 1);
                let fields = [("pmi_version", number as _), ("pmi_subversion", &subversion as _), success];
                version.spell(["response_to_init"; 2], &fields)
            }
            // A server refuses nothing but a version.
            (Self::Refusal, _) => version
                .spell(["response_to_init"; 2], &[("pmi_version", &1), ("pmi_subversion", &1), ("rc", &-1)]),
            (Self::Hello { rank, size, appnum }, _) => version.spell(
                ["fullinit-response"; 2],
                &[
                    success,
                    ("pmi-version", &2),
                    ("pmi-subversion", &0),
                    ("rank", rank),
                    ("size", size),
                    ("appnum", appnum),
                    ("debugged", &"FALSE"),
                    ("pmiverbose", &"FALSE"),
                ],
            ),
            (Self::Maxes, _) => version.spell(
                ["maxes"; 2],
                &[success, ("kvsname_max", &MAX_NAME), ("keylen_max", &MAX_KEY), ("vallen_max", &MAX_VALUE)],
            ),
            (Self::Appnum(appnum), _) => version.spell(["appnum"; 2], &[success, ("appnum", appnum)]),
            (Self::UniverseSize(size), _) => version.spell(["universe_size"; 2], &[success, ("size", size)]),
            (Self::JobName(name), _) => {
                let field = if version == Version::One { "kvsname" } else { "jobid" };
                version.spell(["my_kvsname", "job-getid-response"], &[success, (field, name)])
            }
            (Self::Put(table), _) => {
                version.spell(["put_result", &response(table.put_command())], &[success])
            }
            (Self::Barrier, _) => version.spell(["barrier_out", "kvs-fence-response"], &[success]),
            (Self::Get(_, Some(value)), Version::One) => {
                version.spell(["get_result"; 2], &[success, ("value", value)])
            }
            (Self::Get(_, None), Version::One) => {
                version.spell(["get_result"; 2], &[("rc", &-1), ("msg", &"no_such_key")])
            }
            (Self::Get(table, value), Version::Two) => {
                let name = response(table.get_command());
                let names = [name.as_str(); 2];
                match value {
                    Some(value) => version.spell(names, &[success, ("found", &"TRUE"), ("value", value)]),
                    None => version.spell(names, &[success, ("found", &"FALSE")]),
                }
            }
            (Self::Finalize, _) => version.spell(["finalize_ack", "finalize-response"], &[success]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Reply::*;
    use super::*;

    fn read_back(version: Version, replies: &[Reply]) {
        let (found, missing) = (Get(Table::Job, Some("rc=1")), Get(Table::Job, None));
        for reply in replies.iter().chain(&[JobName("j"), Put(Table::Job), Barrier, found, missing, Finalize])
        {
            assert_eq!(Reply::parse(Fields { version, text: &reply.spell(version) }).unwrap(), *reply);
        }
    }

    #[test]
    fn every_reply_reads_back() {
        read_back(Version::One, &[Init(2), Refusal, Maxes, Appnum(-1), UniverseSize(8)]);
        let hello = Hello { rank: 2, size: 4, appnum: -1 };
        read_back(
            Version::Two,
            &[hello, Put(Table::Host), Get(Table::Host, None), Get(Table::Attributes, Some("4"))],
        );
    }

    #[test]
    fn a_failed_get_has_no_value() {
        let text = "cmd=get_result rc=-1 msg=key_k_not_found value=unknown";
        assert_eq!(Reply::parse(Fields { version: Version::One, text }).unwrap(), Get(Table::Job, None));
    }

    #[test]
    fn mutants_are_replies_or_errors_that_give_no_value_away() {
        let replies =
            [Init(2), Hello { rank: 2, size: 4, appnum: -1 }, JobName("j"), Get(Table::Job, Some("secret"))];
        for version in [Version::One, Version::Two] {
            let samples = replies.map(|reply| reply.spell(version));
            for text in candor_fuzz::text_mutants(&samples.each_ref().map(String::as_str)) {
                if let Err(error) = Reply::parse(Fields { version, text: &text }) {
                    assert!(!error.to_string().contains("value=secret"), "{text:?}");
                }
            }
        }
    }
}
