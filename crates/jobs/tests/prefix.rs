//! What an installed prefix offers beside the launcher: build systems find it, and its tools answer.

use std::process::Command;

use candor_jobs::{Bed, candor, file, has_program, peer};

/// Runs a Bash script that must succeed, in an empty folder, with `pi.c` as `a.c` and `a.cc`. `$P` is the prefix.
#[track_caller]
fn run(needs: &[&str], script: &str) -> Option<String> {
    let prefix = candor().filter(|_| needs.iter().all(|program| has_program(program)))?;
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.c", "a.cc"] {
        std::fs::copy(file("../../examples/pi.c"), folder.path().join(name)).unwrap();
    }
    let mut shell = Command::new("timeout");
    shell.args(["120", "bash", "-euo", "pipefail", "-c", &format!("{ON_CANDOR}\n{script}")]);
    let output = shell.current_dir(&folder).env("P", prefix).env_remove("LD_LIBRARY_PATH").output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{script}\n{stdout}{stderr}");
    Some(stdout.into_owned())
}

/// Checks that programs are linked to Candor, and run.
const ON_CANDOR: &str = r#"on_candor() {
    for program; do
        [ "$(ldd $program | awk '/libmpi\.so/ { print $3 }')" -ef $P/lib/libmpi.so.12 ]
        $P/bin/mpiexec -no-swap -n 2 $program | grep 3.14159
    done
}"#;

#[test]
fn cmake_finds_candor_for_c_and_cxx() {
    run(
        &["cmake", "ninja"],
        r#"printf '%s\n' 'cmake_minimum_required(VERSION 3.16)' 'project(a C CXX)' 'find_package(MPI 5.0 REQUIRED)' \
               'add_executable(c a.c)' 'target_link_libraries(c MPI::MPI_C m)' \
               'add_executable(cxx a.cc)' 'target_link_libraries(cxx MPI::MPI_CXX)' >CMakeLists.txt
           PATH=$P/bin:$PATH cmake -GNinja -B out; ninja -C out; on_candor out/c out/cxx
           grep "^MPIEXEC_EXECUTABLE.*=$P/bin/mpiexec" out/CMakeCache.txt"#,
    );
}

#[test]
fn meson_finds_candor_for_c_and_cxx() {
    run(
        &["meson", "ninja"],
        r#"printf '%s\n' "project('a', 'c', 'cpp')" \
               "executable('c', 'a.c', link_args: '-lm', dependencies: dependency('mpi', language: 'c'))" \
               "executable('cxx', 'a.cc', dependencies: dependency('mpi', language: 'cpp'))" >meson.build
           PATH=$P/bin:$PATH meson setup out; ninja -C out; on_candor out/c out/cxx"#,
    );
}

/// Writes a Fortran program for each interface, which prints what `on_candor` looks for.
const FORTRAN: &str = r#"write() { printf '%s\n' "$2" 'call MPI_Init(i)' 'print *, 3.141592' 'call MPI_Finalize(i)' end >$1.f90; }
    write old "include 'mpif.h'"; write middle 'use mpi'; write new 'use mpi_f08'
    "#;

#[test]
fn cmake_finds_all_three_fortran_interfaces() {
    let script = r#"printf '%s\n' 'cmake_minimum_required(VERSION 3.16)' 'project(a Fortran)' 'find_package(MPI 5.0 REQUIRED)' \
            'message(STATUS "has ${MPI_Fortran_HAVE_F77_HEADER} ${MPI_Fortran_HAVE_F90_MODULE} ${MPI_Fortran_HAVE_F08_MODULE}")' \
            'link_libraries(MPI::MPI_Fortran)' 'add_executable('{'old old','middle middle','new new'}'.f90)' >CMakeLists.txt
        PATH=$P/bin:$PATH cmake -GNinja -B out | tee log; grep 'has TRUE TRUE TRUE' log
        ninja -C out; on_candor out/old out/middle out/new"#;
    run(&["cmake", "ninja", "gfortran"], &[FORTRAN, script].concat());
}

