//! The exported entry points, and the list of those that are not supported.

use std::collections::BTreeMap;

use super::implemented::Implemented;
use super::signature::Signature;
use super::{NOTICE, list};

/// One invocation of `candor_bindings::export!` for each call.
pub fn rust(calls: &[Signature], implemented: &Implemented) -> String {
    let mut text = format!("// {NOTICE}\n\nuse super::*;\n\n");
    for call in calls {
        let name = &call.name;
        let parameters = list(call.parameters.iter().map(|it| format!("{}: {}", it.name, it.rust_type())));
        let body = match (implemented.function(call), &call.value) {
            (Some(function), Some(value)) => format!("-> {} = {function}", value.rust_type()),
            (None, Some(value)) => format!("-> {}, unsupported", value.rust_type()),
            (Some(function), None) => format!("= {function}, {}", on_error(call)),
            (None, None) => format!("unsupported, {}", on_error(call)),
        };
        text += &format!("export!({name}, P{name}({parameters}) {body});\n");
    }
    text
}

/// Where the call's errors go: to the handler of the first communicator that it reads.
fn on_error(call: &Signature) -> String {
    let frees = matches!(call.name.as_str(), "MPI_Comm_free" | "MPI_Comm_disconnect");
    match call.parameters.iter().find(|it| it.base == "MPI_Comm" && (frees || it.pointers == 0)) {
        _ if call.name.starts_with("MPI_T_") => "returned".into(),
        Some(comm) if frees => format!("raised(Handle::read_or_null({}))", comm.name),
        Some(comm) => format!("raised({})", comm.name),
        None => "raised(Comm::NULL)".into(),
    }
}

/// The manual's page of unsupported calls, a line for each family.
pub fn unsupported(calls: &[Signature], implemented: &Implemented) -> String {
    let mut families = BTreeMap::<&str, Vec<&str>>::new();
    for call in calls.iter().filter(|call| implemented.function(call).is_none() && !call.name.ends_with("_c"))
    {
        let prefixes = ["MPIX_", "MPI_"];
        let family = prefixes.into_iter().find(|prefix| call.name.starts_with(prefix)).unwrap_or_default();
        families.entry(family).or_default().push(&call.name[family.len()..]);
    }
    let mut text = format!(
        "<!-- {NOTICE} -->\n\n# Unsupported calls\n\n\
         The library exports these calls and their `_c` forms, so programs that name them load.\n\
         Calling one raises `MPI_ERR_UNSUPPORTED_OPERATION`, which ends the job unless the program has set an error handler.\n\n\
         | Prefix | Calls |\n|---|---|\n"
    );
    for (family, names) in families {
        text += &format!("| `{family}` | {} |\n", list(names));
    }
    text
}
