//! The tables that look for any row on which a peer is quicker.

use super::{Interface, Medium, Purpose, Row, Sampling, Table};

const K: usize = 1 << 10;
const M: usize = 1 << 20;

/// The sizes at which Candor changes its way: a packet's inline room, the short payload, the first streaming stores,
/// the long collective algorithms, TCP's direct write, a fragment, the buffered send, the eager limit, a ring or slot.
const THRESHOLDS: [usize; 9] = [32, 2 * K, 4 * K, 8 * K, 16 * K, 32 * K, 64 * K, 256 * K, 512 * K];

/// Odd numbers of doubles, between the thresholds.
const SPREAD: &[usize] = &[8, 200, 3000, 20_008, 100_008, M + 8];
const FEW: &[usize] = &[8, 3000, 100_008];

const MODES: &str = "ssend bsend rsend isend test send-init partitioned wildcards probe iprobe mprobe";
const STREAMS: &str = "stream-send stream-waitany stream-init";
const RINGS: &str = "iring ring-replace server";
/// The collectives that programs call most. They get every size.
const COMMON: &str = "bcast reduce allreduce allgather alltoall";
const UNCOMMON: &str = "gather gatherv scatter scatterv allgatherv alltoallv alltoallw allreduce-in-place \
    allreduce-user reduce-scatter reduce-scatter-block scan exscan neighbor-allgather neighbor-allgatherv \
    neighbor-alltoall neighbor-alltoallv neighbor-alltoallw";
const BARRIERS: &str = "barrier ibarrier barrier-init";
const COMMUNICATORS: &str = "dup idup split comm-create comm-create-group cart-create graph-create intercomm";
const NEW_WINDOWS: &str = "win-create win-allocate win-dynamic";
const LAYOUTS: &str = "vector column indexed records";
const CONTIGUOUS_IO: &str = "write-at write-at-all read-at read-at-all";
const INTERLEAVED_IO: &str = "write write-all read read-all";

/// Every kind that is a head followed by a tail. `_` is an empty word.
fn joined(heads: &str, tails: &str) -> String {
    let with_tails =
        |head| tails.split_whitespace().map(move |tail| format!("{head}{tail} ").replace('_', ""));
    heads.split_whitespace().flat_map(with_tails).collect()
}

/// The nonblocking and persistent forms.
fn other_forms(collectives: &str) -> String {
    joined("i", collectives) + &joined(collectives, "-init")
}

/// Each access on both kinds of window, in each of `epochs`.
fn accesses(names: &str, epochs: &str) -> String {
    joined(&joined(names, "-allocated -created"), epochs)
}

/// Zero, and each side of every threshold, for elements of `step` bytes.
fn edges(step: usize) -> Vec<usize> {
    let sides = THRESHOLDS.iter().flat_map(|&at| [at - step, at, at + step]);
    [0, step, 104, 504, K].into_iter().chain(sides).collect()
}

#[derive(Default)]
struct Rows(Vec<Row>);

impl Rows {
    fn plain(mut self, kinds: &str) -> Self {
        self.0.extend(kinds.split_whitespace().map(Row::new));
        self
    }

    fn sized(self, kinds: &str, sizes: &[usize]) -> Self {
        self.plain(&joined(kinds, &sizes.iter().map(|size| format!(":{size} ")).collect::<String>()))
    }

    /// With buffers that are unaligned, and with buffers from `MPI_Alloc_mem`.
    fn other_buffers(self, kinds: &str, sizes: &[usize]) -> Self {
        let names: String =
            Self::default().sized(kinds, sizes).0.into_iter().map(|row| row.name + " ").collect();
        self.plain(&joined(&names, "+unaligned +alloc-mem"))
    }

    /// Some of every family, at `sizes`. It has no allocated window, which peers map even when told to use TCP.
    fn cross_section(self, sizes: &[usize]) -> Self {
        self.plain(BARRIERS)
            .sized(
                &format!("ring iring server {COMMON} gather scatter alltoallv reduce-scatter-block scan"),
                sizes,
            )
            .sized("iallreduce allreduce-init ibcast ialltoall neighbor-alltoall", sizes)
            .sized("put-created get-created-lock accumulate-created-fence put-created-pscw", sizes)
            .plain("fetch-add-created dup split halo:16")
    }

