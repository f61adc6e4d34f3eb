//! Tells from a thread's stack which MPI call it is in, so that no call has to record its own name.
#![allow(unsafe_code, reason = "reads a table that the linker gathers")]

use std::path::Path;
use std::process::Command;

use candor_diagnose::{Frame, Stack};
use candor_os::stack::{Trace, installed_command, locate, own_file};

/// The function that is the body of an exported call. Each export puts one in the section `candor_calls`.
#[repr(C)]
pub struct Call(pub *const (), pub &'static str);

// SAFETY: the pointer is to code, and is only compared.
unsafe impl Sync for Call {}

/// Makes the section exist in a program that exports no call.
#[used]
#[unsafe(link_section = "candor_calls")]
static NO_CALL: Call = Call(std::ptr::dangling(), "");

unsafe extern "C" {
    static __start_candor_calls: u8;
    static __stop_candor_calls: u8;
}

fn call_with_body(function: usize) -> Option<&'static str> {
    let (start, end) =
        ((&raw const __start_candor_calls).cast::<Call>(), (&raw const __stop_candor_calls).cast::<Call>());
    // SAFETY: the linker puts these symbols around the section, which holds only `Call`s.
    let calls = unsafe { std::slice::from_raw_parts(start, (end.addr() - start.addr()) / size_of::<Call>()) };
    calls.iter().find(|Call(body, _)| body.addr() == function).map(|Call(_, name)| *name)
}

/// Candor's, or that of the MPI which the program was built for.
fn is_fortran_binding(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("libmpifort.") || name.starts_with("libmpichfort.")
}

/// Where the program has made this thread's call. Another process reads the debug information.
pub(crate) fn call_site() -> Option<String> {
    let stack = stack(&Trace::capture());
    let frames = stack.callers().iter().map(|Frame { file, address }| format!("{address}:{file}"));
    let output = Command::new(installed_command("candor")?).arg("site").args(frames).env_clear().output();
    String::from_utf8(output.ok()?.stdout).ok().filter(|site| !site.is_empty())
}

/// The program's frames of `trace`, and the innermost MPI call among them.
pub(super) fn stack(trace: &Trace) -> Stack {
    let (mut stack, library) = (Stack::default(), own_file());
    for frame in trace.frames() {
        let Some((file, address)) = locate(frame.address) else { continue };
        if is_fortran_binding(&file) {
            continue;
        }
        if Some(&file) != library.as_ref() {
            stack.frames.push(Frame { file: file.to_string_lossy().into_owned(), address: address as u64 });
        } else if stack.call.is_none() {
            stack.call = call_with_body(frame.function).map(|name| (name.into(), stack.frames.len()));
        }
    }
    stack
}
