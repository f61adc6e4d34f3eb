//! Leaves out the C start-up files, whose use of `__cxa_finalize` would tie the library to libc.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-nostartfiles");
    println!("cargo::rerun-if-changed=build.rs");
}
