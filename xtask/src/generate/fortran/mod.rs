//! The Fortran bindings: `mpif.h`, the sources of the modules, and the entry points of `libmpifort`.

mod constants;
mod entry_points;
mod interfaces;
mod routine;

use super::constants::Section;
use super::standard::{Interface, Procedures};
use super::{Abi, NOTICE};

/// The path and the text of each file.
pub fn files(procedures: &Procedures, c: &Interface, constants: &[Section]) -> [(&'static str, String); 6] {
    let offsets = constants.iter().filter(|section| section.kind == "MPI_Offset");
    let (_, current) = offsets.flat_map(|it| it.of(Abi::Mpich)).next().expect("there is a special offset");
    let (routines, constants) = (routine::load(procedures, c), constants::load(constants));
    let fill = |template: &str, parts: &[(&str, String)]| {
        let text = template.replace("@NOTICE@", NOTICE).replace("@CURRENT@", current);
        parts.iter().fold(text, |text, (mark, part)| text.replace(mark, part.trim_end()))
    };
    let sentinels = || ("@SENTINELS@", include_str!("sentinels.in").to_owned());
    let header = [("@CONSTANTS@", constants::header(&constants)), sentinels()];
    let mpi = [
        ("@TYPES@", constants::handle_types()),
        ("@CONSTANTS@", constants::integers(&constants)),
        ("@HANDLES@", constants::integer_handles(&constants)),
        sentinels(),
        ("@INTERFACES@", interfaces::mpi(&routines)),
    ];
    let mpi_f08 = [
        ("@HANDLES@", constants::typed_handles(&constants)),
        ("@INTERFACES@", interfaces::mpi_f08(&routines)),
    ];
    [
        ("crates/libmpifort/include/mpif.h", fill(include_str!("mpif.h.in"), &header)),
        ("crates/libmpifort/modules/mpi.f90", fill(include_str!("mpi.f90.in"), &mpi)),
        ("crates/libmpifort/modules/mpi_f08.f90", fill(include_str!("mpi_f08.f90.in"), &mpi_f08)),
        ("crates/libmpifort/src/generated/c.rs", entry_points::imports(&c.calls)),
        ("crates/libmpifort/src/generated/constants.rs", constants::rust(&constants)),
        ("crates/libmpifort/src/generated/routines.rs", entry_points::exports(&routines)),
    ]
}
