//! Finds the MPI symbols that a program imports, and that would be missing after a swap.

use core::mem::MaybeUninit;

use crate::elf::LinkMap;
use crate::library::Library;
use crate::text::{Name, after, file_name, is, join};

/// How the names of the MPI libraries' symbols start.
const PREFIXES: [&[u8]; 15] = [
    b"MPI_", b"PMPI_", b"MPIX_", b"PMPIX_", b"QMPI_", b"MPIR_", b"MPII_", b"MPID", b"MPIO_", b"MPL_",
    b"MV2_", b"MVP_", b"I_MPI_", b"impi_", b"ompi_",
];

/// The same for the bindings: Fortran's procedures, common blocks and modules, and the C++ namespace `MPI`.
const BINDING_PREFIXES: [&[u8]; 10] = [
    b"mpi",
    b"pmpi",
    b"__mpi",
    b"__pmpi",
    b"_QMmpi",
    b"_ZN3MPI",
    b"_ZNK3MPI",
    b"_ZTIN3MPI",
    b"_ZTSN3MPI",
    b"_ZTVN3MPI",
];

/// How much of a program's MPI is replaced.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// Only `libmpi`. The program's own bindings call Candor.
    Core,
    /// The bindings too.
    Whole,
}

impl Extent {
    fn replaces(self, object: &LinkMap) -> bool {
        let is_binding = || Library::replacing(object.path().bytes()).is_some_and(Library::is_binding);
        is_mpi(object) || self == Self::Whole && is_binding()
    }

    /// An MPI symbol that `object` imports, and that neither Candor nor another part of the program defines.
    ///
    /// If Candor cannot be read, nothing is lacking, and the loader says why it cannot load it.
    pub fn lacked_by(self, object: &LinkMap) -> Option<Name> {
        let core = Library::Mpi.tables().filter(|_| !self.replaces(object))?;
        let (fortran, binding_prefixes) = match self {
            Self::Core => (None, &[][..]),
            Self::Whole => (Library::Fortran.tables(), &BINDING_PREFIXES[..]),
        };
        let others = || object.all().filter(|other| !core::ptr::eq(*other, object) && !self.replaces(other));
        object.tables().find_import(|name| {
            let name = name.bytes();
            PREFIXES.iter().chain(binding_prefixes).any(|prefix| after(name, prefix).is_some())
                && !core.defines(name)
                && !fortran.is_some_and(|fortran| fortran.defines(name) && !is_of_mpi_f08(name))
                && !others().any(|other| other.tables().defines(name))
        })
    }

    /// The first symbol that is lacked in the namespace of `any` object, and who lacks it.
    pub fn lacked_around(self, any: &LinkMap) -> Option<(Name, &LinkMap)> {
        any.all().find_map(|object| Some((self.lacked_by(object)?, object)))
    }
}

/// Under these names each compiler passes its own kind of array descriptor, so having the name is not enough.
fn is_of_mpi_f08(name: &[u8]) -> bool {
    name.windows(4).any(|part| is(part, b"_f08"))
}

/// Whether `object` is the main library of some MPI.
pub fn is_mpi(object: &LinkMap) -> bool {
    let path = object.path().bytes();
    Library::replacing(path) == Some(Library::Mpi) || after(file_name(path), b"libmpi.so").is_some()
}

/// Whether a folder of the run path of `object` has `file`.
pub fn has_in_run_path(object: &LinkMap, file: &[u8]) -> bool {
    let has = |folder| rustix::fs::stat(join(&mut [MaybeUninit::uninit(); _], &[folder, b"/", file])).is_ok();
    object.tables().run_path().is_some_and(|path| path.bytes().split(|&byte| byte == b':').any(has))
}

/// Whether the program of `any` object opens libraries itself, whose needs nobody can know yet.
pub fn has_plug_ins(any: &LinkMap) -> bool {
    let program = any.all().next();
    program.and_then(|program| program.tables().find_import(|name| is(name.bytes(), b"dlopen"))).is_some()
}
