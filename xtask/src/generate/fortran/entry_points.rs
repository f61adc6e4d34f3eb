//! The Rust of `libmpifort`: what it imports, and how each routine turns its arguments into C's.

use super::routine::{Parameter, Routine};
use crate::generate::signature::Signature;
use crate::generate::{NOTICE, list};

/// How the names of the routines end that `libmpifort` writes by hand.
const BY_HAND: &[&str] = &[
    "_Attr_get",
    "_Attr_put",
    "_Comm_spawn",
    "_Comm_spawn_multiple",
    "_F_sync_reg",
    "_Grequest_start",
    "_Keyval_create",
    "_Pcontrol",
    "_Register_datarep",
    "_create_keyval",
    "_get_attr",
    "_set_attr",
];

pub fn imports(calls: &[Signature]) -> String {
    let mut text = format!("// {NOTICE}\n\nuse crate::import::*;\n\n");
    for call in calls.iter().filter(|call| !call.name.starts_with("MPI_T_")) {
        let parameters = list(call.parameters.iter().map(|it| {
            let is_callback = it.base.contains("_function");
            format!("{}: {}", it.name, if is_callback { "*mut c_void".into() } else { it.rust_type() })
        }));
        let result = call.value.as_ref().map_or("c_int".into(), |value| value.rust_type());
        text += &format!("import!({}({parameters}) -> {result});\n", call.name);
    }
    text
}

pub fn exports(routines: &[Routine]) -> String {
    let mut text = format!("// {NOTICE}\n\nuse crate::prelude::*;\n\n");
    for routine in routines.iter().filter(|it| !BY_HAND.iter().any(|end| it.name.ends_with(end))) {
        text += &with_addresses(routine);
        if routine.has("BUFFER") && routine.is_in_f08 {
            text += &with_sections(routine);
        }
    }
    text
}

/// The specific name in `mpi_f08`, as the macros take it.
fn specific(routine: &Routine, suffix: &str) -> String {
    routine.c_name().to_lowercase().replacen("mpi_", "", 1) + suffix
}

/// Exports the large-count `function` under the name that it has in MPICH 4.0.
fn older_name(routine: &Routine, function: &str, suffix: &str) -> String {
    let name = routine.name.to_lowercase().replacen("mpi_", "", 1);
    if routine.is_large { format!("names!({function}: {name}{suffix}_large);\n") } else { String::new() }
}

fn with_addresses(routine: &Routine) -> String {
    let (lower, upper) = (routine.c_name().to_lowercase(), routine.name.to_uppercase());
    let old = if routine.is_large { String::new() } else { format!(" as {upper}") };
    let new = if routine.is_in_f08 { format!(", {}", specific(routine, "_f08")) } else { String::new() };
    let body = body(routine);
    let mut text = if routine.has("C_BUFFER2") && !routine.is_large {
        // Only `mpi_f08` has a place for the address of a detached buffer.
        let old_body = body.replace("Detached::new", "Detached::unwanted");
        format!("routine!({lower}{old}{old_body});\nroutine!({lower}_f08{new}{body});\n")
    } else {
        format!("routine!({lower}{old}{new}{body});\n")
    };
    if routine.has("C_BUFFER") && !routine.is_large {
        text += &format!("names!({lower}: {lower}_cptr as {upper}_CPTR);\n");
    }
    if !routine.has("BUFFER") {
        text += &older_name(routine, &lower, "_f08");
    }
    text
}

/// The arguments, and the hidden lengths of the strings among them.
fn arguments(routine: &Routine) -> String {
    let strings = routine.arguments().filter(|it| it.kind == "STRING");
    let lengths = list(strings.map(|it| format!("{}_length", it.name)));
    let names = list(routine.arguments().map(|it| &it.name));
    if lengths.is_empty() { format!("({names})") } else { format!("({names}; {lengths})") }
}

fn body(routine: &Routine) -> String {
    let result = match routine.result.as_deref() {
        None => "",
        Some("double") => " -> f64",
        Some("MPI_Aint") => " -> Aint",
        Some(_) => " -> c_int",
    };
    let converted = list(routine.parameters.iter().map(|it| conversion(routine, it)));
    format!("{}{result} = c::{}::<P>({converted})", arguments(routine), routine.c_name())
}

