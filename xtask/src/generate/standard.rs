//! The table of signatures: the MPI Forum's `apis.json`, amended by `signatures.txt`.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::signature::Signature;
use super::{Abi, list, rows};
use crate::root;

const PACKAGE: &str = "pympistandard==0.2.0";
const PACKAGE_SHA256: &str = "104fbaa99aadc82d8c65cbb59f9460485cd662f0ebd72aaa4eb2121d9ea04177";

/// Everything that has a prototype, by name.
pub struct Interface {
    pub calls: Vec<Signature>,
    pub callbacks: Vec<Signature>,
}

/// The Forum's description of each procedure, by name.
pub type Procedures = BTreeMap<String, Value>;

pub fn procedures() -> Result<Procedures> {
    Ok(serde_json::from_str(&fetch()?)?)
}

/// The interface of each ABI.
pub fn load(procedures: &Procedures) -> Result<[Interface; 2]> {
    let mut prototypes = Vec::new();
    for procedure in procedures.values() {
        let attributes = &procedure["attributes"];
        if attributes["c_expressible"] == true && attributes["predefined_function"].is_null() {
            prototypes.push(prototype(procedure, false));
            if parameters(procedure).any(|parameter| text(&parameter["kind"]).starts_with("POLY")) {
                prototypes.push(prototype(procedure, true));
            }
        }
    }
    Ok([amend(&prototypes, Abi::Mpich)?, amend(&prototypes, Abi::Standard)?])
}

fn amend(prototypes: &[String], abi: Abi) -> Result<Interface> {
    let (mut signatures, mut section) = (BTreeMap::new(), "[both]");
    for row in prototypes.iter().map(String::as_str).chain(rows(include_str!("signatures.txt"))) {
        let is_declared = match (section, abi) {
            _ if row.starts_with('[') => {
                section = row;
                continue;
            }
            ("[both]", _) | ("[mpich]" | "[mpich, hidden]", Abi::Mpich) | ("[standard]", Abi::Standard) => {
                true
            }
            ("[mpich, hidden]", Abi::Standard) => false,
            _ => continue,
        };
        let signature = Signature { is_declared, ..Signature::parse(row)? };
        signatures.insert(signature.name.clone(), signature);
    }
    // The standard ABI has no `MPI_Fint`, and converts handles with `toint` and `fromint`.
    let is_for_fortran = |name: &str| ["2f", "f2", "f08"].iter().any(|mark| name.contains(mark));
    signatures.retain(|name, _| abi == Abi::Mpich || !is_for_fortran(name));
    let (callbacks, calls) = signatures.into_values().partition(|it| it.name.contains("_function"));
    Ok(Interface { calls, callbacks })
}

