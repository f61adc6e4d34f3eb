#![allow(unsafe_code, reason = "maps and unmaps memory of its own")]

use std::ffi::c_void;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, MAP_SHARED};

use super::*;

const LEN: usize = 1 << 20;

/// The tests share the process's mappings, and an event of one makes the watch doubt all for a moment.
static ALONE: Mutex<()> = Mutex::new(());

fn map(at: *mut c_void, len: usize, flags: i32) -> *mut c_void {
    // SAFETY: a fixed address is one that the test has mapped.
    let start =
        unsafe { libc::mmap(at, len, libc::PROT_READ | libc::PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start
}

fn bytes(start: *mut c_void) -> Range<usize> {
    start.addr() + 100..start.addr() + LEN - 100
}

/// Other tests' threads may be freeing memory that is watched.
fn soon(mut test: impl FnMut() -> bool) -> bool {
    (0..1000).any(|attempt| {
        std::thread::sleep(std::time::Duration::from_millis(attempt.min(10)));
        test()
    })
}

fn has_watch() -> bool {
    let Err(error) = check_watch() else { return true };
    assert!(std::env::var_os("CI").is_none_or(|value| value != "true"), "there is no userfaultfd: {error}");
    eprintln!("skipped: there is no userfaultfd: {error}");
    false
}

#[test]
fn every_way_to_lose_a_page_ends_a_warranty() {
    let _alone = lock(&ALONE);
    if !has_watch() {
        return;
    }
    let page = rustix::param::page_size();
    // SAFETY: each changes only the mapping that it is given, which nothing refers to.
    let changes: [(&str, &dyn Fn(*mut c_void)); _] = unsafe {
        [
            ("mmap", &|start| _ = map(start.byte_add(LEN - page), page, MAP_PRIVATE | MAP_FIXED)),
            ("munmap", &|start| assert_eq!(libc::munmap(start.byte_add(page), page), 0)),
            ("MADV_DONTNEED", &|start| assert_eq!(libc::madvise(start, page, libc::MADV_DONTNEED), 0)),
            ("MADV_FREE", &|start| assert_eq!(libc::madvise(start, page, libc::MADV_FREE), 0)),
            ("shrinking", &|start| assert_eq!(libc::mremap(start, 2 * LEN, page, 0), start)),
            ("moving", &|start| {
                let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
                let to = map(null_mut(), 2 * LEN, MAP_PRIVATE);
                assert_eq!(libc::mremap(start, 2 * LEN, 2 * LEN, flags, to), to);
            }),
            ("shmat, which has no event", &|start| {
                let segment = libc::shmget(libc::IPC_PRIVATE, LEN, 0o600);
                assert_eq!(libc::shmat(segment, start, libc::SHM_REMAP), start);
                libc::shmctl(segment, libc::IPC_RMID, null_mut());
                map(start, LEN, MAP_PRIVATE | MAP_FIXED);
            }),
        ]
    };
    for (name, change) in changes {
        let start = map(null_mut(), 2 * LEN, MAP_PRIVATE);
        let warranty = Warranty::of(&bytes(start), true).unwrap();
        assert!(soon(|| warranty.holds()));
        change(start);
        assert!(!warranty.holds(), "it holds after {name}");
        drop(Warranty::of(&bytes(start), true));
        assert!(!warranty.holds(), "it holds after {name} and another warranty");
    }
}

#[test]
fn a_warranty_outlives_changes_beside_it_and_a_fork() {
    let _alone = lock(&ALONE);
    if !has_watch() {
        return;
    }
    let start = map(null_mut(), 3 * LEN, MAP_PRIVATE);
    // SAFETY: the mapping is this test's, and the child only changes its own copy.
    let warranty = unsafe {
        // That makes two mappings of it.
        assert_eq!(libc::madvise(start, LEN / 2, libc::MADV_DONTDUMP), 0);
        let warranty = Warranty::of(&bytes(start), true).unwrap();
        assert_eq!(libc::munmap(start.byte_add(LEN), LEN), 0);
        match libc::fork() {
            0 => libc::_exit(libc::munmap(start, LEN)),
            child => assert_eq!(libc::waitpid(child, null_mut(), 0), child),
        }
        warranty
    };
    assert!(warranty.watched.len() == 2 && soon(|| warranty.holds()));
}

/// The other thread's `mmap` is over in the kernel before it is reported, and this one sees the new page meanwhile.
#[test]
fn no_warranty_holds_once_another_thread_has_replaced_the_pages() {
    let _alone = lock(&ALONE);
    if !has_watch() {
        return;
    }
    let start = map(null_mut(), LEN, MAP_PRIVATE).expose_provenance();
    let first = with_exposed_provenance_mut::<u8>(start);
    for _ in 0..50 {
        // SAFETY: the byte is always mapped.
        unsafe { first.write_volatile(1) };
        let warranty = Warranty::of(&(start..start + LEN), true).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| _ = map(with_exposed_provenance_mut(start), LEN, MAP_PRIVATE | MAP_FIXED));
            // SAFETY: as above.
            while unsafe { first.read_volatile() } == 1 {
                std::thread::yield_now();
            }
            assert!(!warranty.holds());
        });
    }
}

#[test]
fn memory_that_another_watches_has_no_warranty() {
    let _alone = lock(&ALONE);
    if has_watch() {
        let bytes = bytes(map(null_mut(), LEN, MAP_PRIVATE));
        watch::watch_as_another(&hull(&bytes));
        assert!(Warranty::of(&bytes, true).is_none());
    }
}

#[test]
fn shared_memory_has_a_warranty_only_while_it_is_candors_own() {
    let _alone = lock(&ALONE);
    let bytes = bytes(map(null_mut(), LEN, MAP_SHARED));
    assert!(Warranty::of(&bytes, true).is_none());
    own(bytes.clone());
    assert!(Warranty::of(&(bytes.start..bytes.end + 1), true).is_none());
    let warranty = Warranty::of(&bytes, true).unwrap();
    assert!(warranty.holds());
    disown(bytes.start);
    assert!(!warranty.holds() && Warranty::of(&bytes, true).is_none());
}
