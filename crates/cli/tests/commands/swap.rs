//! Which library a program gets. Each library here has one function, which gives its vendor's name.

use crate::shell::{Outcome, run};

/// `library VENDOR FOLDER SONAME` builds a library; `program FOLDER SONAME` builds `app` with an RPATH to it.
const TOOLS: &str = r#"
    library() {
        mkdir -p $2
        echo "const char *vendor(void) { return \"$1\"; }" | cc -xc - -shared -fPIC -o $2/$3 -Wl,-soname,$3
    }
    program() {
        echo 'const char *vendor(void); int puts(const char *); int main(void) { puts(vendor()); }' |
            cc -xc - -o app -L$1 -l:$2 -Wl,--disable-new-dtags,-rpath,$PWD/$1
    }
    library candor prefix/lib libmpi.so.12
"#;

/// Builds `load`, which opens its arguments and prints each one's vendor and whether it is the first again.
const LOADER: &str = r#"
    cc -xc - -o load -ldl -Wl,-rpath,$PWD/other <<'END'
        #include <dlfcn.h>
        #include <stdio.h>
        int main(int count, char **names) {
            void *first = dlopen(names[1], RTLD_NOW);
            while (*++names) {
                void *library = dlopen(*names, RTLD_NOW);
                const char *(*vendor)(void) = dlsym(library, "vendor");
                printf("%s %s\n", vendor(), library == first ? "same" : "apart");
            }
        }
END
"#;

fn with_tools(script: &str) -> Outcome {
    run(&[TOOLS, script].concat())
}

#[test]
fn the_mpich_family_is_replaced_whatever_the_rpath() {
    for soname in ["libmpi.so.12", "libmpich.so.12", "libmpi.so.0"] {
        with_tools(&format!(
            "library other other {soname}; program other {soname}
             ./app; mpiexec ./app; ranks 1 './app; true'; mpiexec -no-swap ./app; mpiexec mpiexec -no-swap ./app"
        ))
        .prints("other\ncandor\ncandor\nother\nother\n");
    }
}

#[test]
fn other_libraries_are_left_alone() {
    for soname in ["libmpi.so.40", "libmpi.so.120", "libmpiseq.so.0", "mylibmpi.so.12"] {
        with_tools(&format!("library other other {soname}; program other {soname}; mpiexec ./app"))
            .prints("other\n");
    }
}

#[test]
fn every_name_opens_one_copy() {
    with_tools(&format!(
        "{LOADER} library other other libmpi.so.12.6.2; ln -s libmpi.so.12.6.2 other/libmpi.so
         library openmpi openmpi libmpi.so.40; ln -s libmpi.so.40 openmpi/libmpi.so
         mpiexec ./load libmpi.so libmpi.so.0 libmpich.so.12 $PWD/other/libmpi.so.12 openmpi/libmpi.so"
    ))
    .prints(&("candor same\n".repeat(4) + "openmpi apart\n"));
}

#[test]
fn the_user_s_own_audit_library_still_loads() {
    with_tools(
        r#"library other other libmpi.so.12; program other libmpi.so.12
           echo 'long write(); unsigned la_version(unsigned v) { write(1, "audited\n", 8); return v; }' |
               cc -xc - -shared -fPIC -o audit.so
           LD_AUDIT=$PWD/audit.so mpiexec ./app"#,
    )
    .prints("audited\naudited\ncandor\n");
}

