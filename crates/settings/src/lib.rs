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

pub use files::meaningful_lines;
pub use launch::{Launch, Swap};
pub use network::{Adapters, Caching, Ports, Transports};
use network::{GidIndex, PartitionKey, PortRange, TransportList};
pub use sources::{CHECKED, IN_BATCH_JOB, JOB_HOSTS, Origin, Sources, Warning, closest};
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
    /// The longest piece of a message that is copied into shared memory at once. With 0, it is what a core's
    /// first cache holds, rounded down to a power of two.
    "CANDOR_FRAGMENT_SIZE" => fragment_size: usize = 0, value::ZeroOr(PowerOfTwo(Bytes(64..=4 * MIB)));
    /// Whether long payloads are written into the writer's cache, which suits a reader that shares one
    /// with it, or past the caches. `auto` times both.
    "CANDOR_STORES" => stores: StorePolicy = StorePolicy::Auto,
        Choice(&[("auto", StorePolicy::Auto), ("cached", StorePolicy::Cached), ("streaming", StorePolicy::Streaming)]);
    /// Whether a receiver reads a long message out of a sender of its host that stays outside MPI, with
    /// `process_vm_readv`. Where that is off or denied, the sender's service thread copies it.
    "CANDOR_SINGLE_COPY" => single_copy: bool = true, value::Switch;
    /// How many packets a shared-memory ring holds.
    "CANDOR_RING_PACKETS" => ring_packets: usize = 256, PowerOfTwo(Number(4..=65536));
    /// How much payload a shared-memory ring holds.
    "CANDOR_RING_SIZE" => ring_size: usize = 512 * KIB, PowerOfTwo(Bytes(256..=16 * MIB));
    /// How many busy senders get a ring of their own at each rank. The others share one, as all do
    /// when the ranks outnumber the CPUs.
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
    /// From how many ranks on, a gather or a scatter of short blocks goes along a tree.
    "CANDOR_TREE_FROM" => tree_from: usize = 256, Number(3..=1_000_000_000);
    /// How much of a long reduction falls to each rank at a time, unless it runs through slots.
    "CANDOR_SEGMENT_SIZE" => segment_size: usize = 256 * KIB, Bytes(64..=GIB);
    /// Forces the collective algorithms for short data (fewest rounds) or long data (fewest bytes).
    "CANDOR_ALGORITHMS" => algorithms: Algorithms = Algorithms::Auto,
        Choice(&[("auto", Algorithms::Auto), ("short", Algorithms::Short), ("long", Algorithms::Long)]);
    /// How many one-sided operations may be under way to one target. Past it, the next one waits.
    "CANDOR_WINDOW_BACKLOG" => window_backlog: usize = 4096, Number(0..=1_000_000_000);
    /// Whether each rank has a CPU to spin on. `auto` compares the ranks with the CPUs that their
    /// affinity masks and the cgroup's quota allow.
    "CANDOR_CPUS" => cpus: Cpus = Cpus::Auto,
        Choice(&[("auto", Cpus::Auto), ("dedicated", Cpus::Dedicated), ("crowded", Cpus::Crowded)]);
    /// The transports that may be used. Shared memory serves the ranks of one host if it is among them, and
    /// verbs the hosts that have adapters. Without `tcp`, adapters that cannot be used end the job.
    "CANDOR_TRANSPORT" => transports: Transports = Transports { shm: true, tcp: true, verbs: true }, TransportList;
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
    /// The kind of RDMA adapter to use. With any but `any`, adapters that cannot be used end the job.
    "CANDOR_VERBS_ADAPTERS" => verbs_adapters: Adapters = Adapters::Any, Choice(&[
        ("any", Adapters::Any), ("infiniband", Adapters::InfiniBand), ("roce", Adapters::Roce), ("iwarp", Adapters::Iwarp),
    ]);
    /// The adapters that may be used. By default all may.
    "CANDOR_VERBS_DEVICES" => verbs_devices: String = String::new(), value::Text("a list such as mlx5_0,mlx5_1");
    /// The port to use on each adapter. With 0, every active one may be.
    "CANDOR_VERBS_PORT" => verbs_port: usize = 0, Number(0..=255);
    /// How many ports a rank uses at most, the best first.
    "CANDOR_VERBS_RAILS" => verbs_rails: usize = 4, Number(1..=4);
    /// The index of the port's address. `auto` prefers RoCE v2 on a subnet that the peer shares.
    "CANDOR_VERBS_GID" => verbs_gid: Option<usize> = None, GidIndex;
    /// InfiniBand's partition key. With 0, it is the first in the port's table.
    "CANDOR_VERBS_PKEY" => verbs_partition: u16 = 0, PartitionKey;
    /// InfiniBand's service level, or RoCE's priority on a VLAN.
    "CANDOR_VERBS_SERVICE_LEVEL" => verbs_service_level: usize = 0, Number(0..=15);
    /// The traffic class of RoCE and iWARP packets: four times the DSCP.
    "CANDOR_VERBS_TRAFFIC_CLASS" => verbs_traffic_class: usize = 0, Number(0..=255);
    /// Whether RoCE connections are made through rdma_cm. Those of iWARP always are, and those of InfiniBand never.
    "CANDOR_VERBS_CM" => verbs_cm: bool = false, value::Switch;
    /// An adapter waits for an acknowledgement for 4.096 µs times 2 to this power.
    "CANDOR_VERBS_TIMEOUT" => verbs_timeout: usize = 18, Number(1..=31);
    /// How often it then sends again before the peer counts as lost. To Soft-RoCE, 7 means for ever.
    "CANDOR_VERBS_RETRIES" => verbs_retries: usize = 6, Number(0..=7);
    /// The payload that one registered buffer holds. Longer messages are cut. With its headers the default fills
    /// nine packets, so that 32 KiB take one buffer and 64 KiB two.
    "CANDOR_VERBS_BUFFER_SIZE" => verbs_buffer_size: usize = 36 * KIB - 104, Bytes(2 * KIB..=MIB);
    /// How many buffers a port sends from.
    "CANDOR_VERBS_SENDS" => verbs_sends: usize = 48, Number(1..=65536);
    /// How many buffers a port's shared receive queue has. Its queue for datagrams has twice as many.
    "CANDOR_VERBS_RECEIVES" => verbs_receives: usize = 112, Number(1..=65536);
    /// Whether connections share one receive queue, where the adapter allows it.
    "CANDOR_VERBS_SHARED_QUEUE" => verbs_shared_queue: bool = true, value::Switch;
    /// How many messages a connection may send before the peer gives credit. Without a shared queue, 16 at most, and 4 from 256 ranks on.
    "CANDOR_VERBS_WINDOW" => verbs_window: usize = 32, Number(1..=4096);
    /// How many requests a connection's send queue holds.
    "CANDOR_VERBS_QUEUE" => verbs_queue: usize = 128, Number(2..=65536);
    /// Up to what length a message is copied into its work request, if the adapter can.
    "CANDOR_VERBS_INLINE" => verbs_inline: usize = 128, Bytes(0..=KIB);
    /// Whether the short packets of a stream share messages.
    "CANDOR_VERBS_BATCH" => verbs_batch: bool = true, value::Switch;
    /// How many busy peers get a ring to write short messages into, if the adapter places data in order.
    "CANDOR_VERBS_RINGS" => verbs_rings: usize = 16, Number(0..=256);
    /// How many packets earn a peer its ring.
    "CANDOR_VERBS_RING_AFTER" => verbs_ring_after: usize = 128, Number(0..=1_000_000);
    /// Whether to assume that the adapter places data in order though it does not say so. If that is wrong, so are
    /// the messages.
    "CANDOR_VERBS_IN_ORDER" => verbs_in_order: bool = false, value::Switch;
    /// Whether large jobs reach their quiet peers by datagrams.
    "CANDOR_VERBS_HYBRID" => verbs_hybrid: bool = true, value::Switch;
    /// From how many ranks on a job is that large.
    "CANDOR_VERBS_HYBRID_FROM" => verbs_hybrid_from: usize = 512, Number(0..=1_000_000_000);
    /// In such a job, how many busy peers of a rank get a connection.
    "CANDOR_VERBS_CONNECTIONS" => verbs_connections: usize = 64, Number(0..=65536);
    /// How many datagrams make a peer busy.
    "CANDOR_VERBS_CONNECT_AFTER" => verbs_connect_after: usize = 100, Number(0..=1_000_000_000);
    /// Whether adapters read long messages from their senders' buffers, and do one-sided accesses.
    "CANDOR_VERBS_REMOTE_MEMORY" => verbs_remote_memory: bool = true, value::Switch;
    /// The shortest buffer of the program's that is registered. Where the registration cannot be kept, it is 32
    /// times this.
    "CANDOR_VERBS_REGISTER_FROM" => verbs_register_from: usize = 16 * KIB, Bytes(1..=GIB);
    /// The longest piece of a read or a write. Each piece takes the rail that has least to do.
    "CANDOR_VERBS_STRIPE_SIZE" => verbs_stripe_size: usize = MIB, Bytes(KIB..=128 * MIB);
    /// Which registrations are kept, beside those of `MPI_Alloc_mem`'s and `MPI_Win_allocate`'s memory: with `watch`
    /// those whose changes the kernel reports, with `paging` all if the adapter can page on demand, with `own` none.
    "CANDOR_VERBS_CACHE" => verbs_caching: Caching = Caching::Watch,
        Choice(&[("watch", Caching::Watch), ("paging", Caching::Paging), ("own", Caching::Own)]);
    /// How much memory a rank keeps registered for later transfers.
    "CANDOR_VERBS_CACHE_SIZE" => verbs_cache_size: usize = GIB, Bytes(0..=1024 * GIB);
    /// Whether each rank ends by naming its ports, and how often each protocol of verbs ran.
    "CANDOR_VERBS_REPORT" => verbs_report: bool = false, value::Switch;
    /// At most how many microseconds a rank waits with nothing happening before it sleeps. It is at most 30 in its
    /// first waits, and while other processes keep busy a CPU that it should have to itself.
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
    fn zero_may_stand_beside_a_range() {
        let size = |text| with("CANDOR_FRAGMENT_SIZE", text).map(|settings| settings.fragment_size).ok();
        assert_eq!(["0", "32", "64", "100"].map(size), [Some(0), None, Some(64), None]);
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
