//! The table of constants, `constants.txt`, and how C and Rust spell it.

use anyhow::{Context, Result};

use super::{NOTICE, list, rows};

/// Constants of one type and purpose.
pub struct Section {
    kind: &'static str,
    title: &'static str,
    /// Names and values.
    constants: Vec<(&'static str, &'static str)>,
}

pub fn load() -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    for row in rows(include_str!("constants.txt")) {
        if let Some((kind, title)) = row.strip_prefix('[').and_then(|row| row.split_once("] ")) {
            sections.push(Section { kind, title, constants: Vec::new() });
        } else {
            let constant = row.split_once(' ').with_context(|| format!("`{row}` has no value"))?;
            sections.last_mut().context("a constant comes before any section")?.constants.push(constant);
        }
    }
    Ok(sections)
}

pub fn c(sections: &[Section]) -> String {
    let mut text = String::new();
    for Section { kind, title, constants } in sections {
        text += &format!("/* {title} */\n");
        if let Some(name) = kind.strip_prefix("enum ") {
            let members: Vec<_> =
                constants.iter().map(|(name, value)| format!("    {name} = {value}")).collect();
            text += &format!("typedef {kind} {{\n{}\n}} {name};\n\n", members.join(",\n"));
            continue;
        }
        for (name, value) in constants {
            text += &match *kind {
                "int" | "class" | "text" if value.starts_with('-') => format!("#define {name} ({value})\n"),
                "int" | "class" | "text" => format!("#define {name} {value}\n"),
                _ => format!("#define {name} (({kind}){value})\n"),
            };
        }
        text += "\n";
    }
    text
}

pub fn rust(sections: &[Section]) -> String {
    let [mut declared, mut defined, mut classes, mut raw, mut tables] = [const { String::new() }; 5];
    for Section { kind, title, constants } in sections {
        for &(name, value) in constants {
            let short = name.trim_start_matches("MPI_");
            match *kind {
                "text" => {}
                "class" => classes += &format!("            Class::{} => {value},\n", class_variant(name)),
                "MPI_Datatype" | "MPI_Op" if !name.ends_with("_NULL") => {}
                "void *" | "MPI_Status *" | "MPI_Offset" => {
                    raw += &format!("    pub const {short}: isize = {value};\n");
                }
                _ if kind.starts_with("MPI_") => raw += &format!("    pub const {short}: u32 = {value};\n"),
                _ => {
                    declared += &format!("    /// {title}: `{name}`.\n    const {short}: c_int;\n");
                    defined += &format!("    const {short}: c_int = {value};\n");
                }
            }
        }
        if let Some(table) = ["Datatype", "Op"].into_iter().find(|it| kind.strip_prefix("MPI_") == Some(it)) {
            let named = constants.iter().filter(|(name, _)| !name.ends_with("_NULL"));
            let pairs = list(named.map(|(name, value)| format!("({name:?}, {value})")));
            tables += &format!("    pub const {}S: &[(&str, u32)] = &[{pairs}];\n", table.to_uppercase());
        }
    }
    format!(
        "// {NOTICE}\n\nuse std::ffi::c_int;\n\nuse super::Mpich;\nuse crate::Class;\n\n\
         /// An ABI's integer constants, under the standard's names without `MPI_`.\n\
         pub trait Constants {{\n{declared}\n    \
         /// The number of an error class.\n    fn class_number(class: Class) -> c_int;\n}}\n\n\
         impl Constants for Mpich {{\n{defined}\n    \
         fn class_number(class: Class) -> c_int {{\n        match class {{\n{classes}        }}\n    }}\n}}\n\n\
         /// The handles and special addresses of the MPICH ABI.\n\
         pub(super) mod mpich {{\n{raw}{tables}}}\n"
    )
}

/// `MPI_ERR_IN_STATUS` is `InStatus`, and `MPI_T_ERR_MEMORY` is `ToolMemory`.
fn class_variant(name: &str) -> String {
    let name = name.replace("MPI_T_ERR", "TOOL").replace("MPI_ERR_", "");
    name.split('_').map(|word| word[..1].to_owned() + &word[1..].to_lowercase()).collect()
}
