//! The interface blocks of the modules. A buffer is `type(*)`, which `mpifort` adapts to the compiler.

use super::routine::{Parameter, Routine};
use crate::generate::list;

const LINE_LIMIT: usize = 130;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Mpi,
    /// As `Mpi`, with a `c_ptr` for new memory.
    MpiWithPointer,
    F08,
}

pub fn mpi(routines: &[Routine]) -> String {
    let mut text = String::new();
    for routine @ Routine { name, .. } in routines.iter().filter(|it| it.is_standard && !it.is_large) {
        if routine.has("C_BUFFER") {
            for name in [name, &format!("P{name}")] {
                let with_pointer = body(routine, &format!("{name}_cptr"), Style::MpiWithPointer);
                text += &format!(
                    "interface {name}\n{}{with_pointer}end interface\n",
                    body(routine, name, Style::Mpi)
                );
            }
        } else {
            let body = body(routine, name, Style::Mpi);
            text += &format!("interface\n{body}end interface\nprocedure({name}) :: P{name}\n");
        }
    }
    text
}

pub fn mpi_f08(routines: &[Routine]) -> String {
    let routines = Vec::from_iter(routines.iter().filter(|routine| routine.is_in_f08));
    let mut text = String::new();
    for forms in routines.chunk_by(|a, b| a.name == b.name) {
        match forms {
            // A generic name cannot tell two callbacks apart.
            [small, large] if small.has("POLYFUNCTION") => text += &(generic(&[small]) + &generic(&[large])),
            [small, large] if widths(small) == widths(large) => text += &generic(&[small]),
            _ => text += &generic(forms),
        }
    }
    text
}

/// Which parameters have four bytes. All kinds of larger integer are one to Fortran.
fn widths(routine: &Routine) -> Vec<bool> {
    routine.arguments().map(|parameter| parameter.c_type == "int").collect()
}

fn generic(forms: &[&Routine]) -> String {
    let specific = |it: &Routine| it.c_name() + if it.has("BUFFER") { "_f08ts" } else { "_f08" };
    let name = forms[0].c_name();
    let bodies = String::from_iter(forms.iter().map(|it| body(it, &specific(it), Style::F08)));
    let twins = String::from_iter(forms.iter().map(|it| format!("procedure({0}) :: P{0}\n", specific(it))));
    let names = list(forms.iter().map(|it| format!("P{}", specific(it))));
    format!(
        "interface {name}\n{bodies}end interface\n{twins}interface P{name}\n  procedure {names}\nend interface\n"
    )
}

fn body(routine: &Routine, name: &str, style: Style) -> String {
    let mut names = Vec::from_iter(routine.arguments().map(|it| &*it.name));
    let mut entities =
        Vec::from_iter(routine.arguments().map(|it| (attributes(it, style), entity(it, style))));
    if routine.has_ierror() {
        names.push("ierror");
        let attributes = if style == Style::F08 { "integer, optional, intent(out)" } else { "integer" };
        entities.push((attributes.into(), "ierror".into()));
    }
    entities.extend(routine.result.as_ref().map(|result| (number(result).into(), name.into())));

    let kind = if routine.result.is_some() { "function" } else { "subroutine" };
    let mut text = wrapped(format!("  {kind} {name}({})", list(names))) + "    import\n";
    while let Some((attributes, _)) = entities.first().cloned() {
        let alike = entities.extract_if(.., |(other, _)| *other == attributes).map(|(_, entity)| entity);
        text += &wrapped(format!("    {attributes} :: {}", list(alike)));
    }
    text + &format!("  end {kind}\n")
}

fn wrapped(line: String) -> String {
    match line.get(..LINE_LIMIT).and_then(|start| start.rfind(", ")) {
        Some(comma) => format!("{}, &\n{}", &line[..comma], wrapped(format!("     {}", &line[comma + 1..]))),
        None => line + "\n",
    }
}

fn number(c_type: &str) -> &'static str {
    match c_type {
        "double" => "double precision",
        "MPI_Aint" => "integer(MPI_ADDRESS_KIND)",
        "MPI_Count" => "integer(MPI_COUNT_KIND)",
        "MPI_Offset" => "integer(MPI_OFFSET_KIND)",
        _ => "integer",
    }
}

fn attributes(parameter: &Parameter, style: Style) -> String {
    let Parameter { kind, c_type, direction, .. } = parameter;
    let is_f08 = style == Style::F08;
    let mut text = match &**kind {
        "FUNCTION" | "POLYFUNCTION" => {
            return if is_f08 { format!("procedure({c_type})") } else { "external".into() };
        }
        "BUFFER" | "C_BUFFER2" if !is_f08 => "type(*), dimension(*)".into(),
        "BUFFER" => "type(*), dimension(..)".into(),
        "C_BUFFER" | "C_BUFFER2" if style != Style::Mpi => "type(c_ptr)".into(),
        "C_BUFFER" | "ATTRIBUTE_VAL" | "EXTRA_STATE" => number("MPI_Aint").into(),
        "LOGICAL" | "LOGICAL_VOID" => "logical".into(),
        "F08_STATUS" => "type(MPI_Status)".into(),
        "F90_STATUS" => "integer".into(),
        _ if c_type == "char" => "character(*)".into(),
        _ if is_f08 && c_type.starts_with("MPI_") && number(c_type) == "integer" => format!("type({c_type})"),
        _ => String::from(number(c_type)),
    };
    // What may be `MPI_STATUS_IGNORE`, or may be written only in part, is not `intent(out)`.
    if is_f08 && parameter.has_intent && (direction == "in" || !matches!(&**kind, "BUFFER" | "STATUS")) {
        text += &format!(", intent({direction})");
    }
    if is_f08 && parameter.is_asynchronous {
        text += ", asynchronous";
    }
    text
}

/// The name, with its dimensions.
fn entity(parameter: &Parameter, style: Style) -> String {
    let shape = match (&*parameter.kind, parameter.is_array) {
        ("STATUS", true) if style != Style::F08 => "(MPI_STATUS_SIZE, *)",
        ("STATUS", false) if style != Style::F08 => "(MPI_STATUS_SIZE)",
        ("F90_STATUS", _) => "(MPI_STATUS_SIZE)",
        ("STRING_2DARRAY", _) => "(count, *)",
        _ if parameter.name == "ranges" => "(3, *)",
        ("STRING_ARRAY", _) | (_, true) => "(*)",
        _ => "",
    };
    format!("{}{shape}", parameter.name)
}
