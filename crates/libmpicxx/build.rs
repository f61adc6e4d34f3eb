//! Gives the library the name that programs built for MPICH ask for.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpicxx.so.12");
    println!("cargo::rerun-if-changed=build.rs");
}