/// The text of `apis.json`, which pip puts in the target folder on first use.
fn fetch() -> Result<String> {
    let folder = root().join("target").join(PACKAGE.replace("==", "-"));
    let file = folder.join("pympistandard/data/apis.json");
    if !file.exists() {
        let requirements = folder.join("requirements.txt");
        fs::create_dir_all(&folder)?;
        fs::write(&requirements, format!("{PACKAGE} --hash=sha256:{PACKAGE_SHA256}\n"))?;
        let status = Command::new("pip")
            .args(["install", "--quiet", "--no-deps", "--no-compile", "--target"])
            .arg(&folder)
            .arg("--requirement")
            .arg(&requirements)
            .env("PIP_ROOT_USER_ACTION", "ignore")
            .status()
            .with_context(|| format!("cannot run pip to fetch {PACKAGE}"))?;
        ensure!(status.success(), "pip could not fetch {PACKAGE}");
    }
    fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn parameters(procedure: &Value) -> impl Iterator<Item = &Value> {
    let all = procedure["parameters"].as_array().into_iter().flatten();
    all.filter(|parameter| !text(&parameter["suppress"]).contains("c_parameter"))
}

/// The procedure in the notation of `signatures.txt`. `large` picks its `_c` form.
fn prototype(procedure: &Value, large: bool) -> String {
    let result = match text(&procedure["return_kind"]) {
        "ERROR_CODE" | "ERROR_CLASS" => String::new(),
        kind => format!("{} ", base_type(kind, large)),
    };
    let parameters = parameters(procedure)
        .filter(|parameter| large || parameter["large_only"] != true)
        .map(|parameter| declaration(parameter, large));
    format!("{result}{}{}({})", text(&procedure["name"]), if large { "_c" } else { "" }, list(parameters))
}

fn declaration(parameter: &Value, large: bool) -> String {
    let kind = text(&parameter["kind"]);
    let base = match kind {
        "VARARGS" => return "...".into(),
        "POLYFUNCTION" if large => format!("{}_c", text(&parameter["func_type"])),
        "POLYFUNCTION" | "FUNCTION" => text(&parameter["func_type"]).into(),
        _ => base_type(kind, large),
    };
    let (length, pointer) = (&parameter["length"], parameter["pointer"].as_bool());
    let array = match kind {
        "STRING_ARRAY" | "STRING_2DARRAY" => "[]".into(),
        "STRING" if length != "*" => String::new(),
        // gcc takes `MPI_STATUSES_IGNORE` and `MPI_UNWEIGHTED` for arrays that are too short.
        "C_BUFFER4" | "STATUS" | "WEIGHT" => String::new(),
        _ if length.is_array() => format!("[][{}]", text(&length[1])),
        _ if length.is_null() || pointer == Some(true) => String::new(),
        _ => "[]".into(),
    };
    let pointers = match kind {
        "STATUS" | "WEIGHT" => "*",
        _ if pointer == Some(false) => "",
        "ARGUMENT_LIST" => "***",
        "STRING_2DARRAY" => "**",
        "STRING" if !array.is_empty() => "",
        "STRING" | "STRING_ARRAY" | "F08_STATUS" | "F90_STATUS" => "*",
        _ if base == "void" || base.contains("_function") => "*",
        _ if length.is_null() && (pointer == Some(true) || parameter["param_direction"] != "in") => "*",
        _ => "",
    };
    let constant = if parameter["constant"] == true { "const " } else { "" };
    format!("{constant}{base} {pointers}{}{array}", text(&parameter["name"]))
}

/// The C type for one of the Forum's kinds of parameter.
pub fn base_type(kind: &str, large: bool) -> String {
    let name = match kind {
        "POLYDISPLACEMENT" | "POLYRMA_DISPLACEMENT" if large => "MPI_Aint",
        _ if large && kind.starts_with("POLY") => "MPI_Count",
        "POLYDISPLACEMENT_AINT_COUNT" | "POLYDISPOFFSET" | "POLYLOCATION" => "MPI_Aint",
        "POLYDTYPE_PACK_SIZE" | "POLYDTYPE_STRIDE_BYTES" => "MPI_Aint",
        "DISPLACEMENT" | "DISPLACEMENT_NNI" | "DISPOFFSET_SMALL" | "LOCATION_SMALL" => "MPI_Aint",
        "ALLOC_MEM_NUM_BYTES" | "RMA_DISPLACEMENT_NNI" | "WINDOW_SIZE" | "WIN_ATTACH_SIZE" => "MPI_Aint",
        "DROPPED_COUNT" | "GENERIC_DTYPE_COUNT" | "NUM_BYTES" | "TOOLS_TICK_COUNT" => "MPI_Count",
        "XFER_NUM_ELEM" | "XFER_NUM_ELEM_NNI" => "MPI_Count",
        "ARGUMENT_LIST" | "STRING" | "STRING_ARRAY" | "STRING_2DARRAY" => "char",
        "TICK_RESOLUTION" | "WALL_TIME" => "double",
        "BUFFER" | "LOGICAL_VOID" | "NOTHING" | "TOOL_MPI_OBJ" => "void",
        _ if ["ATTRIBUTE_VAL", "C_BUFFER", "EXTRA_STATE"].iter().any(|it| kind.starts_with(it)) => "void",
        _ if kind.starts_with("F90_") => "MPI_Fint",
        "DATATYPE" | "ERRHANDLER" | "FILE" | "GROUP" | "INFO" | "MESSAGE" | "OFFSET" | "REQUEST"
        | "SESSION" | "STATUS" | "F08_STATUS" => {
            return format!("MPI_{}{}", &kind[..1], kind[1..].to_lowercase());
        }
        "COMMUNICATOR" => "MPI_Comm",
        "OPERATION" => "MPI_Op",
        "WINDOW" => "MPI_Win",
        "CALLBACK_SAFETY" => "MPI_T_cb_safety",
        "CVAR" => "MPI_T_cvar_handle",
        "EVENT_CB_FUNCTION" => "MPI_T_event_cb_function",
        "EVENT_DROP_CB_FUNCTION" => "MPI_T_event_dropped_cb_function",
        "EVENT_FREE_CB_FUNCTION" => "MPI_T_event_free_cb_function",
        "EVENT_INSTANCE" => "MPI_T_event_instance",
        "EVENT_REGISTRATION" => "MPI_T_event_registration",
        "PVAR" => "MPI_T_pvar_handle",
        "PVAR_SESSION" => "MPI_T_pvar_session",
        "SOURCE_ORDERING" => "MPI_T_source_order",
        "TOOLS_ENUM" => "MPI_T_enum",
        _ => "int",
    };
    name.into()
}
