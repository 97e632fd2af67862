//! Memory that the runtime shares with the GPU.

use std::sync::atomic::{AtomicU32, AtomicU64};

#[derive(Clone, Copy)]
pub struct SharedMemory {
    address: u64,
    bytes: u64,
}

impl SharedMemory {
    /// # Safety
    /// The bytes stay mapped for as long as this or a copy of it is used. The runtime keeps that promise for every
    /// address that it gives a GPU, since hardware would fault otherwise.
    pub unsafe fn new(address: u64, bytes: u64) -> Self {
        Self { address, bytes }
    }

    pub fn bytes(self) -> u64 {
        self.bytes
    }

    fn pointer<Word>(self, offset: u64) -> *mut Word {
        let is_inside = offset.saturating_add(size_of::<Word>() as u64) <= self.bytes;
        let pointer = self.address.wrapping_add(offset) as *mut Word;
        assert!(
            is_inside && pointer.is_aligned(),
            "kfdsim: bad offset {offset}"
        );
        pointer
    }

    pub fn word64(&self, offset: u64) -> &AtomicU64 {
        // SAFETY: the word is aligned and inside the memory, which the caller of `new` keeps mapped.
        unsafe { AtomicU64::from_ptr(self.pointer(offset)) }
    }

    pub fn word32(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: the word is aligned and inside the memory, which the caller of `new` keeps mapped.
        unsafe { AtomicU32::from_ptr(self.pointer(offset)) }
    }
}
