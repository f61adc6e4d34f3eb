//! Finds the hand-written function behind each call.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::list;
use super::signature::Signature;
use crate::root;

/// Calls that another call's function serves, unless they have one of their own. `*` is any prefix.
const SYNONYMS: &[(&str, &str)] = &[
    ("address", "get_address"),
    ("attr_delete", "comm_delete_attr"),
    ("attr_get", "comm_get_attr"),
    ("attr_put", "comm_set_attr"),
    ("errhandler_create", "comm_create_errhandler"),
    ("errhandler_get", "comm_get_errhandler"),
    ("errhandler_set", "comm_set_errhandler"),
    ("keyval_create", "comm_create_keyval"),
    ("keyval_free", "comm_free_keyval"),
    ("type_hindexed", "type_create_hindexed"),
    ("type_hvector", "type_create_hvector"),
    ("type_struct", "type_create_struct"),
    ("status_c2f", "status_convert"),
    ("status_c2f08", "status_convert"),
    ("status_f082c", "status_convert"),
    ("status_f082f", "status_convert"),
    ("status_f2c", "status_convert"),
    ("status_f2f08", "status_convert"),
    ("*_c2f", "handle_toint"),
    ("*_toint", "handle_toint"),
    ("*_f2c", "handle_fromint"),
    ("*_fromint", "handle_fromint"),
    ("*_create_errhandler_x", "mpix_create_errhandler_x"),
    ("*_support", "mpix_query_support"),
];

/// The public functions of `candor_bindings::api`, by name.
pub struct Implemented(BTreeMap<String, Function>);

struct Function {
    /// The expression that names it.
    path: String,
    /// Whether it ends with a `Form`, and so serves the nonblocking call too.
    has_forms: bool,
    /// Whether it serves the `_init` call as well.
    can_persist: bool,
}

impl Implemented {
    pub fn scan() -> Result<Self> {
        let mut found = Self(BTreeMap::new());
        found.scan_folder(&root().join("crates/bindings/src/api"), "api")?;
        Ok(found)
    }

    fn scan_folder(&mut self, folder: &Path, parent: &str) -> Result<()> {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            let module = if stem == "mod" { parent.into() } else { format!("{parent}::{stem}") };
            if path.is_dir() {
                self.scan_folder(&path, &module)?;
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.scan_source(&fs::read_to_string(&path)?, &module)?;
            }
        }
        Ok(())
    }

    fn scan_source(&mut self, source: &str, module: &str) -> Result<()> {
        for item in source.split("\npub ").skip(1) {
            let Some(function) = item.trim_start_matches("unsafe ").strip_prefix("fn ") else { continue };
            let head = function.split('(').next().unwrap_or_default();
            let (name, generics) = head.split_once('<').unwrap_or((head, ""));
            let can_persist = generics.contains(": CollectiveForm<");
            let has_forms = can_persist || generics.contains(": Form<");
            // Every type parameter but the ABI follows from the arguments.
            let arguments = (generics.split(',').map(str::trim).filter(|it| !matches!(*it, "" | ">")))
                .map(|parameter| if parameter.starts_with("A:") { "A" } else { "_" });
            let generics =
                if generics.is_empty() { String::new() } else { format!("::<{}>", list(arguments)) };
            let earlier = self.0.insert(
                name.into(),
                Function { path: format!("{module}::{name}{generics}"), has_forms, can_persist },
            );
            ensure!(earlier.is_none(), "two modules of `api` define `{name}`");
        }
        Ok(())
    }

    fn entry(&self, call: &Signature) -> Option<(&String, &Function)> {
        let name = call.name.trim_start_matches("MPI_").to_lowercase();
        let small = name.strip_suffix("_c").or(name.strip_suffix("_x"));
        let synonym = SYNONYMS.iter().find(|(pattern, _)| {
            pattern.strip_prefix('*').map_or(*pattern == name, |suffix| name.ends_with(suffix))
        });
        let candidates = [Some(name.as_str()), small, synonym.map(|(_, function)| *function)];
        let nonblocking = || {
            let name = small.unwrap_or(&name).strip_prefix('i')?;
            self.0.get_key_value(name).filter(|(_, function)| function.has_forms)
        };
        let persistent = || {
            let name = small.unwrap_or(&name).strip_suffix("_init")?;
            self.0.get_key_value(name).filter(|(_, function)| function.can_persist)
        };
        candidates
            .into_iter()
            .flatten()
            .find_map(|name| self.0.get_key_value(name))
            .or_else(nonblocking)
            .or_else(persistent)
    }

    /// The expression that names the function for `call`, and in brackets any form that it takes.
    pub fn function(&self, call: &Signature) -> Option<String> {
        let (_, Function { path, has_forms, can_persist }) = self.entry(call)?;
        if let ([arguments @ .., info, request], true) =
            (&call.parameters[..], *can_persist && call.name.contains("_init"))
        {
            let arguments = list(arguments.iter().map(|parameter| parameter.name.as_str()));
            return Some(format!("{path} [{arguments}; Persistent({}, {})]", info.name, request.name));
        }
        let is_blocking = *has_forms && call.parameters.last().is_none_or(|last| last.base != "MPI_Request");
        Some(if is_blocking { format!("{path} [Blocking]") } else { path.clone() })
    }

    /// Catches a misspelt name, which would leave its call unsupported.
    pub fn check_all_used(&self, calls: &[Signature]) -> Result<()> {
        let used: BTreeMap<_, _> = calls.iter().filter_map(|call| self.entry(call)).collect();
        for (name, Function { path, .. }) in &self.0 {
            ensure!(used.contains_key(name), "`{path}` is no MPI call; a helper must be `pub(crate)`");
        }
        Ok(())
    }
}
