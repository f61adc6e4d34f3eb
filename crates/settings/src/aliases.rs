//! What becomes of the variables of MVAPICH2 and Hydra. `docs/generated/mvapich2-variables.md` is made from it.

use Fate::{Implies, Launcher, Missing, Same, Unused};

/// What Candor does with a variable.
#[derive(Clone, Copy)]
pub enum Fate {
    /// It is another name of this setting.
    Same(&'static str),
    /// It is a switch. In the given position, it gives this setting this value.
    Implies(bool, &'static str, &'static str),
    /// The launcher, or the reader of the settings, uses it as described.
    Launcher(&'static str),
    /// It is a switch that asks for what Candor lacks, and gets this warning when it is on.
    Missing(&'static str),
    /// It has no effect, for this reason.
    Unused(&'static str),
}

/// Why a name that is not in [`FATES`] has no effect.
pub const UNKNOWN: Fate = Unused("Candor has nothing that it controls");

/// Variables that share a fate. Of two that give one setting a value, the first counts.
pub const FATES: &[(&[&str], Fate)] = &[
    (&["MV2_ENABLE_AFFINITY"], Same("CANDOR_AFFINITY")),
    (&["MV2_CPU_MAPPING"], Same("CANDOR_CPU_MAPPING")),
    (&["MV2_CPU_BINDING_POLICY"], Same("CANDOR_CPU_POLICY")),
    (&["MV2_CPU_BINDING_LEVEL"], Same("CANDOR_CPU_LEVEL")),
    (&["MV2_HYBRID_BINDING_POLICY"], Same("CANDOR_HYBRID_POLICY")),
    (&["MV2_THREADS_PER_PROCESS"], Same("CANDOR_THREADS_PER_RANK")),
    (&["MV2_SHOW_CPU_BINDING"], Same("CANDOR_SHOW_BINDING")),
    (&["HYDRA_BINDING"], Same("CANDOR_BIND_TO")),
    (&["HYDRA_MAPPING"], Same("CANDOR_MAP_BY")),
    (&["HYDRA_TOPO_DEBUG"], Implies(true, "CANDOR_SHOW_BINDING", "2")),
    (&["MV2_SMP_EAGERSIZE", "MV2_IBA_EAGER_THRESHOLD"], Same("CANDOR_EAGER_LIMIT")),
    (&["MV2_USE_BLOCKING"], Implies(true, "CANDOR_SLEEP_AFTER", "0")),
    (&["MV2_USE_SHARED_MEM"], Implies(false, "CANDOR_TRANSPORT", "tcp,verbs")),
    (
        &["MPIR_CVAR_CH3_COMM_CONNECT_TIMEOUT", "MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT"],
        Same("CANDOR_CONNECT_TIMEOUT"),
    ),
    (&["HYDRA_IFACE"], Same("CANDOR_TCP_INTERFACE")),
    (
        &[
            "MPIR_CVAR_CH3_PORT_RANGE",
            "MPIR_CVAR_PORT_RANGE",
            "MPIR_CVAR_PORTRANGE",
            "MPICH_PORT_RANGE",
            "MPICH_PORTRANGE",
            "MPIEXEC_PORT_RANGE",
            "MPIEXEC_PORTRANGE",
        ],
        Same("CANDOR_TCP_PORTS"),
    ),
    (&["MV2_SMP_USE_CMA"], Same("CANDOR_SINGLE_COPY")),
    (&["MV2_USE_SHMEM_COLL"], Implies(false, "CANDOR_SLOTS", "0")),
    (&["MV2_SHOW_ENV_INFO"], Launcher("prints the settings in effect when the job starts")),
    (&["MV2_MPIRUN_TIMEOUT"], Same("CANDOR_START_TIMEOUT")),
    (&["MV2_USER_CONFIG"], Launcher("names the file to read in place of `~/.mvapich2.conf`")),
    (&["MV2_IGNORE_USER_CONFIG", "MV2_IGNORE_SYSTEM_CONFIG"], Launcher("skips that `mvapich2.conf`")),
    (&["MV2_USE_CUDA"], Missing("Candor does not support GPU buffers; pass it host memory only")),
    (&["MV2_USE_IWARP_MODE"], Implies(true, "CANDOR_VERBS_ADAPTERS", "iwarp")),
    (&["MV2_USE_RoCE", "MV2_USE_ROCE"], Implies(true, "CANDOR_VERBS_ADAPTERS", "roce")),
    (&["MV2_USE_RDMA_CM"], Same("CANDOR_VERBS_CM")),
    (&["MV2_IBA_HCA"], Same("CANDOR_VERBS_DEVICES")),
    (&["MV2_NUM_HCAS"], Same("CANDOR_VERBS_RAILS")),
    (&["MV2_DEFAULT_PORT"], Same("CANDOR_VERBS_PORT")),
    (&["MV2_DEFAULT_GID_INDEX"], Implies(false, "CANDOR_VERBS_GID", "auto")),
    (&["MV2_DEFAULT_GID_INDEX"], Same("CANDOR_VERBS_GID")),
    (&["MV2_DEFAULT_PKEY"], Same("CANDOR_VERBS_PKEY")),
    (&["MV2_DEFAULT_SERVICE_LEVEL"], Same("CANDOR_VERBS_SERVICE_LEVEL")),
    (&["MV2_DEFAULT_TIME_OUT"], Same("CANDOR_VERBS_TIMEOUT")),
    (&["MV2_DEFAULT_RETRY_COUNT"], Same("CANDOR_VERBS_RETRIES")),
    (&["MV2_VBUF_TOTAL_SIZE"], Same("CANDOR_VERBS_BUFFER_SIZE")),
    (&["MV2_USE_SRQ"], Same("CANDOR_VERBS_SHARED_QUEUE")),
    (&["MV2_USE_RDMA_FAST_PATH"], Implies(false, "CANDOR_VERBS_RINGS", "0")),
    (&["MV2_USE_UD_HYBRID"], Same("CANDOR_VERBS_HYBRID")),
    (&["MV2_USE_ONLY_UD"], Implies(true, "CANDOR_VERBS_HYBRID_FROM", "0")),
    (&["MV2_USE_ONLY_UD"], Implies(true, "CANDOR_VERBS_CONNECTIONS", "0")),
    (&["MV2_HYBRID_ENABLE_THRESHOLD"], Same("CANDOR_VERBS_HYBRID_FROM")),
    (&["MV2_SHOW_HCA_BINDING"], Same("CANDOR_VERBS_REPORT")),
    (
        &["MV2_USE_RoCE_MODE"],
        Unused("RoCE v2 is used where both ports have it; `CANDOR_VERBS_GID` can choose another"),
    ),
    (
        &["MV2_RAIL_SHARING_POLICY", "MV2_PROCESS_TO_RAIL_MAPPING"],
        Unused("every rank uses all of its host's best rails"),
    ),
    (&["MV2_RNDV_PROTOCOL"], Unused("the receiver reads a long message where it can, and else it is copied")),
    (&["MV2_USE_MCAST", "MV2_ENABLE_SHARP"], Unused("collectives do not use the switches")),
    (&["MV2_LIBIBVERBS_PATH"], Unused("the loader finds `libibverbs.so.1`; see `LD_LIBRARY_PATH`")),
    (
        &["MV2_USE_LAZY_MEM_UNREGISTER", "MV2_NDREG_ENTRIES", "MV2_NDREG_ENTRIES_MAX"],
        Unused("`CANDOR_VERBS_CACHE` and `CANDOR_VERBS_CACHE_SIZE` say which registrations are kept"),
    ),
    (&["MV2_USE_ALIGNED_ALLOC"], Unused("Candor leaves `malloc` alone")),
    (&["MV2_SUPPORT_FORK_SAFETY"], Unused("`fork` is always safe")),
    (&["MV2_ON_DEMAND_THRESHOLD"], Unused("connections are made on first use at every job size")),
    (&["MV2_SUPPORT_DPM"], Unused("dynamic processes need no switch")),
    (&["MV2_FASTSSH_THRESHOLD"], Unused("hosts are reached through a tree at every job size")),
    (
        &["MV2_HOMOGENEOUS_CLUSTER", "MV2_SUPPRESS_JOB_STARTUP_PERFORMANCE_WARNING"],
        Unused("start-up does not compare the hosts' hardware"),
    ),
    (&["MV2_USE_THREAD_WARNING"], Unused("binding never lowers the thread level")),
    (&["MV2_USE_OSU_COLLECTIVES", "MV2_USE_OSU_NB_COLLECTIVES"], Unused("there is one set of collectives")),
    (
        &["MV2_SMP_QUEUE_LENGTH", "MV2_SMP_SEND_BUF_SIZE"],
        Unused("the rings are laid out differently; see `CANDOR_RING_SIZE` and `CANDOR_FRAGMENT_SIZE`"),
    ),
    (&["MV2_SHMEM_DIR"], Unused("shared memory has no file")),
    (&["MV2_DEBUG_SHOW_BACKTRACE"], Unused("a crash always shows its backtrace")),
    (&["MV2_DEBUG_CORESIZE"], Unused("ranks keep the limit of their host's shell (`ulimit -c`)")),
];

/// Every variable, with its fate.
pub(crate) fn all() -> impl Iterator<Item = (&'static str, Fate)> {
    FATES.iter().flat_map(|(names, fate)| names.iter().map(|name| (*name, *fate)))
}

/// The fate of `name`, if it is one of MVAPICH2's or an alias from Hydra.
pub fn fate(name: &str) -> Option<Fate> {
    let known = all().find(|(known, _)| *known == name).map(|(_, fate)| fate);
    known.or(name.starts_with("MV2_").then_some(UNKNOWN))
}

impl std::fmt::Display for Fate {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Same(setting) => write!(out, "sets `{setting}`"),
            Implies(on, setting, value) => write!(out, "{} sets `{setting}={value}`", u8::from(on)),
            Launcher(effect) => write!(out, "{effect}"),
            Missing(warning) => write!(out, "has no effect, and 1 gets a warning: {warning}"),
            Unused(reason) => write!(out, "has no effect: {reason}"),
        }
    }
}