    /// The same, with the rows that need exactly two ranks.
    fn pair_cross_section(self) -> Self {
        self.cross_section(FEW)
            .sized(&format!("pingpong stream {MODES}"), FEW)
            .sized(LAYOUTS, &[3000, 100_008])
    }

    /// Every collective, with all its forms at the first of `sizes`.
    fn crowd(self, sizes: &[usize]) -> Self {
        self.plain(BARRIERS)
            .sized(&format!("ring {RINGS} {COMMON} {UNCOMMON} {}", other_forms(COMMON)), sizes)
            .sized(&other_forms(UNCOMMON), &sizes[..1])
            .sized(&accesses("put accumulate", "_ -lock -fence"), &sizes[..1])
            .plain(COMMUNICATORS)
            .sized(NEW_WINDOWS, &[4 * K])
            .sized("write-at-all read-at-all", &[3000])
            .plain("split-type win-shared:4096 file-open halo:16")
    }
}

fn messages() -> Rows {
    Rows::default()
        .sized("pingpong stream ring", &edges(1))
        .sized("pingpong stream ring", &[100_003, M + 3, 4 * M])
        .sized("pingpong", &[16 * M + 1, 64 * M])
        .sized(&format!("{MODES} {STREAMS} {RINGS} self"), &[&[0], SPREAD].concat())
        .sized("posted unexpected", &[8, 9, 100, 1000])
        .other_buffers("pingpong stream ring", &[33, 1001, 5001, 20_001, 100_003, 300_001, 4 * M + 1])
}

fn collectives() -> Rows {
    Rows::default()
        .plain(BARRIERS)
        .sized(COMMON, &edges(8))
        .sized(COMMON, &[M + 8, 4 * M + 8])
        .sized("bcast allreduce", &[64 * M])
        .sized(&format!("{UNCOMMON} {}", other_forms(COMMON)), &[&[0], SPREAD].concat())
        .sized(&other_forms(UNCOMMON), FEW)
        .other_buffers(COMMON, &SPREAD[2..])
}

fn objects() -> Rows {
    Rows::default()
        .sized(&joined("_ pack-", LAYOUTS), &[64, 200, 3000, 20_008, 100_008, M + 8])
        .sized("face pack-face", &[4, 17, 64, 128])
        .sized(&joined("commit-", LAYOUTS), &[200, 100_008])
        .other_buffers(LAYOUTS, &[100_008])
        .plain(COMMUNICATORS)
        .plain("commit-face:64 split-type")
        .sized(&format!("{NEW_WINDOWS} win-shared alloc-mem"), &[8, 4 * K, M])
        .sized("halo", &[4, 16, 64, 256])
}

fn windows() -> Rows {
    let (epochs, moves) = ("-lock -fence -pscw", "put get accumulate get-accumulate");
    Rows::default()
        .sized(
            &accesses(moves, "_"),
            &[0, 8, 16, 24, 200, 2 * K, 2 * K + 8, 8 * K + 8, 64 * K, 64 * K + 8, M + 8],
        )
        .sized(&accesses("put get", "_"), &[1, 33, 16 * M])
        .sized(&accesses(moves, epochs), FEW)
        .sized(&accesses("put-strided", "_ -fence"), &[256, 8 * K, 256 * K])
        .plain(&accesses("fetch-add compare-swap", &format!("_ {epochs}")))
        .other_buffers("put-created get-created accumulate-created", FEW)
}

fn files() -> Rows {
    Rows::default()
        .sized(CONTIGUOUS_IO, &[0, 1, 3001, 100_003, 4 * M])
        .sized(&joined("i", CONTIGUOUS_IO), &[3001, M])
        // The shortest blocks are last, since a peer that is hopeless there would sit out the longer.
        .sized(INTERLEAVED_IO, &[M, 16 * K, 8 * K, 128])
        .plain("iwrite-all:8192 iread-all:8192 file-open")
}

