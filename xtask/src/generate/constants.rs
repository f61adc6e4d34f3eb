//! The table of constants, `constants.txt`, and how C and Rust spell it.

use anyhow::{Context, Result};

use super::{Abi, NOTICE, list, rows};

/// Constants of one type and purpose.
pub struct Section {
    pub kind: &'static str,
    pub title: &'static str,
    /// Names, and their values in each ABI that has them.
    constants: Vec<(&'static str, [Option<&'static str>; 2])>,
}

impl Section {
    pub fn of(&self, abi: Abi) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.constants.iter().filter_map(move |(name, values)| Some((*name, values[abi as usize]?)))
    }

    fn is_raw(&self) -> bool {
        self.kind.starts_with("MPI_") || self.kind == "void *"
    }

    fn is_integer(&self) -> bool {
        !self.is_raw() && !matches!(self.kind, "text" | "class")
    }
}

pub fn load() -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    for row in rows(include_str!("constants.txt")) {
        if let Some((kind, title)) = row.strip_prefix('[').and_then(|row| row.split_once("] ")) {
            sections.push(Section { kind, title, constants: Vec::new() });
        } else {
            let (name, values) = row.split_once(' ').with_context(|| format!("`{row}` has no value"))?;
            let values = <[_; 2]>::from(values.split_once(" | ").unwrap_or((values, values)));
            let section = sections.last_mut().context("a constant comes before any section")?;
            section.constants.push((name, values.map(|value| (value != "-").then_some(value))));
        }
    }
    Ok(sections)
}

pub fn c(sections: &[Section], abi: Abi) -> String {
    let mut text = String::new();
    for section @ Section { kind, title, .. } in sections.iter().filter(|it| it.of(abi).next().is_some()) {
        text += &format!("/* {title} */\n");
        if let Some(name) = kind.strip_prefix("enum ") {
            let members: Vec<_> =
                section.of(abi).map(|(name, value)| format!("    {name} = {value}")).collect();
            text += &format!("typedef {kind} {{\n{}\n}} {name};\n\n", members.join(",\n"));
            continue;
        }
        for (name, value) in section.of(abi) {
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
    let mut declared = String::new();
    for Section { title, constants, .. } in sections.iter().filter(|section| section.is_integer()) {
        for (name, _) in constants {
            declared += &format!("    /// {title}: `{name}`.\n    const {}: c_int;\n", short(name));
        }
    }
    let abis: String = Abi::ALL.iter().map(|&abi| integers(sections, abi) + &raw(sections, abi)).collect();
    format!(
        "// {NOTICE}\n\nuse std::ffi::c_int;\n\nuse super::{{Mpich, Standard}};\nuse crate::Class;\n\n\
         /// An ABI's integer constants, under the standard's names without `MPI_`. One that it lacks is `c_int::MIN`.\n\
         pub trait Constants {{\n{declared}\n    \
         /// The number of an error class.\n    fn class_number(class: Class) -> c_int;\n}}\n{abis}"
    )
}

/// The implementation of `Constants`.
fn integers(sections: &[Section], abi: Abi) -> String {
    let mut text = format!("\nimpl Constants for {abi:?} {{\n");
    for (name, values) in sections.iter().filter(|it| it.is_integer()).flat_map(|it| &it.constants) {
        text += &format!(
            "    const {}: c_int = {};\n",
            short(name),
            values[abi as usize].unwrap_or("c_int::MIN")
        );
    }
    text += "\n    fn class_number(class: Class) -> c_int {\n        match class {\n";
    for (name, value) in sections.iter().filter(|it| it.kind == "class").flat_map(|it| it.of(abi)) {
        text += &format!("            Class::{} => {value},\n", class_variant(name));
    }
    text + "        }\n    }\n}\n"
}

/// The module of handles and special addresses. Predefined datatypes and operations go in tables.
fn raw(sections: &[Section], abi: Abi) -> String {
    let module = format!("{abi:?}").to_lowercase();
    let mut text = format!("\n/// Handles and special addresses.\npub(super) mod {module} {{\n");
    for section @ Section { kind, .. } in sections.iter().filter(|section| section.is_raw()) {
        let is_table = matches!(*kind, "MPI_Datatype" | "MPI_Op");
        let (listed, single): (Vec<_>, _) =
            section.of(abi).partition(|(name, _)| is_table && !name.ends_with("_NULL"));
        let rust_type =
            if matches!(*kind, "void *" | "MPI_Status *" | "MPI_Offset") { "isize" } else { "u32" };
        text.extend(
            single
                .iter()
                .map(|(name, value)| format!("    pub const {}: {rust_type} = {value};\n", short(name))),
        );
        if is_table {
            let pairs = list(listed.iter().map(|(name, value)| format!("({name:?}, {value})")));
            text += &format!("    pub const {}S: &[(&str, u32)] = &[{pairs}];\n", short(kind).to_uppercase());
        }
    }
    text + "}\n"
}

fn short(name: &str) -> &str {
    name.trim_start_matches("MPI_")
}

/// `MPI_ERR_IN_STATUS` is `InStatus`, and `MPI_T_ERR_MEMORY` is `ToolMemory`.
fn class_variant(name: &str) -> String {
    let name = name.replace("MPI_T_ERR", "TOOL").replace("MPI_ERR_", "");
    name.split('_').map(|word| word[..1].to_owned() + &word[1..].to_lowercase()).collect()
}
