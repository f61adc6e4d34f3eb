//! Array sections, which `mpi_f08` passes as they are. A call treats one as if its elements were contiguous.
//!
//! Where a buffer has a count and a datatype of its own, those become one datatype that finds the elements, and
//! nothing is copied. Otherwise the call gets a replica, which is written back when the operation ends.

mod datatype;
pub mod descriptor;
mod pending;
mod refusal;
mod replica;

use datatype::{Bounds, Owned};
use descriptor::{Descriptor, Section};
pub use pending::{Completing, freeing, starting};
pub use refusal::Subject;
use replica::Replica;

use crate::prelude::*;

/// Up to this many bytes, a replica costs less than making a datatype.
const SHORT_SECTION: usize = 8192;
/// The same, for a section that the message does not fill: its replica copies more, and compares each byte.
const SHORT_PARTLY_USED: usize = 256;

/// What a call does with a buffer.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// It may write before it returns, and every byte of the buffer is in its message.
    WriteAll,
}

/// How long a call uses its buffers.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    Returned,
    /// Until the request that it sets is complete.
    Completed(*const c_int),
    /// Whenever the persistent request that it sets is active.
    Freed(*const c_int),
    /// Until some later call on a window or a file.
    Unknown,
}

/// The buffers of one call. Each method is given a descriptor, and leaves an address in its place.
pub struct Sections {
    until: Until,
    /// Nothing, if all are contiguous.
    substitutes: Option<Box<Substitutes>>,
}

#[derive(Default)]
struct Substitutes {
    /// A call has at most two, and gets their addresses.
    datatypes: [Option<Owned>; 2],
    replicas: Vec<Replica>,
    /// The class and the text of an error.
    refusal: Option<(c_int, String)>,
}

/// Replaces a descriptor by its address, and gives it back unless the array is contiguous.
#[inline(always)]
unsafe fn unwrap<'a>(buffer: &mut Argument) -> Option<Descriptor<'a>> {
    let descriptor = Descriptor::new(*buffer);
    *buffer = descriptor.base.cast();
    (!descriptor.is_contiguous()).then_some(descriptor)
}

impl Sections {
    #[inline(always)]
    pub fn new(until: Until) -> Self {
        Self { until, substitutes: None }
    }

    /// A buffer of which only the first element matters.
    #[inline(always)]
    pub unsafe fn first(&mut self, _name: &str, buffer: &mut Argument) {
        *buffer = Descriptor::new(*buffer).base.cast();
    }

    /// A buffer that has to be contiguous.
    pub unsafe fn whole(&mut self, name: &str, buffer: &mut Argument) {
        if unwrap(buffer).is_some() {
            self.refuse(
                MPI_ERR_BUFFER,
                format!("{name} is an array section with gaps, but must be contiguous"),
            );
        }
    }

    /// A buffer that is more than one count and datatype say, or shares them.
    #[inline(always)]
    pub unsafe fn copied(&mut self, name: &str, buffer: &mut Argument, access: Access) {
        if let Some(descriptor) = unwrap(buffer) {
            *buffer = self.replicate(name, Section::new(descriptor), access);
        }
    }

    /// A buffer with a count and a datatype of its own.
    #[inline(always)]
    pub unsafe fn typed<Count: Copy + Into<i64>>(
        &mut self,
        name: &str,
        buffer: &mut Argument,
        count: &mut Argument,
        datatype: &mut Argument,
        access: Access,
    ) {
        if let Some(descriptor) = unwrap(buffer) {
            let elements = read::<Count>(*count).into();
            [*buffer, *count, *datatype] =
                self.retype(name, descriptor, elements, [*buffer, *count, *datatype], access);
        }
    }

    #[cold]
    unsafe fn retype(
        &mut self,
        name: &str,
        descriptor: Descriptor,
        elements: i64,
        unchanged @ [buffer, count, datatype]: [Argument; 3],
        access: Access,
    ) -> [Argument; 3] {
        /// Of either width, on a little-endian machine.
        static ONE: i64 = 1;

        let section = Section::new(descriptor);
        let bounds = (elements > 0).then(|| Bounds::of(read(datatype))).flatten();
        let Some(bounds) = bounds.filter(|bounds| !bounds.fit(elements, section.run)) else {
            return unchanged;
        };
        if !bounds.fit(elements, section.bytes()) {
            let bytes = section.bytes();
            let problem = format!(
                "{name} is an array section of {bytes} bytes, too few for {elements} of its datatype"
            );
            self.refuse(MPI_ERR_COUNT, problem);
            return unchanged;
        }
        let is_filled = bounds.fill(elements, section.bytes());
        let short = if is_filled { SHORT_SECTION } else { SHORT_PARTLY_USED };
        let is_quicker_copied = self.until == Until::Returned && section.bytes() <= short;
        let writes_all = is_quicker_copied && is_filled && access == Access::Write;
        let access = if writes_all { Access::WriteAll } else { access };
        let Some(innermost) = bounds.in_each_run(&section).filter(|_| !is_quicker_copied) else {
            return [self.replicate(name, section, access), count, datatype];
        };
        let new = Owned::first_elements(read(datatype), elements, &[&[innermost], &*section.loops].concat());
        let mut places = self.substitutes.get_or_insert_default().datatypes.iter_mut();
        let Owned(new) = places.find(|place| place.is_none()).expect("there is room").insert(new);
        [buffer, (&raw const ONE).cast_mut().cast(), std::ptr::from_mut(new).cast()]
    }

    #[cold]
    unsafe fn replicate(&mut self, name: &str, section: Section, access: Access) -> Argument {
        if self.until == Until::Unknown {
            let problem =
                format!("{name} is an array section whose gaps fall within elements of its datatype");
            self.refuse(MPI_ERR_BUFFER, problem);
            return null_mut();
        }
        let replicas = &mut self.substitutes.get_or_insert_default().replicas;
        replicas.push_mut(Replica::new(section, access)).address().cast()
    }

    #[cold]
    fn refuse(&mut self, class: c_int, problem: String) {
        self.substitutes.get_or_insert_default().refusal = Some((class, problem));
    }

    /// Runs the routine, unless a buffer was refused, and gives its code.
    #[inline(always)]
    pub unsafe fn call(self, name: &str, subject: Subject, routine: impl FnOnce(&mut c_int)) -> c_int {
        let mut code = MPI_SUCCESS;
        if self.substitutes.as_ref().is_none_or(|substitutes| substitutes.refusal.is_none()) {
            routine(&mut code);
        }
        self.substitutes.map_or(code, |substitutes| substitutes.conclude(name, subject, self.until, code))
    }
}

impl Substitutes {
    #[cold]
    unsafe fn conclude(mut self, call: &str, subject: Subject, until: Until, code: c_int) -> c_int {
        if let Some((class, problem)) = &self.refusal {
            return subject.raise(call, *class, problem);
        }
        match until {
            Until::Returned => self.replicas.iter_mut().for_each(|replica| replica.write_back()),
            _ if code != MPI_SUCCESS || self.replicas.is_empty() => {}
            // Requests that are complete at once may share a handle.
            Until::Completed(request) if pending::settle(*request, &mut self.replicas) => {}
            Until::Completed(request) | Until::Freed(request) => pending::keep(*request, self.replicas),
            Until::Unknown => unreachable!("it has no replicas"),
        }
        code
    }
}