/// The expression that gives C the argument. A temporary in it writes back when the call has returned.
fn conversion(routine: &Routine, parameter: &Parameter) -> String {
    let Parameter { name, kind, .. } = parameter;
    let call = routine.name.trim_start_matches("MPI_");
    let is_value = parameter.direction == "in" && !parameter.is_array;
    let completes = ["Wait", "Test", "Request_get_status"].iter().any(|start| call.starts_with(start));
    let requests =
        || if parameter.is_array { format!("read({})", routine.parameters[0].name) } else { "1".into() };
    match &**kind {
        _ if parameter.is_only_in_c => "Default::default()".into(),
        "BUFFER" if call.contains("attach") && name == "buffer" => format!("c_attached({name})"),
        "BUFFER" => format!("c_buffer({name})"),
        "C_BUFFER2" => format!("Detached::new({name}).pass()"),
        "STATUS" => format!("c_status({name})"),
        "WEIGHT" => format!("c_weights({name})"),
        "FILE" if is_value => format!("c_file({name})"),
        "FILE" => format!("FileVariable::new({name}).pass()"),
        "STRING" if !is_value => format!("Answer::new({name}, {name}_length).pass()"),
        "STRING" if call.ends_with("_set_name") || call == "Add_error_string" => {
            format!("words({name}, {name}_length).as_ptr()")
        }
        "STRING" => format!("stripped({name}, {name}_length).as_ptr()"),
        "INFO_VALUE_LENGTH" | "STRING_LENGTH" if parameter.direction == "inout" => {
            format!("Capacity::new({name}).pass()")
        }
        "INDEX" if completes && parameter.is_array => format!("Indices::some({name}, outcount).pass()"),
        "INDEX" if completes => format!("Indices::one({name}).pass()"),
        "REQUEST" if completes => {
            format!("{}Completing::new({name}, {}).pass()", if is_value { "*" } else { "" }, requests())
        }
        "REQUEST" if call.starts_with("Start") => format!("starting({name}, {})", requests()),
        "REQUEST" if call == "Request_free" => format!("freeing({name})"),
        // C takes this one by address, though it only reads it.
        "REQUEST" if call == "Cancel" => format!("{name}.cast()"),
        "FUNCTION" | "POLYFUNCTION" | "LOGICAL_VOID" | "F08_STATUS" | "F90_STATUS" => {
            format!("{name}.cast()")
        }
        _ if is_value => format!("read({name})"),
        _ => format!("{name}.cast()"),
    }
}

/// The form that takes descriptors of arrays.
fn with_sections(routine: &Routine) -> String {
    let has_request = routine.parameters.last().is_some_and(|last| last.kind == "REQUEST");
    let until = match has_request {
        true if routine.name.ends_with("_init") => "Freed(request)",
        true => "Completed(request)",
        false if routine.parameters.iter().any(|it| it.is_asynchronous) => "Unknown",
        false => "Returned",
    };
    let subject = routine.parameters.iter().filter(|it| it.direction != "out").find_map(|it| {
        let kind = it.c_type.strip_prefix("MPI_").filter(|kind| ["Comm", "File", "Win"].contains(kind))?;
        Some(format!("{kind}({})", it.name))
    });
    let subject = subject.unwrap_or("Nothing".into());
    let buffers = (0..routine.parameters.len()).filter(|&index| routine.parameters[index].kind == "BUFFER");
    let treatments = list(buffers.map(|index| treatment(routine, index)));
    let (name, specific, arguments) = (routine.c_name(), specific(routine, "_f08ts"), arguments(routine));
    format!(
        "sectioned!({name}, {specific} = {}{arguments} until {until}, on {subject}: {treatments});\n",
        name.to_lowercase()
    ) + &older_name(routine, &specific, "_f08ts")
}

/// The method of `Sections` that suits the buffer at `index`.
fn treatment(routine: &Routine, index: usize) -> String {
    let mentions = |words: &[&str]| words.iter().any(|word| routine.name.to_lowercase().contains(word));
    let Parameter { name, is_constant, .. } = &routine.parameters[index];
    let access = if *is_constant { "Read" } else { "Write" };
    match &routine.parameters[index + 1..] {
        _ if mentions(&["_end", "fetch_and_op", "compare_and_swap", "free_mem", "get_address", "detach"]) => {
            format!("first({name})")
        }
        _ if mentions(&["attach", "win_create", "psend", "precv"]) => format!("whole({name})"),
        // In these, a count and a datatype describe one block of many, or two buffers.
        _ if mentions(&["gather", "scatter", "alltoall", "reduce", "scan"]) => {
            format!("copied[{access}]({name})")
        }
        [count, datatype, ..] if datatype.kind == "DATATYPE" => {
            let width = if routine.is_large { "i64" } else { "c_int" };
            format!("typed<{width}>[{access}]({name}, {}, {})", count.name, datatype.name)
        }
        _ => format!("copied[{access}]({name})"),
    }
}
