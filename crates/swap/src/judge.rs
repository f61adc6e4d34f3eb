//! Decides whether a program can run on Candor: only if Candor has every MPI symbol that it imports.
//!
//! The loader asks for the library before it has loaded all that may need it, so the first judgement goes by
//! names, on the objects loaded so far, and each later object is checked as it comes. At any doubt the program
//! gets its own library, by starting again if need be. With that and everything else loaded the answer is
//! exact, and a program that was doubted wrongly starts again on Candor. A program that opens the library
//! while it runs cannot start again, so there the first judgement stands.
//!
//! A program's Fortran and C++ bindings can run on Candor as they are, so it keeps them whenever Candor's might not do.

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU8};

use crate::elf::LinkMap;
use crate::library::Library;
use crate::needs::{Extent, has_in_run_path, has_plug_ins, is_mpi};
use crate::text::{file_name, is, join};
use crate::{THIS_LIBRARY, process};

// The states. Those that are letters outlast a new start.
const UNDECIDED: u8 = 0;
/// On Candor, as long as each new object passes.
const SWAPPED: u8 = 1;
/// On its own library, for good.
const REFUSED: u8 = 2;
/// On its own library, until the exact judgement.
const DOUBTED: u8 = b'D';
/// On Candor, with no more checks. It keeps its own bindings, if they can be found.
const TRUSTED: u8 = b'T';
/// The same, with Candor's bindings.
const WHOLLY_TRUSTED: u8 = b'W';

static STATE: AtomicU8 = AtomicU8::new(UNDECIDED);
/// Whether the program's own code may have run.
static HAS_RUN: AtomicBool = AtomicBool::new(false);
/// Whether this process reports for all ranks of its program.
static SPEAKS: AtomicBool = AtomicBool::new(false);
static HAS_CANDOR_BINDINGS: AtomicBool = AtomicBool::new(false);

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
            let is_doubted = Extent::Core.lacked_around(requester).is_some();
            STATE.store(if is_doubted { DOUBTED } else { SWAPPED }, Relaxed);
        }
        DOUBTED if is_last_chance => {
            // This late in a search, the loader would record Candor under the path that it was trying.
            if !HAS_RUN.load(Relaxed) {
                process::restart(TRUSTED);
            }
            STATE.store(TRUSTED, Relaxed);
        }
        _ => {}
    }
    matches!(STATE.load(Relaxed), SWAPPED | TRUSTED | WHOLLY_TRUSTED)
}

/// The same, for a library of Fortran or C++ bindings.
pub fn allows_binding(library: Library, requester: &LinkMap, is_last_chance: bool) -> bool {
    // What Candor's `mpifort` built has Candor's bindings for its own, whichever MPI is in `LD_LIBRARY_PATH`.
    if library == Library::Fortran
        && matches!(STATE.load(Relaxed), UNDECIDED | SWAPPED | TRUSTED)
        && has_in_run_path(requester, THIS_LIBRARY)
    {
        STATE.store(WHOLLY_TRUSTED, Relaxed);
    }
    let will_do = || match STATE.load(Relaxed) {
        UNDECIDED | SWAPPED => {
            !HAS_RUN.load(Relaxed)
                && !has_plug_ins(requester)
                && Extent::Whole.lacked_around(requester).is_none()
        }
        state => state == WHOLLY_TRUSTED,
    };
    let is_allowed = (is_last_chance || will_do()) && allows(requester, is_last_chance);
    HAS_CANDOR_BINDINGS.store(is_allowed || HAS_CANDOR_BINDINGS.load(Relaxed), Relaxed);
    is_allowed
}

/// Whether the search for `file` should pass over Candor's `library` in `LD_LIBRARY_PATH`, where the module file puts it.
///
/// What comes next may be any MPI's, and Fortran bindings of the wrong one would load and then garble arrays.
pub fn passes_over(library: Library, requester: &LinkMap, file: &[u8]) -> bool {
    let state = STATE.load(Relaxed);
    let needs_own = || match state {
        UNDECIDED | SWAPPED => Extent::Whole.lacked_around(requester).is_some(),
        _ => matches!(state, DOUBTED | TRUSTED),
    };
    match library {
        Library::Mpi => state == DOUBTED && !HAS_RUN.load(Relaxed),
        Library::Fortran => needs_own() && has_in_run_path(requester, file),
        Library::Cxx => needs_own(),
        Library::StandardAbi => false,
    }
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
    let extent = if HAS_CANDOR_BINDINGS.load(Relaxed) { Extent::Whole } else { Extent::Core };
    if STATE.load(Relaxed) == SWAPPED
        && let Some(symbol) = extent.lacked_by(object)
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
    // Not `swap`, for which aarch64 calls a helper that needs libc. The loader's lock is held.
    let has_run = HAS_RUN.load(Relaxed);
    HAS_RUN.store(true, Relaxed);
    if STATE.load(Relaxed) != DOUBTED {
        return;
    }
    let Some(own) = any.all().find(|object| is_mpi(object)) else { return };
    let lacked = Extent::Core.lacked_around(any);
    if !has_run && lacked.is_none() {
        process::restart(TRUSTED);
    }
    let lacked_even_so = Extent::Whole.lacked_around(any);
    if !has_run && lacked_even_so.is_none() {
        process::restart(WHOLLY_TRUSTED);
    }
    STATE.store(REFUSED, Relaxed);
    if Library::Mpi.is_at(own.path().c_str()) {
        return;
    }
    // What the program itself needs tells the user more than what its bindings do.
    let lacked = lacked.map(|first| lacked_even_so.unwrap_or(first));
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
