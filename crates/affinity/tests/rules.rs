//! The rules, on synthesised sysfs trees. `crates/jobs/tests/hydra.rs` has recorded ones.

use std::fs;

use candor_affinity::{Cpus, Machine, Rule};
use candor_settings::Sources;
use tempfile::TempDir;

/// Two sockets of two NUMA nodes of two cores of two threads. As on many Xeons, the sockets have alternate
/// numbers, and the second threads come after all the first.
fn tree() -> TempDir {
    let folder = TempDir::new().unwrap();
    let write = |path: String, sharers: &dyn Fn(usize) -> bool| {
        let path = folder.path().join("devices/system").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{}\n", (0..16).filter(|&cpu| sharers(cpu)).collect::<Cpus>())).unwrap();
    };
    let node = |cpu: usize| cpu % 2 * 2 + cpu % 8 / 4;
    for cpu in 0..16 {
        write(format!("cpu/cpu{cpu}/topology/thread_siblings_list"), &|other| other % 8 == cpu % 8);
        write(format!("cpu/cpu{cpu}/topology/core_siblings_list"), &|other| other % 2 == cpu % 2);
        write(format!("node/node{}/cpulist", node(cpu)), &|other| node(other) == node(cpu));
    }
    folder
}

fn assign(tree: &TempDir, mask: &str, variables: &str, ranks: usize) -> Result<Option<Vec<Cpus>>, String> {
    let variables = variables.split_whitespace().map(|word| word.split_once('=').unwrap());
    let settings = Sources::new(variables.chain([("MV2_IGNORE_SYSTEM_CONFIG", "1")])).affinity().unwrap();
    let allowed = Cpus::parse(mask, ',').unwrap();
    let machine = Machine { sysfs: tree.path().into(), allowed, permitted: || (0..16).collect() };
    let threads = vec![settings.threads; ranks];
    Rule::new(&settings).and_then(|rule| rule.assign(&machine, &threads)).map_err(|error| error.to_string())
}

#[track_caller]
fn check(mask: &str, cases: &[(&str, usize, &str)]) {
    let tree = tree();
    for (variables, ranks, expected) in cases {
        let shown = match assign(&tree, mask, variables, *ranks) {
            Ok(None) => "unbound".into(),
            Ok(Some(ranks)) => ranks.iter().map(Cpus::to_string).collect::<Vec<_>>().join(" "),
            Err(message) => message,
        };
        assert_eq!(shown, *expected, "{ranks} ranks with {variables}");
    }
}

#[test]
fn the_default_shares_out_the_machine() {
    check(
        "0-15",
        &[
            ("", 1, "unbound"),
            ("", 2, "0,2,4,6,8,10,12,14 1,3,5,7,9,11,13,15"),
            ("", 4, "0,2,8,10 4,6,12,14 1,3,9,11 5,7,13,15"),
            ("OMP_NUM_THREADS=2", 8, "0,8 2,10 4,12 6,14 1,9 3,11 5,13 7,15"),
            ("", 16, "0 8 2 10 4 12 6 14 1 9 3 11 5 13 7 15"),
            ("", 17, "unbound"),
            ("OMP_NUM_THREADS=9", 2, "unbound"),
            ("MV2_ENABLE_AFFINITY=0", 2, "unbound"),
        ],
    );
    check("2-5", &[("", 2, "2,4 3,5"), ("", 5, "unbound"), ("CANDOR_BIND_TO=rr", 5, "2 3 4 5 2")]);
}

/// Whether each rank can be given a core of its own, by Hall's condition over every set of the eight cores.
fn fit(ranks: &[Cpus]) -> bool {
    let within =
        |cores: u32| ranks.iter().filter(|cpus| cpus.iter().all(|cpu| cores >> (cpu % 8) & 1 == 1)).count();
    (0..256).all(|cores| within(cores) <= cores.count_ones() as usize)
}

