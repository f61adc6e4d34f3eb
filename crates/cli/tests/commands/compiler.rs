//! `mpicc` and `mpicxx`.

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
