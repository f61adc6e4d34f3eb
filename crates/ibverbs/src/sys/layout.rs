//! Has the C compiler check this crate's layouts and constants against the installed headers.

use std::io::Write;
use std::mem::offset_of;
use std::path::Path;
use std::process::{Command, Stdio};

use super::types::*;

pub struct Structure {
    pub name: &'static str,
    pub size: Option<usize>,
    /// Each with its offset and size.
    pub fields: &'static [(&'static str, usize, usize)],
}

/// C expressions, each with the value that it must have.
fn claims() -> Vec<(String, usize)> {
    let mut claims: Vec<_> = CONSTANTS.iter().map(|&(name, value)| (name.into(), value as usize)).collect();
    for Structure { name, size, fields } in STRUCTURES {
        claims.extend(size.map(|size| (format!("sizeof(struct {name})"), size)));
        for &(field, offset, size) in fields.iter().filter(|(field, ..)| !field.starts_with('_')) {
            claims.push((format!("offsetof(struct {name}, {field})"), offset));
            claims.push((format!("sizeof(((struct {name} *)0)->{field})"), size));
        }
    }
    macro_rules! targets {
        ($($kind:ident.$field:ident),+) => {
            [$((stringify!($kind.$field), offset_of!(ibv_send_wr, wr.$kind.$field))),+]
        };
    }
    let targets = targets! {
        rdma.remote_addr, rdma.rkey, atomic.remote_addr, atomic.compare_add, atomic.swap, atomic.rkey,
        ud.ah, ud.remote_qpn, ud.remote_qkey
    };
    claims.extend(targets.map(|(path, offset)| (format!("offsetof(struct ibv_send_wr, wr.{path})"), offset)));
    let before =
        |field| format!("offsetof(struct verbs_context, context) - offsetof(struct verbs_context, {field})");
    claims.extend([
        ("offsetof(struct rdma_cm_event, param.conn)".into(), offset_of!(ConnectionEvent, conn)),
        (before("query_device_ex"), size_of::<Extension>()),
        (before("sz"), size_of::<Extension>() - offset_of!(Extension, sz)),
    ]);
    claims
}

#[test]
fn layouts_and_constants_are_those_of_the_headers() {
    if !Path::new("/usr/include/rdma/rdma_cma.h").exists() {
        assert!(std::env::var_os("CI").is_none(), "librdmacm-dev is not installed");
        return eprintln!("not run: librdmacm-dev is not installed");
    }
    let mut compiler =
        Command::new("cc").args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut source = compiler.stdin.take().unwrap();
    writeln!(source, "#include <stddef.h>\n#include <rdma/rdma_cma.h>").unwrap();
    for (expression, value) in claims() {
        writeln!(source, "_Static_assert({expression} == {value}, \"{expression}\");").unwrap();
    }
    drop(source);
    assert!(compiler.wait().unwrap().success());
}
