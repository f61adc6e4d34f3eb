//! The variables that ranks get.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::plan::{HostId, Plan};
use crate::{Inherit, Job, Method, Program, Variables, text};

pub type Environment = BTreeMap<OsString, OsString>;

// In these lists, a `*` stands for any ending.

/// Variables that are true only of one host or one login.
const HOST_BOUND: &str = "HOST HOSTNAME DISPLAY XAUTHORITY KRB5CCNAME SSH_* XDG_RUNTIME_DIR XDG_SESSION_* \
    DBUS_SESSION_BUS_ADDRESS SLURMD_NODENAME SLURM_NODEID SLURM_PROCID SLURM_LOCALID SLURM_GTIDS SLURM_TASK_PID \
    SLURM_CPUS_ON_NODE SLURM_CPU_BIND* SLURM_TOPOLOGY_* SLURM_STEP*";
/// What a login gives, and so what ranks have at the least.
const LOGIN: &str = "HOME LOGNAME PATH SHELL USER";
/// What an outer launcher may have left, which would lead a rank to the wrong job.
const OUTER_JOB: &str = "PMI_PORT PMI_ID PMI_JOBID PMI_SPAWNED PMIX_* CANDOR_JOB_HOSTS";
/// Unless the user says otherwise, these runtimes pass output on at once, so that a crash loses none.
const UNBUFFERED: [(&str, &str); 2] = [("GFORTRAN_UNBUFFERED_PRECONNECTED", "y"), ("PYTHONUNBUFFERED", "1")];
/// The kernel refuses a variable of 128 KiB.
const LONGEST_HOST_LIST: usize = 100 << 10;

/// The launcher's variables that `method` does not carry to other hosts by itself.
pub fn travelling(method: Method) -> Variables {
    let list = match method {
        Method::Ssh | Method::Rsh => "*",
        // The ranks should see the allocation's counts, and not those of the step that runs the agents.
        Method::Srun => "SLURM_*",
        Method::Fork => "",
    };
    std::env::vars_os().filter(|(name, _)| is_in(list, name) && !is_in(HOST_BOUND, name)).collect()
}

/// What an `mpiexec` that a rank starts needs, to use the same hosts in the same way.
pub fn for_spawning(job: &Job) -> Variables {
    let mut hosts = String::new();
    for host in &job.hosts {
        if hosts.len() < LONGEST_HOST_LIST {
            let name = if host.name.contains(':') { &format!("[{}]", host.name) } else { &host.name };
            hosts += &format!(",{name}:{}", host.slots.max(1));
        }
    }
    let remote = &job.remote;
    let method = if remote.method == Method::Srun { "slurm" } else { remote.method.name() };
    let arguments: Vec<_> = remote.arguments.iter().map(|word| text::quote(word)).collect();
    let variables = [
        (candor_settings::JOB_HOSTS, Some(hosts[1..].into())),
        ("HYDRA_LAUNCHER", Some(method.into())),
        ("HYDRA_LAUNCHER_EXEC", remote.executable.clone()),
        ("HYDRA_LAUNCHER_EXTRA_ARGS", Some(arguments.join(" ".as_ref())).filter(|words| !words.is_empty())),
    ];
    variables.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

/// The variables that all ranks of `program` on `host` have, which must be this host.
pub fn of_program(plan: &Plan, host: HostId, program: &Program) -> Environment {
    let is_remote = plan.local != Some(host);
    let is_login = is_remote && matches!(plan.job.remote.method, Method::Ssh | Method::Rsh);
    let is_inherited = |name: &OsString| match &program.inherit {
        Inherit::Login(names) => !is_login || names.contains(name),
        Inherit::Only(names) => names.contains(name),
        Inherit::All | Inherit::Unset => true,
    };
    let mut environment: Environment = std::env::vars_os()
        .filter(|(name, _)| is_login || is_inherited(name) || is_in(LOGIN, name))
        .collect();
    for (name, value) in plan.origin.variables.iter().filter(|(name, _)| is_remote && is_inherited(name)) {
        if !(is_login && program.inherit == Inherit::Unset && environment.contains_key(name)) {
            environment.insert(name.clone(), value.clone());
        }
    }
    environment.retain(|name, _| !is_in(OUTER_JOB, name) || is_in("PMIX_MCA_*", name));
    for (name, value) in UNBUFFERED {
        environment.entry(name.into()).or_insert(value.into());
    }
    let given = [&plan.job.environment, &plan.host(host).environment, &program.environment];
    environment.extend(given.into_iter().flatten().cloned());
    let (size, local_size) = (plan.layout.size(), plan.layout.count_on(host));
    let counts = [
        ("PMI_SIZE", size),
        ("MV2_COMM_WORLD_SIZE", size),
        ("MPIRUN_NPROCS", size),
        ("MPI_LOCALNRANKS", local_size),
        ("MV2_COMM_WORLD_LOCAL_SIZE", local_size),
        ("MV2_NUM_NODES_IN_JOB", plan.layout.hosts()),
        ("MV2_NODE_ID", host),
    ];
    environment.extend(counts.map(|(name, count)| (name.into(), count.to_string().into())));
    environment.retain(|name, _| of_rank(0, 0).iter().all(|(own, _)| name != own));
    environment
}

/// The variables that differ between the ranks of a program. `place` counts the ranks of the host.
pub fn of_rank(rank: u32, place: u32) -> [(&'static str, u32); 4] {
    [
        ("PMI_RANK", rank),
        ("MV2_COMM_WORLD_RANK", rank),
        ("MPI_LOCALRANKID", place),
        ("MV2_COMM_WORLD_LOCAL_RANK", place),
    ]
}

fn is_in(list: &str, name: &OsStr) -> bool {
    list.split_ascii_whitespace().any(|entry| match entry.strip_suffix('*') {
        Some(start) => name.as_bytes().starts_with(start.as_bytes()),
        None => name == entry,
    })
}
