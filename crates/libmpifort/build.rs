//! Gives the library the name that programs built for MPICH ask for, and makes it need the `libmpi` beside it.

fn main() {
    // Cargo cannot link one `cdylib` to another, so an empty library stands in for it.
    let stand_in = format!("{}/libmpi.so.12", std::env::var("OUT_DIR").expect("Cargo sets it"));
    let mut compiler = cc::Build::new().get_compiler().to_command();
    compiler.args(["-shared", "-w", "-Wl,-soname,libmpi.so.12", "-xc", "/dev/null", "-o", &stand_in]);
    assert!(compiler.status().is_ok_and(|status| status.success()), "{compiler:?} failed");
    for argument in ["-Wl,-soname,libmpifort.so.12", "-Wl,-rpath,$ORIGIN", "-Wl,--no-as-needed", &stand_in] {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    // `libmpi` keeps pointers to its variables and callbacks.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
