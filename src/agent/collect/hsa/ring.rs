//! The ring of a queue that is not intercepted. The GPU reads it meanwhile, and may take a packet before its doorbell.

use super::packets::Packet;
use crate::sys::bindings::{
    AMD_QUEUE_PROPERTIES_ENABLE_PROFILING, HSA_PACKET_TYPE_INVALID, amd_queue_t, amd_signal_t,
    hsa_signal_t,
};
use std::{
    ffi::c_void,
    sync::atomic::{
        AtomicU64,
        Ordering::{AcqRel, Acquire, Relaxed},
    },
};

#[derive(Clone, Copy, PartialEq)]
pub struct LiveRing(*mut amd_queue_t);

/// What is in one place of a ring.
pub enum Place {
    Unwritten,
    Waiting(Packet),
    /// The GPU has taken the packet, and cleared its header.
    Taken(Packet),
    /// A later packet may be there.
    Overwritten,
}

impl LiveRing {
    /// `None` unless the signal is a GPU queue's doorbell.
    ///
    /// # Safety
    /// The signal exists, and so does its queue for as long as the result is used.
    #[inline]
    pub unsafe fn of_doorbell(signal: hsa_signal_t) -> Option<Self> {
        let fields = signal.handle as *const amd_signal_t;
        // SAFETY: a signal's handle is the address of its fields, of which these two never change.
        unsafe {
            ((*fields).kind < 0 && (*fields).queue_ptr != 0)
                .then(|| Self((*fields).queue_ptr as *mut _))
        }
    }

    pub fn handle(self) -> *mut c_void {
        self.0.cast()
    }

    pub fn is_profiled(self) -> bool {
        // SAFETY: the queue exists.
        let properties = unsafe { (&raw const (*self.0).queue_properties).read_volatile() };
        properties & AMD_QUEUE_PROPERTIES_ENABLE_PROFILING != 0
    }

    pub fn read_index(self) -> u64 {
        // SAFETY: the queue exists, and the GPU writes this word as a whole.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.0).read_dispatch_id) }.load(Acquire)
    }

    pub fn write_index(self) -> u64 {
        // SAFETY: the queue exists, and producers change this word atomically.
        unsafe { AtomicU64::from_ptr(&raw mut (*self.0).write_dispatch_id) }.load(Acquire)
    }

    pub fn size(self) -> u64 {
        // SAFETY: the queue exists.
        unsafe { (*self.0).hsa_queue.size.into() }
    }

    fn packet(self, index: u64) -> *mut Packet {
        // SAFETY: the queue exists.
        let first = unsafe { (*self.0).hsa_queue.base_address } as *mut Packet;
        first.wrapping_add((index % self.size()) as usize)
    }

    /// `index` has been reserved. A GPU clears a header before it moves the read index, so only the caller may know that a
    /// place with neither was written.
    pub fn place(self, index: u64, was_written: bool) -> Place {
        let had_room = index < self.read_index() + self.size();
        // SAFETY: the place is in the ring. A copy that is torn is of a place that turns out to be overwritten.
        let packet = unsafe { self.packet(index).read_volatile() };
        if self.read_index() > index {
            if self.write_index() > index + self.size() {
                Place::Overwritten
            } else {
                Place::Taken(packet)
            }
        } else if had_room && u32::from(packet.header & 0xff) != HSA_PACKET_TYPE_INVALID {
            Place::Waiting(packet)
        } else if had_room && was_written {
            Place::Taken(packet)
        } else {
            Place::Unwritten
        }
    }

    /// Gives a signal to a packet that has none. A GPU that has read the packet already never completes the signal.
    pub fn lend(self, index: u64, signal: hsa_signal_t) -> bool {
        // SAFETY: the word is in the ring, and aligned.
        let word =
            unsafe { AtomicU64::from_ptr(&raw mut (*self.packet(index)).completion_signal.handle) };
        word.compare_exchange(0, signal.handle, AcqRel, Relaxed)
            .is_ok()
    }
}
