//! A contiguous copy of a section, for the calls that no datatype can lead to its elements.

use std::slice;

use super::Access;
use super::descriptor::{Dimension, Section};

pub struct Replica {
    section: Section,
    /// What the call gets. The system's allocator aligns it for any type.
    bytes: Vec<u8>,
    access: Access,
    /// What those held when they last agreed with the section, if the call may write only some of them.
    original: Vec<u8>,
}

// SAFETY: the program lends the section to a request, which any thread may complete.
unsafe impl Send for Replica {}

impl Replica {
    pub unsafe fn new(section: Section, access: Access) -> Self {
        let mut replica = Self { bytes: vec![0; section.bytes()], section, access, original: Vec::new() };
        replica.refresh();
        replica
    }

    pub fn address(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr()
    }

    /// Copies the section again, to the same address.
    pub unsafe fn refresh(&mut self) {
        self.pair_runs(|run, copy| copy.copy_from_slice(slice::from_raw_parts(run, copy.len())));
        if self.access == Access::Write {
            self.original.clone_from(&self.bytes);
        }
    }

    /// Writes only what the call has changed: meanwhile the program may use the parts that are not in the message.
    pub unsafe fn write_back(&mut self) {
        match self.access {
            Access::Read => {}
            Access::Write => {
                let mut original = std::mem::take(&mut self.original);
                let mut olds = original.iter_mut();
                self.pair_runs(|run, copy| {
                    for (index, (new, old)) in
                        copy.iter().zip(&mut olds).enumerate().filter(|(_, (new, old))| new != old)
                    {
                        (*run.add(index), *old) = (*new, *new);
                    }
                });
                self.original = original;
            }
            // The root of a broadcast may pass a constant, which cannot be written to.
            Access::WriteAll => self.pair_runs(|run, copy| {
                if slice::from_raw_parts(run, copy.len()) != copy {
                    run.copy_from_nonoverlapping(copy.as_ptr(), copy.len());
                }
            }),
        }
    }

    /// Visits the address of each run with its copy. The usual lengths have loops of their own, which call nothing.
    #[inline(always)]
    fn pair_runs(&mut self, mut visit: impl FnMut(*mut u8, &mut [u8])) {
        let (section, Dimension { extent, stride }) = (&self.section, self.section.loops[0]);
        let mut lines = self.bytes.chunks_mut(section.run * extent as usize);
        section.for_each_line(|start| {
            let line = lines.next().expect("each line has a copy");
            macro_rules! each {
                ($len:expr) => {
                    for (index, copy) in line.chunks_exact_mut($len).enumerate() {
                        visit(start.wrapping_offset(index as isize * stride), copy);
                    }
                };
            }
            match section.run {
                4 => each!(4),
                8 => each!(8),
                16 => each!(16),
                len => each!(len),
            }
        });
    }
}
