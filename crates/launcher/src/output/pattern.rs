//! The patterns that name output files and label lines.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::plan::Plan;

/// `pattern` as it reads for `rank`. A `%` before anything unknown stands for itself.
pub fn expand(pattern: &OsStr, plan: &Plan, rank: u32) -> Vec<u8> {
    let host = plan.layout.host_of(rank);
    let mut text = Vec::new();
    for piece in pieces(pattern) {
        match piece {
            b"%r" => text.extend(rank.to_string().bytes()),
            b"%p" => text.extend(host.to_string().bytes()),
            b"%h" => text.extend(plan.host(host).name.bytes()),
            b"%g" => text.push(b'0'),
            b"%%" => text.push(b'%'),
            _ => text.extend(piece),
        }
    }
    text
}

/// Whether ranks on different hosts get different texts.
pub fn is_per_host(pattern: &OsStr) -> bool {
    pieces(pattern).any(|piece| matches!(piece, b"%r" | b"%p" | b"%h"))
}

/// Each `%` with the byte after it, and each other byte.
fn pieces(pattern: &OsStr) -> impl Iterator<Item = &[u8]> {
    let mut rest = pattern.as_bytes();
    std::iter::from_fn(move || rest.split_off(..if matches!(rest, [b'%', _, ..]) { 2 } else { 1 }))
}
