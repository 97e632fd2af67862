//! What is known of a construct while it runs.

use super::map_items::{PassedItem, PassedItems};
use crate::journal::record::{HASH_OF_ZEROS, construct};
use rustc_hash::FxHashMap;
use std::sync::{
    Mutex,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};
use twox_hash::XxHash3_64;

static ZEROS: [u8; 4096] = [0; 4096];

/// How the agent came to see a construct begin.
#[derive(Clone, Copy, PartialEq)]
pub enum SeenAt {
    /// At an entry point of the runtime. The key is equal where one entry point calls another.
    EntryPoint {
        key: u64,
    },
    OmptCallback,
    /// At one of OpenMP's routines, such as `omp_target_memcpy`.
    Routine,
    OpenAccEvent(u32),
}

/// One run of a construct, on one thread.
pub struct Invocation {
    pub seen_at: SeenAt,
    pub site: u32,
    /// One of [`construct`], with its flags.
    pub construct: u32,
    /// OpenMP's number for the device, or -1 for the default.
    pub device: i32,
    /// Whether OMPT has announced the construct.
    pub is_announced: bool,
    pub items: PassedItems,
    pub are_items_journalled: bool,
    /// What `declare mapper` functions have added to the items, and is not journalled yet.
    pub mapper_parts: Vec<PassedItem>,
    /// Under `--check-data`, the copies to the host. They are hashed once the construct is over.
    pub(super) copies_to_host: Vec<HostBytes>,
    /// Of a target region's loop, or zero.
    pub trip_count: u64,
    /// [`SharedConstructs::load_count`] as the construct began, until it is known whether it had to wait for a load.
    pub(super) loads_before: Option<u64>,
    pub(super) startup_ns: u64,
}

impl Invocation {
    /// Whether a copy of this size to or from a device global may be the construct's, and not the loader's.
    pub fn may_update_global(&self, bytes: u64) -> bool {
        self.construct & construct::KIND_MASK == construct::UPDATE
            && self.items.has_item_of_size(bytes)
    }
}

/// The host's side of a copy.
#[derive(Clone, Copy)]
pub struct HostBytes {
    /// The id of the copy's data operation.
    pub operation: u64,
    pub address: u64,
    pub bytes: u64,
}

impl HostBytes {
    /// # Safety
    /// The program has given these bytes to the runtime, and has not been given them back.
    pub(super) unsafe fn hash(self) -> u64 {
        // SAFETY: the caller promises that the memory is there.
        let bytes =
            unsafe { std::slice::from_raw_parts(self.address as *const u8, self.bytes as usize) };
        if bytes
            .chunks(ZEROS.len())
            .all(|chunk| *chunk == ZEROS[..chunk.len()])
        {
            HASH_OF_ZEROS
        } else {
            XxHash3_64::oneshot(bytes)
        }
    }
}

/// A `nowait` construct that has returned, and that helper threads now poll.
pub(super) struct DeferredInvocation {
    pub id: u64,
    pub site: u32,
    /// How long its polls have held helper threads.
    pub held_ns: u64,
    pub copies_to_host: Vec<HostBytes>,
}

/// What the threads share about constructs.
#[derive(Default)]
pub struct SharedConstructs {
    load_count: AtomicU64,
    is_ompt_connected: AtomicBool,
    /// By the address of the task's handle. There are several maps, so that threads seldom meet at a lock.
    deferred: [Mutex<FxHashMap<u64, DeferredInvocation>>; 16],
}

impl SharedConstructs {
    /// A device has started, or an image has been loaded.
    pub fn count_load(&self) {
        self.load_count.fetch_add(1, Relaxed);
    }

    #[inline]
    pub(super) fn load_count(&self) -> u64 {
        self.load_count.load(Relaxed)
    }

    /// Whether libomptarget has been heard through OMPT, and tells of data operations there.
    #[inline]
    pub fn is_ompt_connected(&self) -> bool {
        self.is_ompt_connected.load(Relaxed)
    }

    pub fn set_ompt_connected(&self, is_connected: bool) {
        self.is_ompt_connected.store(is_connected, Relaxed);
    }

    /// Whether OMPT tells of an invocation's operations. It does so for routines too, which it never announces.
    pub fn has_ompt_operations(&self, invocation: &Invocation) -> bool {
        invocation.is_announced
            || (invocation.seen_at == SeenAt::Routine && self.is_ompt_connected())
    }

    fn deferred_near(&self, handle: u64) -> &Mutex<FxHashMap<u64, DeferredInvocation>> {
        &self.deferred[(handle >> 8) as usize % self.deferred.len()]
    }

    pub(super) fn defer(&self, handle: u64, invocation: DeferredInvocation) {
        self.deferred_near(handle)
            .lock()
            .unwrap()
            .insert(handle, invocation);
    }

    pub(super) fn take_deferred(&self, handle: u64) -> Option<DeferredInvocation> {
        self.deferred_near(handle).lock().unwrap().remove(&handle)
    }
}
