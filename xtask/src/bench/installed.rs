//! An installed MPI: compiling the programs against it, and the commands that run them.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use super::bed;
use super::mpis::{Mpi, UNDIAGNOSED};
use super::tables::{Interface, Medium, Sampling, Table};
use crate::install::target_folder;
use crate::root;

pub struct Installed {
    pub mpi: &'static Mpi,
    pub prefix: PathBuf,
    programs: PathBuf,
}

/// Where programs and results go.
pub fn bench_folder() -> Result<PathBuf> {
    Ok(target_folder()?.join("bench"))
}

/// Runs one of the scripts that install what they lack and print a folder.
fn folder_from(script: &str, known: &'static OnceLock<PathBuf>) -> Result<&'static Path> {
    if let Some(folder) = known.get() {
        return Ok(folder);
    }
    let output = Command::new(root().join(script)).stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {script}"))?;
    ensure!(output.status.success(), "{script} failed");
    let folder = String::from_utf8(output.stdout)?;
    Ok(known.get_or_init(|| folder.trim_end().into()))
}

pub fn suites() -> Result<&'static Path> {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    folder_from("scripts/suites", &FOLDER)
}

/// The files in these folders of `bench/`.
fn files_in(folders: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for folder in folders {
        for entry in fs::read_dir(root().join("bench").join(folder))? {
            files.extend(Some(entry?.path()).filter(|path| path.is_file()));
        }
    }
    files.sort();
    Ok(files)
}

impl Installed {
    pub fn new(mpi: &'static Mpi, prefix: PathBuf) -> Result<Self> {
        let programs = bench_folder()?.join(mpi.name);
        fs::create_dir_all(&programs)?;
        Ok(Self { mpi, prefix, programs })
    }

    pub fn peer(mpi: &'static Mpi) -> Result<Self> {
        static FOLDER: OnceLock<PathBuf> = OnceLock::new();
        Self::new(mpi, folder_from("scripts/peers", &FOLDER)?.join(mpi.name))
    }

    /// A copy of this Candor, with a library that is built without diagnosis.
    pub fn undiagnosed(&self) -> Result<Self> {
        let target = target_folder()?.join(UNDIAGNOSED.name);
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(root()).args(["build", "--release", "--package", "candor-libmpi", "--features"]);
        cargo.arg(format!("candor-bindings/{}", UNDIAGNOSED.name)).arg("--target-dir").arg(&target);
        ensure!(cargo.status().context("cannot run cargo")?.success(), "the build failed");
        let prefix = target.join("prefix");
        let copied = Command::new("cp").arg("-a").arg(self.prefix.join(".")).arg(&prefix).status()?;
        ensure!(copied.success(), "cannot copy the prefix");
        fs::copy(target.join("release/libmpi.so"), prefix.join("lib/libmpi.so.12"))?;
        Self::new(&UNDIAGNOSED, prefix)
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.programs.join(name)
    }

    fn rows_program(&self, interface: Interface) -> PathBuf {
        self.program(match interface {
            Interface::C | Interface::Prebuilt => "rows",
            Interface::StandardAbi => "rows-abi",
            Interface::UseMpi => "rows-fortran",
            Interface::UseMpiF08 => "rows-f08",
            Interface::Mpi4py => "harness.so",
        })
    }

    /// The words that start the rows of `interface` as a rank.
    pub fn rows(&self, interface: Interface) -> Result<Vec<OsString>> {
        let mut words = Vec::new();
        if interface == Interface::Mpi4py {
            let mut library = OsString::from("MPI4PY_LIBMPI=");
            library.push(self.prefix.join("lib/libmpi.so"));
            let (python, rows) = (suites()?.join("mpi4py/bin/python"), root().join("bench/python/rows.py"));
            words.extend(["env".into(), library, python.into(), rows.into()]);
        }
        words.push(self.rows_program(interface).into());
        Ok(words)
    }

