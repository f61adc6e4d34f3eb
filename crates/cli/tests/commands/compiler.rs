//! The compiler wrappers.

use crate::shell::run;

const INCLUDE: &str = "-I$HERE/prefix/include";
const LINK: &str = "-L$HERE/prefix/lib -Wl,-rpath,$HERE/prefix/lib -lmpi";

#[test]
fn show_prints_the_command() {
    run("mpicc -show a.c").prints(&format!("cc {INCLUDE} a.c {LINK}\n"));
    run("mpicxx -c -show a.cc").prints(&format!("c++ {INCLUDE} -c a.cc\n"));
    run("mpicc -show-compile-info; mpicc -show-link-info").prints(&format!("{INCLUDE}\n{LINK}\n"));
}

#[test]
fn another_compiler_can_be_named() {
    run("MPICH_CC='echo mine' mpicc -E a.c").prints(&format!("mine {INCLUDE} -E a.c\n"));
    run("MPICH_CXX=no mpicxx -cxx=echo -S a.cc").prints(&format!("{INCLUDE} -S a.cc\n"));
    run("MPICH_CC=absent mpicc a.c").fails(
        2,
        r#"cannot run the compiler "absent" (MPICH_CC names another): No such file or directory (os error 2)"#,
    );
}

#[test]
fn a_moved_prefix_with_an_awkward_name_builds_programs_that_run() {
    run(r#"mkdir prefix/include; echo 'int answer(void);' >prefix/include/mpi.h
           echo 'int answer(void) { return 42; }' | cc -xc - -shared -fPIC -o prefix/lib/libmpi.so
           printf '#include <mpi.h>\nint main(void) { return answer(); }' >a.c
           moved='a b,$(c)"'; mv prefix "$moved"; ln -s "$moved/bin/mpicc" mpicc
           ./mpicc a.c -o direct; ./direct; echo $?
           eval "$(./mpicc -show a.c -o shown)"; ./shown; echo $?"#)
    .prints("42\n42\n");
}

#[test]
fn build_systems_get_the_answers_that_they_probe_for() {
    run("mpicc -v 2>/dev/null; mpicc -showme:compile 2>/dev/null || echo refused").prints(concat!(
        "mpicc for Candor version ",
        env!("CARGO_PKG_VERSION"),
        "\nrefused\n"
    ));
}

/// Defines `fc`, a compiler that logs what it compiles, and `mpifort`.
const FORTRAN: &str = r#"unset XDG_CACHE_HOME; export MPICH_FC=./fc
    printf '%s\n' '#!/bin/sh' '[ "$1" = --version ] && exec echo "$VERSION"' "echo \$* >>$PWD/log; sleep 0.1" \
        '[ "$2" != "$REFUSED" ] || { echo no >&2; exit 1; }' >fc; chmod +x fc
    mpifort() { candor mpifort "$@" | sed 's/fortran-[0-9a-f]*/KEY/'; }
    "#;

#[test]
fn modules_are_built_once_for_each_compiler() {
    let script = "export VERSION='GNU Fortran (GCC) 12.2.0'
        for _ in 1 2 3 4 5 6; do mpifort -show-compile-info & done | uniq -c | tr -s ' '; wait; cat log
        VERSION='GNU Fortran (GCC) 9.4.0' mpifort -show a.f90; wc -l <log";
    let modules = "-I$HERE/.cache/candor/KEY";
    let link = LINK.replace("-lmpi", "-lmpifort -lmpi");
    run(&[FORTRAN, script].concat()).prints(&format!(
        " 6 {modules} -fallow-argument-mismatch {INCLUDE}\n-c mpi.f90\n-c mpi_f08.f90\n\
         ./fc {modules} {INCLUDE} a.f90 {link}\n4\n"
    ));
}

#[test]
fn modules_need_no_home() {
    let script =
        "mkdir temporary; HOME=/dev/null TMPDIR=temporary mpifort -show-compile-info | sed \"s/-$UID/-UID/\"";
    run(&[FORTRAN, script].concat()).prints(&format!("-I$HERE/temporary/candor-cache-UID/KEY {INCLUDE}\n"));
}

#[test]
fn a_failure_to_build_the_modules_is_told_and_not_kept() {
    let script = "REFUSED=mpi_f08.f90 mpifort -show-compile-info; ls -A .cache/candor | cut -d. -f2";
    let complaint =
        "candor: the modules mpi and mpi_f08 are not available: $HERE/fc cannot compile mpi_f08.f90:\nno\n";
    run(&[FORTRAN, script].concat()).is(0, &format!("{INCLUDE}\nlock\n"), complaint);
}

#[test]
fn wide_default_integers_get_a_warning() {
    let warning =
        "candor: warning: with -i8, default integers have 8 bytes, but those that MPI takes have 4\n";
    run(&[FORTRAN, "mpifort -i8 -c a.f90; grep -c a.f90 log"].concat()).is(0, "1\n", warning);
}
