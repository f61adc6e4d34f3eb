//! Fortran programs, built with `mpifort` and two compilers whose modules and array descriptors differ.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use candor_jobs::{Bed, Program, candor, file, peer};

const GFORTRAN: &str = "gfortran";
const FLANG: &str = "flang-new-19";

fn passes(compiler: &str, sources: &[&str]) -> Option<()> {
    for source in sources {
        Program::compile_fortran(compiler, source)?.on(3).passes();
    }
    Some(())
}

const PROGRAMS: &[&str] = &[
    "fortran_library.f90",
    "fortran/old_style.f",
    "fortran/use_mpi.f90",
    "fortran/use_mpi_f08.f90",
    "fortran/sections.f90",
];

#[test]
fn with_gfortran() {
    passes(GFORTRAN, PROGRAMS);
}

#[test]
fn with_flang() {
    passes(FLANG, PROGRAMS);
}

#[test]
fn with_other_spellings_of_names() {
    for flag in ["-fno-underscoring", "-fsecond-underscore"] {
        passes(&format!("{GFORTRAN} {flag}"), &["fortran/old_style.f"]);
    }
}

#[test]
fn with_a_compiler_whose_descriptors_are_unknown() {
    let disguise = file("programs/fortran/disguised-flang");
    if candor_jobs::has_program(FLANG) {
        passes(disguise.to_str().unwrap(), &["fortran/use_mpi_f08.f90"]);
    }
}

/// MVAPICH2 crashed in the first broadcast of a Fortran program with more than 64 ranks.
#[test]
fn many_ranks_under_srun() {
    let program = Program::compile_fortran(GFORTRAN, "fortran/old_style.f");
    let (Some(bed), Some(program)) = (Bed::new("slurm", 3, "/usr/sbin/slurmd"), program) else { return };
    let outcome = bed.options("-c 26").run("srun --mpi=pmi2 -N 3 -n 65 $1", &[&program]);
    assert!(outcome.status.success() && outcome.stdout.contains("65 ranks on Candor\n"), "{outcome}");
    assert!((0..65).all(|rank| outcome.stdout.contains(&format!("rank {rank} passed\n"))), "{outcome}");
}

#[test]
fn reports_name_the_call_and_its_line() {
    let Some(program) = Program::compile_fortran(GFORTRAN, "fortran/accidents.f90") else { return };
    let source = std::fs::read_to_string(file("programs/fortran/accidents.f90")).unwrap();
    for (mistake, words, mark) in [
        ("deadlock", "MPI_Recv(source=1, tag=5, MPI_COMM_WORLD) @", "old receive"),
        ("deadlock", "MPI_Recv(source=0, tag=6, MPI_COMM_WORLD) @", "new receive"),
        ("crash", "SIGSEGV (segmentation fault)", "crash"),
        ("buffer", "at MPI_Recv at MAIN__ (@)", "buffer"),
        (
            "argument",
            "MPI_Send: dest is 9, but the communicator's ranks are 0 to 1 (MPI_ERR_RANK) at @",
            "argument",
        ),
        ("section", "(buf is an array section of 16 bytes, too few for 5 of its datatype) at @", "section"),
    ] {
        let line = 1 + source.lines().position(|line| line.ends_with(&format!("! {mark}"))).unwrap();
        let place = format!("accidents.f90:{line}");
        let outcome = program.on(2).arguments(mistake).fails();
        let report = Vec::from_iter(outcome.stderr.split_whitespace()).join(" ");
        assert!(report.contains(&words.replace('@', &place)) && report.contains(&place), "{outcome}");
        assert!(report.starts_with("candor: ") && !report.contains("libmpifort"), "{outcome}");
    }
    let outcome = program.on(1).arguments("late").fails();
    assert!(outcome.stderr.contains("Backtrace"), "after MPI_Finalize, gfortran reports: {outcome}");
}

fn exports(prefix: &Path) -> BTreeSet<String> {
    let library = prefix.join("lib/libmpifort.so.12");
    let output = Command::new("nm").args(["-D", "--defined-only", "--just-symbols"]).arg(library).output();
    String::from_utf8(output.unwrap().stdout).unwrap().lines().map(String::from).collect()
}

#[test]
fn all_that_the_modules_declare_is_exported() {
    let Some(exports) = candor().as_deref().map(exports) else { return };
    let sources = ["mpi.f90", "mpi_f08.f90"].map(|name| file("../libmpifort/modules").join(name));
    let sources = sources.map(|path| std::fs::read_to_string(path).unwrap().to_lowercase()).concat();
    let declared = sources.lines().filter_map(|line| match line.strip_prefix("procedure(") {
        Some(rest) => rest.rsplit(' ').next(),
        None => line.split_once("subroutine ").or(line.split_once(" function "))?.1.split('(').next(),
    });
    let declared = Vec::from_iter(declared.filter(|name| !name.contains("_function")));
    let missing = Vec::from_iter(declared.iter().filter(|name| !exports.contains(&format!("{name}_"))));
    assert!(declared.len() > 1500 && missing.is_empty(), "{missing:?} of {}", declared.len());
}

#[test]
fn the_binary_interface_is_that_of_mpich() {
    let (Some(ours), Some(theirs)) = (candor(), peer("mpich")) else { return };
    let is_internal = |name: &str| {
        let parts = ["pmpixr_", "_c_interface_", "status_c", "status_f082c", "_assign_"];
        parts.iter().any(|part| name.contains(part))
            || ["_init", "_fini", "mpirinitc_"].contains(&name)
            || name.starts_with("mpix_") && name.contains("_f08")
    };
    let missing =
        Vec::from_iter((&exports(&theirs) - &exports(&ours)).into_iter().filter(|it| !is_internal(it)));
    assert!(missing.is_empty(), "{missing:?}");

    // Each constant of theirs, as a name and a sum. `128-1` is one.
    let constants = |prefix: &Path| -> BTreeSet<(String, i64)> {
        let header = std::fs::read_to_string(prefix.join("include/mpif.h")).unwrap().replace(' ', "");
        let constant = |line: &str| {
            let (name, sum) = line.strip_prefix("PARAMETER(MPI_")?.strip_suffix(')')?.split_once('=')?;
            let less_one = || Some(sum.strip_suffix("-1")?.parse::<i64>().ok()? - 1);
            Some((name.into(), sum.parse().ok().or_else(less_one)?))
        };
        header.lines().filter_map(constant).collect()
    };
    let (ours, theirs) = (constants(&ours), constants(&theirs));
    assert!(theirs.len() > 200 && theirs.is_subset(&ours), "{:?}", theirs.difference(&ours));
}