    /// Compiles what `table` runs.
    pub fn build(&self, table: &Table) -> Result<()> {
        let program = self.rows_program(table.interface);
        let fortran = |defines| {
            let mut compiler = Command::new(if self.mpi.is_candor() {
                self.prefix.join("bin/mpifort")
            } else {
                "gfortran".into()
            });
            // Intel's modules for gfortran. Those of any recent version serve.
            compiler.arg("-I").arg(self.prefix.join("include/mpi/gfortran/11.1.0"));
            let flags = format!("{defines} -w {} -lmpi", self.mpi.fortran_libraries);
            self.compile(compiler, &program, &["fortran", "harness"], &flags)
        };
        let c = |program, folders, flags| self.compile(Command::new("cc"), program, folders, flags);
        match table.interface {
            Interface::Prebuilt => Ok(()),
            _ if table.sampling == Sampling::WholeJob => c(&self.program("job"), &["."], "-lmpi"),
            Interface::C => c(&program, &["rows", "floors", "harness"], "-pthread -lmpi"),
            Interface::StandardAbi => {
                c(&program, &["rows", "floors", "harness"], "-pthread -DMPI_ABI -lmpi_abi")
            }
            Interface::UseMpi => fortran(""),
            Interface::UseMpiF08 => fortran("-DF08"),
            Interface::Mpi4py => c(&program, &["harness"], "-shared -fPIC -Wl,-Bsymbolic -lmpi"),
        }
    }

    /// Does nothing if `program` came from the same command and sources.
    fn compile(&self, mut compiler: Command, program: &Path, folders: &[&str], flags: &str) -> Result<()> {
        let (lib, mut sources) = (self.prefix.join("lib"), files_in(folders)?);
        let mut hasher = DefaultHasher::new();
        for file in
            sources.iter().chain([&root().join("bench/library.h"), &self.prefix.join("include/mpi.h")])
        {
            fs::read(file).with_context(|| format!("cannot read {}", file.display()))?.hash(&mut hasher);
        }
        sources.retain(|path| path.extension().is_some_and(|end| end != "h"));
        compiler
            .current_dir(&self.programs)
            .args(["-O2", "-g", "-Wall"])
            .args(sources)
            .arg("-o")
            .arg(program);
        compiler.arg("-I").arg(self.prefix.join("include")).arg("-L").arg(&lib);
        compiler.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&lib).arg("-Wl,--allow-shlib-undefined");
        format!("{:?}", compiler.args(flags.split_whitespace())).hash(&mut hasher);

        let (stamp, recipe) = (program.with_extension("recipe"), hasher.finish().to_string());
        if program.exists() && fs::read_to_string(&stamp).is_ok_and(|made_from| made_from == recipe) {
            return Ok(());
        }
        let output =
            compiler.output().with_context(|| format!("cannot run {}", compiler.get_program().display()))?;
        let messages = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "cannot compile {}\n{messages}", program.display());
        eprint!("{messages}");
        Ok(fs::write(stamp, recipe)?)
    }

    /// The command that starts a job of `table`, up to the program's name.
    pub fn launcher(&self, table: &Table) -> Result<Command> {
        let tuning = self.mpi.tuning(table).context("it cannot run this table")?;
        let bin = self.prefix.join("bin");
        let path = env::var_os("PATH").unwrap_or_default();
        let mut command = match table.medium {
            Medium::Memory | Medium::Tcp => Command::new(bin.join("mpiexec")),
            Medium::Hosts => bed::command(&bin.join("mpiexec"), table.ranks, [&self.prefix, &self.programs]),
        };
        command.env("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&path)))?);
        // Cargo sets this, and it would override the library that each program was linked to.
        command
            .env_remove("LD_LIBRARY_PATH")
            .envs(tuning.variables.split_whitespace().filter_map(|word| word.split_once('=')));
        command.args(tuning.options.split_whitespace()).arg("-n").arg(table.ranks.to_string());
        Ok(command)
    }
}
