//! A job as every agent gets it: hosts numbered, and all that was implicit on the first host spelt out.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::net::IpAddr;

use candor_pmi::{Credentials, Layout, World};
use serde::{Deserialize, Serialize};

use crate::{Error, Host, Job, Method, Program, Variables, environment, output};

/// Hosts are numbered in the order of their lowest ranks.
pub type HostId = u32;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    /// Its hosts are those that have ranks, by number. Which ranks they have is left to `layout`.
    pub job: Job,
    #[serde(with = "layout_form")]
    pub layout: Layout,
    #[serde(with = "serde_bytes")]
    credentials: [u8; Credentials::BYTES],
    /// The host whose ranks the root runs itself.
    pub local: Option<HostId>,
    /// Whether standard output and error lead to one file. They travel as one then, lest they cut each other's lines.
    pub joined: bool,
    pub origin: Origin,
}

/// What other hosts need to know of the launcher's process.
#[derive(Default, Serialize, Deserialize)]
pub struct Origin {
    pub executable: OsString,
    pub directory: OsString,
    pub variables: Variables,
}

impl Plan {
    pub fn new(job: &Job) -> Result<Self, Error> {
        let mut job = job.clone();
        let own_name = job.remote.local_name.clone().unwrap_or_else(candor_os::net::host_name);
        let is_local = |host: &Host| host.user.is_none() && is_own_host(&host.name, &own_name);
        for host in &mut job.hosts {
            [Some(&host.name), host.user.as_ref()].into_iter().flatten().try_for_each(|name| check(name))?;
            if is_loopback(&host.name) && is_local(host) {
                host.name.clone_from(&own_name);
            }
        }
        if !job.hosts.iter().all(is_local) {
            job.environment.splice(..0, environment::for_spawning(&job));
        }
        let size = job.programs.iter().map(|program| program.ranks).sum::<usize>() as u32;
        let (layout, hosts) = match std::mem::take(&mut job.hosts) {
            hosts if hosts.is_empty() => {
                (Layout::one_host(size), vec![Host { name: own_name.clone(), ..Host::default() }])
            }
            hosts => number(hosts, size, is_local),
        };
        let local = hosts.iter().position(is_local).map(|index| index as HostId);
        let origin = match local {
            Some(_) if hosts.len() == 1 => Origin::default(),
            _ => Origin::here(job.remote.method)?,
        };
        job.hosts = hosts;
        let joined = output::are_joined(&job.output)?;
        Ok(Self { job, layout, credentials: Credentials::random()?.to_bytes(), local, joined, origin })
    }

    /// The number that the ranks know their job by.
    pub fn identity(&self) -> u64 {
        Credentials::from_bytes(self.credentials).identity()
    }

    pub fn world(&self) -> World {
        let counts = self.job.programs.iter().map(|program| program.ranks).collect();
        World {
            credentials: Credentials::from_bytes(self.credentials),
            counts,
            layout: self.layout.clone(),
            universe: self.job.universe,
        }
    }

    pub fn host(&self, host: HostId) -> &Host {
        &self.job.hosts[host as usize]
    }

    /// The hosts that need an agent of their own.
    pub fn remote_hosts(&self) -> Vec<HostId> {
        (0..self.layout.hosts()).filter(|&host| Some(host) != self.local).collect()
    }

    /// Whether any rank runs elsewhere, so that reports must name hosts.
    pub fn is_spread(&self) -> bool {
        self.local.is_none() || self.layout.hosts() > 1
    }

    /// The programs that have ranks on `host`, each with those ranks.
    pub fn programs_on(&self, host: HostId) -> impl Iterator<Item = (&Program, Vec<u32>)> {
        let (mut ranks, mut end) = (self.layout.ranks_on(host).peekable(), 0);
        self.job.programs.iter().filter_map(move |program| {
            end += program.ranks as u32;
            let own: Vec<u32> = std::iter::from_fn(|| ranks.next_if(|&rank| rank < end)).collect();
            (!own.is_empty()).then_some((program, own))
        })
    }

    /// What reports call a rank.
    pub fn describe(&self, rank: u32) -> String {
        match self.is_spread() {
            true => format!("rank {rank} ({})", self.host(self.layout.host_of(rank)).name),
            false => format!("rank {rank}"),
        }
    }
}

/// Shows neither the secret nor the environment.
impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        Credentials::from_bytes(self.credentials).fmt(f)
    }
}

impl Origin {
    fn here(method: Method) -> io::Result<Self> {
        Ok(Self {
            executable: std::env::current_exe()?.into(),
            directory: std::env::current_dir()?.into(),
            variables: environment::travelling(method),
        })
    }
}

