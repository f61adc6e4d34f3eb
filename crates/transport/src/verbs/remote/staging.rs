//! Registered slots through which short accesses are copied, so that their buffers need no registration.
#![allow(unsafe_code, reason = "views a mapping as a buffer")]

use std::sync::Arc;

use candor_datatype::Buffer;
use candor_os::Mapping;

use super::registry::{Registration, Registry};
use crate::verbs::Counters;

pub(super) const SLOT_SIZE: usize = 4 << 10;
const SLOTS: usize = 128;

pub(super) type Slot = usize;

pub(super) struct Staging {
    pub registration: Arc<Registration>,
    free: Vec<Slot>,
    mapping: Mapping,
}

impl Staging {
    /// Never handed out: it takes what is read only for the sake of reading.
    pub const WASTE: Slot = 0;

    pub fn new(registry: &mut Registry, counters: &mut Counters) -> Option<Self> {
        let len = SLOTS * SLOT_SIZE;
        registry.make_room(len, counters).then_some(())?;
        let mapping = Mapping::create_file(len).and_then(Mapping::new).ok()?;
        let start = mapping.start().expose_provenance().get();
        let registration = registry.register(&(start..start + len), registry.sink_access(), counters)?;
        Some(Self { registration, free: (Self::WASTE + 1..SLOTS).collect(), mapping })
    }

    pub fn take(&mut self) -> Option<Slot> {
        self.free.pop()
    }

    pub fn give_back(&mut self, slot: Slot) {
        self.free.push(slot);
    }

    pub fn address(&self, slot: Slot) -> *mut u8 {
        self.mapping.start().as_ptr().wrapping_add(slot * SLOT_SIZE)
    }

    /// The first `len` bytes of a slot that the adapter is not using.
    pub fn bytes(&self, slot: Slot, len: usize) -> Buffer {
        assert!(slot < SLOTS && len <= SLOT_SIZE);
        // SAFETY: they lie in the mapping, and callers copy at once.
        unsafe { Buffer::bytes(self.address(slot), len) }
    }
}
