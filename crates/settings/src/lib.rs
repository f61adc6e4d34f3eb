//! The typed table of every setting. `docs/generated/settings.md` is made from it.
//!
//! [`Sources`] finds a setting's value in the environment, under an alias, or in `mvapich2.conf`.

pub mod affinity;
pub mod aliases;
mod files;
mod launch;
mod network;
mod sources;
mod table;
mod value;

pub use files::{meaningful_lines, numbered_lines};
pub use launch::{Launch, Swap};
use network::{PortRange, TransportList};
pub use network::{Ports, Transports};
pub use sources::{CHECKED, Origin, Sources, Warning, closest};
use table::settings;
pub use table::{Description, Error, describe};
use value::{Bytes, Choice, Form, Number, PowerOfTwo};
pub use value::{Shape, switch};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

/// Which size class of collective algorithms runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithms {
    /// Chosen by the size of the data and of the communicator.
    Auto,
    /// Those that take the fewest rounds.
    Short,
    /// Those that move the fewest bytes.
    Long,
}

/// How long payloads are written into shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorePolicy {
    /// In whichever way has been quicker.
    Auto,
    /// Into the writer's cache.
    Cached,
    /// Past the caches.
    Streaming,
}

/// What a waiting rank assumes about the CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cpus {
    /// Found from the ranks' affinity masks and the cgroup's quota.
    Auto,
    /// Each rank has a CPU, so spinning harms nobody.
    Dedicated,
    /// Ranks take turns, so one that waits yields at once.
    Crowded,
}

