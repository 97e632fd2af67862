//! Intercepts queues. A dispatch that has a signal to itself goes to the GPU unchanged.

use super::{
    Runtime,
    devices::Device,
    runtime,
    slot::{Operation, Times, journal_done},
    table::{Tables, hooks, next},
    throttle::Throttle,
    with_runtime,
};
use crate::{
    agent::{
        address_map::AddressMap,
        construct,
        gate::{self, Gate},
        thread::Thread,
    },
    journal::record::{self, SITE_STARTUP, fact},
    sys::{
        bindings::*,
        control::Layers,
        late_abi::{self, EXTENDED_DISPATCH_FORMAT},
        os,
    },
};
use std::{
    cell::UnsafeCell,
    ffi::c_void,
    sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::*},
};

type Packet = hsa_kernel_dispatch_packet_t;

/// A vendor's packet with this format runs a command buffer, and has a completion signal in the usual place.
const COMMAND_BUFFER_FORMAT: u32 = 1;

#[derive(Default)]
pub struct Queues(AddressMap<AtomicPtr<Queue>>);

/// Who reserved a packet's place. The handler may run on whichever thread rings the doorbell next.
#[derive(Default)]
struct Author {
    /// The packet's index plus one.
    position: AtomicU64,
    range: AtomicU64,
    site: AtomicU32,
    tid: AtomicU32,
}

struct Queue {
    id: u32,
    device: &'static Device,
    gate: &'static Gate,
    /// One for each place in the ring.
    authors: Box<[Author]>,
    /// Only the handler uses this, under the runtime's lock of the queue.
    throttle: UnsafeCell<Throttle>,
}

/// How what goes to the GPU differs from the program's packet.
#[derive(Default)]
struct Changes {
    /// It takes the place of the packet's signal, which a barrier then carries.
    lent: Option<hsa_signal_t>,
    /// The signal of a last barrier, which tells how far the GPU has come.
    witness: Option<hsa_signal_t>,
}

impl Changes {
    fn apply(&self, packet: &Packet, write: impl FnOnce(&[Packet])) {
        let (mut packets, mut count) = ([*packet; 3], 1);
        packets[0].completion_signal = self.lent.unwrap_or(packet.completion_signal);
        let mut push_barrier = |flags: u16, completion_signal| {
            let header = HSA_PACKET_TYPE_BARRIER_AND as u16 | flags;
            packets[count] = Packet {
                header,
                completion_signal,
                ..Packet::default()
            };
            count += 1;
        };
        if self.has_carrier(packet) {
            let release_scope = packet.header & 3 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
            push_barrier(
                1 << HSA_PACKET_HEADER_BARRIER | release_scope,
                packet.completion_signal,
            );
        }
        self.witness
            .into_iter()
            .for_each(|signal| push_barrier(0, signal));
        write(&packets[..count]);
    }

    fn has_carrier(&self, packet: &Packet) -> bool {
        self.lent.is_some() && packet.completion_signal.handle != 0
    }
}

impl Queue {
    fn author(&self, index: u64) -> &Author {
        &self.authors[index as usize & (self.authors.len() - 1)]
    }

    /// Whether a packet needs nothing of the agent, as nearly all do while recording is off.
    #[inline]
    fn lets_pass(&self, packet: &Packet) -> bool {
        let is_guarded = |runtime: &Runtime| {
            runtime
                .signals
                .slot_to_guard(packet.completion_signal, false)
                .is_some()
        };
        // SAFETY: see the field.
        !self.gate.is_open()
            && !runtime().is_some_and(is_guarded)
            && unsafe { &mut *self.throttle.get() }.lets_pass()
    }

    #[inline(never)]
    fn translate(
        &self,
        runtime: &'static Runtime,
        thread: &mut Thread,
        index: u64,
        packet: &Packet,
    ) -> Changes {
        // SAFETY: see the field.
        let throttle = unsafe { &mut *self.throttle.get() };
        throttle.wait_for_room(runtime, thread);
        let (signal, mut changes) = (packet.completion_signal, Changes::default());
        let unjournalled = Operation {
            id: 0,
            is_copy: false,
            device: self.device,
            submitted: 0,
        };
        match (
            u32::from(packet.header & 0xff),
            u32::from(packet.setup & 0xff),
        ) {
            (HSA_PACKET_TYPE_KERNEL_DISPATCH, _)
            | (HSA_PACKET_TYPE_VENDOR_SPECIFIC, EXTENDED_DISPATCH_FORMAT)
                if thread.session.gate.admits(Layers::KERNELS) =>
            {
                let slot = (signal.handle != 0).then(|| runtime.signals.slot(signal));
                let reservation =
                    slot.and_then(|slot| slot.reserve(runtime, thread))
                        .or_else(|| {
                            runtime
                                .signals
                                .lend(slot)
                                .inspect(|lent| changes.lent = Some(lent.signal()))
                        });
                let operation = self.journal_dispatch(runtime, thread, index, packet);
                if reservation.is_none() {
                    journal_done(thread, operation.id, Times::Untimed, 0);
                }
                throttle
                    .count(reservation.and_then(|reservation| reservation.arm(thread, operation)));
                if changes.has_carrier(packet) {
                    throttle.count(None);
                }
            }
            (HSA_PACKET_TYPE_VENDOR_SPECIFIC, format)
                if ![
                    COMMAND_BUFFER_FORMAT,
                    HSA_AMD_PACKET_TYPE_BARRIER_VALUE,
                    EXTENDED_DISPATCH_FORMAT,
                ]
                .contains(&format) =>
            {
                throttle.count(None);
            }
            // Barriers, and kernels that are not recorded, stamp their signals too.
            _ => {
                let is_watched = thread.session.gate.is_open() || throttle.wants_witness();
                let slot = (signal.handle != 0)
                    .then(|| runtime.signals.slot_to_guard(signal, is_watched))
                    .flatten();
                throttle.count(
                    slot.and_then(|slot| slot.reserve(runtime, thread)?.arm(thread, unjournalled)),
                );
            }
        }
        if let Some(lent) = throttle
            .needs_witness()
            .then(|| runtime.signals.lend(None))
            .flatten()
        {
            changes.witness = Some(lent.signal());
            throttle.count(lent.arm(thread, unjournalled));
        }
        changes
    }

