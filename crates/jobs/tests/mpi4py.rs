//! The whole test suite of mpi4py, whose wheel was built for MPICH.

use candor_jobs::{Program, candor, suite};

/// How many tests the version that `scripts/suites` installs has, without those that are left out.
const TESTS: usize = 2126;
/// `docs/conformance.md` says why.
const LEFT_OUT: &str = "-x testGetFortranInfo";

/// The suite is cut by the names of its files, so that each job ends well within its time limit.
const PARTS: [&str; 6] =
    ["test_cco", "test_datatype", "test_io|test_p2p", "test_rma", "test_spawn", CONVERSIONS];
/// With NumPy, this file takes longer than any other, to convert NumPy's own types.
const CONVERSIONS: &str = "test_util_dtlib";

/// The suite skips what an MPI lacks, so it may give only the reasons that it gives on MPICH 5.
const REASONS_TO_SKIP: &str =
    "mpi-world-size<2 mpi-world-size>1 comm.size==1 mpi-comm_revoke cffi cupy dill numba numpy yaml";

/// How many tests each rank skips on MPICH 5, with NumPy.
const fn skips_on_mpich(ranks: usize) -> usize {
    if ranks == 1 { 160 } else { 75 }
}

fn passes(ranks: usize, settings: &str) -> Option<()> {
    let (prefix, library) = (suite("mpi4py")?, candor()?.join("lib"));
    let python = Program::prebuilt(prefix.join("bin/python"))?;
    let main = format!("{} --no-builddir -v {LEFT_OUT}", prefix.join("test/main.py").display());
    let settings = format!("LD_LIBRARY_PATH={} OPENBLAS_NUM_THREADS=1 {settings}", library.display());
    let parts =
        PARTS.map(|files| format!("-i {files}")).into_iter().chain([format!("-e {}", PARTS.join("|"))]);
    let (mut tests, mut skips) = (0, 0);
    for part in parts {
        // NumPy's arrays take Python much longer, and reach MPI as the same calls.
        let arrays = if ranks == 1 && part != format!("-i {CONVERSIONS}") { "" } else { "--no-numpy" };
        let outcome =
            python.on(ranks).arguments(&format!("{main} {part} {arrays}")).settings(&settings).succeeds();
        for reason in outcome.stderr.split("skipped '").skip(1).filter_map(|rest| rest.split('\'').next()) {
            let is_known = REASONS_TO_SKIP.split(' ').any(|known| known == reason);
            assert!(is_known, "a test was skipped for `{reason}`: {outcome}");
            skips += usize::from(reason != "numpy");
        }
        let ran = outcome
            .stderr
            .rsplit("Ran ")
            .next()
            .and_then(|rest| rest.split(' ').next()?.parse::<usize>().ok());
        tests += ran.unwrap_or_else(|| panic!("no line counts the tests: {outcome}"));
    }
    assert_eq!(tests, TESTS);
    assert!(skips <= ranks * skips_on_mpich(ranks), "{ranks} ranks skipped {skips} tests in all");
    Some(())
}

#[test]
fn one_rank() {
    passes(1, "");
}

#[test]
fn two_ranks() {
    passes(2, "");
}

#[test]
fn three_ranks() {
    passes(3, "");
}

#[test]
fn two_ranks_over_tcp() {
    passes(2, "CANDOR_TRANSPORT=tcp");
}