settings! {
    /// The value of every setting of the library. All ranks of a job must have the same.
    pub struct Settings;

    /// The longest message that is sent before its receive is known to be posted.
    "CANDOR_EAGER_LIMIT" => eager_limit: usize = 256 * KIB, Bytes(0..=GIB);
    /// How much payload a rank keeps for messages that match no receive yet. Past it, senders send
    /// only the envelope.
    "CANDOR_UNEXPECTED_LIMIT" => unexpected_limit: usize = 64 * MIB, Bytes(0..=1024 * GIB);
    /// The longest piece of a message that is copied into shared memory at once.
    "CANDOR_FRAGMENT_SIZE" => fragment_size: usize = 32 * KIB, PowerOfTwo(Bytes(64..=4 * MIB));
    /// Whether long payloads are written into the writer's cache, which suits a reader that shares one
    /// with it, or past the caches. `auto` times both.
    "CANDOR_STORES" => stores: StorePolicy = StorePolicy::Auto,
        Choice(&[("auto", StorePolicy::Auto), ("cached", StorePolicy::Cached), ("streaming", StorePolicy::Streaming)]);
    /// How many packets a shared-memory ring holds.
    "CANDOR_RING_PACKETS" => ring_packets: usize = 256, PowerOfTwo(Number(4..=65536));
    /// How much payload a shared-memory ring holds.
    "CANDOR_RING_SIZE" => ring_size: usize = 512 * KIB, PowerOfTwo(Bytes(256..=16 * MIB));
    /// How many busy senders get a ring of their own at each rank. The others share one.
    "CANDOR_PRIVATE_RINGS" => private_rings: usize = 16, Number(0..=256);
    /// How many packets make a sender busy.
    "CANDOR_PRIVATE_RING_AFTER" => private_ring_after: usize = 8, Number(0..=1_000_000);
    /// How many communicators of a rank can run their collectives through shared slots. The others
    /// use messages.
    "CANDOR_SLOTS" => slots: usize = 16, Number(0..=256);
    /// How much data a rank can have posted in one slot.
    "CANDOR_SLOT_SIZE" => slot_size: usize = 512 * KIB, PowerOfTwo(Bytes(KIB..=16 * MIB));
    /// How many collectives a communicator runs as messages before it takes a slot.
    "CANDOR_SLOT_AFTER" => slot_after: usize = 4, Number(0..=1_000_000);
    /// From how many ranks of one host on, each with a CPU, a barrier or a short allreduce or allgather is
    /// combined at one rank. Among fewer, each reads what every other posts.
    "CANDOR_SLOT_ROWS_FROM" => slot_rows_from: usize = 32, Number(2..=1_000_000);
    /// Forces the collective algorithms for short data (fewest rounds) or long data (fewest bytes).
    "CANDOR_ALGORITHMS" => algorithms: Algorithms = Algorithms::Auto,
        Choice(&[("auto", Algorithms::Auto), ("short", Algorithms::Short), ("long", Algorithms::Long)]);
    /// How many one-sided operations may be under way to one target. Past it, the next one waits.
    "CANDOR_WINDOW_BACKLOG" => window_backlog: usize = 4096, Number(0..=1_000_000_000);
    /// Whether each rank has a CPU to spin on. `auto` compares the ranks with the CPUs that their
    /// affinity masks and the cgroup's quota allow.
    "CANDOR_CPUS" => cpus: Cpus = Cpus::Auto,
        Choice(&[("auto", Cpus::Auto), ("dedicated", Cpus::Dedicated), ("crowded", Cpus::Crowded)]);
    /// The transports that may be used. Shared memory serves the ranks of one host if it is among them.
    "CANDOR_TRANSPORT" => transports: Transports = Transports { shm: true, tcp: true }, TransportList;
    /// How many seconds `MPI_Comm_connect` waits for the port's owner to accept, unless its info has the key
    /// `timeout`. With 0 there is no limit.
    "CANDOR_CONNECT_TIMEOUT" => connect_timeout: usize = 3600, Number(0..=1 << 30);
    /// Jobs with the same word here see the names that each other publishes. By default a job shares them
    /// only with those that it spawns.
    "CANDOR_NAME_SCOPE" => name_scope: String = String::new(), value::Text("any word");
    /// Where published names are kept, which all hosts must see. By default it is `~/.cache/candor/names`.
    "CANDOR_NAME_FOLDER" => name_folder: String = String::new(), value::Text("a folder");
    /// The interfaces at which other hosts may call this one, best first. By default all are offered,
    /// the fastest first.
    "CANDOR_TCP_INTERFACE" => tcp_interface: String = String::new(),
        value::Text("a comma list of names and networks, such as ib0,10.1.0.0/16");
    /// The ports to listen on. Each rank of a host takes one.
    "CANDOR_TCP_PORTS" => tcp_ports: Ports = Ports::ANY, PortRange;
    /// For how many seconds another host may be silent before it counts as lost, which ends the job.
    "CANDOR_TCP_TIMEOUT" => tcp_timeout: usize = 120, Number(1..=900);
    /// How much of a stream of short messages is written to a socket at once. With 0, each goes by itself.
    "CANDOR_TCP_BATCH" => tcp_batch: usize = 64 * KIB, Bytes(0..=MIB);
    /// How many microseconds a rank waits with nothing happening before it sleeps.
    "CANDOR_SLEEP_AFTER" => sleep_after: usize = 4000, Number(0..=1_000_000_000);
    /// After how many seconds in which no rank computes and no message moves a job is reported as stalled.
    "CANDOR_STALL_REPORT" => stall_report: usize = 10, Number(1..=1_000_000_000);
    /// After how many seconds a rank that waits while others work is reported.
    "CANDOR_WAIT_REPORT" => wait_report: usize = 600, Number(1..=1_000_000_000);
    /// Whether a deadlocked job is ended after its report. If not, a debugger can be attached to it.
    "CANDOR_END_DEADLOCKS" => end_deadlocks: bool = true, value::Switch;
    /// Whether the job ends with an account of its time in MPI, as `mpiexec -summary` asks.
    "CANDOR_SUMMARY" => summary: bool = false, value::Switch;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings, Error> {
        Settings::read(|wanted| (wanted == name).then(|| value.into()))
    }

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["2048", "2k", "2K", " 2KiB\r", "2 kb"] {
            assert_eq!(with("CANDOR_EAGER_LIMIT", text).unwrap().eager_limit, 2048, "{text:?}");
        }
        assert_eq!(with("CANDOR_EAGER_LIMIT", "").unwrap().eager_limit, Settings::default().eager_limit);
    }

    #[test]
    fn a_bad_value_is_named() {
        assert_eq!(
            with("CANDOR_RING_SIZE", "3000").unwrap_err().to_string(),
            "CANDOR_RING_SIZE is \"3000\", but must be a size from 256 to 16M, a power of two"
        );
        for text in ["-1", "many", "2q", "99999999999999999G"] {
            assert!(with("CANDOR_EAGER_LIMIT", text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn every_documented_default_is_accepted() {
        for row in Settings::describe() {
            let read = with(row.name, &row.default).unwrap();
            assert_eq!(format!("{read:?}"), format!("{:?}", Settings::default()));
        }
    }
}
