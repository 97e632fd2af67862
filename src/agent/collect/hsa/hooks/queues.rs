//! Hooks the use of queues: the handler of their packets, who reserves each place, and their destruction.

use crate::{
    agent::{
        collect::hsa::{
            devices::Device,
            dispatches::Dispatches,
            packets::Packet,
            queue::Queue,
            runtime::{HsaRuntime, with_runtime},
            throttle::Ring,
        },
        core::{gate, process::enter, session::Session},
        interpose::hsa_tables::{ApiTables, hooks, next},
    },
    journal::record::fact,
    sys::{
        bindings::{
            HSA_QUEUE_FEATURE_KERNEL_DISPATCH, HSA_STATUS_SUCCESS,
            hsa_amd_queue_intercept_packet_writer, hsa_queue_t, hsa_status_t,
        },
        control::Layers,
    },
};
use std::{
    ffi::c_void,
    ptr::null_mut,
    sync::atomic::{
        AtomicBool, AtomicPtr,
        Ordering::{AcqRel, Acquire, Relaxed, Release},
    },
};

pub fn install(tables: &ApiTables) {
    hooks!(tables,
        destroy => hsa_queue_destroy_fn,
        set_profiling => hsa_amd_profiling_set_profiler_enabled_fn,
    );
    hooks!(tables, add_write_index::<_> => all write_index_additions);
    hooks!(tables, swap_write_index::<_> => all write_index_swaps);
}

/// `None` for a queue that is not intercepted.
///
/// # Safety
/// The queue is not destroyed while the result is in use.
#[inline]
pub unsafe fn find<'a>(handle: *const c_void) -> Option<&'a Queue> {
    let queue = HsaRuntime::current()?
        .queues
        .get(handle as u64)?
        .load(Acquire);
    // SAFETY: the pointer is null from the queue's destruction on.
    unsafe { queue.as_ref() }
}

/// An intercept queue's ring and its GPU.
#[derive(Clone, Copy)]
pub struct Interception {
    pub device: &'static Device,
    pub ring: Ring,
}

impl Interception {
    /// Makes the agent the handler of a queue's packets.
    ///
    /// # Safety
    /// `handle` is an intercept queue with this ring, which no other thread knows yet.
    pub unsafe fn register(self, handle: *mut c_void) {
        with_runtime(|runtime, thread| {
            let session = thread.session;
            let dispatches =
                Dispatches::of_new_queue(session, self.device, &runtime.devices, &runtime.owners);
            let queue = Queue::new(dispatches, &session.gate, self.ring);
            let queue = Box::into_raw(Box::new(queue));
            let entry = runtime
                .queues
                .get_or_insert(handle as u64, AtomicPtr::default);
            entry.store(queue, Release);
            let handler = if runtime.counters.is_some() {
                handle_and_count_packets
            } else {
                handle_packets
            };
            // SAFETY: `handle` is an intercept queue, and `queue` lives until that is destroyed.
            unsafe {
                next!(hsa_amd_profiling_set_profiler_enabled_fn)(handle, 1);
                next!(hsa_amd_queue_intercept_register_fn)(handle, Some(handler), queue.cast());
            }
        });
    }
}

/// Runs inside a doorbell store. ROCr 5.2 passes one packet and allows one call of `write`; later ones allow more.
unsafe extern "C" fn handle_packets(
    packets: *const c_void,
    count: u64,
    first_index: u64,
    queue: *mut c_void,
    write: hsa_amd_queue_intercept_packet_writer,
) {
    // SAFETY: the runtime passes `count` packets of the program's, its writer, and the queue that was registered. This
    // is that queue's handler.
    unsafe {
        let queue = &*queue.cast::<Queue>();
        let write = |packets: &[Packet]| {
            write.unwrap_unchecked()(packets.as_ptr().cast(), packets.len() as u64)
        };
        for offset in 0..count {
            let packet = &*packets.cast::<Packet>().add(offset as usize);
            let index = first_index + offset;
            let runtime = HsaRuntime::current();
            let Some(runtime) =
                runtime.filter(|runtime| !queue.lets_pass(&runtime.signals, packet))
            else {
                write(std::slice::from_ref(packet));
                continue;
            };
            let changes = enter(
                #[inline(always)]
                |thread| {
                    queue.follow_packet(
                        &runtime.signals,
                        &runtime.executables,
                        thread,
                        index,
                        packet,
                    )
                },
            );
            changes.unwrap_or_default().apply(packet, write);
        }
    }
}

