//! Follows the packets of queues that are not intercepted: a thread reserves places, fills them, and rings the doorbell.

use crate::{
    agent::{
        collect::hsa::{
            dispatches::{Author, Dispatches},
            live_queues::LiveQueues,
            operation::journal_untimed,
            packets::{Packet, PacketKind},
            ring::{LiveRing, Place},
            runtime::{HsaRuntime, with_runtime},
            slot,
        },
        core::{constructs, session::Session, thread::Thread},
        interpose::hsa_tables::{ApiTables, hooks, next},
    },
    sys::{
        bindings::{hsa_queue_t, hsa_signal_t, hsa_status_t},
        control::Layers,
        os,
    },
};
use std::{ffi::c_void, ops::Range};

/// How many reservations a thread may make without ringing for them.
const MOST_RESERVATIONS: usize = 256;

pub fn install(tables: &ApiTables) {
    hooks!(tables,
        destroy => hsa_queue_destroy_fn,
        set_profiling => hsa_amd_profiling_set_profiler_enabled_fn,
    );
    hooks!(tables, store::<_> => all signal_stores);
    hooks!(tables, add_write_index::<_> => all write_index_additions);
    hooks!(tables, swap_write_index::<_> => all write_index_swaps);
    hooks!(tables, store_write_index::<_> as hsa_queue_store_write_index_relaxed_fn =>
        hsa_queue_store_write_index_relaxed, hsa_queue_store_write_index_screlease,
    );
}

/// Places that a thread has reserved, and whose packets the agent has not seen yet.
struct Reservation {
    ring: LiveRing,
    indices: Range<u64>,
    time: u64,
}

/// Only a packet's own thread looks at it. Until that has rung, the packet's signal and arguments are sure to exist.
#[derive(Default)]
struct Reservations(Vec<Reservation>);

#[inline]
fn is_asleep() -> bool {
    HsaRuntime::current_live_queues().is_none_or(LiveQueues::is_asleep)
}

fn note_unseen_packets(session: &Session) {
    if session.is_recording(Layers::KERNELS) {
        session.note_missing_work(
            "Some packets were not seen before the GPU took them, so their kernels are missing.",
        );
    }
}

/// # Safety
/// `queue` exists.
unsafe fn ring_of(queue: *const c_void) -> Option<LiveRing> {
    // SAFETY: the caller promises that the queue exists, and so does its doorbell.
    unsafe { LiveRing::of_doorbell((*queue.cast::<hsa_queue_t>()).doorbell_signal) }
}

/// `time` is before the GPU could know of the places.
fn note_reservation(ring: Option<LiveRing>, indices: Range<u64>, time: u64) {
    let Some(ring) = ring else { return };
    with_runtime(|runtime, thread| {
        let session = thread.session;
        if let Some(queues) = &runtime.live_queues {
            queues.note_reservation(ring, indices.end);
        }
        let Reservations(reservations) = thread.states.get();
        if reservations.len() == MOST_RESERVATIONS {
            reservations.remove(0);
            note_unseen_packets(session);
        }
        let indices = indices.start..indices.end.min(indices.start.saturating_add(ring.size()));
        reservations.push(Reservation {
            ring,
            indices,
            time,
        });
    });
}

unsafe extern "C" fn add_write_index<const FUNCTION: usize>(
    queue: *const c_void,
    count: u64,
) -> u64 {
    // SAFETY: this is the program's own call, so its queue exists.
    unsafe {
        let add = next!(hsa_queue_add_write_index_relaxed_fn, FUNCTION);
        if is_asleep() {
            return add(queue, count);
        }
        let time = os::now();
        let first = add(queue, count);
        note_reservation(ring_of(queue), first..first.saturating_add(count), time);
        first
    }
}

