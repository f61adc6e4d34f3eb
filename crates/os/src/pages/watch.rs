//! Has the kernel report each `munmap`, `mremap` and `madvise` that takes pages from a watched mapping.
//!
//! This is `userfaultfd` in its write-protecting mode, with no page ever protected: there are no faults, only events.
//! The thread that causes one is held until it has been read, so a thread of ours reads them for the process's life.
#![allow(unsafe_code, reason = "makes the system calls of userfaultfd")]

use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags, UserfaultfdFlags, mmap_anonymous, userfaultfd};

use super::{LEDGER, lock};

/// Any user may have a descriptor with this flag.
const USER_MODE_ONLY: u32 = 1;
const API_VERSION: u64 = 0xaa;
const FEATURES_REMAP_REMOVE_UNMAP: u64 = 1 << 2 | 1 << 3 | 1 << 6;
const MODE_WRITE_PROTECT: u64 = 1 << 1;
const EVENT_REMAP: u8 = 0x14;

const UFFDIO_REGISTER: u32 = 0x00;
const UFFDIO_CONTINUE: u32 = 0x07;
const UFFDIO_API: u32 = 0x3f;

static WATCH: OnceLock<Result<Watch>> = OnceLock::new();
static IS_READING: AtomicBool = AtomicBool::new(false);

pub(super) struct Watch(&'static OwnedFd);

impl Watch {
    pub fn get() -> std::result::Result<&'static Self, &'static Errno> {
        WATCH.get_or_init(Self::start).as_ref()
    }

    fn open(features: u64) -> Result<Self> {
        let flags = UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::NONBLOCK;
        // SAFETY: no page is ever filled or protected through it.
        let file = unsafe { userfaultfd(flags | UserfaultfdFlags::from_bits_retain(USER_MODE_ONLY)) }?;
        let watch = Self(Box::leak(Box::new(file)));
        watch.ask(UFFDIO_API, [API_VERSION, features, 0]).map(|()| watch)
    }

    fn start() -> Result<Self> {
        let watch = Self::open(FEATURES_REMAP_REMOVE_UNMAP)?;
        let reader = Self(watch.0);
        crate::thread::spawn_without_signals("candor-pages", move || reader.read_events())
            .map_err(|_| Errno::AGAIN)?;
        // A thread allocates as it starts, which must be over before an allocator can be made to wait for it.
        while !IS_READING.load(Acquire) {
            std::thread::yield_now();
        }

        // A kernel that answers otherwise than `is_calm` takes it to is not trusted.
        let len = rustix::param::page_size();
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let page = unsafe { mmap_anonymous(std::ptr::null_mut(), len, ProtFlags::READ, MapFlags::PRIVATE) }?;
        let page = page.addr()..page.addr() + len;
        let was_calm = watch.is_calm(&page);
        watch.register(&page)?;
        if was_calm || !watch.is_calm(&page) { Err(Errno::NOTSUP) } else { Ok(watch) }
    }

    /// Makes the request `number`, whose structure is these words.
    fn ask<const WORDS: usize>(&self, number: u32, mut words: [u64; WORDS]) -> Result<()> {
        let request = libc::_IOWR::<[u64; WORDS]>(API_VERSION as u32, number);
        // SAFETY: the request holds the size of the words, and the kernel touches no more.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, words.as_mut_ptr()) } {
            0 => Ok(()),
            _ => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        }
    }

    fn register(&self, pages: &Range<usize>) -> Result<()> {
        self.ask(UFFDIO_REGISTER, [pages.start as u64, pages.len() as u64, MODE_WRITE_PROTECT, 0])
    }

    /// Whether `pages` lie in one private anonymous mapping that is watched, and no event waits to be read.
    ///
    /// An unmapping is reported only once it is done, when another thread may have mapped the addresses again. But
    /// from its start until it has been read, the kernel answers this request with `EAGAIN`. It answers `ENOENT`
    /// for memory that is not watched, and only after those checks finds the request invalid for anonymous memory.
    /// It does not say who watches: registering again fails if that is another, and otherwise does nothing.
    pub fn is_calm(&self, pages: &Range<usize>) -> bool {
        self.ask(UFFDIO_CONTINUE, [pages.start as u64, pages.len() as u64, 0, 0]) == Err(Errno::INVAL)
            && self.register(pages).is_ok()
    }

    /// Watches `pages` if they are all private and anonymous, and gives the part of them in each mapping.
    ///
    /// Mappings are watched whole. Watching a part would split one, and `mremap` refuses what is split.
    pub fn cover(&self, pages: &Range<usize>) -> Option<Vec<Range<usize>>> {
        if self.is_calm(pages) {
            return Some(vec![pages.clone()]);
        }
        let mut parts: Vec<Range<usize>> = Vec::new();
        for mapping in
            std::fs::read("/proc/self/maps").ok()?.split(|&byte| byte == b'\n').filter_map(anonymous)
        {
            let part = mapping.start.max(pages.start)..mapping.end.min(pages.end);
            if part.is_empty() {
                continue;
            }
            if !self.is_calm(&part) {
                // Whatever was known of these addresses is of an older mapping, whose end may have gone unreported.
                lock(&LEDGER).void(&mapping);
                self.register(&mapping).ok()?;
            }
            parts.push(part);
        }
        (parts.iter().map(Range::len).sum::<usize>() == pages.len()).then_some(parts)
    }

    fn read_events(&self) {
        IS_READING.store(true, Release);
        let mut events = [[[0; 8]; 4]; 16];
        loop {
            let _ = poll(&mut [PollFd::new(self.0, PollFlags::IN)], None);
            // Reading lets the event's thread go on, so nobody may see the ledger between that and the entry.
            let mut ledger = lock(&LEDGER);
            let len = match rustix::io::read(self.0, events.as_flattened_mut().as_flattened_mut()) {
                Ok(len) => len,
                Err(Errno::AGAIN | Errno::INTR) => continue,
                // The program has closed the descriptor, so `is_calm` will never hold again.
                Err(_) => return,
            };
            for &[[kind, ..], first, second, third] in &events[..len / size_of_val(&events[0])] {
                let [start, second, third] = [first, second, third].map(usize::from_ne_bytes);
                ledger.void(&(start..if kind == EVENT_REMAP { start + third } else { second }));
            }
        }
    }
}

/// Watches `pages` as some other library of the program's might.
#[cfg(all(test, not(loom)))]
pub(super) fn watch_as_another(pages: &Range<usize>) {
    Watch::open(0).unwrap().register(pages).unwrap();
}

/// The addresses in a line of `/proc/self/maps`, if it is about a private mapping of no file.
fn anonymous(line: &[u8]) -> Option<Range<usize>> {
    let mut fields = line.split(|&byte| byte == b' ');
    let (start, end) = std::str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let (rights, inode) = (fields.next()?, fields.nth(2)?);
    let address = |digits| usize::from_str_radix(digits, 16).ok();
    (rights.ends_with(b"p") && inode == b"0").then_some(address(start)?..address(end)?)
}
