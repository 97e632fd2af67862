//! The bytes that GPUs move. Pinned host memory has a second address, at which the GPU reaches it.

use std::collections::BTreeMap;
use std::sync::{
    Mutex,
    atomic::{AtomicU64, Ordering},
};

struct Pin {
    handle: u64,
    gpu_address: u64,
    host_address: u64,
    size: u64,
}

struct Block {
    handle: u64,
    size: u64,
}

#[derive(Default)]
pub struct Memory {
    handles: AtomicU64,
    pins: Mutex<Vec<Pin>>,
    /// The allocations, by their addresses.
    blocks: Mutex<BTreeMap<u64, Block>>,
}

impl Memory {
    pub fn new_handle(&self, gpu_id: u32) -> u64 {
        u64::from(gpu_id) << 32 | (self.handles.fetch_add(1, Ordering::Relaxed) + 1)
    }

    /// Puts host memory behind an address range that the runtime has reserved.
    ///
    /// # Safety
    /// Nothing else uses the range.
    pub unsafe fn back(&self, handle: u64, address: u64, size: u64) {
        self.blocks
            .lock()
            .unwrap()
            .insert(address, Block { handle, size });
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: the caller promises that the range is free to be replaced.
        unsafe {
            libc::mmap(
                address as *mut _,
                size as usize,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            )
        };
    }

    pub fn pin(&self, handle: u64, gpu_address: u64, host_address: u64, size: u64) {
        if gpu_address != host_address {
            self.pins.lock().unwrap().push(Pin {
                handle,
                gpu_address,
                host_address,
                size,
            });
        }
    }

    pub fn release(&self, handle: u64) {
        self.blocks
            .lock()
            .unwrap()
            .retain(|_, block| block.handle != handle);
        self.pins.lock().unwrap().retain(|pin| pin.handle != handle);
    }

    fn on_host(&self, address: u64) -> *mut u8 {
        let pins = self.pins.lock().unwrap();
        let pin = pins
            .iter()
            .find(|pin| address.wrapping_sub(pin.gpu_address) < pin.size);
        pin.map_or(address, |pin| address - pin.gpu_address + pin.host_address) as *mut u8
    }

    /// # Safety
    /// The runtime gave both ranges to the GPU.
    pub unsafe fn copy(&self, to: u64, from: u64, bytes: u64) {
        // SAFETY: the caller promises that both ranges are mapped.
        unsafe { std::ptr::copy(self.on_host(from), self.on_host(to), bytes as usize) };
    }

    /// Adds one to the word at this address, if that is in an allocation.
    pub fn change(&self, address: u64) {
        let blocks = self.blocks.lock().unwrap();
        if blocks
            .range(..=address)
            .next_back()
            .is_some_and(|(start, block)| address - start < block.size.saturating_sub(3))
        {
            let word = address as *mut u32;
            // SAFETY: the word is in memory that `back` mapped, and that has not been released.
            unsafe { word.write_unaligned(word.read_unaligned().wrapping_add(1)) };
        }
    }

    /// # Safety
    /// The runtime gave the range to the GPU, aligned to a word.
    pub unsafe fn fill(&self, address: u64, value: u32, bytes: u64) {
        // SAFETY: the caller promises that the range is mapped and aligned.
        unsafe {
            std::slice::from_raw_parts_mut(self.on_host(address).cast::<u32>(), bytes as usize / 4)
        }
        .fill(value);
    }
}
