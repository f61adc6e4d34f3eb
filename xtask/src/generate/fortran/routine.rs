//! The calls as Fortran has them.

use serde_json::Value;

use crate::generate::signature::{Declaration, Signature};
use crate::generate::standard::{Interface, Procedures, base_type, text};

/// A call, or its large-count form.
pub struct Routine {
    /// Without `_c`.
    pub name: String,
    pub is_large: bool,
    /// Whether the modules declare it. MPICH's extensions are only exported.
    pub is_standard: bool,
    pub is_in_f08: bool,
    /// The C type of its result, if it is a function.
    pub result: Option<String>,
    /// Without `ierror`.
    pub parameters: Vec<Parameter>,
}

#[derive(Default)]
pub struct Parameter {
    pub name: String,
    /// One of the Forum's kinds.
    pub kind: String,
    /// The type of its elements in C, or of the callback.
    pub c_type: String,
    /// `in`, `out` or `inout`.
    pub direction: String,
    pub is_array: bool,
    pub is_constant: bool,
    pub is_asynchronous: bool,
    pub has_intent: bool,
    pub is_only_in_c: bool,
}

impl Routine {
    pub fn c_name(&self) -> String {
        format!("{}{}", self.name, if self.is_large { "_c" } else { "" })
    }

    /// Those that Fortran passes.
    pub fn arguments(&self) -> impl Iterator<Item = &Parameter> + Clone {
        self.parameters.iter().filter(|parameter| !parameter.is_only_in_c)
    }

    pub fn has(&self, kind: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.kind == kind)
    }

    pub fn has_ierror(&self) -> bool {
        self.result.is_none() && !matches!(&*self.name, "MPI_F_sync_reg" | "MPI_Pcontrol")
    }
}

pub fn load(procedures: &Procedures, c: &Interface) -> Vec<Routine> {
    let mut routines = Vec::new();
    for procedure in procedures.values() {
        let attributes = &procedure["attributes"];
        let is_call = attributes["callback"] == false && attributes["predefined_function"].is_null();
        // The template has `MPI_Sizeof`, which the modules share.
        if is_call && attributes["f90_expressible"] == true && procedure["name"] != "MPI_Sizeof" {
            let routine = standard(procedure, false);
            let has_large_form = routine.parameters.iter().any(|it| it.kind.starts_with("POLY"));
            routines.push(routine);
            routines.extend(has_large_form.then(|| standard(procedure, true)));
        }
    }
    routines.extend(c.calls.iter().filter_map(extension));
    routines
}

fn standard(procedure: &Value, is_large: bool) -> Routine {
    let parameters = procedure["parameters"].as_array().into_iter().flatten().filter(|it| {
        it["name"] != "ierror" && it["kind"] != "VARARGS" && (is_large || it["large_only"] != true)
    });
    let result = text(&procedure["return_kind"]);
    Routine {
        name: text(&procedure["name"]).into(),
        is_large,
        is_standard: true,
        is_in_f08: procedure["attributes"]["f08_expressible"] == true,
        result: (result != "ERROR_CODE").then(|| base_type(result, false)),
        parameters: parameters.map(|it| parameter(it, is_large)).collect(),
    }
}

fn parameter(parameter: &Value, is_large: bool) -> Parameter {
    let (kind, callback) = (text(&parameter["kind"]), text(&parameter["func_type"]));
    Parameter {
        name: text(&parameter["name"]).into(),
        kind: kind.into(),
        c_type: match kind {
            "POLYFUNCTION" if is_large => format!("{callback}_c"),
            "POLYFUNCTION" | "FUNCTION" => callback.into(),
            _ => base_type(kind, is_large),
        },
        direction: text(&parameter["param_direction"]).into(),
        is_array: !parameter["length"].is_null() && kind != "STRING",
        is_constant: parameter["constant"] == true,
        is_asynchronous: parameter["asynchronous"] == true,
        has_intent: !text(&parameter["suppress"]).contains("f08_intent"),
        is_only_in_c: kind.starts_with("ARGUMENT_"),
    }
}

/// One of MPICH's extensions, if MPICH has it in Fortran.
fn extension(call: &Signature) -> Option<Routine> {
    let is_only_in_c = ["_Async_", "_Grequest_", "_iov"].iter().any(|part| call.name.contains(part))
        || call.name.ends_with("_c")
        || call.name.ends_with("_x");
    let parameter = |it: &Declaration| Parameter {
        name: it.name.clone(),
        kind: match &*it.base {
            "char" => "STRING",
            "void" => "BUFFER",
            "MPI_Status" => "STATUS",
            _ => "",
        }
        .into(),
        direction: if it.pointers == 0 || it.constant { "in" } else { "out" }.into(),
        is_array: !it.array.is_empty(),
        ..Parameter::default()
    };
    (call.name.starts_with("MPIX_") && !is_only_in_c).then(|| Routine {
        name: call.name.clone(),
        is_large: false,
        is_standard: false,
        is_in_f08: false,
        result: call.value.as_ref().map(|value| value.base.clone()),
        parameters: call.parameters.iter().map(parameter).collect(),
    })
}
