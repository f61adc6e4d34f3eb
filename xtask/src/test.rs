//! `cargo xtask test [FILTER]`: every test of the workspace against a fresh install, then the loom models.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::{install, root};

pub fn main(arguments: &[OsString]) -> Result<()> {
    let filter = match arguments {
        [] => "",
        [filter] => filter.to_str().context("the filter is not text")?,
        _ => bail!("usage: cargo xtask test [FILTER]"),
    };

    let mut tests = cargo_test();
    tests.args(["--workspace", "--no-fail-fast", "--", filter]).env("CANDOR_PREFIX", install::stage()?);
    ensure!(tests.status().context("cannot run cargo")?.success(), "a test failed");

    // Under `--cfg loom` only the models can run, and the test runner cannot require two filters at once.
    if filter.is_empty() || filter.contains("loom") {
        let mut models = cargo_test();
        models.args(["--package", "candor-transport", "--package", "candor-os", "--lib"]);
        // Other flags would rebuild everything in the shared folder, each time.
        models.arg("--target-dir").arg(install::target_folder()?.join("loom")).env("RUSTFLAGS", "--cfg loom");
        models.args(["--", if filter.is_empty() { "loom" } else { filter }]);
        ensure!(models.status().context("cannot run cargo")?.success(), "a loom model failed");
    }
    Ok(())
}

fn cargo_test() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).arg("test");
    cargo
}
