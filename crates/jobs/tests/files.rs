//! MPI-IO, by programs of our own and by parallel HDF5.

use candor_jobs::{Bed, Program, file, suite};

/// Many rounds, with windows and stages that end within an int.
const SMALL_BUFFERS: &str = "cb_buffer_size=1001 cb_nodes=2 ind_rd_buffer_size=333 ind_wr_buffer_size=333";

#[test]
fn accesses() {
    let Some(program) = Program::compile("file_accesses.c") else { return };
    for ranks in [1, 2, 5] {
        program.on(ranks).passes();
    }
    program.on(3).arguments(SMALL_BUFFERS).passes();
    program.on(3).arguments("romio_cb_read=disable romio_cb_write=disable romio_ds_read=disable").passes();
    program.on(3).settings("CANDOR_TRANSPORT=tcp").passes();
    let Some(bed) = Bed::hosts(2) else { return };
    program.on(5).across(&bed).arguments(SMALL_BUFFERS).passes();
}

#[test]
fn errors() {
    let Some(program) = Program::compile("file_errors.c") else { return };
    program.on(1).passes();
    program.on(3).passes();
}

#[test]
fn representations() {
    let Some(program) = Program::compile("file_representations.c") else { return };
    program.on(1).passes();
    program.on(3).passes();
}

#[test]
fn parallel_hdf5() {
    let Some(python) = suite("h5py").and_then(|prefix| Program::prebuilt(prefix.join("bin/python"))) else {
        return;
    };
    for (ranks, transport) in [(2, "shm"), (3, "tcp")] {
        let job = python.on(ranks).input(&file("inputs/h5_parallel.py"), "main.py").arguments("main.py");
        let outcome =
            job.settings(&format!("CANDOR_TRANSPORT={transport} OPENBLAS_NUM_THREADS=1")).succeeds();
        assert!(outcome.stdout.starts_with("HDF5 PASSED"), "{outcome}");
    }
}
