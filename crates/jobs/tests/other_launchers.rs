//! Candor runs under the launchers of others, and their libraries run under Candor's.

use candor_jobs::{Bed, Outcome, Program, peer};

const PROGRAM: &str = "whereabouts.c";

fn slurm(nodes: usize) -> Option<Bed> {
    Bed::new("slurm", nodes, "/usr/sbin/slurmd")
}

/// Checks that one job of `ranks` ranks passed, on the MPI that calls itself `library`.
#[track_caller]
fn assert_ran(outcome: &Outcome, ranks: usize, library: &str) {
    assert!(outcome.status.success(), "{outcome}");
    assert!(outcome.stdout.contains(&format!("{ranks} ranks on {library}\n")), "{outcome}");
    assert!((0..ranks).all(|rank| outcome.stdout.contains(&format!("rank {rank} passed\n"))), "{outcome}");
}

/// Runs the program to its end under `launch`, and then has it abort.
#[track_caller]
fn runs_and_aborts(bed: &Bed, program: &Program, launch: &str, ranks: usize) {
    let launch = format!("{launch} -n {ranks} $1");
    let outcome = bed.run(&format!("{launch} && ! {launch} abort >/dev/null"), &[program]);
    assert_ran(&outcome, ranks, "Candor");
    assert!(outcome.stderr.contains("MPI_Abort was called with errorcode 7"), "{outcome}");
}

fn under_mpiexec_of(name: &str, variants: &[(&str, &str)]) -> Option<()> {
    let (bed, program, mpiexec) =
        (Bed::hosts(2)?, Program::compile(PROGRAM)?, peer(name)?.join("bin/mpiexec"));
    for (variables, options) in variants {
        runs_and_aborts(&bed, &program, &format!("{variables} {} {options}", mpiexec.display()), 5);
    }
    Some(())
}

#[test]
fn under_hydra() {
    let two_hosts = "-hosts node1:2,node2";
    let on_a_port = &format!("-pmi-port {two_hosts}");
    under_mpiexec_of("mpich", &[("", ""), ("", two_hosts), ("", on_a_port), ("PMI_VERSION=2", two_hosts)]);
}

#[test]
fn under_intel_mpi() {
    under_mpiexec_of("impi", &[("", "")]);
}

#[test]
fn under_open_mpi() {
    under_mpiexec_of("openmpi", &[("", "--allow-run-as-root --oversubscribe")]);
}

#[test]
fn under_srun() {
    let (Some(bed), Some(program)) = (slurm(2), Program::compile(PROGRAM)) else { return };
    for launch in ["srun --mpi=pmi2", "PMI_VERSION=1 srun --mpi=pmi2", "srun --mpi=pmix"] {
        runs_and_aborts(&bed, &program, &format!("{launch} -N 2 -m cyclic"), 5);
    }
}

/// MVAPICH2 crashed in the first broadcast of a job with more than 64 ranks.
#[test]
fn many_ranks_under_srun() {
    let (Some(bed), Some(program)) = (slurm(5), Program::compile(PROGRAM)) else { return };
    let bed = bed.options("-c 26");
    for ranks in [65, 130] {
        assert_ran(&bed.run(&format!("srun --mpi=pmi2 -N 5 -n {ranks} $1"), &[&program]), ranks, "Candor");
    }
}

#[test]
fn without_pmi_only_a_single_task_runs() {
    let (Some(bed), Some(program)) = (slurm(1), Program::compile(PROGRAM)) else { return };
    let outcome = bed.run("srun --mpi=none -n 1 $1 && ! srun --mpi=none -n 3 $1", &[&program]);
    assert_ran(&outcome, 1, "Candor");
    assert_eq!(outcome.stdout.matches("passed").count(), 1, "{outcome}");
    assert!(outcome.stderr.contains("or with srun --mpi=pmi2"), "{outcome}");
}

#[test]
fn mpiexec_starts_through_srun_in_an_allocation() {
    let (Some(bed), Some(program)) = (slurm(2), Program::compile(PROGRAM)) else { return };
    let script = "salloc -N 2 --ntasks-per-node 3 sh -c 'mpiexec $0 && mpiexec printenv SLURMD_NODENAME' $1";
    let outcome = bed.run(script, &[&program]);
    assert_ran(&outcome, 6, "Candor");
    assert_eq!(["node1\n", "node2\n"].map(|node| outcome.stdout.matches(node).count()), [3, 3], "{outcome}");
}

#[test]
fn a_program_built_for_mvapich_runs_in_an_allocation() {
    let (Some(bed), Some(program)) = (slurm(2), Program::compile_against("mvapich", PROGRAM)) else { return };
    let lines = "mpirun_rsh -np 4 $0 && srun --mpi=pmi2 -n 3 candor exec $0";
    let outcome = bed.run(&format!("salloc -N 2 --ntasks-per-node 2 sh -c '{lines}' $1"), &[&program]);
    assert_ran(&outcome, 4, "Candor");
    assert_ran(&outcome, 3, "Candor");
}

/// MPICH 5 is built without PMI-2, so the MPICH 4 inside MVAPICH speaks that.
#[test]
fn the_library_of_mpich_under_mpiexec() {
    let clients = [("mpich", "MPICH", 1, "cmd=barrier_in"), ("mvapich", "MVAPICH", 2, "cmd=kvs-fence")];
    for (name, library, version, request) in clients {
        let (Some(bed), Some(program)) = (Bed::hosts(2), Program::compile_against(name, PROGRAM)) else {
            return;
        };
        let variables = format!("PMI_DEBUG=1 MPIR_CVAR_PMI_VERSION={version}");
        let outcome = bed.run(&format!("{variables} mpiexec -no-swap -hosts node1:2,node2 $1"), &[&program]);
        assert_ran(&outcome, 3, library);
        assert!(outcome.stderr.contains(request), "{outcome}");
    }
}