#[test]
fn meson_and_pkg_config_find_candor_for_fortran() {
    let script = r#"printf '%s\n' "project('a', 'fortran')" \
            "executable('new', 'new.f90', dependencies: dependency('mpi', language: 'fortran'))" >meson.build
        PATH=$P/bin:$PATH meson setup out; ninja -C out
        gfortran old.f90 -o old $(PKG_CONFIG_PATH=$P/lib/pkgconfig pkg-config --cflags --libs mpi-fort)
        on_candor out/new ./old"#;
    run(&["meson", "ninja", "pkg-config", "gfortran"], &[FORTRAN, script].concat());
}

#[test]
fn the_module_file_and_pkg_config_work_in_a_moved_prefix() {
    run(
        &["modulecmd", "pkg-config"],
        r#"cp -a $P moved; P=$PWD/moved
           (eval "$(MODULEPATH=$P/share/modulefiles modulecmd bash load candor)"
            [ "$(command -v mpiexec)" = $P/bin/mpiexec ]
            for name in candor mpich mvapich2; do cc a.c -o $name $(pkg-config --cflags --libs $name) -lm; done)
           on_candor ./candor ./mpich ./mvapich2"#,
    );
}

#[test]
fn every_command_has_help_and_a_manual_page() {
    run(
        &["groff"],
        r#"for command in $P/bin/*; do
               $command --help | grep '^usage: '
               groff -man -ww -Tascii -P-cbou $P/share/man/man1/${command##*/}.1 >page 2>warnings
               grep "^ *${command##*/} - " page; diff warnings /dev/null
           done"#,
    );
}

#[test]
fn the_version_tools_name_candor() {
    let script =
        "$P/bin/mpichversion --version; $P/bin/mpiname; $P/bin/mpiname -vn; $P/bin/mpiname -a | sed -n 3,4p";
    let Some(output) = run(&[], script) else { return };
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(
        output,
        format!("Candor Version:     \t{version}\nCandor\nCandor {version}\nCompilation\nCC: cc\n")
    );
}

#[test]
fn a_mapping_is_followed_under_another_launcher() {
    let Some(mpich) = peer("mpich") else { return };
    run(
        &[],
        &format!(
            r#"mkfifo endless; $P/bin/mpicc a.c -o a -lm; last=$(grep Cpus_allowed_list /proc/self/status | grep -o '[0-9]*$')
               MV2_CPU_MAPPING=$last:$last MV2_SHOW_CPU_BINDING=1 {}/bin/mpiexec -n 2 ./a 2>shown <>endless
               [ $(grep -c "^candor: rank [01]: runs on CPU $last of" shown) = 2 ]"#,
            mpich.display()
        ),
    );
}

#[test]
fn a_mapping_is_followed_when_a_wrapper_sets_it() {
    run(
        &[],
        r#"$P/bin/mpicc a.c -o a -lm; last=$(grep Cpus_allowed_list /proc/self/status | grep -o '[0-9]*$')
           $P/bin/mpiexec -n 2 env MV2_CPU_MAPPING=$last:$last MV2_SHOW_CPU_BINDING=1 ./a 2>shown
           [ $(grep -c "^candor: rank [01]: runs on CPU $last of" shown) = 2 ]"#,
    );
}

#[test]
fn the_doctor_finds_each_fault_and_its_remedy() {
    let Some(bed) = Bed::hosts(3) else { return };
    let outcome = bed.run(
        "candor doctor -f $BED_HOSTFILE; echo status $?
         bed-on node3 mount -t tmpfs none $(dirname $(command -v candor))
         bed-on node2 nft 'add table inet f; add chain inet f c { type filter hook input priority 0; }
                           add rule inet f c tcp dport != 22 ct state new reject with tcp reset
                           add chain inet f d { type filter hook output priority 0; }
                           add rule inet f d ct state new reject'
         CANDOR_TCP_TIMEOUT=1 candor doctor -hosts node1,node2,node3,nowhere; echo status $?",
        &[],
    );
    let mut rest = outcome.stdout.as_str();
    for expected in [
        "node3:\n  Candor ",
        "The 3 hosts that were reached:\n  each has exchanged messages with every other\nNo problem was found.\nstatus 0",
        "node3:\n  problem: ",
        "to mend it: install this Candor there",
        "nowhere:\n  problem: ",
        "to mend it: correct the name",
        "The 2 hosts that were reached:\n  problem: ",
        "to mend it: name a network",
        "3 problems were found.\nstatus 1",
    ] {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("no {expected:?}: {outcome}")).1;
    }
}
