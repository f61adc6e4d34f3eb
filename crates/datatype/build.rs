//! Compiles the arithmetic on floating-point formats that Rust lacks.

fn main() {
    println!("cargo::rerun-if-changed=src/wide_float.c");
    cc::Build::new().file("src/wide_float.c").compile("candor_wide_float");
}
