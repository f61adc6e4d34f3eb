//! Binds the ranks of a host to CPUs, as their environments say.

use candor_affinity::{Cpus, Machine, Record, Rule};
use candor_settings::Sources;

use crate::Error;
use crate::locate::Located;

/// The CPUs of a host's ranks.
#[derive(Default)]
pub struct Binding {
    /// For each rank of the host, in order. `None` keeps the agent's mask.
    pub cpus: Vec<Option<Cpus>>,
    /// What `CANDOR_SHOW_BINDING` asks for.
    pub notes: Vec<String>,
}

/// Each program follows its own settings, and leaves room for the ranks and threads of the others.
pub fn plan(programs: &mut [Located], host: &str) -> Result<Binding, Error> {
    let settings = programs.iter().map(|located| Sources::new(&located.environment).affinity());
    let settings: Vec<_> = settings.collect::<Result<_, _>>()?;
    let (machine, mut binding) = (Machine::own(), Binding::default());
    for (located, own) in programs.iter_mut().zip(&settings) {
        let record = Record { allowed: machine.allowed.clone(), settings: own.clone() };
        located.environment.insert(Record::VARIABLE.into(), record.to_string().into());
    }
    let programs = || programs.iter().zip(&settings);
    let threads: Vec<_> =
        programs().flat_map(|(located, own)| located.ranks.iter().map(|_| own.threads)).collect();
    let is_first_host = programs().any(|(located, _)| located.ranks.contains(&0));
    for (located, own) in programs() {
        let assigned = Rule::new(own)?.assign(&machine, &threads)?;
        for &rank in &located.ranks {
            let cpus = assigned.as_ref().map(|all| all[binding.cpus.len()].clone());
            if own.shows(is_first_host) {
                let cpus = cpus.as_ref().unwrap_or(&machine.allowed);
                binding.notes.push(format!("rank {rank}: {}", candor_affinity::describe(host, cpus)));
            }
            binding.cpus.push(cpus);
        }
    }
    Ok(binding)
}
