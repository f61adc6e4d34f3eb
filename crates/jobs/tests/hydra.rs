//! Placement and binding, compared with those of MPICH's own launcher.

use std::path::Path;
use std::process::Command;

use candor_affinity::{Cpus, Machine, Rule};
use candor_jobs::{candor, peer, topologies};
use candor_settings::affinity::Affinity;

/// Runs `PREFIX/bin/mpiexec`, and gives the sorted lines of its output.
fn lines(prefix: &Path, arguments: &str, variables: &[(&str, &str)]) -> Vec<String> {
    let mut command = Command::new("timeout");
    command.arg("60").arg(prefix.join("bin/mpiexec")).args(arguments.split_whitespace());
    // Hydra may die of the end of its input, if rank 0 has left by then.
    let (input, _kept_open) = std::io::pipe().unwrap();
    let output = command.envs(variables.iter().copied()).stdin(input).output().unwrap();
    let mut lines: Vec<_> = String::from_utf8_lossy(&output.stdout).lines().map(String::from).collect();
    lines.sort();
    lines
}

#[test]
fn ranks_land_where_hydra_puts_them() {
    let (Some(candor), Some(mpich)) = (candor(), peer("mpich")) else { return };
    let folder = tempfile::tempdir().unwrap();
    let nodes = folder.path().join("nodes");
    std::fs::write(&nodes, "127.0.0.2\n127.0.0.2\n127.0.0.3\n127.0.0.3\n127.0.0.3\n").unwrap();
    let slurm = [
        ("SLURM_JOB_NODELIST", "127.0.0.[2-4]"),
        ("SLURM_NODELIST", "127.0.0.[2-4]"),
        ("SLURM_NNODES", "3"),
        ("SLURM_JOB_NUM_NODES", "3"),
        ("SLURM_TASKS_PER_NODE", "2(x2),1"),
    ];
    for (line, variables) in [
        ("-hosts A:2,B P", &[][..]),
        ("-hosts A:2,B,C:3 -n 9 P", &[]),
        ("-hosts A:3,B -ppn 2 -n 5 P", &[]),
        ("-hosts A,A,B,A -ppn 2 P", &[]),
        ("-hosts A:2,B:2 -n 3 P : -n 4 P", &[]),
        ("-hosts A,B:2 P : P", &[]),
        ("-hosts A,B:3,C:2 -order-nodes descending P", &[]),
        ("-n 7 P", &[("HYDRA_HOST_FILE", nodes.to_str().unwrap())]),
        ("-rmk pbs -ppn 1 -n 3 P", &[("PBS_NODEFILE", nodes.to_str().unwrap())]),
        ("-rmk lsf P", &[("LSB_MCPU_HOSTS", "127.0.0.2 1 127.0.0.3 2")]),
        ("-rmk slurm P", &slurm),
        ("-rmk slurm -ppn 1 -n 4 P", &slurm),
    ] {
        let names = [("A", "127.0.0.2"), ("B", "127.0.0.3"), ("C", "127.0.0.4"), ("P", "printenv PMI_RANK")];
        let line = names.iter().fold(line.to_owned(), |line, (short, long)| line.replace(short, long));
        let line = format!("-launcher fork -localhost 127.0.0.1 -prepend-pattern %h= {line}");
        let hydra = lines(&mpich, &line, variables);
        assert!(hydra.len() > 2, "{line}: {hydra:?}");
        assert_eq!(lines(&candor, &line, variables), hydra, "{line}");
    }
}

/// The machines that `scripts/topologies` unpacks, with their numbers of CPUs, cores and NUMA nodes.
const MACHINES: [(&str, usize, usize, usize); 4] = [
    ("32intel64-2p8co2t+8ve", 32, 16, 2),
    ("40intel64-2g2n4c+pci", 40, 40, 4),
    ("48amd64-4d2n6c-sparse", 48, 48, 8),
    ("128arm-2pa2n8cluster4co", 128, 128, 4),
];

fn assign(root: &Path, cpus: usize, settings: &Affinity, ranks: usize) -> Vec<Cpus> {
    let machine = Machine { sysfs: root.join("sys"), allowed: (0..cpus).collect(), permitted: Cpus::default };
    Rule::new(settings).unwrap().assign(&machine, &vec![1; ranks]).unwrap().unwrap()
}

#[test]
fn recorded_machines_are_bound_as_hydra_binds_them() {
    const RANKS: usize = 20;
    let (Some(folder), Some(mpich)) = (topologies(), peer("mpich")) else { return };
    for (name, cpus, ..) in MACHINES {
        let root = folder.join(name);
        for (bind_to, map_by) in [
            ("hwthread", "hwthread"),
            ("core", "core"),
            ("core:3", "core:3"),
            ("core", "socket"),
            ("core:2", "numa"),
            ("core", "core:2"),
            ("l2cache", "l3cache"),
            ("socket", "core"),
            ("numa", "numa"),
        ] {
            let line = format!("-report-bindings -bind-to {bind_to} -map-by {map_by} -n {RANKS} true");
            let recorded = [("HWLOC_FSROOT", root.to_str().unwrap()), ("HWLOC_COMPONENTS", "linux,stop")];
            let settings = Affinity { bind_to: bind_to.into(), map_by: map_by.into(), ..Affinity::default() };
            let as_hydra = |(rank, own): (usize, &Cpus)| {
                let bits: String = (0..cpus).map(|cpu| if own.contains(&cpu) { '1' } else { '0' }).collect();
                format!("process {rank} binding: {bits}")
            };
            let mut own: Vec<_> =
                assign(&root, cpus, &settings, RANKS).iter().enumerate().map(as_hydra).collect();
            own.sort();
            assert_eq!(own, lines(&mpich, &line, &recorded), "{name}: {line}");
        }
    }
}

#[test]
fn the_default_gives_each_rank_a_numa_node_or_a_core_of_a_recorded_machine() {
    let Some(folder) = topologies() else { return };
    for (name, cpus, cores, nodes) in MACHINES {
        for (level, ranks) in [("numa", nodes), ("core", cores)] {
            let bound = |settings| assign(&folder.join(name), cpus, &settings, ranks);
            let expected = bound(Affinity { bind_to: level.into(), ..Affinity::default() });
            assert!(expected.iter().all(|own| own.len() == cpus / ranks), "{name}: {expected:?}");
            assert_eq!(bound(Affinity::default()), expected, "{name}");
        }
    }
}
