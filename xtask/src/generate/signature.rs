//! A C prototype, and how C and Rust spell it.

use std::fmt::{self, Display};

use anyhow::{Context, Result};

use super::list;

/// A function or a callback type.
pub struct Signature {
    pub name: String,
    /// The type of its result, unless that is an error code.
    pub value: Option<Declaration>,
    pub parameters: Vec<Declaration>,
    pub variadic: bool,
    /// Whether the header has it, and not just the library.
    pub is_declared: bool,
}

/// A C type with a name, such as `const int ranks[]`.
pub struct Declaration {
    pub constant: bool,
    pub base: String,
    pub pointers: usize,
    pub name: String,
    /// Nothing, `[]` or `[][3]`.
    pub array: String,
}

impl Signature {
    /// Reads a C prototype. One that returns an error code leaves its result type out.
    pub fn parse(text: &str) -> Result<Self> {
        let (head, parameters) = text
            .strip_suffix(')')
            .and_then(|text| text.split_once('('))
            .with_context(|| format!("`{text}` is not a prototype"))?;
        let head = Declaration::parse(head);
        Ok(Self {
            name: head.name.clone(),
            value: (!head.base.is_empty()).then_some(head),
            is_declared: true,
            variadic: parameters.ends_with("..."),
            parameters: (parameters.split(", "))
                .filter(|parameter| !matches!(*parameter, "" | "..."))
                .map(Declaration::parse)
                .collect(),
        })
    }

    /// The C prototype, with `prefix` before the name.
    pub fn c(&self, prefix: &str) -> String {
        let result = self.value.as_ref().map_or("int ".into(), Declaration::c_type);
        let parameters = if self.parameters.is_empty() { "void".into() } else { list(&self.parameters) };
        format!("{result}{prefix}{}({parameters}{});", self.name, if self.variadic { ", ..." } else { "" })
    }
}

impl Declaration {
    fn parse(text: &str) -> Self {
        let (text, array) = text.split_at(text.find('[').unwrap_or(text.len()));
        let (kind, name) = text.split_at(text.rfind([' ', '*']).map_or(0, |gap| gap + 1));
        Self {
            constant: kind.starts_with("const "),
            base: kind.trim_start_matches("const ").trim_end_matches([' ', '*']).into(),
            pointers: kind.matches('*').count(),
            name: name.into(),
            array: array.into(),
        }
    }

    fn c_type(&self) -> String {
        format!("{}{} {}", if self.constant { "const " } else { "" }, self.base, "*".repeat(self.pointers))
    }

    /// The Rust type, in the names that `candor_bindings::export_types!` defines.
    pub fn rust_type(&self) -> String {
        if self.base.contains("_function") {
            return callback_type(&self.base);
        }
        let mut rust = match self.base.as_str() {
            "char" | "double" | "void" => format!("c_{}", self.base),
            "int" | "MPI_Fint" | "MPI_T_cb_safety" | "MPI_T_source_order" => "c_int".into(),
            "MPIX_Grequest_class" | "MPIX_Stream" => "c_int".into(),
            "MPI_Count" | "MPI_Offset" => "i64".into(),
            "MPI_F08_status" => "Status".into(),
            "MPIX_Iov" => "c_void".into(),
            opaque if opaque.starts_with("MPI_T_") || opaque == "MPIX_Async_thing" => "*mut c_void".into(),
            handle => handle.trim_start_matches("MPI_").into(),
        };
        if let Some(length) = self.array.strip_prefix("[][") {
            rust = format!("[{rust}; {length}");
        }
        for level in 0..self.pointers + usize::from(!self.array.is_empty()) {
            rust = format!("*{} {rust}", if self.constant && level == 0 { "const" } else { "mut" });
        }
        rust
    }
}

impl Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.c_type(), self.name, self.array)
    }
}

/// The alias in `candor_bindings::abi` for a C callback type.
fn callback_type(name: &str) -> String {
    let name = name.trim_start_matches("MPI_").trim_start_matches("MPIX_");
    let (subject, role) = name.split_once('_').unwrap_or_default();
    let handle = if subject == "Type" { "Datatype" } else { subject };
    match (subject, role) {
        ("Copy", _) => "CopyFunction<Comm>".into(),
        ("Delete", _) => "DeleteFunction<Comm>".into(),
        (_, "copy_attr_function") => format!("CopyFunction<{handle}>"),
        (_, "delete_attr_function") => format!("DeleteFunction<{handle}>"),
        (_, "errhandler_function") => format!("ErrhandlerFunction<{handle}>"),
        ("User", "function") => "UserFunction<Datatype, c_int>".into(),
        ("User", "function_c") => "UserFunction<Datatype, i64>".into(),
        ("Grequest", "query_function") => "QueryFunction<Status>".into(),
        ("Grequest", "free_function") => "FreeFunction".into(),
        ("Grequest", "cancel_function") => "CancelFunction".into(),
        (_, "errhandler_function_x") => format!("ErrhandlerClosure<{handle}>"),
        ("User", "function_x") => "UserClosure<Datatype>".into(),
        ("Destructor", _) => "Destructor".into(),
        ("T", "event_cb_function") => "EventFunction".into(),
        ("T", "event_free_cb_function") => "EventFreeFunction".into(),
        ("T", "event_dropped_cb_function") => "DroppedFunction".into(),
        _ => "OpaqueFunction".into(),
    }
}
