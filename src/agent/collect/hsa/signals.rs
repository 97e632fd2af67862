//! A slot for every signal that has completed an operation, and the signals that the agent lends.

use super::{
    copy_times::CopyTimes,
    slot::{Look, Reservation, Slot, SlotPool},
};
use crate::{
    agent::{address_map::AddressMap, core::thread::Thread, interpose::hsa_tables::next},
    sys::bindings::{HSA_AMD_SIGNAL_AMD_GPU_ONLY, HSA_STATUS_SUCCESS, hsa_signal_t},
};
use crossbeam_queue::SegQueue;

pub struct Signals {
    /// By the signal's handle.
    slots: AddressMap<Slot>,
    pool: SlotPool,
}

/// A signal that raises no interrupt.
fn create_quiet_signal() -> Option<hsa_signal_t> {
    let mut signal = hsa_signal_t::default();
    let flags = HSA_AMD_SIGNAL_AMD_GPU_ONLY.into();
    // SAFETY: there are no consumers to list, and `signal` is valid for writing.
    let status =
        unsafe { next!(hsa_amd_signal_create_fn)(1, 0, std::ptr::null(), flags, &mut signal) };
    (status == HSA_STATUS_SUCCESS).then_some(signal)
}

impl Signals {
    pub fn new(copy_times: CopyTimes) -> Self {
        Self {
            slots: AddressMap::default(),
            pool: SlotPool {
                spare: SegQueue::new(),
                copy_times,
            },
        }
    }

    #[inline]
    pub fn slot(&'static self, signal: hsa_signal_t) -> &'static Slot {
        self.slots
            .get_or_insert(signal.handle, || Slot::new(signal, &self.pool))
    }

    #[inline]
    pub fn known_slot(&self, signal: hsa_signal_t) -> Option<&Slot> {
        self.slots.get(signal.handle)
    }

    /// The slot of a signal that is in use by an operation which the agent watches, or that is shared.
    #[inline]
    pub fn busy_slot(&self, signal: hsa_signal_t) -> Option<&Slot> {
        self.known_slot(signal).filter(|slot| !slot.is_idle())
    }

    /// The slot for an operation that may not be journalled, and must still be kept from spoiling the stamps of those
    /// that are. While nothing new is watched, only a busy slot needs that.
    #[inline]
    pub fn slot_to_guard(
        &'static self,
        signal: hsa_signal_t,
        is_watching: bool,
    ) -> Option<&'static Slot> {
        if is_watching {
            Some(self.slot(signal))
        } else {
            self.busy_slot(signal)
        }
    }

    /// Reserves a signal of the agent's own, perhaps in the place of one of the program's.
    pub fn lend(&'static self, stands_in_for: Option<&'static Slot>) -> Option<Reservation> {
        let slot = match self.pool.spare.pop() {
            Some(spare) => spare,
            None => self.slot(create_quiet_signal()?),
        };
        // SAFETY: the signal is new or spare, and a spare one is destroyed only once it has left that list.
        unsafe { slot.reserve_lent(stands_in_for) }
    }

    /// Destroys the lent signals that are not in use. A runtime with assertions complains about signals that outlive
    /// it.
    pub fn destroy_spare(&self, thread: &mut Thread) {
        while let Some(slot) = self.pool.spare.pop() {
            slot.before_destruction(thread);
            slot.stop_lending();
            // SAFETY: the agent created this signal, and nothing else has it now.
            unsafe { next!(hsa_signal_destroy_fn)(slot.signal()) };
        }
    }

    /// Destroys every lent signal.
    ///
    /// # Safety
    /// The runtime is going away, and no slot is looked at again.
    pub unsafe fn destroy_lent(&self) {
        for slot in self.slots.values().filter(|slot| slot.is_lent()) {
            // SAFETY: the agent created this signal, and the caller promises that it is not used again.
            unsafe { next!(hsa_signal_destroy_fn)(slot.signal()) };
        }
    }

    pub fn forget_resets(&self) {
        self.slots.values().for_each(Slot::forget_reset);
    }

    pub fn has_awaited_operations(&self) -> bool {
        self.slots.values().any(Slot::is_awaited)
    }

    /// Journals every operation that has finished.
    pub fn collect_all(&'static self, thread: &mut Thread, look: Look) {
        for slot in self.slots.values() {
            slot.collect(thread, look);
        }
    }
}
