//! What the code for constructs needs to know of the GPUs. The HSA collector supplies it.

use super::{collector::COLLECTORS, session::Session, thread::Thread};
use std::sync::OnceLock;

/// What libomptarget writes to an image's globals as it loads the image is smaller than this.
pub const LOADER_COPIES_BELOW: u64 = 4096;

/// What decides whether the GPUs can use the host's memory in place.
#[derive(Clone, Copy)]
pub struct MemorySharing {
    pub all_have_xnack: bool,
    pub all_are_apus: bool,
}

/// What kind of memory an address is in.
#[derive(Clone, Copy)]
pub struct MemoryKind {
    /// The CPU may not be able to read such memory.
    pub is_on_gpu: bool,
    /// False for what HSA did not allocate: a code object's globals, pinned or imported memory, and the heap.
    pub is_allocated: bool,
}

/// Each answer is `None` while HSA is not running.
pub trait Gpus: Sync {
    fn memory_sharing(&self) -> Option<MemorySharing>;

    fn memory_at(&self, thread: &mut Thread, address: u64) -> Option<MemoryKind>;

    /// The thread has just left a construct. If that has waited for its operations, this journals their times, and
    /// returns the time of the last record that it wrote.
    fn leave_construct(&self, thread: &mut Thread, has_waited: bool) -> Option<u64>;
}

static GPUS: OnceLock<&dyn Gpus> = OnceLock::new();

/// `None` until HSA has started.
#[inline]
pub fn get() -> Option<&'static dyn Gpus> {
    GPUS.get().copied()
}

/// Call this each time that HSA has started.
pub fn announce(session: &Session, gpus: &'static dyn Gpus) {
    GPUS.get_or_init(|| gpus);
    for collector in COLLECTORS {
        collector.gpus_found(session);
    }
}
