//! Compares both libraries and their headers with MPICH 5's, and checks the headers in every dialect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const INCLUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include");
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

struct Abi {
    package: &'static str,
    soname: &'static str,
    header: &'static str,
    /// What a program starts with to get this ABI from `mpi.h`.
    preamble: &'static str,
    statuses: &'static [&'static str],
    /// The starts of the names that only one of the two MPIs has, or declares otherwise.
    differences: &'static [&'static str],
}

const MPICH: Abi = Abi {
    package: "candor-libmpi",
    soname: "libmpi.so.12",
    header: include_str!("../include/mpi.h"),
    // The macro keeps MPICH from defining the handle conversions as macros.
    preamble: "#define MPICHCONF_H_INCLUDED\n#include <mpi.h>\n",
    statuses: &["MPI_Status", "MPI_F08_status"],
    // Include guards, and an operation that only MPICH's extensions have.
    differences: &["MPI_FILE_DEFINED", "MPI_PROTO_H", "MPIX_EQUAL"],
};

const STANDARD: Abi = Abi {
    package: "candor-libmpi-abi",
    soname: "libmpi_abi.so.1",
    header: include_str!("../include/mpi_abi.h"),
    preamble: "#define MPI_ABI\n#include <mpi.h>\n",
    statuses: &["MPI_Status"],
    // The Forum's header gives the first two an `int` and a `_c` form. The others serve MPICH's own ABI.
    differences: &["MPI_Precv_init", "MPI_Psend_init", "MPII_", "MPIR_", "QMPI_"],
};

const ABIS: [Abi; 2] = [MPICH, STANDARD];

impl Abi {
    /// Cargo does not build a `cdylib` for its tests.
    fn library(&self) -> PathBuf {
        output(Command::new(env!("CARGO")).args(["build", "--package", self.package]));
        Path::new(SCRATCH).with_file_name("debug").join(self.soname).with_extension("")
    }

    /// The calls and callbacks that the header declares, with their prototypes.
    fn prototypes(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let lines = self.header.lines().filter(|line| line.ends_with(");"));
        lines.map(|line| (line.split('(').next().unwrap().rsplit([' ', '*']).next().unwrap(), line))
    }

    fn is_common(&self, name: &str) -> bool {
        !self.differences.iter().any(|start| name.trim_start_matches('P').starts_with(start))
    }

    /// The macros and enumerators that `mpi.h` in `include` defines, but for those of QMPI.
    fn constants(&self, include: &Path) -> BTreeSet<String> {
        let text = output(compiler("names.c", self.preamble, include).args(["-E", "-dD"]));
        let names = text.lines().filter_map(|line| match line.strip_prefix("#define ") {
            Some(definition) => definition.split(' ').next(),
            None => line.trim().split([' ', ',']).next().filter(|name| !name.ends_with("_T")),
        });
        let is_constant = |name: &&str| {
            let is_word = name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
            is_word && (name.starts_with("MPI_") || name.starts_with("MPIX_")) && self.is_common(name)
        };
        names.filter(is_constant).map(String::from).collect()
    }
}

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

#[test]
fn every_declared_call_is_exported_under_both_names() {
    for abi in ABIS {
        let exports = exports(&abi.library());
        assert!(abi.prototypes().count() > 2 * 664);
        for (name, _) in abi.prototypes().filter(|(_, line)| !line.starts_with("typedef")) {
            let name = name.trim_start_matches('P');
            assert!(exports.contains(name) && exports.contains(&format!("P{name}")), "{name} lacks a twin");
        }
    }
}

#[test]
fn the_exports_are_those_of_mpich() {
    let Some(mpich) = mpich() else { return };
    for abi in ABIS {
        let (mut ours, theirs) = (exports(&abi.library()), exports(&mpich.join("lib").join(abi.soname)));
        // MPICH gives no twin to the calls that it exports without declaring.
        ours.retain(|name| {
            !name.starts_with('P') || theirs.contains(name) || abi.header.contains(&format!("{name}("))
        });
        let odd =
            ours.symmetric_difference(&theirs).filter(|name| !name.starts_with('_') && abi.is_common(name));
        assert_eq!(odd.collect::<Vec<_>>(), [""; 0], "{}", abi.soname);
    }
}

