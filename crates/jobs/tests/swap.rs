//! The swap, with the real libraries of other MPIs. `crates/cli/tests` tries each of its judgements on small ones.

use candor_jobs::{Bed, Outcome, Program, Venue, candor, file, peer};

const FORTRAN: &str = "fortran_library.f90";
const FAMILY: [&str; 3] = ["mpich", "mvapich", "impi"];

/// Builds `source` for each of `peers`, and runs it through Candor's `binding` or else the peer's own.
fn passes(peers: &[&str], source: &str, settings: &str, binding: &str, is_own: bool) -> Option<()> {
    for name in peers {
        let library = if is_own { peer(name)? } else { candor()? }.join("lib").join(binding);
        Program::compile_against(name, source)?.on(3).settings(settings).through(&library).passes();
    }
    Some(())
}

#[test]
fn fortran_programs_get_candor_s_bindings() {
    passes(&FAMILY, FORTRAN, "", "libmpifort.so", false);
}

#[test]
fn the_fortran_bindings_of_others_run_on_candor() {
    passes(&FAMILY[..2], FORTRAN, "CANDOR_SWAP=always", "libmpifort.so", true);
}

#[test]
fn cxx_programs_load_on_the_empty_library() {
    passes(&FAMILY, "throwing_handler.cpp", "", "libmpicxx.so", false);
}

#[test]
fn programs_that_use_the_cxx_bindings_keep_them() {
    passes(&FAMILY[..2], "cxx_library.cpp", "", "libmpicxx.so", true);
}

#[test]
fn spawned_children_are_swapped() {
    let Some(program) = Program::compile_against("mvapich", "spawn.c") else { return };
    program.on(2).passes();
}

#[track_caller]
fn assert_counts(outcome: &Outcome, text: &str, times: usize) {
    assert!(outcome.status.success(), "{outcome}");
    assert_eq!(outcome.stdout.matches(text).count(), times, "`{text}`: {outcome}");
}

/// `ran_on` prints which libraries the processes of a script have started, once for each process.
const LOGGED: &str = r#"export LD_DEBUG=libs LD_DEBUG_OUTPUT=$PWD/loader
    ran_on() { sed -n 's|.*calling init: \(.*/libmpi\)|\1|p' loader.*; }"#;

#[test]
fn a_fortran_program_is_swapped_on_other_hosts_behind_a_script_and_python() {
    let (Some(program), Some(candor)) = (Program::compile_against("mvapich", FORTRAN), candor()) else {
        return;
    };
    // Only Candor's own launcher can replace a socket that Python has closed.
    for (bed, launcher, closes) in [
        (Bed::hosts(2), "mpiexec -f $BED_HOSTFILE -n 2", "True"),
        (Bed::new("slurm", 2, "/usr/sbin/slurmd"), "srun --mpi=pmi2 -N 2 candor exec", "False"),
    ] {
        let python = format!("import subprocess, sys; subprocess.run(sys.argv[1], close_fds={closes})");
        let wrapper = format!(r#"sh -c '/usr/bin/python3 -c "{python}" $0; true'"#);
        let Some(bed) = bed else { return };
        let outcome = bed.run(&format!("{LOGGED}; {launcher} {wrapper} $1 && ran_on"), &[&program]);
        assert_counts(&outcome, " passed\n", 2);
        assert_counts(&outcome, "/libmpi", 4);
        assert_counts(&outcome, &format!("{}/lib/libmpi", candor.canonicalize().unwrap().display()), 4);
    }
}

/// Runs a script on this host, in which `$M` is a peer's prefix, `$S` the folder of sources, and `$program` is in Fortran.
fn beside(name: &str, script: &str) -> Option<Outcome> {
    let (prefix, program) = (peer(name)?, Program::compile_against("mpich", FORTRAN)?);
    let script = format!(
        "set -e; M={} S={}; flags=\"-I$M/include -L$M/lib -Wl,--disable-new-dtags,-rpath,$M/lib:$PWD\"; {script}",
        prefix.display(),
        file("programs").display()
    );
    Some(Venue::Here.run(&script, &program))
}

#[test]
fn a_profiling_tool_in_c_still_sees_a_fortran_program() {
    let script = "cc $S/counting_tool.c -shared -fPIC -o libtool.so $flags -lmpi
        gfortran -w $S/fortran_library.f90 -o app $flags -L. -Wl,--no-as-needed -ltool -lmpifort -lmpi
        mpiexec -n 2 ./app; mpiexec -n 2 env LD_PRELOAD=$PWD/libtool.so $program";
    let Some(outcome) = beside("mpich", &format!("{LOGGED}; {script}; ! ran_on | grep $M")) else { return };
    assert_counts(&outcome, "the tool counted 1\n", 4);
}

#[test]
fn a_program_with_the_address_sanitizer_is_swapped() {
    let script = "cc -fsanitize=address $S/whereabouts.c -o app $flags -lmpi; mpiexec -n 2 ./app";
    let Some(outcome) = beside("mpich", script) else { return };
    assert_counts(&outcome, "2 ranks on Candor\n", 1);
}

#[test]
fn programs_for_open_mpi_are_told_what_to_do() {
    let script = "cc $S/whereabouts.c -o app $flags -lmpi; mpiexec -n 1 ./app";
    let Some(outcome) = beside("openmpi", script) else { return };
    assert!(outcome.stderr.starts_with("candor: app was built for Open MPI"), "{outcome}");
}

#[test]
fn a_program_that_asks_about_gpus_is_told_no() {
    let script = r#"echo '#include <mpi.h>
            int main(void) { MPI_Init(0, 0); return MPI_Finalize() || MPIX_Query_cuda_support(); }' >gpu.c
        cc gpu.c -o app $flags -lmpi; MV2_USE_CUDA=1 mpiexec -n 3 ./app"#;
    let Some(outcome) = beside("mvapich", script) else { return };
    assert!(outcome.status.success(), "{outcome}");
    assert_eq!(outcome.stderr.matches("Candor does not support GPU buffers").count(), 1, "{outcome}");
}
