//! The tables whose rows each have a target.

use super::{Interface, Medium, Purpose, Row, Sampling, Table};

/// Each line is a row, and then its floors.
const TWO_RANKS: &str = "
    pingpong:8                  floor-pingpong
    pingpong:1024               floor-copy:1024 floor-copy-streaming:1024
    pingpong:16384              floor-copy:16384 floor-copy-streaming:16384
    pingpong:262144             floor-copy:262144 floor-copy-streaming:262144
    pingpong:4194304            floor-copy:4194304 floor-copy-streaming:4194304
    stream:8                    floor-words
    stream:4096                 floor-stream:4096 floor-stream-streaming:4096
    stream:131072               floor-stream:131072 floor-stream-streaming:131072
    posted:2048                 floor-words
    vector:262144               floor-vector:262144 floor-vector-streaming:262144
    face:128                    floor-face:128 floor-face-streaming:128
    barrier                     floor-exchange
    allreduce:8                 floor-exchange
    allreduce:8192              floor-allreduce:8192 floor-allreduce-streaming:8192
    allreduce:1048576           floor-allreduce:1048576 floor-allreduce-streaming:1048576
    iallreduce:8                floor-exchange
    allreduce-init:8            floor-exchange
    bcast:1048576               floor-bcast:1048576 floor-bcast-streaming:1048576
    alltoall:65536              floor-alltoall:65536 floor-alltoall-streaming:65536
    dup                         floor-exchange
    split                       floor-round-trip
    put-allocated:8             floor-put
    put-created:8               floor-round-trip
    fetch-add-allocated         floor-fetch-add
    fetch-add-created           floor-round-trip
    accumulate-allocated:65536  floor-accumulate:65536
    write-all:128               floor-write:4194304";

const TCP: &str = "
    pingpong:8        floor-tcp:8
    pingpong:16384    floor-tcp:16384
    pingpong:1048576  floor-tcp:1048576
    stream:8          floor-tcp-stream:8
    stream:4096       floor-tcp-stream:4096
    allreduce:8       floor-tcp-exchange:8";

const CROWDED: &str = "
    ring:1024         floor-crowded-ring:1024
    barrier           floor-crowded-barrier
    allreduce:8       floor-crowded-allreduce:8
    allreduce:262144  floor-crowded-allreduce:262144
    bcast:65536       floor-crowded-bcast:65536
    alltoall:1024     floor-crowded-alltoall:1024";

const OVERLAP: &str = "
    isend-overlap:4194304
    irecv-overlap:4194304
    iallreduce-overlap:4194304
    ialltoall-overlap:4194304";

fn rows(lines: &str, target: f64) -> Vec<Row> {
    let row = |line: &str| {
        let mut words = line.split_whitespace().map(String::from);
        Some(Row { name: words.next()?, target, floors: words.collect() })
    };
    lines.lines().filter_map(row).collect()
}

pub fn tables() -> Vec<Table> {
    let (quick, slow) = (Sampling::steps(4, 3_000), Sampling::steps(5, 20_000));
    // Several passes, so that each placement of the cores is likely to be met.
    let paired = |name, title, rows| Table { passes: 3, ..Table::new(name, title, 2, quick, rows) };
    let doubled = |table| Table { purpose: Purpose::Targets { mean: 2.0 }, ..table };
    let job =
        |name, title, ranks, target| Table::new(name, title, ranks, Sampling::WholeJob, rows("job", target));
    let memory =
        |name, title, ranks| Table::new(name, title, ranks, Sampling::Memory, rows("memory:1024", 2.0));
    let curves = [("pingpong", 0..=16), ("stream", 6..=26)]
        .map(|(kind, powers)| powers.step_by(2).map(move |power| format!("{kind}:{}", 1 << power)));
    vec![
        doubled(paired("two", "Two ranks", rows(TWO_RANKS, 2.0))),
        doubled(Table { medium: Medium::Tcp, ..paired("tcp", "Two ranks over TCP", rows(TCP, 2.0)) }),
        doubled(Table::new("crowded-8", "8 ranks on two cores", 8, slow, rows(CROWDED, 2.0))),
        doubled(Table::new("crowded-32", "32 ranks on two cores", 32, slow, rows(CROWDED, 2.0))),
        Table {
            ranks: 1,
            thread_multiple: true,
            ..paired("threads", "Two threads of one rank", rows("two-threads:8", 2.0))
        },
        Table::new("overlap", "Progress while rank 0 computes", 2, quick, rows(OVERLAP, 1.0)),
        Table { passes: 10, ..paired("halo-2", "A halo exchange on 2 ranks", rows("halo:16", 1.5)) },
        Table::new("halo-8", "A halo exchange on 8 ranks", 8, slow, rows("halo:16", 1.5)),
        memory("memory-2", "Memory of each of 2 ranks", 2),
        memory("memory-64", "Memory of each of 64 ranks", 64),
        Table { passes: 2, ..job("job-2", "A whole job of 2 ranks", 2, 20.0) },
        job("job-64", "A whole job of 64 ranks", 64, 20.0),
        Table { medium: Medium::Hosts, ..job("hosts-32", "A whole job on 32 hosts", 64, 5.0) },
        Table {
            interface: Interface::Prebuilt,
            ..Table::new(
                "programs",
                "Real programs on 2 ranks",
                2,
                Sampling::WholeJob,
                rows("hpl\nnwchem\nhdf5", 1.0),
            )
        },
        Table {
            purpose: Purpose::Diagnosis,
            passes: 40,
            ..paired("diagnosis", "The cost of diagnosis", rows("pingpong:8", 0.98))
        },
        Table {
            purpose: Purpose::Plot,
            passes: 2,
            ..Table::new(
                "plot",
                "Latency and bandwidth",
                2,
                Sampling::steps(3, 2_000),
                curves.into_iter().flatten().map(Row::new).collect(),
            )
        },
    ]
}
