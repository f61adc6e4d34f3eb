//! Decides whether a program can run on Candor: only if Candor has every MPI symbol that it imports.
//!
//! The loader asks for the library before it has loaded all that may need it, so the first judgement goes by
//! names, on the objects loaded so far, and each later object is checked as it comes. At any doubt the program
//! gets its own library, by starting again if need be. With that and everything else loaded the answer is
//! exact, and a program that was doubted wrongly starts again on Candor. A program that opens the library
//! while it runs cannot start again, so there the first judgement stands.

use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};

use crate::elf::{LinkMap, Tables};
use crate::text::{Name, after, file_name, is, join};
use crate::{candor_path, has_mpich_abi, process};

/// How the names of the MPI libraries' symbols start.
const PREFIXES: [&[u8]; 15] = [
    b"MPI_", b"PMPI_", b"MPIX_", b"PMPIX_", b"QMPI_", b"MPIR_", b"MPII_", b"MPID", b"MPIO_", b"MPL_",
    b"MV2_", b"MVP_", b"I_MPI_", b"impi_", b"ompi_",
];

// The states. Those that are letters outlast a new start.
const UNDECIDED: u8 = 0;
/// On Candor, as long as each new object passes.
const SWAPPED: u8 = 1;
/// On its own library, for good.
const REFUSED: u8 = 2;
/// On its own library, until the exact judgement.
const DOUBTED: u8 = b'D';
/// On Candor, with no more checks.
const TRUSTED: u8 = b'T';

static STATE: AtomicU8 = AtomicU8::new(UNDECIDED);
/// Whether the program's own code may have run.
static HAS_RUN: AtomicBool = AtomicBool::new(false);
/// Whether this process reports for all ranks of its program.
static SPEAKS: AtomicBool = AtomicBool::new(false);
static CANDOR_FILE: AtomicPtr<u8> = AtomicPtr::new(null_mut());

pub fn begin() {
    let is_chosen = |word: &[u8]| {
        let choice = process::variable(b"CANDOR_SWAP=").unwrap_or_default();
        choice.len() == word.len() && choice.iter().zip(word).all(|(a, b)| a.eq_ignore_ascii_case(b))
    };
    let chosen = is_chosen(b"never").then_some(REFUSED).or(is_chosen(b"always").then_some(TRUSTED));
    STATE.store(chosen.or_else(process::verdict).unwrap_or(UNDECIDED), Relaxed);
    let rank = [&b"PMI_RANK="[..], b"PMIX_RANK=", b"SLURM_PROCID="].into_iter().find_map(process::variable);
    let first = process::variable(b"CANDOR_JOB_FIRST_RANK=").unwrap_or(b"0");
    SPEAKS.store(!is_chosen(b"never") && rank.is_none_or(|rank| is(rank, first)), Relaxed);
}

/// Whether `requester` gets Candor. `is_last_chance` says that its own library is nowhere to be found.
pub fn allows(requester: &LinkMap, is_last_chance: bool) -> bool {
    match STATE.load(Relaxed) {
        UNDECIDED => {
            let is_doubted = requester.all().any(|object| lacking(object).is_some());
            STATE.store(if is_doubted { DOUBTED } else { SWAPPED }, Relaxed);
        }
        DOUBTED if is_last_chance => STATE.store(TRUSTED, Relaxed),
        _ => {}
    }
    matches!(STATE.load(Relaxed), SWAPPED | TRUSTED)
}

/// Whether the program stays on its own library, as the user may have asked.
pub fn has_refused() -> bool {
    STATE.load(Relaxed) == REFUSED
}

/// Checks an object that the loader has just mapped.
pub fn admit(object: &LinkMap) {
    if is_mpi(object) && object.tables().defines(b"ompi_mpi_comm_world") {
        STATE.store(REFUSED, Relaxed);
        say(&[b" was built for Open MPI, which Candor cannot replace; rebuild it with Candor's mpicc, or \
                start it with Open MPI's launcher"]);
    }
    if STATE.load(Relaxed) == SWAPPED
        && let Some(symbol) = lacking(object)
    {
        if !HAS_RUN.load(Relaxed) {
            process::restart(DOUBTED);
        }
        STATE.store(TRUSTED, Relaxed);
        let name = file_name(object.path().bytes());
        say(&[
            b" is on Candor, which lacks ",
            symbol.bytes(),
            b" for ",
            name,
            b"; CANDOR_SWAP=never keeps its own library",
        ]);
    }
}

/// Gives the exact judgement, once the loader has mapped all that `any` object's namespace needs.
pub fn conclude(any: &LinkMap) {
    let has_run = HAS_RUN.swap(true, Relaxed);
    if STATE.load(Relaxed) != DOUBTED {
        return;
    }
    let Some(own) = any.all().find(|object| is_mpi(object)) else { return };
    let lacked = any.all().find_map(|object| Some((lacking(object)?, object)));
    if lacked.is_none() && !has_run {
        process::restart(TRUSTED);
    }
    STATE.store(REFUSED, Relaxed);
    let inode = |path| rustix::fs::stat(path).ok().map(|file| (file.st_dev, file.st_ino));
    if inode(own.path().c_str()) == inode(candor_path().c_str()) {
        return;
    }
    let (stays, own) = (b" runs on its own library, ", own.path().bytes());
    match lacked.map(|(symbol, object)| (symbol.bytes(), file_name(object.path().bytes()))) {
        Some((symbol, [])) => say(&[stays, own, b": Candor lacks ", symbol]),
        Some((symbol, user)) => say(&[stays, own, b": Candor lacks ", symbol, b", which ", user, b" needs"]),
        None => say(&[
            stays,
            own,
            b": it opened that before its needs were known; CANDOR_SWAP=always puts it on Candor",
        ]),
    }
}

fn is_mpi(object: &LinkMap) -> bool {
    let name = file_name(object.path().bytes());
    has_mpich_abi(name) || after(name, b"libmpi.so").is_some()
}

/// An MPI symbol that `object` imports, and that neither Candor nor another part of the program defines.
fn lacking(object: &LinkMap) -> Option<Name> {
    let candor = candor_tables().filter(|_| !is_mpi(object))?;
    let others = || object.all().filter(|other| !core::ptr::eq(*other, object) && !is_mpi(other));
    object.tables().find_import(|name| {
        let name = name.bytes();
        PREFIXES.iter().any(|prefix| after(name, prefix).is_some())
            && !candor.defines(name)
            && !others().any(|other| other.tables().defines(name))
    })
}

/// If Candor cannot be read, nothing is lacking, and the loader says why it cannot load it.
fn candor_tables() -> Option<Tables> {
    if CANDOR_FILE.load(Relaxed).is_null() {
        CANDOR_FILE.store(Tables::map(candor_path().c_str())?.cast_mut(), Relaxed);
    }
    // SAFETY: it is the mapping of Candor's library.
    unsafe { Tables::of_file(CANDOR_FILE.load(Relaxed)) }
}

/// Prints one line, which starts with the program's name.
fn say(rest: &[&[u8]]) {
    if SPEAKS.load(Relaxed) {
        let mut buffers = [[MaybeUninit::uninit(); _]; 3];
        let [path, words, line] = &mut buffers;
        let program = file_name(process::program(path));
        let line = join(line, &[b"candor: ", program, join(words, rest).to_bytes(), b"\n"]);
        // SAFETY: at worst the descriptor is closed, and then nobody listens.
        let _ = rustix::io::write(unsafe { rustix::fd::BorrowedFd::borrow_raw(2) }, line.to_bytes());
    }
}
