//! Writes many short pieces through a mapping of the file, where a system call for each would cost far more.
//!
//! The kernel does the copying. So a full disk, or a file that something else cuts, ends the copy and raises no `SIGBUS`.
#![allow(unsafe_code, reason = "a mapping is a raw address, and rustix has no process_vm_readv")]

use std::ffi::c_void;
use std::fs::File;
use std::ops::Range;
use std::ptr;

use libc::iovec;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// A stretch of a file that lies within its length.
pub(crate) struct Mapping {
    address: *mut c_void,
    offsets: Range<usize>,
}

impl Mapping {
    /// `file` is open for reading and writing.
    pub fn new(file: &File, span: Range<usize>) -> Option<Self> {
        let offsets = span.start - span.start % rustix::param::page_size()..span.end;
        let (len, start) = (offsets.len(), offsets.start as u64);
        // SAFETY: the kernel chooses the place, so nothing is replaced.
        let address = unsafe { mmap(ptr::null_mut(), len, ProtFlags::WRITE, MapFlags::SHARED, file, start) };
        Some(Self { address: address.ok()?, offsets })
    }

    /// Deals `data` out to `pieces` of the file, and says how much of it went before any failure.
    pub fn scatter(&self, mut pieces: impl Iterator<Item = Range<usize>>, data: &[u8]) -> usize {
        let place = |piece: Range<usize>| {
            assert!(
                self.offsets.start <= piece.start && piece.end <= self.offsets.end,
                "the piece is mapped"
            );
            iovec {
                iov_base: self.address.wrapping_byte_add(piece.start - self.offsets.start),
                iov_len: piece.len(),
            }
        };
        let (own, mut places, mut done) = (std::process::id() as libc::pid_t, Vec::new(), 0);
        while done < data.len() {
            places.clear();
            places.extend(pieces.by_ref().take(libc::UIO_MAXIOV as usize).map(place));
            let batch = &data[done..][..places.iter().map(|place| place.iov_len).sum()];
            let source = iovec { iov_base: batch.as_ptr().cast_mut().cast(), iov_len: batch.len() };
            // SAFETY: it reads a slice, and writes only within the mapping, to which no reference exists.
            let copied =
                unsafe { libc::process_vm_readv(own, places.as_ptr(), places.len() as _, &source, 1, 0) };
            done += copied.max(0) as usize;
            if copied <= 0 || (copied as usize) < batch.len() {
                break;
            }
        }
        done
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it is this value's own mapping.
        let _ = unsafe { munmap(self.address, self.offsets.len()) };
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_copy_ends_where_the_file_has_been_cut() {
        let (mut file, page) = (tempfile::tempfile().unwrap(), rustix::param::page_size());
        file.set_len(2 * page as u64).unwrap();
        let mapping = Mapping::new(&file, 1..2 * page).unwrap();
        file.set_len(page as u64).unwrap();
        assert_eq!(mapping.scatter([1..3, 4..5, page..page + 2].into_iter(), b"abcde"), 3);
        let mut start = [9; 6];
        file.read_exact(&mut start).unwrap();
        assert_eq!(&start, b"\0ab\0c\0");
    }
}