fn over_tcp() -> Rows {
    let sides = [2 * K, 16 * K, 64 * K, 72 * K, 256 * K, 512 * K].map(|at| [at - 1, at + 1]);
    Rows::default()
        .pair_cross_section()
        .sized("pingpong stream ring", &[&[0], sides.as_flattened(), &[4 * M]].concat())
        .sized(COMMON, &[20_008, M + 8])
        .sized("stream-send get-created accumulate-created", FEW)
        .other_buffers("pingpong", &[100_003])
        .plain("pingpong:67108864 win-create:4096 write-at-all:3001 write-all:8192")
}

/// What the programs in Fortran and Python both have, and `more`.
fn foreign(more: &str) -> Rows {
    let kinds = format!("pingpong stream iring bcast allreduce iallreduce alltoall {more}");
    Rows::default().plain("barrier").sized(&kinds, &SPREAD[..5])
}

pub fn tables() -> Vec<Table> {
    let table = |name, title, ranks: u32, rows: Rows| {
        // More ranks take longer over each step.
        let sampling = Sampling::steps(3, 500 * u64::from(ranks.ilog2()));
        Table { purpose: Purpose::Survey, ..Table::new(name, title, ranks, sampling, rows.0) }
    };
    let tcp = |table| Table { medium: Medium::Tcp, ..table };
    let multiple = |table| Table { thread_multiple: true, ..table };
    let through = |interface, name, title, rows| Table { interface, ..table(name, title, 2, rows) };
    let (new, fortran) = (Rows::default, || foreign("section").plain("comm-rank"));
    let around = [32, 40, 8 * K, 8 * K + 8, 64 * K, 64 * K + 8, 512 * K + 8];
    vec![
        table("survey-messages", "Point-to-point", 2, messages()),
        table("survey-collectives", "Collectives", 2, collectives()),
        table("survey-objects", "Datatypes, communicators and new windows", 2, objects()),
        table("survey-windows", "One-sided", 2, windows()),
        table("survey-files", "I/O", 2, files()),
        multiple(table("survey-multiple", "MPI_THREAD_MULTIPLE", 2, new().pair_cross_section())),
        table("survey-3", "3 ranks", 3, new().crowd(FEW).sized(COMMON, &around).plain("write-all:8192")),
        table("survey-8", "8 ranks", 8, new().crowd(FEW).sized(COMMON, &around[..6]).plain("write-all:8192")),
        table(
            "survey-32",
            "32 ranks",
            32,
            new().crowd(&FEW[..2]).sized("bcast reduce allreduce", &around[3..]),
        ),
        multiple(table(
            "survey-8-multiple",
            "8 ranks, MPI_THREAD_MULTIPLE",
            8,
            new().cross_section(&FEW[..2]),
        )),
        tcp(table("survey-tcp", "TCP", 2, over_tcp())),
        tcp(multiple(table("survey-tcp-multiple", "TCP, MPI_THREAD_MULTIPLE", 2, new().cross_section(FEW)))),
        tcp(table("survey-tcp-3", "TCP, 3 ranks", 3, new().cross_section(FEW))),
        tcp(table("survey-tcp-8", "TCP, 8 ranks", 8, new().cross_section(FEW))),
        tcp(table("survey-tcp-32", "TCP, 32 ranks", 32, new().cross_section(&FEW[..1]))),
        through(Interface::StandardAbi, "survey-abi", "The standard ABI", new().pair_cross_section()),
        through(Interface::UseMpi, "survey-fortran", "Fortran, use mpi", fortran()),
        through(Interface::UseMpiF08, "survey-f08", "Fortran, use mpi_f08", fortran()),
        // That is the level which mpi4py asks for.
        multiple(through(
            Interface::Mpi4py,
            "survey-mpi4py",
            "mpi4py",
            foreign("pickled-ring pickled-allgather"),
        )),
    ]
}
