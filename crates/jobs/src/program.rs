//! The executables that the tests run: compiled from `programs/`, or built by others.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Job, candor, file, has_program, lacking, peer};

/// An executable to run on Candor. Each constructor gives `None` if the test has to be skipped.
pub struct Program {
    pub(crate) candor: PathBuf,
    pub(crate) path: PathBuf,
    _build_folder: Option<TempDir>,
}

impl Program {
    /// A program that others built.
    pub fn prebuilt(path: PathBuf) -> Option<Self> {
        Some(Self { candor: candor()?, path, _build_folder: None })
    }

    /// Compiles a file of `programs/` with Candor's `mpicc` or `mpicxx`.
    pub fn compile(source: &str) -> Option<Self> {
        let is_cxx = source.ends_with(".cpp");
        if is_cxx && Command::new("c++").output().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return lacking("there is no C++ compiler");
        }
        Self::build(Command::new(candor()?.join(if is_cxx { "bin/mpicxx" } else { "bin/mpicc" })), source)
    }

    /// Compiles a file of `programs/` with Candor's `mpifort`, on a compiler that may be several words.
    pub fn compile_fortran(compiler: &str, source: &str) -> Option<Self> {
        let prefix = candor().filter(|_| compiler.split(' ').next().is_some_and(has_program))?;
        let mut wrapper = Command::new(prefix.join("bin/mpifort"));
        wrapper.env("MPICH_FC", compiler);
        Self::build_with(wrapper, &["-g"], source)
    }

    /// Compiles a C file of `programs/` that makes no MPI call.
    pub fn compile_without_mpi(source: &str) -> Option<Self> {
        Self::build(Command::new("cc"), source)
    }

    /// Compiles a C file of `programs/` into a shared library, and gives it after a program without MPI that runs it.
    pub fn compile_for_dlopen(source: &str) -> Option<[Self; 2]> {
        let mut wrapper = Command::new(candor()?.join("bin/mpicc"));
        wrapper.args(["-shared", "-fPIC"]);
        Some([Self::compile_without_mpi("loader.c")?, Self::build(wrapper, source)?])
    }

    /// Compiles a C file of `programs/` for the standard ABI, with the `mpicc_abi` under `prefix`.
    pub fn compile_for_standard_abi(prefix: &Path, source: &str) -> Option<Self> {
        let mut wrapper = Command::new(prefix.join("bin/mpicc_abi"));
        // The peers' wrappers name the compiler that built them.
        wrapper.env("MPICH_CC", "cc");
        Self::build(wrapper, source)
    }

    /// Compiles a file of `programs/` against another MPI, with a `DT_RPATH` that leads to that one's library.
    pub fn compile_against(peer_name: &str, source: &str) -> Option<Self> {
        let prefix = peer(peer_name)?;
        let (name, flags) = match source.rsplit('.').next() {
            Some("cpp") => ("c++", "-lmpicxx"),
            // `mpif.h` declares much that goes unused.
            Some("f90") => ("gfortran", "-lmpifort -w"),
            _ => ("cc", ""),
        };
        if Command::new(name).output().is_err() {
            return lacking(&format!("{name} is not installed"));
        }
        let mut compiler = Command::new(name);
        compiler
            .arg("-Wl,--no-as-needed")
            .args(flags.split_whitespace())
            .arg("-I")
            .arg(prefix.join("include"));
        compiler.arg("-isystem").arg(prefix.join("include")).arg("-L").arg(prefix.join("lib"));
        compiler.args(["-Wl,--disable-new-dtags", "-lmpi", "-Xlinker", "-rpath", "-Xlinker"]);
        compiler.arg(prefix.join("lib"));
        Self::build(compiler, source)
    }

    fn build(compiler: Command, source: &str) -> Option<Self> {
        Self::build_with(compiler, &["-O2", "-g", "-Wall", "-Werror", "-pthread"], source)
    }

    fn build_with(mut compiler: Command, flags: &[&str], source: &str) -> Option<Self> {
        let candor = candor()?;
        let folder = TempDir::new().expect("cannot create a folder to build in");
        let path = folder.path().join(Path::new(source).file_stem()?);
        compiler.args(flags);
        compiler.arg(file("programs").join(source)).arg("-o").arg(&path).current_dir(&folder);
        let output = compiler.output().unwrap_or_else(|error| panic!("cannot run {compiler:?}: {error}"));
        assert!(output.status.success(), "{compiler:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
        Some(Self { candor, path, _build_folder: Some(folder) })
    }

    /// Where the executable is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A job of this program on `ranks` ranks.
    pub fn on(&self, ranks: usize) -> Job<'_> {
        Job::new(self, ranks)
    }
}
