//! The types of event, their one source, and what a callback can ask of an instance.

use candor_datatype::Predefined;
use candor_engine::Happening;
use rustix::time::{ClockId, clock_gettime};

use super::*;

const TICKS_PER_SECOND: i64 = 1_000_000_000;
const MOST_ELEMENTS: usize = 3;

pub(super) struct Type {
    pub name: &'static str,
    meaning: &'static str,
    /// Each is an `MPI_Count`.
    pub elements: &'static [&'static str],
}

pub(super) const TYPES: &[Type] = &[
    Type {
        name: "unexpected_message",
        meaning: "A message arrived before its receive was posted.",
        elements: &["source", "tag", "bytes"],
    },
    Type {
        name: "sender_paused",
        meaning: "Unexpected messages passed CANDOR_UNEXPECTED_LIMIT, so a sender must keep its payloads.",
        elements: &["bytes_kept"],
    },
];

/// What an `MPI_T_event_instance` points to.
#[derive(Clone, Copy)]
pub(super) struct Instance {
    /// Its place in [`TYPES`].
    pub index: usize,
    pub timestamp: i64,
    elements: [i64; MOST_ELEMENTS],
}

impl Instance {
    pub fn new(happening: Happening) -> Self {
        let (index, elements) = match happening {
            Happening::UnexpectedMessage { pattern, len } => {
                (0, [pattern.source.into(), pattern.tag.into(), len as i64])
            }
            Happening::SenderPaused { kept } => (1, [kept as i64, 0, 0]),
        };
        Self { index, timestamp: now(), elements }
    }

    unsafe fn behind<'a>(handle: ToolHandle) -> Result<&'a Self> {
        check_started()?;
        handle.cast::<Self>().as_ref().ok_or_else(|| Tag::Registration.invalid())
    }

    fn elements(&self) -> &[i64] {
        &self.elements[..TYPES[self.index].elements.len()]
    }
}

fn now() -> i64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec * TICKS_PER_SECOND + time.tv_nsec
}

/// `MPI_T_source_get_num`.
pub unsafe fn t_source_get_num(num_sources: *mut c_int) -> Result<()> {
    give_count(num_sources, 1)
}

/// `MPI_T_source_get_info`.
pub unsafe fn t_source_get_info<A: Abi>(
    source_index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    desc: *mut c_char,
    desc_len: *mut c_int,
    ordering: *mut c_int,
    ticks_per_second: *mut i64,
    max_ticks: *mut i64,
    info: *mut A::Info,
) -> Result<()> {
    offer_string(name, name_len, item(&["engine"], source_index)?)?;
    offer_string(desc, desc_len, "This process's engine, timed by CLOCK_MONOTONIC.")?;
    offer(ordering, A::T_SOURCE_ORDERED);
    offer(ticks_per_second, TICKS_PER_SECOND);
    offer(max_ticks, i64::MAX);
    offer_no_hints::<A>(info)
}

/// `MPI_T_source_get_timestamp`.
pub unsafe fn t_source_get_timestamp(source_index: c_int, timestamp: *mut i64) -> Result<()> {
    arg::write("timestamp", timestamp, *item(&[now()], source_index)?)
}

/// `MPI_T_event_get_num`.
pub unsafe fn t_event_get_num(num_events: *mut c_int) -> Result<()> {
    give_count(num_events, TYPES.len())
}

/// `MPI_T_event_get_index`.
pub unsafe fn t_event_get_index(name: *const c_char, event_index: *mut c_int) -> Result<()> {
    give_index(event_index, name, TYPES.iter().map(|event| Some(event.name)))
}

/// `MPI_T_event_get_info`.
pub unsafe fn t_event_get_info<A: Abi>(
    event_index: c_int,
    name: *mut c_char,
    name_len: *mut c_int,
    verbosity: *mut c_int,
    array_of_datatypes: *mut A::Datatype,
    array_of_displacements: *mut Aint,
    num_elements: *mut c_int,
    enumtype: *mut ToolHandle,
    info: *mut A::Info,
    desc: *mut c_char,
    desc_len: *mut c_int,
    bind: *mut c_int,
) -> Result<()> {
    let event = item(TYPES, event_index)?;
    if let Some(room) = num_elements.as_mut() {
        for index in 0..event.elements.len().min((*room).max(0) as usize) {
            if !array_of_datatypes.is_null() {
                array_of_datatypes.add(index).write(Handle::predefined(Predefined::Count));
            }
            if !array_of_displacements.is_null() {
                array_of_displacements.add(index).write((index * size_of::<i64>()) as Aint);
            }
        }
        *room = event.elements.len() as c_int;
    }
    offer(verbosity, A::T_VERBOSITY_USER_BASIC);
    offer(enumtype, Tag::Enumeration.handle(control::VARIABLES.len() as u32 + event_index as u32));
    offer(bind, A::T_BIND_NO_OBJECT);
    offer_string(name, name_len, event.name)?;
    offer_string(desc, desc_len, event.meaning)?;
    offer_no_hints::<A>(info)
}

/// `MPI_T_event_read`.
pub unsafe fn t_event_read(
    event_instance: ToolHandle,
    element_index: c_int,
    buffer: *mut c_void,
) -> Result<()> {
    arg::write("buffer", buffer.cast(), *item(Instance::behind(event_instance)?.elements(), element_index)?)
}

/// `MPI_T_event_copy`.
pub unsafe fn t_event_copy(event_instance: ToolHandle, buffer: *mut c_void) -> Result<()> {
    let bytes: Vec<u8> =
        Instance::behind(event_instance)?.elements().iter().flat_map(|it| it.to_ne_bytes()).collect();
    arg::slice_mut("buffer", buffer.cast(), bytes.len()).map(|room| room.copy_from_slice(&bytes))
}

/// `MPI_T_event_get_timestamp`.
pub unsafe fn t_event_get_timestamp(event_instance: ToolHandle, event_timestamp: *mut i64) -> Result<()> {
    arg::write("event_timestamp", event_timestamp, Instance::behind(event_instance)?.timestamp)
}

/// `MPI_T_event_get_source`.
pub unsafe fn t_event_get_source(event_instance: ToolHandle, source_index: *mut c_int) -> Result<()> {
    Instance::behind(event_instance)?;
    arg::write("source_index", source_index, 0)
}
