//! Real programs, as others built them for MPICH, with the inputs of Candor's tests.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::installed::{Installed, suites};
use crate::root;

/// Names an `xhpl`, here as in the tests.
pub const HPL_VARIABLE: &str = "CANDOR_TEST_HPL";

pub struct Application {
    program: PathBuf,
    /// A file of `crates/jobs/inputs`, which is its argument.
    input: &'static str,
    /// Where its other libraries are.
    libraries: Vec<PathBuf>,
    /// What it prints if its result is right.
    proof: &'static str,
}

impl Application {
    pub fn named(name: &str) -> Result<Self> {
        let (program, input, libraries, proof) = match name {
            "hpl" => {
                let program =
                    env::var_os(HPL_VARIABLE).with_context(|| format!("{HPL_VARIABLE} names no xhpl"))?;
                (std::path::absolute(program)?, "HPL.dat", Vec::new(), " 24 tests completed and passed")
            }
            "nwchem" => {
                let usr = suites()?.join("debian/usr");
                let libraries =
                    ["", "blas", "lapack"].map(|folder| usr.join("lib/x86_64-linux-gnu").join(folder));
                (usr.join("bin/nwchem.mpich"), "water.nw", libraries.into(), "-76.40871183")
            }
            "hdf5" => (suites()?.join("h5py/bin/python"), "h5_parallel.py", Vec::new(), "HDF5 PASSED"),
            _ => bail!("there is no program {name}"),
        };
        Ok(Self { program, input, libraries, proof })
    }

    /// Has `launcher` run it on `installed`, in the empty `folder`.
    pub fn add_to(&self, launcher: &mut Command, installed: &Installed, folder: &Path) -> Result<()> {
        fs::copy(root().join("crates/jobs/inputs").join(self.input), folder.join(self.input))?;
        // The links answer to the names that it asks for, and preloading wins over any path that is built into it.
        let [c, fortran] = ["libmpi.so", "libmpifort.so"].map(|name| installed.prefix.join("lib").join(name));
        for (library, name) in
            [(&c, "libmpi.so.12"), (&c, "libmpich.so.12"), (&fortran, "libmpichfort.so.12")]
        {
            symlink(library, folder.join(name))?;
        }
        let mut preload = OsString::from("LD_PRELOAD=");
        preload.push(env::join_paths([c, fortran])?);
        let mut search = OsString::from("LD_LIBRARY_PATH=");
        search.push(env::join_paths(self.libraries.iter().map(PathBuf::as_path).chain([folder]))?);

        launcher.current_dir(folder).envs([("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")]);
        launcher.env("NWCHEM_BASIS_LIBRARY", suites()?.join("debian/usr/share/nwchem/libraries/"));
        launcher.arg("env").args([preload, search]).arg(&self.program).arg(self.input);
        Ok(())
    }

    pub fn check(&self, stdout: &str) -> Result<()> {
        ensure!(stdout.contains(self.proof), "it did not print {:?}", self.proof);
        Ok(())
    }
}