unsafe extern "C" fn swap_write_index<const FUNCTION: usize>(
    queue: *const c_void,
    expected: u64,
    new: u64,
) -> u64 {
    // SAFETY: this is the program's own call, so its queue exists.
    unsafe {
        let swap = next!(hsa_queue_cas_write_index_relaxed_fn, FUNCTION);
        if is_asleep() {
            return swap(queue, expected, new);
        }
        let time = os::now();
        let found = swap(queue, expected, new);
        if found == expected {
            note_reservation(ring_of(queue), expected..new, time);
        }
        found
    }
}

unsafe extern "C" fn store_write_index<const FUNCTION: usize>(queue: *const c_void, new: u64) {
    // SAFETY: this is the program's own call, so its queue exists.
    unsafe {
        if !is_asleep() {
            let ring = ring_of(queue);
            let first = ring.map_or(new, LiveRing::write_index);
            note_reservation(ring, first..new, os::now());
        }
        next!(hsa_queue_store_write_index_relaxed_fn, FUNCTION)(queue, new)
    }
}

unsafe extern "C" fn store<const FUNCTION: usize>(signal: hsa_signal_t, value: i64) {
    /// # Safety
    /// The signal exists, and so does a doorbell's queue.
    #[inline(never)]
    unsafe fn before_store(signal: hsa_signal_t, value: i64) {
        // SAFETY: the caller promises that the signal exists.
        with_runtime(|runtime, thread| unsafe {
            match LiveRing::of_doorbell(signal) {
                Some(ring) => follow_reserved(runtime, thread, ring, value as u64),
                None => runtime.signals.slot(signal).before_reset(thread, value),
            }
        });
    }

    // SAFETY: this is the program's own call, so its signal exists, and so does a doorbell's queue.
    unsafe {
        if !is_asleep() {
            before_store(signal, value);
        }
        next!(hsa_signal_store_relaxed_fn, FUNCTION)(signal, value)
    }
}

unsafe extern "C" fn destroy(queue: *mut c_void) -> hsa_status_t {
    if let Some(queues) = HsaRuntime::current_live_queues() {
        queues.before_destruction(queue);
    }
    // SAFETY: this is the program's own call.
    unsafe { next!(hsa_queue_destroy_fn)(queue) }
}

unsafe extern "C" fn set_profiling(queue: *mut c_void, is_on: i32) -> hsa_status_t {
    let stays_on = HsaRuntime::current_live_queues()
        .is_some_and(|queues| queues.defers_profiling(queue, is_on != 0));
    // SAFETY: this is the program's own call.
    unsafe {
        next!(hsa_amd_profiling_set_profiler_enabled_fn)(queue, if stays_on { 1 } else { is_on })
    }
}

struct SeenPacket {
    ring: LiveRing,
    index: u64,
    packet: Packet,
    /// A time before which the GPU cannot have started it.
    submitted: u64,
    is_taken: bool,
}

/// # Safety
/// The thread is about to ring the queue's doorbell, for the packet with the index `rung`.
unsafe fn follow_reserved(
    runtime: &'static HsaRuntime,
    thread: &mut Thread,
    ring: LiveRing,
    rung: u64,
) {
    let Some(queues) = &runtime.live_queues else {
        return;
    };
    if queues.has_missed_reservation(ring, rung) {
        note_unseen_packets(thread.session);
    }
    let mut reservations = std::mem::take(&mut thread.states.get::<Reservations>().0);
    // The doorbell of an older reservation may have been rung unseen, and its packet's signal may be gone.
    reservations.retain(|reservation| queues.was_awake_at(reservation.time));
    for Reservation { indices, time, .. } in reservations
        .iter_mut()
        .filter(|reservation| reservation.ring == ring)
    {
        // An index beyond the ring's is of an earlier queue at the same address.
        indices.end = indices.end.min(ring.write_index());
        let is_rung_for = indices.contains(&rung);
        for index in indices.clone() {
            let now = os::now();
            let seen = |packet, submitted, is_taken| SeenPacket {
                ring,
                index,
                packet,
                submitted,
                is_taken,
            };
            // SAFETY: the thread has submitted each packet that is in its place.
            unsafe {
                match ring.place(index, is_rung_for && index <= rung) {
                    Place::Unwritten => break,
                    Place::Waiting(packet) => follow(runtime, thread, seen(packet, now, false)),
                    Place::Taken(packet) => follow(runtime, thread, seen(packet, *time, true)),
                    Place::Overwritten => note_unseen_packets(thread.session),
                }
            }
            indices.start = index + 1;
        }
    }
    reservations.retain(|reservation| !reservation.indices.is_empty());
    thread.states.get::<Reservations>().0 = reservations;
}

