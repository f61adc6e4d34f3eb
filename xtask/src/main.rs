//! Builds, installs, generates, tests and benchmarks Candor.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};

/// The top of the checkout.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

fn main() -> Result<()> {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    bail!("unknown task {words:?} in {}", root().display())
}