    #[inline]
    fn journal_dispatch(
        &self,
        runtime: &Runtime,
        thread: &mut Thread,
        index: u64,
        packet: &Packet,
    ) -> Operation {
        let (author, object) = (self.author(index), packet.kernel_object);
        let is_noted = author.position.load(Acquire) == index + 1;
        let (parent, site, tid) = if is_noted && author.tid.load(Relaxed) != thread.tid {
            (
                author.range.load(Relaxed),
                author.site.load(Relaxed),
                author.tid.load(Relaxed),
            )
        } else {
            let before = thread.context.range;
            construct::before_gpu_work(thread, |_| !runtime.executables.is_constructor(object));
            // The thread may have reserved the place in an earlier range, while its packet waited for another's.
            if is_noted && author.range.load(Relaxed) != before {
                (
                    author.range.load(Relaxed),
                    author.site.load(Relaxed),
                    thread.tid,
                )
            } else {
                (thread.issuer(), thread.issuing_site(), thread.tid)
            }
        };
        let (id, time) = (thread.new_id(), os::now());
        if site != 0 && site != SITE_STARTUP {
            thread
                .session
                .sites
                .launched(&thread.session.journal, site, object, time);
        }
        thread.write(&record::Dispatch {
            time,
            id,
            parent,
            object,
            site,
            tid,
            queue: self.id,
            lds_bytes: packet.group_segment_size,
            scratch_bytes: packet.private_segment_size,
            grid: grid(packet),
            workgroup: [
                packet.workgroup_size_x,
                packet.workgroup_size_y,
                packet.workgroup_size_z,
            ],
            unused: 0,
        });
        Operation {
            id,
            is_copy: false,
            device: self.device,
            submitted: time,
        }
    }
}

