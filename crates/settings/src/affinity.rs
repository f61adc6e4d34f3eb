//! The settings that bind ranks to CPUs.

use crate::table::settings;
use crate::value::{Choice, Form, Number, Switch, Text};

/// One of MVAPICH2's ways to share a host's cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// None was asked for.
    Auto,
    /// Fill one socket, then the next.
    Bunch,
    /// Take the sockets in turn.
    Scatter,
    /// As [`Hybrid`] says.
    Hybrid,
}

/// How far a policy widens a rank's CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// Not at all.
    Core,
    /// To their sockets.
    Socket,
    /// To their NUMA nodes.
    Numa,
}

/// MVAPICH2's policies for ranks with threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hybrid {
    /// None was asked for.
    Auto,
    /// A core for each thread, in order.
    Linear,
    /// A hardware thread for each thread, in order.
    Compact,
    /// An equal share of all cores.
    Spread,
    /// As [`Policy::Scatter`].
    Scatter,
    /// Take the NUMA nodes in turn.
    Numa,
}

settings! {
    /// How the ranks of a host are bound to CPUs.
    pub struct Affinity;

    /// Whether ranks are bound by default, by `CANDOR_CPU_MAPPING` and by the policies. `CANDOR_BIND_TO`
    /// applies either way.
    "CANDOR_AFFINITY" => enabled: bool = true, Switch;
    /// What each rank is bound to. `mpiexec -bind-to` sets it.
    "CANDOR_BIND_TO" => bind_to: String = String::new(), Text("a value of `-bind-to`");
    /// What the ranks take in turn. `mpiexec -map-by` sets it.
    "CANDOR_MAP_BY" => map_by: String = String::new(), Text("a value of `-map-by`");
    /// The CPUs of each rank of a host.
    "CANDOR_CPU_MAPPING" => mapping: String = String::new(),
        Text("lists of CPUs with colons between them, such as `0,2-4:8-11`");
    /// `bunch` fills one socket after another, `scatter` takes the sockets in turn, and `hybrid` follows
    /// `CANDOR_HYBRID_POLICY`.
    "CANDOR_CPU_POLICY" => policy: Policy = Policy::Auto,
        Choice(&[("auto", Policy::Auto), ("bunch", Policy::Bunch), ("scatter", Policy::Scatter), ("hybrid", Policy::Hybrid)]);
    /// Widens the cores that a policy gives a rank to their sockets or NUMA nodes.
    "CANDOR_CPU_LEVEL" => width: Width = Width::Core,
        Choice(&[("core", Width::Core), ("socket", Width::Socket), ("numanode", Width::Numa)]);
    /// How ranks with threads share the cores.
    "CANDOR_HYBRID_POLICY" => hybrid: Hybrid = Hybrid::Auto,
        Choice(&[("auto", Hybrid::Auto), ("linear", Hybrid::Linear), ("bunch", Hybrid::Linear), ("compact", Hybrid::Compact),
                 ("spread", Hybrid::Spread), ("scatter", Hybrid::Scatter), ("numa", Hybrid::Numa)]);
    /// How many CPUs each rank needs. 0 stands for `OMP_NUM_THREADS`, or else 1.
    "CANDOR_THREADS_PER_RANK" => threads: usize = 0, Number(0..=65536);
    /// Prints each rank's CPUs: 1 on the host of rank 0, 2 on every host.
    "CANDOR_SHOW_BINDING" => show: usize = 0, Number(0..=2);
}

impl Affinity {
    /// Whether a host prints its ranks' CPUs. The first host is that of rank 0.
    pub fn shows(&self, is_first_host: bool) -> bool {
        self.show > usize::from(!is_first_host)
    }
}