/// [`handle_packets`] where kernels are counted. It is a handler of its own, so that the usual one pays nothing for that.
unsafe extern "C" fn handle_and_count_packets(
    packets: *const c_void,
    count: u64,
    first_index: u64,
    queue: *mut c_void,
    write: hsa_amd_queue_intercept_packet_writer,
) {
    // SAFETY: the runtime passes `count` packets of the program's, its writer, and the queue that was registered. This
    // is that queue's handler.
    unsafe {
        let queue = &*queue.cast::<Queue>();
        for offset in 0..count {
            let packet = &*packets.cast::<Packet>().add(offset as usize);
            let changed = with_runtime(|runtime, thread| {
                let counters = runtime.counters.as_ref()?;
                let index = first_index + offset;
                Some(queue.follow_and_count(
                    counters,
                    &runtime.signals,
                    &runtime.executables,
                    thread,
                    index,
                    packet,
                ))
            });
            let packets = changed.flatten().unwrap_or_else(|| vec![*packet]);
            write.unwrap_unchecked()(packets.as_ptr().cast(), packets.len() as u64);
        }
    }
}

unsafe extern "C" fn destroy(handle: *mut c_void) -> hsa_status_t {
    let entry = HsaRuntime::current().and_then(|runtime| runtime.queues.get(handle as u64));
    let queue = entry.map_or(null_mut(), |entry| entry.load(Acquire));
    // SAFETY: this is the program's own call.
    let status = unsafe { next!(hsa_queue_destroy_fn)(handle) };
    if let Some(entry) = entry
        && status == HSA_STATUS_SUCCESS
        && !queue.is_null()
    {
        // A new queue may have the handle already.
        _ = entry.compare_exchange(queue, null_mut(), AcqRel, Relaxed);
        // SAFETY: `register` leaked this box, and the handler of a destroyed queue is never called again.
        drop(unsafe { Box::from_raw(queue) });
    }
    status
}

/// Profiling stays on in an intercepted queue, whatever the program asks.
unsafe extern "C" fn set_profiling(handle: *mut c_void, is_on: i32) -> hsa_status_t {
    // SAFETY: this is the program's own call, so its queue exists.
    unsafe {
        let is_on = if find(handle).is_some() { 1 } else { is_on };
        next!(hsa_amd_profiling_set_profiler_enabled_fn)(handle, is_on)
    }
}

fn note_untraced_queue(session: &Session) {
    if session.plan.traces(Layers::KERNELS) && session.plan.devices.is_empty() {
        session.define_fact(fact::UNSEEN_PACKETS, "");
        session.note_missing_work(
            "The program used a GPU queue that was not traced, so its kernels are missing.",
        );
    }
}

/// The program is writing packets to a queue that is not intercepted.
///
/// # Safety
/// `handle` is a live queue.
#[cold]
unsafe fn note_unseen_packets(handle: *const c_void) {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);

    // SAFETY: the caller promises a live queue.
    let features = unsafe { (*handle.cast::<hsa_queue_t>()).features };
    if features & HSA_QUEUE_FEATURE_KERNEL_DISPATCH != 0 && !IS_NOTED.load(Relaxed) {
        IS_NOTED.store(true, Relaxed);
        with_runtime(|_, thread| note_untraced_queue(thread.session));
    }
}

/// # Safety
/// `handle` is a live queue.
#[inline]
unsafe fn note_author(handle: *const c_void, first_index: u64, count: u64) {
    if gate::is_dormant() {
        return;
    }
    // SAFETY: the caller promises a live queue.
    unsafe {
        match find(handle) {
            Some(queue) => {
                _ = enter(
                    #[inline(always)]
                    move |thread| queue.note_author(thread, first_index, count),
                )
            }
            None => note_unseen_packets(handle),
        }
    }
}

unsafe extern "C" fn add_write_index<const FUNCTION: usize>(
    handle: *const c_void,
    count: u64,
) -> u64 {
    // SAFETY: this is the program's own call, so its queue exists.
    unsafe {
        let first_index = next!(hsa_queue_add_write_index_relaxed_fn, FUNCTION)(handle, count);
        note_author(handle, first_index, count);
        first_index
    }
}

unsafe extern "C" fn swap_write_index<const FUNCTION: usize>(
    handle: *const c_void,
    expected: u64,
    new: u64,
) -> u64 {
    // SAFETY: this is the program's own call, so its queue exists.
    unsafe {
        let found = next!(hsa_queue_cas_write_index_relaxed_fn, FUNCTION)(handle, expected, new);
        if found == expected {
            note_author(handle, expected, new.saturating_sub(expected));
        }
        found
    }
}