#[inline]
fn grid(packet: &Packet) -> [u32; 3] {
    if u32::from(packet.header & 0xff) == HSA_PACKET_TYPE_VENDOR_SPECIFIC {
        late_abi::extended_grid(packet)
    } else {
        [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z]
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
    for offset in 0..count {
        // SAFETY: the runtime passes `count` packets, its writer, and the queue that `create` registered.
        unsafe {
            let (packet, queue) = (
                &*packets.cast::<Packet>().add(offset as usize),
                &*queue.cast::<Queue>(),
            );
            let write = |packets: &[Packet]| {
                write.unwrap_unchecked()(packets.as_ptr().cast(), packets.len() as u64)
            };
            let translate = |runtime, thread: &mut Thread| {
                queue.translate(runtime, thread, first_index + offset, packet)
            };
            match if queue.lets_pass(packet) {
                None
            } else {
                with_runtime(translate)
            } {
                None
                | Some(Changes {
                    lent: None,
                    witness: None,
                }) => write(std::slice::from_ref(packet)),
                Some(changes) => changes.apply(packet, write),
            }
        }
    }
}

pub fn hook(tables: &Tables) {
    hooks!(tables,
        destroy => hsa_queue_destroy,
        set_profiling => hsa_amd_profiling_set_profiler_enabled,
    );
    hooks!(tables, add_write_index::<_> =>
        hsa_queue_add_write_index_relaxed, hsa_queue_add_write_index_scacquire,
        hsa_queue_add_write_index_screlease, hsa_queue_add_write_index_scacq_screl,
    );
    hooks!(tables, swap_write_index::<_> =>
        hsa_queue_cas_write_index_relaxed, hsa_queue_cas_write_index_scacquire,
        hsa_queue_cas_write_index_screlease, hsa_queue_cas_write_index_scacq_screl,
    );
}

/// The queue must not be destroyed while the result is in use.
#[inline]
fn find<'a>(handle: *const c_void) -> Option<&'a Queue> {
    // SAFETY: the pointer is null from the queue's destruction on.
    unsafe {
        runtime()?
            .queues
            .0
            .get(handle as u64)?
            .load(Acquire)
            .as_ref()
    }
}

/// # Safety
/// `handle` is an intercept queue with `ring` places, that no other thread knows yet.
pub unsafe fn register(
    runtime: &Runtime,
    thread: &Thread,
    handle: *mut c_void,
    device: &'static Device,
    throttle: Throttle,
    ring: u32,
) {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let id = COUNT.fetch_add(1, Relaxed) + 1;
    thread.session.journal.define(&record::Queue {
        id,
        node: device.node,
    });
    let authors = (0..ring).map(|_| Author::default()).collect();
    let queue = Box::into_raw(Box::new(Queue {
        id,
        device,
        gate: &thread.session.gate,
        authors,
        throttle: UnsafeCell::new(throttle),
    }));
    runtime
        .queues
        .0
        .get_or_insert(handle as u64, AtomicPtr::default)
        .store(queue, Release);
    // SAFETY: `handle` is an intercepted queue, and `queue` lives until that is destroyed.
    unsafe {
        next!(hsa_amd_profiling_set_profiler_enabled_fn)(handle, 1);
        next!(hsa_amd_queue_intercept_register_fn)(handle, Some(handle_packets), queue.cast());
    }
}

unsafe extern "C" fn destroy(handle: *mut c_void) -> hsa_status_t {
    let entry = runtime().and_then(|runtime| runtime.queues.0.get(handle as u64));
    let queue = entry.map_or(std::ptr::null_mut(), |entry| entry.load(Acquire));
    // SAFETY: the program's own call, after which the handler is never called again.
    unsafe {
        let status = next!(hsa_queue_destroy_fn)(handle);
        if let Some(entry) = entry.filter(|_| status == HSA_STATUS_SUCCESS && !queue.is_null()) {
            // A new queue may have the address already.
            _ = entry.compare_exchange(queue, std::ptr::null_mut(), AcqRel, Relaxed);
            drop(Box::from_raw(queue));
        }
        status
    }
}

/// A live queue's id and node.
pub fn identify(handle: *const c_void) -> Option<(u32, u32)> {
    find(handle).map(|queue| (queue.id, queue.device.node))
}

/// Profiling stays on, whatever the program asks.
unsafe extern "C" fn set_profiling(handle: *mut c_void, on: i32) -> hsa_status_t {
    // SAFETY: the program's own call.
    unsafe {
        next!(hsa_amd_profiling_set_profiler_enabled_fn)(
            handle,
            if find(handle).is_some() { 1 } else { on },
        )
    }
}

/// The program is writing packets to a queue that is not intercepted.
///
/// # Safety
/// `handle` is a live queue.
#[cold]
unsafe fn note_unseen_packets(handle: *const c_void) {
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    // SAFETY: promised by the caller.
    let takes_kernels = unsafe { (*handle.cast::<hsa_queue_t>()).features }
        & HSA_QUEUE_FEATURE_KERNEL_DISPATCH
        != 0;
    if !takes_kernels || IS_NOTED.load(Relaxed) {
        return;
    }
    IS_NOTED.store(true, Relaxed);
    with_runtime(|_, thread| {
        let session = thread.session;
        if session.gate.traces(Layers::KERNELS) && session.gate.plan.devices.is_empty() {
            session.define_fact(fact::UNSEEN_PACKETS, "");
            session.note_missing_work(
                "The program used a GPU queue that was not traced, so its kernels are missing.",
            );
        }
    });
}

/// # Safety
/// `handle` is a live queue.
#[inline]
unsafe fn note_author(handle: *const c_void, first: u64, count: u64) {
    if gate::is_dormant() {
        return;
    }
    let Some(queue) = find(handle) else {
        // SAFETY: promised by the caller.
        return unsafe { note_unseen_packets(handle) };
    };
    with_runtime(|_, thread| {
        for index in first..first.saturating_add(count.min(queue.authors.len() as u64)) {
            let author = queue.author(index);
            author.range.store(thread.context.range, Relaxed);
            author.site.store(thread.context.site, Relaxed);
            author.tid.store(thread.tid, Relaxed);
            author.position.store(index + 1, Release);
        }
    });
}

unsafe extern "C" fn add_write_index<const FUNCTION: usize>(
    handle: *const c_void,
    count: u64,
) -> u64 {
    // SAFETY: the program's own call.
    let first = unsafe { next!(hsa_queue_add_write_index_relaxed_fn, FUNCTION)(handle, count) };
    // SAFETY: the runtime has just used the queue.
    unsafe { note_author(handle, first, count) };
    first
}

unsafe extern "C" fn swap_write_index<const FUNCTION: usize>(
    handle: *const c_void,
    expected: u64,
    next: u64,
) -> u64 {
    // SAFETY: the program's own call.
    let found =
        unsafe { next!(hsa_queue_cas_write_index_relaxed_fn, FUNCTION)(handle, expected, next) };
    if found == expected {
        // SAFETY: the runtime has just used the queue.
        unsafe { note_author(handle, expected, next.saturating_sub(expected)) };
    }
    found
}