#[test]
fn the_swap_loads_no_second_libc() {
    run(r#"copies='grep -c r-xp.*libc[.-] /proc/self/maps'; set -f; $copies; mpiexec $copies"#)
        .prints("1\n1\n");
}

#[test]
fn libraries_with_much_static_tls_still_load() {
    for (soname, bytes) in [("libjemalloc.so.2", 3000), ("libtsan.so.2", 800_000)] {
        with_tools(&format!(
            r#"echo '__thread char text[{bytes}] = "loaded"; const char *vendor(void) {{ return text; }}' |
                   cc -xc - -shared -fPIC -ftls-model=initial-exec -o {soname}
               program . {soname}; mpiexec ./app"#
        ))
        .prints("loaded\n");
    }
}

#[test]
fn a_swap_that_cannot_work_is_refused() {
    run("mv prefix a:b; ./a:b/bin/mpiexec true").fails(
        1,
        "cannot load \"$HERE/a:b/lib/libcandor_swap.so\" into the ranks: \
         the loader takes no path with a colon; -no-swap runs without it",
    );
}

/// `calls FILE FUNCTION FLAGS` builds a file whose `main` or `helper` calls FUNCTION and prints the vendor.
/// The other library has `MPIX_Rare`, and both have `MPI_Init`.
const IMPORTS: &str = r#"
    mpi() {
        echo "const char *vendor(void) { return \"$1\"; } void MPI_Init(void) {} $3" |
            cc -xc - -shared -fPIC -o $2/libmpi.so.12 -Wl,-soname,libmpi.so.12
    }
    mkdir other; mpi candor prefix/lib; mpi other other 'void MPIX_Rare(void) {} int MPIR_rare_data = 1;'
    calls() {
        local entry=main; [[ $1 = *.so ]] && entry=helper
        echo "const char *vendor(void); int puts(const char *); void $2(void); int $entry(void) { $2(); puts(vendor()); return 0; }" |
            cc -xc - -fPIC -o $1 -Wl,--no-as-needed,-z,now,-rpath,$PWD/other:$PWD -L. -Lother -l:libmpi.so.12 "${@:3}"
    }
"#;

fn with_imports(script: &str) -> Outcome {
    run(&[IMPORTS, script].concat())
}

const STAYS: &str = "candor: app runs on its own library, $HERE/other/libmpi.so.12: Candor lacks";

#[test]
fn a_program_that_needs_more_than_candor_has_keeps_its_library() {
    with_imports("calls app MPIX_Rare; mpiexec -n 3 ./app").is(
        0,
        &"other\n".repeat(3),
        &format!("{STAYS} MPIX_Rare\n"),
    );
    with_imports(
        "echo 'extern int MPIR_rare_data; int main(void) { return MPIR_rare_data - 1; }' |
             cc -xc - -no-pie -fno-pie -o app -Lother -l:libmpi.so.12 -Wl,-rpath,$PWD/other
         mpiexec -n 2 true : -n 2 ./app",
    )
    .is(0, "", &format!("{STAYS} MPIR_rare_data\n"));
}

#[test]
fn a_library_that_loads_later_counts_too() {
    with_imports("calls libx.so MPIX_Rare -shared; calls app helper -lx; echo input | ranks 1 './app; cat'")
        .is(0, "other\nother\ninput\n", &format!("{STAYS} MPIX_Rare, which libx.so needs\n"));
}

#[test]
fn a_program_s_own_symbols_may_look_like_mpi_s() {
    with_imports(
        "echo 'void MPI_Mine(void) {}' | cc -xc - -shared -fPIC -o libmine.so; calls app MPI_Mine -lmine
         mpiexec ./app; rm -r other; mpiexec ./app",
    )
    .prints("candor\ncandor\n");
}

#[test]
fn a_plug_in_is_judged_when_it_is_opened() {
    with_imports(
        r#"echo 'void *dlopen(), *dlsym(); int main(int n, char **a) { while (*++a) ((int (*)(void))dlsym(dlopen(*a, 2), "helper"))(); }' |
               cc -w -std=c99 -xc - -o app -ldl
           calls plain.so MPI_Init -shared; calls rare.so MPIX_Rare -shared
           mpiexec ./app ./plain.so; mpiexec ./app ./rare.so ./plain.so"#,
    )
    .is(0, "candor\nother\nother\n", &format!("{STAYS} MPIX_Rare, which rare.so needs\n"));
}

#[test]
fn the_user_may_overrule_the_judgement() {
    with_imports(
        "calls libx.so MPIX_Rare -shared -Wl,-z,lazy; calls app MPI_Init -lx
         CANDOR_SWAP=always mpiexec ./app; calls app MPI_Init; CANDOR_SWAP=never mpiexec ./app",
    )
    .prints("candor\nother\n");
}

#[test]
fn tools_and_stubs_keep_their_calls() {
    with_imports(
        r#"echo 'int puts(const char *); void MPI_Init(void) { puts("tool"); }' | cc -xc - -shared -fPIC -o libtool.so
           echo 'const char *vendor(void); int puts(const char *); void MPI_Init(void); int main(void) { MPI_Init(); puts(vendor()); }' >a.c
           cc a.c -o app -L. -ltool other/libmpi.so.12 -Wl,-rpath,$PWD/other:$PWD; mpiexec ./app
           cc a.c -o app -fsanitize=address other/libmpi.so.12 -Wl,-rpath,$PWD/other; ASAN_OPTIONS=detect_leaks=0 mpiexec ./app
           echo 'void MPI_Init(void) {} const char *vendor(void) { return "stubs"; }' | cc -xc - -shared -fPIC -o libmpiseq.so
           cc a.c -o app -L. -lmpiseq -Wl,-rpath,$PWD; ranks 1 './app; true'"#,
    )
    .prints("tool\ncandor\ncandor\nstubs\n");
}

#[test]
fn a_program_built_for_open_mpi_is_told_so() {
    with_imports(
        "mpi openmpi other 'void ompi_mpi_comm_world(void) {}'; calls app ompi_mpi_comm_world; mpiexec -n 2 ./app",
    )
    .is(
        0,
        "openmpi\nopenmpi\n",
        "candor: app was built for Open MPI, which Candor cannot replace; \
         rebuild it with Candor's mpicc, or start it with Open MPI's launcher\n",
    );
}

#[test]
fn candor_exec_swaps_without_a_launcher() {
    with_imports("calls app MPI_Init; candor exec ./app; candor exec -- sh -c './app; exit 3'").is(
        3,
        "candor\ncandor\n",
        "",
    );
    run("candor exec ./absent")
        .fails(127, r#"cannot run "./absent": No such file or directory (os error 2)"#);
}

/// `binding VENDOR FOLDER SONAME CODE` builds a library of bindings, whose `mpi_init_` prints its vendor.
/// The other MPI's also has `mpi_rare_`.
const BINDINGS: &str = r#"
    binding() {
        echo "int puts(const char *); void mpi_init_(void) { puts(\"$1 binding\"); } $4" |
            cc -xc - -shared -fPIC -o $2/$3 -Wl,--no-as-needed,-soname,$3,-rpath,$PWD/$2 -L$2 -l:libmpi.so.12
    }
    RARE='void mpi_rare_(void) { mpi_init_(); }'
    binding candor prefix/lib libmpifort.so.12; binding other other libmpifort.so.12 "$RARE"
    fortran() { calls "$@" -l:libmpifort.so.12; }
"#;

const ALL_CANDOR: &str = "candor binding\ncandor\n";
const OWN_BINDING: &str = "other binding\ncandor\n";

fn with_bindings(script: &str) -> Outcome {
    with_imports(&[BINDINGS, script].concat())
}

#[test]
fn bindings_are_replaced_under_each_of_their_names() {
    with_bindings(
        "for name in libmpifort.so.12 libmpichfort.so.12 libmpifort.so.0; do
             binding other other $name; calls app mpi_init_ -l:$name; mpiexec ./app
         done",
    )
    .prints(&ALL_CANDOR.repeat(3));
    with_bindings(
        "cc -xc /dev/null -shared -o prefix/lib/libmpicxx.so.12
         for name in libmpicxx.so.12 libmpichcxx.so.12 libmpicxx.so.0; do
             binding other other $name; calls app MPI_Init -l:$name; rm other/$name; mpiexec ./app
         done",
    )
    .prints(&"candor\n".repeat(3));
}

#[test]
fn a_program_keeps_the_bindings_that_have_what_it_needs() {
    with_bindings(
        "fortran app mpi_rare_; mpiexec ./app; LD_LIBRARY_PATH=$PWD/prefix/lib mpiexec ./app
         CANDOR_SWAP=always mpiexec ./app
         fortran libx.so mpi_rare_ -shared; calls app helper -l:libmpifort.so.12 -lx; mpiexec ./app",
    )
    .prints(&(OWN_BINDING.repeat(4) + "candor\n"));
}

#[test]
fn a_program_that_uses_mpi_f08_gets_the_bindings_that_it_was_built_for() {
    with_bindings(
        r#"f08='void mpi_init_f08_(void) { mpi_init_(); }'
           binding candor prefix/lib libmpifort.so.12 "$f08"; binding other other libmpifort.so.12 "$f08"
           fortran app mpi_init_f08_; mpiexec ./app; LD_LIBRARY_PATH=$PWD/prefix/lib mpiexec ./app
           echo 'void mpi_init_f08_(void); int main(void) { mpi_init_f08_(); }' >a.c
           cc a.c -o app prefix/lib/libmpifort.so.12 -Wl,-rpath,$PWD/prefix/lib; LD_LIBRARY_PATH=$PWD/other mpiexec ./app
           cc a.c -o app prefix/lib/libmpifort.so.12; LD_LIBRARY_PATH=$PWD/prefix/lib:$PWD/other mpiexec ./app"#,
    )
    .prints(&(OWN_BINDING.repeat(2) + &"candor binding\n".repeat(2)));
}

#[test]
fn a_program_with_plug_ins_keeps_its_bindings_if_it_has_any() {
    with_bindings(
        r#"echo 'void *dlopen(), *dlsym(); int main(int n, char **a) { while (*++a) ((int (*)(void))dlsym(dlopen(*a, 2), "helper"))(); }' >a.c
           fortran plain.so mpi_init_ -shared; fortran rare.so mpi_rare_ -shared
           cc -w -std=c99 a.c -o app -ldl; mpiexec ./app ./plain.so ./rare.so
           cc -w -std=c99 a.c -o app -ldl -Wl,--no-as-needed,-rpath,$PWD/other other/libmpifort.so.12; mpiexec ./app ./rare.so
           rm -r other; mpiexec ./app ./plain.so"#,
    )
    .prints(&(OWN_BINDING.repeat(3) + ALL_CANDOR));
}

#[test]
fn bindings_that_cannot_run_on_candor_are_replaced_or_keep_their_library() {
    with_bindings(
        r#"binding other other libmpifort.so.12 "$RARE void MPIX_Rare(void); void inner(void) { MPIX_Rare(); }"
           echo 'void *dlopen(); void *unused(void) { return dlopen(0, 2); }' >opens.c
           for path in '' $PWD/prefix/lib; do
               export LD_LIBRARY_PATH=$path
               fortran app mpi_init_ opens.c; mpiexec ./app; fortran app mpi_rare_; mpiexec ./app
           done"#,
    )
    .is(0, &format!("{ALL_CANDOR}other binding\nother\n").repeat(2), &format!("{STAYS} mpi_rare_\n").repeat(2));
}

#[test]
fn a_program_that_keeps_its_library_keeps_its_bindings() {
    with_bindings(
        "echo 'void MPIX_Rare(void); void unused(void) { MPIX_Rare(); }' | cc -xc - -shared -fPIC -o libx.so
         fortran app mpi_init_; CANDOR_SWAP=never mpiexec ./app
         calls app mpi_init_ -l:libmpifort.so.12 -lx; mpiexec ./app",
    )
    .is(0, &"other binding\nother\n".repeat(2), &format!("{STAYS} MPIX_Rare, which libx.so needs\n"));
}
