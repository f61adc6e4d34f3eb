//! Compares the library and its header with MPICH 5's, and checks the header in every dialect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const INCLUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include");
const HEADER: &str = include_str!("../include/mpi.h");
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Where MPICH is installed, if it is.
fn mpich() -> Option<PathBuf> {
    let peers = env::var_os("MPI_PEERS").map(PathBuf::from);
    let prefix = peers.unwrap_or_else(|| env::home_dir().unwrap().join(".cache/mpi-peers")).join("mpich");
    if !prefix.exists() {
        assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "{} is missing", prefix.display());
        eprintln!("skipped: {} is missing", prefix.display());
        return None;
    }
    Some(prefix)
}

/// Cargo does not build a `cdylib` for its tests.
fn library() -> PathBuf {
    output(Command::new(env!("CARGO")).args(["build", "--package", env!("CARGO_PKG_NAME")]));
    Path::new(SCRATCH).with_file_name("debug/libmpi.so")
}

fn exports(library: &Path) -> BTreeSet<String> {
    let symbols =
        output(Command::new("nm").args(["--dynamic", "--defined-only", "--just-symbols"]).arg(library));
    symbols.lines().map(String::from).collect()
}

/// The compiler, on a file `name` that holds `text`.
fn compiler(name: &str, text: &str, include: impl AsRef<Path>) -> Command {
    let source = Path::new(SCRATCH).join(name);
    fs::write(&source, text).unwrap();
    let mut command = Command::new("cc");
    command.arg("-I").arg(include.as_ref()).arg(source);
    command
}

/// The calls that the header declares, with their prototypes.
fn prototypes() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = HEADER.lines().filter(|line| line.ends_with(");") && !line.starts_with("typedef"));
    lines.map(|line| (line.split('(').next().unwrap().rsplit([' ', '*']).next().unwrap(), line))
}

#[test]
fn every_declared_call_is_exported_under_both_names() {
    let exports = exports(&library());
    assert!(prototypes().count() > 1400);
    for (name, _) in prototypes() {
        let name = name.trim_start_matches('P');
        assert!(exports.contains(name) && exports.contains(&format!("P{name}")), "{name} lacks a twin");
    }
}

#[test]
fn the_exports_are_those_of_mpich() {
    let Some(mpich) = mpich() else { return };
    let mut theirs = exports(&mpich.join("lib/libmpi.so.12"));
    theirs.retain(|name| !name.starts_with('_'));
    let ours = exports(&library());
    assert_eq!(ours.symmetric_difference(&theirs).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_prototypes_are_those_of_mpich() {
    let Some(mpich) = mpich() else { return };
    // The macro keeps MPICH from defining the handle conversions as macros.
    let mut program = String::from("#define MPICHCONF_H_INCLUDED\n#include <mpi.h>\n");
    program.extend(HEADER.lines().filter(|line| line.ends_with(");")).map(|line| format!("{line}\n")));
    output(compiler("prototypes.c", &program, mpich.join("include")).args(["-std=c11", "-fsyntax-only"]));
}

#[test]
fn the_constants_and_layouts_are_those_of_mpich() {
    let Some(mpich) = mpich() else { return };
    let macros = HEADER.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
    let numbers = macros.filter(|(name, value)| {
        name.starts_with("MPI")
            && !name.starts_with("MPICH")
            && !name.ends_with("DUP_FN")
            && !value.contains('"')
    });
    let enumerators = HEADER.lines().filter_map(|line| line.trim().split_once(" = "));
    let mut expressions: Vec<String> = numbers.chain(enumerators).map(|(name, _)| name.into()).collect();
    assert!(expressions.len() > 300);
    for status in ["MPI_Status", "MPI_F08_status"] {
        expressions.push(format!("sizeof({status})"));
        expressions
            .extend(["SOURCE", "TAG", "ERROR"].map(|field| format!("offsetof({status}, MPI_{field})")));
    }
    let prints: String =
        expressions.iter().map(|it| format!("printf(\"{it} %ld\\n\", (long)({it}));\n")).collect();
    let program =
        format!("#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n");

    let [ours, theirs] = [INCLUDE.into(), mpich.join("include")].map(|include| {
        let executable = Path::new(SCRATCH).join("constants");
        output(compiler("constants.c", &program, include).arg("-o").arg(&executable));
        output(&mut Command::new(executable))
    });
    assert_eq!(
        ours.lines().zip(theirs.lines()).filter(|(ours, theirs)| ours != theirs).collect::<Vec<_>>(),
        []
    );
}

#[test]
fn the_header_is_clean_in_old_and_new_c() {
    for standard in ["-std=c89", "-std=c99", "-std=c2x"] {
        let strict = ["-pedantic", "-Wall", "-Wextra", "-Wstrict-prototypes", "-Wundef", "-Werror"];
        output(
            compiler("dialect.c", "#include <mpi.h>\n", INCLUDE)
                .args(strict)
                .args([standard, "-fsyntax-only"]),
        );
    }
}

#[test]
fn a_program_runs_before_init_and_hears_why_it_ends() {
    let (library, executable) = (library(), Path::new(SCRATCH).join("before_init"));
    fs::copy(&library, executable.with_file_name("libmpi.so.12")).unwrap();
    let mut compiler = compiler("before_init.c", include_str!("before_init.c"), INCLUDE);
    output(compiler.arg(library).arg("-o").arg(&executable));

    let run =
        Command::new("timeout").arg("60").arg(executable).env("LD_LIBRARY_PATH", SCRATCH).output().unwrap();
    let report = "candor: MPI_Info_get_nthkey: n is -1, but must not be negative (MPI_ERR_ARG)\n";
    assert_eq!((String::from_utf8_lossy(&run.stderr).as_ref(), run.status.code()), (report, Some(12)));
}
