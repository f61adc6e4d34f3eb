//! Programs as Debian built them for MPICH give the results that they give there.

use std::path::PathBuf;

use candor_jobs::{Job, Program, file, suite};

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const COARRAYS: &str = "open-coarrays/mpich";

/// The unpacked packages.
struct Debian(PathBuf);

impl Debian {
    fn find() -> Option<Self> {
        suite("debian").map(Self)
    }

    fn program(&self, path: &str) -> Option<Program> {
        Program::prebuilt(self.0.join(path))
    }

    /// Their ranks wait many thousand times, and on a busy machine each yield would cost a time slice.
    fn job<'a>(&self, program: &'a Program, ranks: usize) -> Job<'a> {
        let folders = ["", "blas", "lapack", &format!("{COARRAYS}/lib")];
        let folders = folders.map(|folder| self.0.join(LIBRARIES).join(folder).display().to_string());
        program.on(ranks).settings(&format!("LD_LIBRARY_PATH={} CANDOR_SLEEP_AFTER=0", folders.join(":")))
    }
}

#[test]
fn scalapack_passes_its_residual_checks() {
    let Some(debian) = Debian::find() else { return };
    let packaged = |name| debian.0.join("usr/share/scalapack").join(name);
    for (tester, ranks, input, tests) in [
        ("xdlu", 2, file("inputs/LU.dat"), 8),
        ("xzlu", 4, packaged("LU.dat"), 240),
        ("xdqr", 4, packaged("QR.dat"), 352),
        ("xdinv", 4, packaged("INV.dat"), 320),
        ("xdsep", 4, packaged("SEP.dat"), 108),
    ] {
        let Some(program) = debian.program(&format!("{LIBRARIES}/scalapack/mpich-tests/{tester}")) else {
            return;
        };
        let name = input.file_name().unwrap().to_str().unwrap();
        let outcome = debian.job(&program, ranks).input(&input, name).succeeds();
        for verdict in [&format!(" {tests} tests completed and passed"), " 0 tests completed and failed"] {
            assert!(outcome.stdout.contains(verdict), "{outcome}");
        }
    }
}

#[test]
fn nwchem_finds_the_energies_of_water() {
    let Some(debian) = Debian::find() else { return };
    let Some(program) = debian.program("usr/bin/nwchem.mpich") else { return };
    let bases = format!("NWCHEM_BASIS_LIBRARY={}/usr/share/nwchem/libraries/", debian.0.display());
    for settings in ["", "CANDOR_TRANSPORT=tcp"] {
        let job = debian.job(&program, 2).settings(&bases).settings(settings);
        let outcome = job.input(&file("inputs/water.nw"), "water.nw").arguments("water.nw").succeeds();
        for (method, hartrees) in
            [("SCF", -76.01052525512), ("MP2", -76.19900715038), ("DFT", -76.40871183049)]
        {
            let line = outcome.stdout.lines().find(|line| line.contains(&format!("Total {method} energy")));
            let found = line.and_then(|line| line.split(' ').next_back()?.parse::<f64>().ok());
            assert!(found.is_some_and(|found| (found - hartrees).abs() < 1e-9), "{method}: {outcome}");
        }
    }
}

/// `docs/conformance.md` says which are left out, and why.
#[test]
fn opencoarrays_passes_its_tests() {
    let Some(debian) = Debian::find() else { return };
    let on_two_images = include_str!("../inputs/opencoarrays.txt").lines().map(|name| (name, 2));
    for (name, ranks) in on_two_images.chain([("strided_sendget", 3)]) {
        let path = format!("{LIBRARIES}/{COARRAYS}/bin/OpenCoarrays-2.10.1-tests/{name}");
        let Some(program) = debian.program(&path) else { return };
        let outcome = debian.job(&program, ranks).succeeds();
        assert!(
            [&outcome.stdout, &outcome.stderr].iter().any(|text| text.contains("Test passed")),
            "{outcome}"
        );
    }
}

#[test]
fn netpipe_finds_every_message_intact() {
    let Some(debian) = Debian::find() else { return };
    let Some(program) = debian.program("usr/bin/NPmpich2") else { return };
    for settings in ["", "CANDOR_TRANSPORT=tcp"] {
        let outcome = debian.job(&program, 2).settings(settings).arguments("-i -n 5 -u 4194304").succeeds();
        let checks: Vec<_> = outcome.stderr.lines().filter(|line| line.contains(" times --> ")).collect();
        assert_eq!(checks.len(), 40, "{outcome}");
        assert!(checks.iter().all(|line| line.ends_with("Integrity check passed")), "{outcome}");
    }
}
