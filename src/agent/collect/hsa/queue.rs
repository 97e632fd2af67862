//! An intercepted queue, and what is done with each packet. A dispatch that has a signal to itself goes to the GPU
//! unchanged.

use super::{
    counters::{Counters, Submission},
    dispatches::{Author, Dispatches},
    executables::Executables,
    operation::{GpuOperation, journal_untimed},
    packets::{self, COUNTED_PACKETS, CountingSignals, Packet, PacketChanges, PacketKind},
    signals::Signals,
    throttle::{Ring, Throttle},
};
use crate::{
    agent::core::{constructs, gate::Gate, thread::Thread},
    sys::{control::Layers, os},
};
use std::{
    cell::UnsafeCell,
    sync::atomic::{
        AtomicU32, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

/// Who reserved one place of the ring. The handler may run on whichever thread rings the doorbell next.
#[derive(Default)]
struct AuthorCell {
    /// The packet's index plus one.
    position: AtomicU64,
    range: AtomicU64,
    site: AtomicU32,
    tid: AtomicU32,
}

pub struct Queue {
    pub dispatches: Dispatches,
    gate: &'static Gate,
    /// One for each place in the ring.
    authors: Box<[AuthorCell]>,
    /// Only the handler of packets uses this, under the runtime's lock of the queue.
    throttle: UnsafeCell<Throttle>,
}

impl Queue {
    /// The ring's size is a power of two.
    pub fn new(dispatches: Dispatches, gate: &'static Gate, ring: Ring) -> Self {
        Self {
            dispatches,
            gate,
            authors: (0..ring.size).map(|_| AuthorCell::default()).collect(),
            throttle: UnsafeCell::new(Throttle::new(ring)),
        }
    }

    #[inline]
    fn author_cell(&self, index: u64) -> &AuthorCell {
        &self.authors[index as usize & (self.authors.len() - 1)]
    }

    /// The thread has reserved `count` places from `first_index` on.
    #[inline]
    pub fn note_author(&self, thread: &Thread, first_index: u64, count: u64) {
        let count = count.min(self.authors.len() as u64);
        for index in first_index..first_index.saturating_add(count) {
            let cell = self.author_cell(index);
            cell.range.store(thread.attribution.range, Relaxed);
            cell.site.store(thread.attribution.site, Relaxed);
            cell.tid.store(thread.tid, Relaxed);
            cell.position.store(index + 1, Release);
        }
    }

    #[inline]
    fn noted_author(&self, index: u64) -> Option<Author> {
        let cell = self.author_cell(index);
        (cell.position.load(Acquire) == index + 1).then(|| Author {
            tid: cell.tid.load(Relaxed),
            range: cell.range.load(Relaxed),
            site: cell.site.load(Relaxed),
        })
    }

    /// Whether a packet needs nothing more of the agent, as nearly all do while recording is off.
    ///
    /// # Safety
    /// The caller is the queue's handler of packets.
    #[inline]
    pub unsafe fn lets_pass(&self, signals: &Signals, packet: &Packet) -> bool {
        // SAFETY: the runtime runs the handler on one thread at a time.
        let throttle = unsafe { &mut *self.throttle.get() };
        !self.gate.is_open()
            && signals.busy_slot(packet.completion_signal).is_none()
            && throttle.count_unwatched()
    }

    /// Journals a packet and watches its signal. This waits while the ring is nearly full.
    ///
    /// # Safety
    /// The caller is the queue's handler of packets, and the program has submitted this packet.
    #[inline(never)]
    pub unsafe fn follow_packet(
        &self,
        signals: &'static Signals,
        executables: &Executables,
        thread: &mut Thread,
        index: u64,
        packet: &Packet,
    ) -> PacketChanges {
        // SAFETY: the runtime runs the handler on one thread at a time.
        let throttle = unsafe { &mut *self.throttle.get() };
        throttle.wait_for_room(thread);
        let signal = Some(packet.completion_signal).filter(|signal| signal.handle != 0);
        let mut changes = PacketChanges::default();
        let unjournalled = self.dispatches.unjournalled();

        match PacketKind::of(packet) {
            PacketKind::Dispatch | PacketKind::ExtendedDispatch
                if thread.session.is_recording(Layers::KERNELS) =>
            {
                let slot = signal.map(|signal| signals.slot(signal));
                // SAFETY: a packet's signal exists, and its destruction is hooked.
                let mut reservation = slot.and_then(|slot| unsafe { slot.reserve(thread) });
                if reservation.is_none() && (signal.is_none() || throttle.has_room_for(2)) {
                    reservation = signals.lend(slot);
                    changes.lent_signal = reservation.as_ref().map(|lent| lent.signal());
                }
                let operation = self.journal_dispatch(executables, thread, index, packet, false);
                if reservation.is_none() {
                    journal_untimed(thread, operation.id);
                }
                throttle
                    .count(reservation.and_then(|reservation| reservation.arm(thread, operation)));
                if changes.adds_carrier(packet) {
                    throttle.count(None);
                }
            }
            PacketKind::Opaque => throttle.count(None),
            // Barriers, and kernels that are not recorded, stamp their signals too.
            _ => {
                let is_watching = self.gate.is_open() || throttle.wants_witness();
                let slot = signal.and_then(|signal| signals.slot_to_guard(signal, is_watching));
                // SAFETY: a packet's signal exists, and its destruction is hooked.
                let mut reservation = slot.and_then(|slot| unsafe { slot.reserve(thread) });
                if signal.is_none() && throttle.wants_witness() {
                    reservation = signals.lend(None);
                    changes.lent_signal = reservation.as_ref().map(|lent| lent.signal());
                }
                throttle.count(
                    reservation.and_then(|reservation| reservation.arm(thread, unjournalled)),
                );
            }
        }

        if throttle.needs_witness()
            && let Some(lent) = signals.lend(None)
        {
            changes.witness = Some(lent.signal());
            throttle.count(lent.arm(thread, unjournalled));
        }
        changes
    }

    /// [`Self::follow_packet`] where kernels are counted. A kernel waits here for its turn on the GPU. Returns the
    /// packets that go to the GPU.
    ///
    /// # Safety
    /// The caller is the queue's handler of packets, and the program has submitted this packet.
    pub unsafe fn follow_and_count(
        &self,
        counters: &Counters,
        signals: &'static Signals,
        executables: &Executables,
        thread: &mut Thread,
        index: u64,
        packet: &Packet,
    ) -> Vec<Packet> {
        // SAFETY: the runtime runs the handler on one thread at a time. No reference lives across `follow_packet`.
        let throttle = || unsafe { &mut *self.throttle.get() };
        let is_dispatch = matches!(
            PacketKind::of(packet),
            PacketKind::Dispatch | PacketKind::ExtendedDispatch
        );
        let is_recorded = is_dispatch && thread.session.is_recording(Layers::KERNELS);
        // The ring may be waiting for another queue, which must not be held meanwhile.
        throttle().wait_for_room(thread);
        let mut turn = is_recorded
            .then(|| {
                counters.wait_for_turn(
                    thread,
                    self.dispatches.device,
                    self.dispatches.queue_id,
                    packet,
                )
            })
            .flatten();

        if let Some(turn) = &mut turn
            && let Some((enable, counting)) = turn.counting_packets(thread)
            && throttle().has_room_for(COUNTED_PACKETS as u64)
            && let Some(values) = signals.lend(None)
        {
            let own_slot = Some(packet.completion_signal)
                .filter(|signal| signal.handle != 0)
                .map(|signal| signals.slot(signal));
            // SAFETY: a packet's signal exists, and its destruction is hooked.
            if let Some(unneeded) = own_slot.and_then(|slot| unsafe { slot.reserve(thread) }) {
                unneeded.cancel();
            }
            if let Some(kernel) = signals.lend(own_slot) {
                let lent = CountingSignals {
                    kernel: kernel.signal(),
                    values: values.signal(),
                };
                let operation = self.journal_dispatch(executables, thread, index, packet, true);
                kernel.arm(thread, operation);
                let values_ticket = values.arm(thread, self.dispatches.unjournalled());
                // The packet that tells of the values is the last but one.
                (2..COUNTED_PACKETS).for_each(|_| throttle().count(None));
                throttle().count(values_ticket.clone());
                throttle().count(None);
                turn.counts(
                    thread,
                    Submission {
                        id: operation.id,
                        values_ticket,
                    },
                );
                return packets::counted(packet, enable, counting, lent).into();
            }
            values.cancel();
        }

        let written_before = throttle().written();
        // SAFETY: the caller's promises are the same.
        let changes = unsafe { self.follow_packet(signals, executables, thread, index, packet) };
        if let Some(turn) = &mut turn {
            turn.runs_uncounted(throttle().witness_after(written_before));
        }
        let mut packets = Vec::new();
        changes.apply(packet, |changed| packets.extend(changed));
        packets
    }

    #[inline(always)]
    fn author_of_dispatch(
        &self,
        executables: &Executables,
        thread: &mut Thread,
        index: u64,
        kernel: u64,
    ) -> Author {
        let noted = self.noted_author(index);
        if let Some(other_thread) = noted.filter(|author| author.tid != thread.tid) {
            return other_thread;
        }
        let current_range = thread.attribution.range;
        constructs::before_gpu_work(thread, |_| !executables.is_constructor(kernel));
        // The thread may have reserved the place in an earlier range, while its packet waited for another thread's.
        noted
            .filter(|author| author.range != current_range)
            .unwrap_or_else(|| Author::now(thread))
    }

    #[inline(always)]
    fn journal_dispatch(
        &self,
        executables: &Executables,
        thread: &mut Thread,
        index: u64,
        packet: &Packet,
        is_counted: bool,
    ) -> GpuOperation {
        let author = self.author_of_dispatch(executables, thread, index, packet.kernel_object);
        self.dispatches
            .journal(executables, thread, author, packet, os::now(), is_counted)
    }
}