/// The journal of the packet's queue, if the packet is a dispatch.
///
/// # Safety
/// The thread has submitted the packet.
unsafe fn dispatches_for(
    runtime: &'static HsaRuntime,
    session: &Session,
    seen: &SeenPacket,
) -> Option<&'static Dispatches> {
    let queues = runtime.live_queues.as_ref()?;
    let may_be_dispatch = match PacketKind::of(&seen.packet) {
        PacketKind::Dispatch | PacketKind::ExtendedDispatch => true,
        // A barrier has zeros there.
        _ => seen.is_taken && seen.packet.workgroup_size_x != 0,
    };
    if !may_be_dispatch || !session.plan.traces(Layers::KERNELS) {
        return None;
    }
    // SAFETY: the thread is launching the packet's kernel, if that has one.
    let gpu = unsafe {
        queues.gpu_of_kernel(
            session,
            &runtime.devices,
            &runtime.executables,
            seen.packet.kernel_object,
        )
    };
    if gpu.is_none() && !seen.is_taken {
        session.note_missing_work("Kernels that are not in any of ROCr's executables are missing.");
    }
    queues.adopt(
        session,
        seen.ring,
        gpu.filter(|gpu| gpu.is_recorded)?,
        &runtime.devices,
        &runtime.owners,
    )
}

/// A signal of the agent's own, for a kernel that has none.
fn lend_signal(
    runtime: &'static HsaRuntime,
    session: &Session,
    seen: &SeenPacket,
) -> Option<slot::Reservation> {
    if seen.is_taken || seen.ring.read_index() > seen.index {
        session.note("The GPU took some kernels that have no signal before their doorbell, so those have no times.");
        return None;
    }
    let lent = runtime.signals.lend(None)?;
    if seen.ring.lend(seen.index, lent.signal()) {
        return Some(lent);
    }
    lent.cancel();
    None
}

/// # Safety
/// The thread has submitted the packet, and has not rung for it yet.
unsafe fn follow(runtime: &'static HsaRuntime, thread: &mut Thread, seen: SeenPacket) {
    let session = thread.session;
    let packet = &seen.packet;
    // SAFETY: the thread has submitted the packet.
    let dispatches =
        unsafe { dispatches_for(runtime, session, &seen) }.filter(|_| session.gate.is_open());
    let signal = Some(packet.completion_signal).filter(|signal| signal.handle != 0);
    let Some(dispatches) = dispatches else {
        // Barriers, and kernels that are not recorded, stamp their signals too.
        let is_known = seen.is_taken || PacketKind::of(packet) != PacketKind::Opaque;
        if let Some(slot) = signal
            .filter(|_| is_known)
            .and_then(|signal| runtime.signals.known_slot(signal))
        {
            slot.before_unwatched_use(thread);
        }
        return;
    };
    let lent = signal
        .is_none()
        .then(|| lend_signal(runtime, session, &seen))
        .flatten();
    constructs::before_gpu_work(thread, |_| {
        !runtime.executables.is_constructor(packet.kernel_object)
    });
    let author = Author::now(thread);
    let operation = dispatches.journal(
        &runtime.executables,
        thread,
        author,
        packet,
        seen.submitted,
        false,
    );
    // SAFETY: a packet's signal exists, and its destruction is hooked.
    let adopt = |signal| unsafe { runtime.signals.slot(signal).adopt(thread, seen.is_taken) };
    match signal.map_or(lent, adopt) {
        Some(reservation) => _ = reservation.arm(thread, operation),
        None => journal_untimed(thread, operation.id),
    }
}
