//! The MPIs under test: what each offers, and how to launch it at its best.

use super::tables::{Interface, Medium, Table};

/// What differs between MPIs.
pub struct Mpi {
    /// What `--mpis` matches, and a peer's folder under `scripts/peers`.
    pub name: &'static str,
    pub title: &'static str,
    /// How `MPI_Get_library_version` starts.
    pub banner: &'static str,
    /// The libraries behind its Fortran modules.
    pub fortran_libraries: &'static str,
    /// The interfaces that its package cannot serve.
    lacks: &'static [Interface],
    memory: Tuning,
    tcp: Option<Tuning>,
    hosts: Option<Tuning>,
}

/// What an MPI's launcher is told: its options, and variables as `NAME=VALUE` words.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub options: &'static str,
    pub variables: &'static str,
}

const fn mpich_family(
    name: &'static str,
    title: &'static str,
    banner: &'static str,
    lacks: &'static [Interface],
) -> Mpi {
    let options = "-bind-to core";
    let variables = "MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo";
    let (memory, tcp) =
        (Tuning { options, variables: "UCX_TLS=self,sm" }, Some(Tuning { options, variables }));
    // Over UCX, their default, a job across hosts takes twice as long.
    let hosts = Some(Tuning { options: "", variables: "MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp" });
    Mpi { name, title, banner, fortran_libraries: "-lmpifort", lacks, memory, tcp, hosts }
}

pub const CANDOR: Mpi = Mpi {
    name: "candor",
    title: "Candor",
    banner: "Candor ",
    fortran_libraries: "-lmpifort",
    lacks: &[],
    memory: Tuning { options: "", variables: "" },
    tcp: Some(Tuning { options: "", variables: "CANDOR_TRANSPORT=tcp" }),
    hosts: Some(Tuning { options: "", variables: "" }),
};

/// A build with the feature of that name.
pub const UNDIAGNOSED: Mpi = Mpi { name: "undiagnosed", title: "Candor without diagnosis", ..CANDOR };

pub const ALL: &[Mpi] = &[
    CANDOR,
    // mpi4py's wheel knows no library of its name.
    mpich_family("mvapich", "MVAPICH", "MVAPICH Version:", &[Interface::StandardAbi, Interface::Mpi4py]),
    mpich_family("mpich", "MPICH", "MPICH Version:", &[]),
    Mpi {
        name: "openmpi",
        title: "Open MPI",
        banner: "Open MPI v",
        fortran_libraries: "-lmpi_usempif08 -lmpi_usempi_ignore_tkr -lmpi_mpifh",
        lacks: &[Interface::StandardAbi, Interface::Prebuilt],
        memory: Tuning {
            options: "--allow-run-as-root --oversubscribe --mca pml ob1 --mca osc ^ucx --mca btl self,sm",
            variables: "",
        },
        tcp: Some(Tuning {
            options: "--allow-run-as-root --oversubscribe --mca pml ob1 --mca osc ^ucx --mca btl self,tcp \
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
        fortran_libraries: "-lmpifort",
        // That module is for Intel's compiler only.
        lacks: &[Interface::UseMpiF08],
        memory: Tuning { options: "", variables: "I_MPI_FABRICS=shm" },
        // It does not start on loopback.
        tcp: None,
        hosts: None,
    },
];

impl Mpi {
    /// How it runs at its best in `table`, if it does.
    pub fn tuning(&self, table: &Table) -> Option<Tuning> {
        match table.medium {
            _ if self.lacks.contains(&table.interface) => None,
            Medium::Memory => Some(self.memory),
            Medium::Tcp => self.tcp,
            Medium::Hosts => self.hosts,
        }
    }

    pub fn is_candor(&self) -> bool {
        self.name == CANDOR.name
    }
}
