//! The MPIs under test: how to build against each, and how to launch it at its best.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::bed;
use super::rows::{Medium, Table, Timing};
use crate::install::{stage, target_folder};
use crate::root;

/// What differs between MPIs.
pub struct Mpi {
    /// What `--mpis` matches, and a peer's folder under `scripts/peers`.
    pub name: &'static str,
    pub title: &'static str,
    /// How `MPI_Get_library_version` starts.
    pub banner: &'static str,
    memory: Tuning,
    tcp: Option<Tuning>,
    hosts: Option<Tuning>,
}

/// What an MPI's launcher is told: its options, and variables as `NAME=VALUE` words.
#[derive(Clone, Copy)]
pub struct Tuning {
    options: &'static str,
    variables: &'static str,
}

const fn mpich_family(name: &'static str, title: &'static str, banner: &'static str) -> Mpi {
    let options = "-bind-to core";
    let variables = "MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo";
    let (memory, tcp) =
        (Tuning { options, variables: "UCX_TLS=self,sm" }, Some(Tuning { options, variables }));
    // Over UCX, their default, a job across hosts takes twice as long.
    let hosts = Some(Tuning { options: "", variables: "MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp" });
    Mpi { name, title, banner, memory, tcp, hosts }
}

pub const CANDOR: Mpi = Mpi {
    name: "candor",
    title: "Candor",
    banner: "Candor ",
    memory: Tuning { options: "", variables: "" },
    tcp: Some(Tuning { options: "", variables: "CANDOR_TRANSPORT=tcp" }),
    hosts: Some(Tuning { options: "", variables: "" }),
};

/// A build with the feature of that name.
pub const UNDIAGNOSED: Mpi = Mpi { name: "undiagnosed", title: "Candor without diagnosis", ..CANDOR };

pub const ALL: &[Mpi] = &[
    CANDOR,
    mpich_family("mvapich", "MVAPICH", "MVAPICH Version:"),
    mpich_family("mpich", "MPICH", "MPICH Version:"),
    Mpi {
        name: "openmpi",
        title: "Open MPI",
        banner: "Open MPI v",
        memory: Tuning {
            options: "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,sm",
            variables: "",
        },
        tcp: Some(Tuning {
            options: "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,tcp \
                      --mca btl_tcp_if_include lo",
            variables: "",
        }),
        // Its launcher has other options than Hydra's.
        hosts: None,
    },
    Mpi {
        name: "impi",
        title: "Intel MPI",
        banner: "Intel(R) MPI Library",
        memory: Tuning { options: "", variables: "I_MPI_FABRICS=shm" },
        // It does not start on loopback.
        tcp: None,
        hosts: None,
    },
];

impl Mpi {
    /// How it runs at its best over `medium`, if it does.
    pub fn tuning(&self, medium: Medium) -> Option<Tuning> {
        match medium {
            Medium::Memory => Some(self.memory),
            Medium::Tcp => self.tcp,
            Medium::Hosts => self.hosts,
        }
    }

    pub fn is_candor(&self) -> bool {
        self.name == CANDOR.name
    }

    /// Installs this MPI if need be, and compiles the programs against it.
    pub fn build(&'static self) -> Result<Built> {
        let prefix = match self.name {
            name if name == CANDOR.name => stage()?,
            name if name == UNDIAGNOSED.name => stage_with_feature(name)?,
            name => peers()?.join(name),
        };
        let built = Built { mpi: self, prefix, programs: target_folder()?.join("bench").join(self.name) };
        fs::create_dir_all(&built.programs)?;
        let sources = root().join("bench");
        let mut rows = Vec::new();
        for entry in fs::read_dir(sources.join("rows"))?.chain(fs::read_dir(sources.join("harness"))?) {
            rows.extend(Some(entry?.path()).filter(|path| path.extension().is_some_and(|end| end == "c")));
        }
        rows.sort();
        built.compile("rows", &rows)?;
        built.compile("job", &[sources.join("job.c")])?;
        Ok(built)
    }
}

/// Copies the staged prefix, with a library that has `feature` of the bindings.
fn stage_with_feature(feature: &str) -> Result<PathBuf> {
    let target = target_folder()?.join(feature);
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).args(["build", "--release", "--package", "candor-libmpi", "--features"]);
    cargo.arg(format!("candor-bindings/{feature}")).arg("--target-dir").arg(&target);
    ensure!(cargo.status().context("cannot run cargo")?.success(), "the build failed");
    ensure!(
        Command::new("cp").arg("-a").arg(stage()?).arg(&target).status()?.success(),
        "cannot copy the prefix"
    );
    fs::copy(target.join("release/libmpi.so"), target.join("prefix/lib/libmpi.so.12"))?;
    Ok(target.join("prefix"))
}

fn peers() -> Result<PathBuf> {
    let script = root().join("scripts/peers");
    let output =
        Command::new(script).stderr(Stdio::inherit()).output().context("cannot run scripts/peers")?;
    ensure!(output.status.success(), "scripts/peers could not install the peers");
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

/// An MPI, and the programs that were compiled against it.
pub struct Built {
    pub mpi: &'static Mpi,
    prefix: PathBuf,
    programs: PathBuf,
}

impl Built {
    fn compile(&self, program: &str, sources: &[PathBuf]) -> Result<()> {
        let lib = self.prefix.join("lib");
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-Wall"]).args(sources).arg("-o").arg(self.programs.join(program));
        cc.arg("-I").arg(self.prefix.join("include")).arg("-L").arg(&lib);
        cc.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&lib).args(["-Wl,--allow-shlib-undefined", "-lmpi"]);
        ensure!(cc.status().context("cannot run cc")?.success(), "cannot compile {program}");
        Ok(())
    }

    /// The command that starts a job of `table`.
    pub fn launch(&self, table: &Table) -> Result<Command> {
        let tuning = self.mpi.tuning(table.medium).context("it cannot run this table")?;
        let bin = self.prefix.join("bin");
        let path = env::var_os("PATH").unwrap_or_default();
        let program = Path::new(if matches!(table.timing, Timing::WholeJob) { "job" } else { "rows" });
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
        command.arg(self.programs.join(program));
        Ok(command)
    }
}