#[test]
fn jobs_that_fit_together_never_share_a_core() {
    let tree = tree();
    let job = |ranks| assign(&tree, "0-15", "", ranks).unwrap().unwrap();
    for sizes in [&[2, 2][..], &[2, 2, 2, 2], &[3, 5], &[2, 6], &[2, 3, 3], &[4, 4]] {
        assert!(fit(&sizes.iter().flat_map(|&ranks| job(ranks)).collect::<Vec<_>>()), "{sizes:?}");
    }
    assert!(!fit(&[job(4), job(5)].concat()));
}

#[test]
fn mvapich2_s_policies_are_followed() {
    check(
        "0-15",
        &[
            ("MV2_CPU_BINDING_POLICY=bunch", 5, "0,8 2,10 4,12 6,14 1,9"),
            ("MV2_CPU_BINDING_POLICY=bunch", 10, "0 2 4 6 1 3 5 7 8 10"),
            ("MV2_CPU_BINDING_POLICY=scatter", 3, "0,8 1,9 2,10"),
            ("MV2_CPU_BINDING_POLICY=scatter MV2_CPU_BINDING_LEVEL=numanode", 2, "0,2,8,10 1,3,9,11"),
            ("MV2_CPU_BINDING_LEVEL=socket", 1, "0,2,4,6,8,10,12,14"),
            ("MV2_CPU_BINDING_POLICY=hybrid OMP_NUM_THREADS=2", 2, "0,2,8,10 4,6,12,14"),
            ("MV2_HYBRID_BINDING_POLICY=compact MV2_THREADS_PER_PROCESS=2", 3, "0,8 2,10 4,12"),
            ("MV2_HYBRID_BINDING_POLICY=numa", 5, "0,8 4,12 1,9 5,13 2,10"),
            ("MV2_HYBRID_BINDING_POLICY=spread", 4, "0,2,8,10 4,6,12,14 1,3,9,11 5,7,13,15"),
            ("MV2_CPU_BINDING_POLICY=scatter OMP_NUM_THREADS=6", 3, "unbound"),
        ],
    );
}

#[test]
fn a_mapping_beats_all_but_the_switch() {
    let name = "MV2_CPU_MAPPING (CANDOR_CPU_MAPPING)";
    check(
        "0-1",
        &[
            (
                "MV2_CPU_MAPPING=0,2-4:8-11:99 CANDOR_BIND_TO=none MV2_CPU_BINDING_POLICY=bunch",
                2,
                "0,2-4 8-11",
            ),
            ("MV2_CPU_MAPPING=junk MV2_ENABLE_AFFINITY=0 CANDOR_BIND_TO=user:1+2,3", 3, "1-2 3 1-2"),
            ("MV2_CPU_MAPPING=0:1", 3, &format!("{name} has CPUs for 2 of the host's 3 ranks")),
            ("MV2_CPU_MAPPING=0:16", 2, &format!("{name} names CPU 16, but the job can use only 0-15")),
        ],
    );
    for bad in [
        "MV2_CPU_MAPPING=0::1",
        "MV2_CPU_MAPPING=3-1",
        "MV2_CPU_MAPPING=0-99999999999",
        "HYDRA_BINDING=core:0",
    ] {
        assert!(assign(&tree(), "0", bad, 1).unwrap_err().contains("but must be"), "{bad}");
    }
}

#[test]
fn hydra_s_spans_are_taken_in_turn() {
    check(
        "0-15",
        &[
            ("CANDOR_BIND_TO=hwthread", 3, "0 8 2"),
            ("CANDOR_BIND_TO=core:3", 3, "0,2,4,8,10,12 1,3,6,9,11,14 0,5,7-8,13,15"),
            ("CANDOR_BIND_TO=core CANDOR_MAP_BY=socket", 4, "0,8 1,9 2,10 3,11"),
            ("CANDOR_BIND_TO=numa CANDOR_MAP_BY=core", 3, "0,2,8,10 0,2,8,10 4,6,12,14"),
            ("CANDOR_MAP_BY=l2cache", 2, "0,8 2,10"),
        ],
    );
}
