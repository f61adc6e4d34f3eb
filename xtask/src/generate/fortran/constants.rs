//! The constants and the types of handle, as Fortran has them.

use crate::generate::constants::Section;
use crate::generate::{Abi, NOTICE};

const HANDLE_TYPES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

/// The integers that `libmpifort` itself needs.
const FOR_THE_LIBRARY: &[&str] = &["MPI_ERR_BUFFER", "MPI_ERR_COUNT", "MPI_SUCCESS", "MPI_UNDEFINED"];

pub struct Constant {
    name: String,
    value: i32,
    /// The type of a handle.
    handle: Option<&'static str>,
}

pub fn load(sections: &[Section]) -> Vec<Constant> {
    let kinds =
        [("MPI_INTEGER_KIND", 4), ("MPI_ADDRESS_KIND", 8), ("MPI_COUNT_KIND", 8), ("MPI_OFFSET_KIND", 8)];
    let mut constants =
        Vec::from(kinds.map(|(name, value)| Constant { name: name.into(), value, handle: None }));
    for section in sections {
        let is_handle = section.kind.strip_prefix("MPI_").is_some_and(|name| HANDLE_TYPES.contains(&name));
        for (name, text) in section.of(Abi::Mpich).filter(|(name, _)| !name.starts_with("MPI_T_")) {
            if let Some(original) = constants.iter().find(|it| it.name == text) {
                constants.push(Constant { name: name.into(), ..*original });
            } else if is_handle || matches!(section.kind, "int" | "class") || name.starts_with("MPIX_ERR") {
                let value = text.strip_prefix("0x").map_or(text.parse(), |hex| i64::from_str_radix(hex, 16));
                let value = value.expect("it is a number") as i32 + difference_from_c(section, name);
                let name = name.replace("MPI_F_", "MPI_");
                constants.push(Constant { name, value, handle: is_handle.then_some(section.kind) });
            }
        }
    }
    constants
}

fn difference_from_c(section: &Section, name: &str) -> i32 {
    match name {
        "MPI_F_SOURCE" | "MPI_F_TAG" | "MPI_F_ERROR" => 1,
        // A string has no terminator.
        _ if name.starts_with("MPI_MAX_") => -1,
        // MPICH tells by the key which language asks.
        _ => i32::from(section.title == "Attribute keys" && name != "MPI_KEYVAL_INVALID"),
    }
}

/// In a form that is both fixed and free.
pub fn header(constants: &[Constant]) -> String {
    let declare = |Constant { name, value, .. }: &_| {
        format!("      INTEGER {name}\n      PARAMETER ({name}={value})\n")
    };
    constants.iter().map(declare).collect()
}

fn integer(Constant { name, value, .. }: &Constant) -> String {
    format!("integer, parameter :: {name} = {value}\n")
}

pub fn integers(constants: &[Constant]) -> String {
    constants.iter().filter(|it| it.handle.is_none()).map(integer).collect()
}

pub fn integer_handles(constants: &[Constant]) -> String {
    constants.iter().filter(|it| it.handle.is_some()).map(integer).collect()
}

pub fn typed_handles(constants: &[Constant]) -> String {
    let declare = |Constant { name, value, handle }: &_| {
        handle.map(|kind| format!("type({kind}), parameter :: {name} = {kind}({value})\n"))
    };
    constants.iter().filter_map(declare).collect()
}

/// Each type, with its comparisons.
pub fn handle_types() -> String {
    let mut text = String::new();
    for name in HANDLE_TYPES {
        text += &format!("type, bind(C) :: MPI_{name}\n  integer(c_int) :: MPI_VAL\nend type\n");
        for (operator, suffix) in [("==", "eq"), ("/=", "neq")] {
            text += &format!(
                "interface operator({operator})\n  elemental logical function MPIR_{name}_{suffix}(a, b)\n    \
                 import\n    type(MPI_{name}), intent(in) :: a, b\n  end function\nend interface\n"
            );
        }
    }
    text
}

pub fn rust(constants: &[Constant]) -> String {
    let mut text = format!("// {NOTICE}\n\nuse std::ffi::c_int;\n\nuse crate::gfortran::handle;\n\n");
    for Constant { name, value, handle } in constants {
        if handle.is_some() {
            text += &format!("handle!({name}, {:?}, {value});\n", name.to_lowercase());
        } else if FOR_THE_LIBRARY.contains(&&**name) {
            text += &format!("pub const {name}: c_int = {value};\n");
        }
    }
    text
}