#[test]
fn the_prototypes_are_those_of_mpich() {
    let Some(mpich) = mpich() else { return };
    for abi in ABIS {
        let mut program = String::from(abi.preamble);
        program.extend(
            abi.prototypes().filter(|(name, _)| abi.is_common(name)).map(|(_, line)| format!("{line}\n")),
        );
        output(compiler("prototypes.c", &program, mpich.join("include")).args(["-std=c11", "-fsyntax-only"]));
    }
}

#[test]
fn the_constants_and_layouts_are_those_of_mpich() {
    let Some(mpich) = mpich() else { return };
    let includes = [INCLUDE.into(), mpich.join("include")];
    for abi in ABIS {
        let [ours, theirs] = includes.each_ref().map(|include| abi.constants(include));
        assert_eq!(ours.symmetric_difference(&theirs).collect::<Vec<_>>(), [""; 0], "{}", abi.soname);
        // Guards have no value, formats are strings, and MPICH's copy callbacks are addresses in its library.
        let is_number = |name: &String| {
            let is_address = abi.soname == MPICH.soname && name.ends_with("DUP_FN");
            !is_address
                && !["MPI_INCLUDED", "MPI_H_ABI", "MPI_ABI"].contains(&&**name)
                && !name.ends_with("_SPEC")
        };
        let mut expressions: Vec<String> = ours.into_iter().filter(is_number).collect();
        assert!(expressions.len() > 300);
        let others =
            "Aint Count Offset Comm Datatype Errhandler File Group Info Message Op Request Session Win";
        for name in others
            .split(' ')
            .map(|name| format!("MPI_{name}"))
            .chain(abi.statuses.iter().map(|&it| it.into()))
        {
            expressions.extend([format!("sizeof({name})"), format!("_Alignof({name})")]);
        }
        for status in abi.statuses {
            expressions
                .extend(["SOURCE", "TAG", "ERROR"].map(|field| format!("offsetof({status}, MPI_{field})")));
        }
        let prints: String =
            expressions.iter().map(|it| format!("printf(\"{it} %ld\\n\", (long)({it}));\n")).collect();
        let program = format!(
            "{}#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{prints}}}\n",
            abi.preamble
        );

        let [ours, theirs] = includes.each_ref().map(|include| {
            let executable = Path::new(SCRATCH).join("constants");
            output(compiler("constants.c", &program, include).arg("-o").arg(&executable));
            output(&mut Command::new(executable))
        });
        assert_eq!(
            ours.lines().zip(theirs.lines()).filter(|(ours, theirs)| ours != theirs).collect::<Vec<_>>(),
            []
        );
    }
}

#[test]
fn the_headers_are_clean_in_old_and_new_c() {
    let strict = ["-pedantic", "-Wall", "-Wextra", "-Wstrict-prototypes", "-Wundef", "-Werror"];
    for abi in ABIS {
        for standard in ["-std=c89", "-std=c99", "-std=c2x"] {
            output(
                compiler("dialect.c", abi.preamble, INCLUDE).args(strict).args([standard, "-fsyntax-only"]),
            );
        }
    }
}

#[test]
fn a_program_runs_before_init_and_hears_why_it_ends() {
    let (library, executable) = (MPICH.library(), Path::new(SCRATCH).join("before_init"));
    fs::copy(&library, executable.with_file_name("libmpi.so.12")).unwrap();
    let mut compiler = compiler("before_init.c", include_str!("before_init.c"), INCLUDE);
    output(compiler.arg(library).arg("-o").arg(&executable));

    let run =
        Command::new("timeout").arg("60").arg(executable).env("LD_LIBRARY_PATH", SCRATCH).output().unwrap();
    let report = "candor: MPI_Info_get_nthkey: n is -1, but must not be negative (MPI_ERR_ARG)\n";
    assert_eq!((String::from_utf8_lossy(&run.stderr).as_ref(), run.status.code()), (report, Some(12)));
}
