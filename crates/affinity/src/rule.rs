//! What the settings ask for.

use candor_settings::affinity::{Affinity, Hybrid, Policy, Width};

use crate::hydra::{self, Span};
use crate::topology::{Level, Topology};
use crate::{Cpus, Error, Machine, policy};

pub const MAPPING: &str = "MV2_CPU_MAPPING (CANDOR_CPU_MAPPING)";
const BIND_TO: &str = "-bind-to (CANDOR_BIND_TO)";
const MAP_BY: &str = "-map-by (CANDOR_MAP_BY)";

/// A way to bind the ranks of a host.
#[derive(Debug)]
pub struct Rule(Kind);

#[derive(Debug)]
enum Kind {
    Unbound,
    /// One list for each rank.
    Mapping(Vec<Cpus>),
    /// Lists that the ranks take in turn.
    User(Vec<Cpus>),
    RoundRobin,
    Spans {
        bind: Span,
        map: Span,
    },
    /// Without a `deal` of turns and units, the ranks are spread.
    Policy {
        deal: Option<(Level, Level)>,
        width: Option<Level>,
    },
}

impl Rule {
    /// MVAPICH2 binds in `MPI_Init`, after its launcher has, so its variables beat the launcher's options.
    pub fn new(settings: &Affinity) -> Result<Self, Error> {
        let asked = Self::of_variables(settings)?.or(Self::of_options(settings)?);
        let default = if settings.enabled { Kind::Policy { deal: None, width: None } } else { Kind::Unbound };
        Ok(asked.unwrap_or(Self(default)))
    }

    /// The mapping or policy that the settings ask for, if any.
    pub fn of_variables(settings: &Affinity) -> Result<Option<Self>, Error> {
        if !settings.enabled {
            return Ok(None);
        }
        if !settings.mapping.is_empty() {
            let lists = lists(&settings.mapping, ':', ',').ok_or_else(|| Error::Form {
                name: MAPPING,
                value: settings.mapping.clone(),
                expected: "lists of CPUs with colons between them, such as 0,2-4:8-11",
            })?;
            return Ok(Some(Self(Kind::Mapping(lists))));
        }
        let deal = match (settings.policy, settings.hybrid) {
            (Policy::Auto, Hybrid::Auto) if settings.width == Width::Core => return Ok(None),
            (Policy::Bunch, _) => Some((Level::Machine, Level::Core)),
            (Policy::Scatter, _) | (_, Hybrid::Scatter) => Some((Level::Socket, Level::Core)),
            (_, Hybrid::Auto | Hybrid::Linear) => Some((Level::Machine, Level::Core)),
            (_, Hybrid::Compact) => Some((Level::Machine, Level::Thread)),
            (_, Hybrid::Numa) => Some((Level::Numa, Level::Core)),
            (_, Hybrid::Spread) => None,
        };
        let width = match settings.width {
            Width::Core => None,
            Width::Socket => Some(Level::Socket),
            Width::Numa => Some(Level::Numa),
        };
        Ok(Some(Self(Kind::Policy { deal, width })))
    }

    fn of_options(Affinity { bind_to, map_by, .. }: &Affinity) -> Result<Option<Self>, Error> {
        let bad = |name, value: &str, expected| Error::Form { name, value: value.into(), expected };
        let bad_binding = || {
            let expected = "none, rr, user:0+1,2+3, or hwthread, core, l1cache to l5cache, numa, socket or machine, \
                            with an optional :COUNT";
            bad(BIND_TO, bind_to, expected)
        };
        let bad_map = || {
            let expected =
                "hwthread, core, l1cache to l5cache, numa, socket or machine, with an optional :COUNT";
            bad(MAP_BY, map_by, expected)
        };
        let map = match &*map_by.to_ascii_lowercase() {
            "" | "none" => None,
            text => Some(Span::parse(text).ok_or_else(bad_map)?),
        };
        Ok(Some(Self(match (&*bind_to.to_ascii_lowercase(), map) {
            ("", None) => return Ok(None),
            ("", Some(map)) => Kind::Spans { bind: map, map },
            ("none", _) => Kind::Unbound,
            ("rr", _) => Kind::RoundRobin,
            (text, _) => match text.strip_prefix("user:") {
                Some(user) => Kind::User(lists(user, ',', '+').ok_or_else(bad_binding)?),
                None => {
                    let bind = Span::parse(text).ok_or_else(bad_binding)?;
                    Kind::Spans { bind, map: map.unwrap_or(bind) }
                }
            },
        })))
    }

    /// The CPUs of each rank of a host, given how many threads each has. `None` leaves them all unbound, as a
    /// policy does when the threads outnumber the CPUs, since the kernel then shares them out best.
    pub fn assign(&self, machine: &Machine, threads: &[usize]) -> Result<Option<Vec<Cpus>>, Error> {
        let ranks = threads.len();
        let in_turn = |lists: &[Cpus]| lists.iter().cycle().take(ranks).cloned().collect();
        let one_each = || in_turn(&Vec::from_iter(machine.allowed.iter().map(|&cpu| Cpus::from_iter([cpu]))));
        Ok(match &self.0 {
            _ if machine.allowed.is_empty() => None,
            Kind::Unbound => None,
            Kind::Mapping(lists) if lists.len() < ranks => {
                return Err(Error::TooFewLists { lists: lists.len(), ranks });
            }
            Kind::Mapping(lists) => Some(checked(MAPPING, machine, in_turn(lists))?),
            Kind::User(lists) => Some(checked(BIND_TO, machine, in_turn(lists))?),
            Kind::RoundRobin => Some(one_each()),
            Kind::Spans { bind, map } => Some(hydra::assign(&Topology::read(machine), *bind, *map, ranks)),
            Kind::Policy { .. } if threads.iter().sum::<usize>() > machine.allowed.len() => None,
            Kind::Policy { deal: None, .. } if ranks == 1 => None,
            // No topology orders two CPUs otherwise, so sysfs need not be read.
            Kind::Policy { deal: None, width: None } if machine.allowed.len() == 2 => Some(one_each()),
            Kind::Policy { deal, width } => {
                let topology = Topology::read(machine);
                let cpus = match *deal {
                    Some((turns, unit)) => policy::deal(&topology, turns, unit, threads),
                    None => policy::spread(&topology, threads),
                };
                Some(width.map(|level| policy::widen(&topology, level, &cpus)).unwrap_or(cpus))
            }
        })
    }
}

fn lists(text: &str, between_ranks: char, between_cpus: char) -> Option<Vec<Cpus>> {
    let lists = text.strip_suffix(between_ranks).unwrap_or(text).split(between_ranks);
    lists.map(|list| Cpus::parse(list, between_cpus)).collect()
}

fn checked(name: &'static str, machine: &Machine, ranks: Vec<Cpus>) -> Result<Vec<Cpus>, Error> {
    let permitted = (machine.permitted)();
    match ranks.iter().find_map(|cpus| cpus.difference(&permitted).next().copied()) {
        Some(cpu) => Err(Error::NoSuchCpu { name, cpu, permitted }),
        None => Ok(ranks),
    }
}
