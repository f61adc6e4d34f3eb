//! A contiguous copy of a section, for the calls that no datatype can lead to its elements.

use std::slice;

use super::Access;
use super::descriptor::Section;

pub struct Replica {
    section: Section,
    /// What the call gets. The system's allocator aligns it for any type.
    bytes: Vec<u8>,
    /// What those held when they last agreed with the section, if the call may write.
    original: Option<Vec<u8>>,
}

// SAFETY: the program lends the section to a request, which any thread may complete.
unsafe impl Send for Replica {}

impl Replica {
    pub unsafe fn new(section: Section, access: Access) -> Self {
        let bytes = Vec::with_capacity(section.bytes());
        let mut replica = Self { section, bytes, original: (access == Access::Write).then(Vec::new) };
        replica.refresh();
        replica
    }

    pub fn address(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr()
    }

    /// Copies the section again, to the same address.
    pub unsafe fn refresh(&mut self) {
        let Self { section, bytes, original } = self;
        bytes.clear();
        section.for_each_run(|run| bytes.extend_from_slice(slice::from_raw_parts(run, section.run)));
        original.iter_mut().for_each(|original| original.clone_from(bytes));
    }

    /// Writes only what the call has changed: meanwhile the program may use the parts that are not in the message.
    pub unsafe fn write_back(&mut self) {
        let Self { section, bytes, original: Some(original) } = self else { return };
        let mut runs = bytes.chunks(section.run).zip(original.chunks_mut(section.run));
        section.for_each_run(|run| {
            let (new, old) = runs.next().expect("it has as many runs as the section");
            for (index, (new, old)) in new.iter().zip(old).enumerate().filter(|(_, (new, old))| new != old) {
                (*run.add(index), *old) = (*new, *new);
            }
        });
    }
}
