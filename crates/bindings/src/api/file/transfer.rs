//! The program's side of an access: its buffer, and the conversion to or from what the file holds.

use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use candor_datatype::{Buffer, Datatype};
use candor_io::Direction;

use super::representation::Representation;
use crate::api::prelude::*;

/// The arguments `buf`, `count` and `datatype`.
#[derive(Clone, Copy)]
pub(super) struct Memory<A: Abi>(*const c_void, isize, A::Datatype);

impl<A: Abi> Memory<A> {
    pub fn new(buf: *const c_void, count: impl Count, datatype: A::Datatype) -> Self {
        Self(buf, count.wide(), datatype)
    }
}

/// A buffer that is being read into or written from.
pub(super) struct Transfer<A: Abi> {
    memory: Buffer,
    conversion: Option<Box<Conversion<A>>>,
}

struct Conversion<A: Abi> {
    direction: Direction,
    representation: Representation,
    base: usize,
    datatype: Arc<Datatype>,
    /// The program's function is given this, so it stays valid even if the program frees it.
    handle: (A::Datatype, Option<Arc<()>>),
    /// Each run of one predefined type in an element: its size in memory, its size in the file, and how many there are.
    runs: Vec<[usize; 3]>,
    /// The data as the file has it.
    staged: Vec<u8>,
}

impl<A: Abi> Transfer<A> {
    /// Checks the buffer and, for a write, converts it.
    pub unsafe fn new(
        direction: Direction,
        Memory(buf, count, handle): Memory<A>,
        representation: &Representation,
    ) -> Result<Self> {
        let mpi = runtime::enter()?;
        let memory = mpi.buffer::<A>(BufferNames::PLAIN, buf, count, handle)?;
        if memory.is_empty() || !representation.converts(direction) {
            return Ok(Self { memory, conversion: None });
        }
        let (datatype, loan) =
            (mpi.committed::<A>("datatype", handle)?.clone(), mpi.datatypes.lend(handle.decode()));
        drop(mpi);
        let mut types = Vec::new();
        datatype.for_each_type(1, |name, repeats| types.push((name, repeats)));
        let runs = types
            .into_iter()
            .map(|(name, repeats)| Ok([name.size(), representation.size_of::<A>(name)?, repeats]));
        let mut conversion = Conversion {
            direction,
            representation: representation.clone(),
            base: buf.expose_provenance(),
            datatype,
            handle: (handle, loan),
            runs: runs.collect::<Result<_>>()?,
            staged: Vec::new(),
        };
        let len = conversion.element_size().saturating_mul(count as usize);
        ensure!(
            conversion.staged.try_reserve_exact(len).is_ok(),
            NoMem,
            "there is no memory to convert {len} bytes"
        );
        conversion.staged.resize(len, 0);
        if direction == Direction::Write {
            conversion.run(&memory, memory.len())?;
        }
        Ok(Self { memory, conversion: Some(Box::new(conversion)) })
    }

    /// The bytes as the file has them.
    ///
    /// # Safety
    /// They are used only until [`Transfer::finish`].
    pub unsafe fn data(&mut self) -> Buffer {
        match self.conversion.as_deref_mut() {
            Some(Conversion { staged, .. }) => Buffer::bytes(staged.as_mut_ptr(), staged.len()),
            None => self.memory.clone(),
        }
    }

    /// Converts what a read brought, and says how many bytes in memory the `moved` bytes of the file are.
    pub fn finish(self, moved: usize) -> Result<usize> {
        let Some(mut conversion) = self.conversion else { return Ok(moved) };
        let len = conversion.in_memory(moved);
        if conversion.direction == Direction::Read && len > 0 {
            // SAFETY: the program lends its buffer until the operation completes.
            unsafe { conversion.run(&self.memory, len) }?;
        }
        Ok(len)
    }
}

impl<A: Abi> Conversion<A> {
    /// The bytes that one element takes in the file.
    fn element_size(&self) -> usize {
        self.runs.iter().fold(0, |sum, [_, size, repeats]| sum.saturating_add(size.saturating_mul(*repeats)))
    }

    /// The packed length of the predefined elements that lie wholly within `bytes` of the file.
    fn in_memory(&self, bytes: usize) -> usize {
        let (mut len, mut rest) =
            (bytes / self.element_size() * self.datatype.size(), bytes % self.element_size());
        for &[native, stored, repeats] in &self.runs {
            let present = repeats.min(rest / stored);
            (len, rest) = (len + present * native, rest - present * stored);
            if present < repeats {
                break;
            }
        }
        len
    }

    /// Converts the first `len` packed bytes of `memory`.
    unsafe fn run(&mut self, memory: &Buffer, len: usize) -> Result<()> {
        let (base, count) = (with_exposed_provenance_mut(self.base), len.div_ceil(self.datatype.size()));
        match (&self.representation, self.direction) {
            (Representation::Registered(registered), direction) => {
                let elements = self.datatype.elements_in(len).expect("no element is split");
                return registered.convert::<A>(
                    direction,
                    (base, self.handle.0),
                    elements,
                    self.staged.as_mut_ptr(),
                );
            }
            (_, Direction::Write) => self.datatype.pack_external32(base, count, &mut self.staged),
            (_, Direction::Read) => {
                // Only whole elements are decoded, so what lies past the end of the file is put back.
                let unread = memory.slice(len, count * self.datatype.size() - len).to_vec();
                self.datatype.unpack_external32(base, count, &self.staged);
                memory.write(len, &unread);
            }
        }
        Ok(())
    }
}