/// Merges the entries that mean one host, drops those with no ranks, and sorts the rest by their lowest ranks.
fn number(mut entries: Vec<Host>, size: u32, is_local: impl Fn(&Host) -> bool) -> (Layout, Vec<Host>) {
    entries.retain(|entry| !entry.ranks.is_empty());
    entries.sort_by_cached_key(|entry| entry.ranks.iter().min().copied());
    let (mut hosts, mut numbers) = (Vec::<Host>::new(), HashMap::new());
    let mut host_of = vec![None; size as usize];
    for mut entry in entries {
        let number = *numbers.entry((!is_local(&entry)).then(|| entry.name.clone())).or_insert(hosts.len());
        std::mem::take(&mut entry.ranks).into_iter().for_each(|rank| host_of[rank] = Some(number));
        match hosts.get_mut(number) {
            Some(host) => host.environment.append(&mut entry.environment),
            None => hosts.push(entry),
        }
    }
    (Layout::from_hosts(host_of.into_iter().map(|host| host.expect("every rank has a host"))), hosts)
}

/// Whether `name` is this host, by its look alone: a resolver may be slow, or wrong.
pub fn is_own_host(name: &str, own_name: &str) -> bool {
    let is_short_for = |short: &str, long: &str| {
        long.split_once('.').is_some_and(|(first, _)| first.eq_ignore_ascii_case(short))
    };
    is_loopback(name)
        || name.eq_ignore_ascii_case(own_name)
        || is_short_for(name, own_name)
        || is_short_for(own_name, name)
}

fn is_loopback(name: &str) -> bool {
    let addresses = [IpAddr::from([127, 0, 0, 1]), std::net::Ipv6Addr::LOCALHOST.into()];
    name == "localhost" || name.parse().is_ok_and(|address| addresses.contains(&address))
}

/// A name becomes a word of a remote shell's command, where it must be neither an option nor shell syntax.
fn check(name: &str) -> Result<(), Error> {
    let is_plain = |letter: char| letter.is_alphanumeric() || "._-:%@+".contains(letter);
    match name.chars().all(is_plain) && name.split('@').all(|part| !part.is_empty() && !part.starts_with('-'))
    {
        true => Ok(()),
        false => Err(Error::Name(name.into())),
    }
}

mod layout_form {
    use serde::{Deserializer, Serializer, de};

    use super::{Deserialize, Layout, Serialize};

    pub fn serialize<S: Serializer>(layout: &Layout, serializer: S) -> Result<S::Ok, S::Error> {
        (layout.to_string(), layout.size()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Layout, D::Error> {
        let (text, size) = Deserialize::deserialize(deserializer)?;
        Layout::parse(text, size).ok_or_else(|| de::Error::custom("not a layout"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Remote;

    fn plan(hosts: &[(&str, &[usize])]) -> Result<Plan, Error> {
        let host = |&(name, ranks): &(&str, &[usize])| Host {
            name: name.into(),
            ranks: ranks.into(),
            ..Host::default()
        };
        let ranks = hosts.iter().map(|(_, ranks)| ranks.len()).sum();
        Plan::new(&Job {
            programs: vec![Program { ranks, ..Program::default() }],
            hosts: hosts.iter().map(host).collect(),
            remote: Remote { local_name: Some("head.site".into()), ..Remote::default() },
            ..Job::default()
        })
    }

    #[test]
    fn entries_for_one_host_are_merged() {
        let hosts: [(_, &[_]); 6] = [
            ("b", &[3]),
            ("localhost", &[1]),
            ("idle", &[]),
            ("b", &[0]),
            ("HEAD", &[2]),
            ("head.other", &[4]),
        ];
        let plan = plan(&hosts).unwrap();
        let names: Vec<_> = plan.job.hosts.iter().map(|host| &host.name).collect();
        assert_eq!(names, ["b", "head.site", "head.other"]);
        assert_eq!((0..5).map(|rank| plan.layout.host_of(rank)).collect::<Vec<_>>(), [0, 1, 1, 0, 2]);
        assert_eq!(plan.local, Some(1));
    }

    #[test]
    fn a_name_is_never_an_option_or_a_command() {
        for name in ["-V", "me@-V", "", "a b", "a;b", "$(a)", "a/b", "a,b"] {
            assert!(matches!(plan(&[(name, &[0])]), Err(Error::Name(_))), "{name}");
        }
        assert!(plan(&[("fe80::1%eth0", &[0]), ("me@node-1.site", &[1])]).is_ok());
    }
}
