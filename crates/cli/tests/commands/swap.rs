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
