//! An intercepted queue, and what is done with each packet. A dispatch that has a signal to itself goes to the GPU
//! unchanged.

use super::{
    devices::Device,
    executables::Executables,
    operation::{GpuOperation, journal_untimed},
    signals::Signals,
    throttle::{Ring, Throttle},
};
use crate::{
    agent::core::{call_sites, constructs, gate::Gate, thread::Thread},
    journal::record::{self, SITE_STARTUP},
    sys::{
        bindings::{
            HSA_AMD_PACKET_TYPE_BARRIER_VALUE, HSA_PACKET_HEADER_BARRIER,
            HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE, HSA_PACKET_TYPE_BARRIER_AND,
            HSA_PACKET_TYPE_KERNEL_DISPATCH, HSA_PACKET_TYPE_VENDOR_SPECIFIC,
            hsa_kernel_dispatch_packet_t, hsa_signal_t,
        },
        control::Layers,
        late_abi::{self, EXTENDED_DISPATCH_FORMAT},
        os,
    },
};
use std::{
    cell::UnsafeCell,
    sync::atomic::{
        AtomicU32, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

/// Every kind of packet has its header and its completion signal where a dispatch has them.
pub type Packet = hsa_kernel_dispatch_packet_t;

/// A vendor's packet with this format runs a command buffer, and has a completion signal in the usual place.
const COMMAND_BUFFER_FORMAT: u32 = 1;

#[derive(PartialEq)]
enum PacketKind {
    Dispatch,
    /// A dispatch that counts clusters of workgroups.
    ExtendedDispatch,
    /// A barrier or a command buffer.
    OtherWithSignal,
    /// A vendor's packet whose layout is not known.
    Opaque,
}

impl PacketKind {
    #[inline]
    fn of(packet: &Packet) -> Self {
        match u32::from(packet.header & 0xff) {
            HSA_PACKET_TYPE_KERNEL_DISPATCH => Self::Dispatch,
            HSA_PACKET_TYPE_VENDOR_SPECIFIC => match u32::from(packet.setup & 0xff) {
                EXTENDED_DISPATCH_FORMAT => Self::ExtendedDispatch,
                COMMAND_BUFFER_FORMAT | HSA_AMD_PACKET_TYPE_BARRIER_VALUE => Self::OtherWithSignal,
                _ => Self::Opaque,
            },
            _ => Self::OtherWithSignal,
        }
    }
}

/// How what goes to the GPU differs from the program's packet.
#[derive(Default)]
pub struct PacketChanges {
    /// This takes the place of the packet's own signal, which a barrier then carries.
    lent_signal: Option<hsa_signal_t>,
    /// The signal of a last barrier, which tells how far the GPU has come.
    witness: Option<hsa_signal_t>,
}

fn barrier(header_flags: u16, completion_signal: hsa_signal_t) -> Packet {
    Packet {
        header: HSA_PACKET_TYPE_BARRIER_AND as u16 | header_flags,
        completion_signal,
        ..Packet::default()
    }
}

impl PacketChanges {
    fn adds_carrier(&self, packet: &Packet) -> bool {
        self.lent_signal.is_some() && packet.completion_signal.handle != 0
    }

    #[inline]
    pub fn apply(&self, packet: &Packet, write: impl FnOnce(&[Packet])) {
        if self.lent_signal.is_none() && self.witness.is_none() {
            return write(std::slice::from_ref(packet));
        }
        let mut packets = [*packet; 3];
        let mut count = 1;
        packets[0].completion_signal = self.lent_signal.unwrap_or(packet.completion_signal);
        if self.adds_carrier(packet) {
            let release_scope = packet.header & 3 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
            packets[count] = barrier(
                1 << HSA_PACKET_HEADER_BARRIER | release_scope,
                packet.completion_signal,
            );
            count += 1;
        }
        if let Some(witness) = self.witness {
            packets[count] = barrier(0, witness);
            count += 1;
        }
        write(&packets[..count]);
    }
}

/// The thread that a packet is from, and what that thread was in.
#[derive(Clone, Copy)]
struct Author {
    tid: u32,
    range: u64,
    site: u32,
}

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
    pub id: u32,
    pub device: &'static Device,
    gate: &'static Gate,
    /// One for each place in the ring.
    authors: Box<[AuthorCell]>,
    /// Only the handler of packets uses this, under the runtime's lock of the queue.
    throttle: UnsafeCell<Throttle>,
}

impl Queue {
    /// The ring's size is a power of two.
    pub fn new(id: u32, device: &'static Device, gate: &'static Gate, ring: Ring) -> Self {
        Self {
            id,
            device,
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
        let unjournalled = GpuOperation {
            id: 0,
            is_copy: false,
            device: self.device,
            submitted: 0,
        };

        match PacketKind::of(packet) {
            PacketKind::Dispatch | PacketKind::ExtendedDispatch
                if thread.session.is_recording(Layers::KERNELS) =>
            {
                let slot = signal.map(|signal| signals.slot(signal));
                // SAFETY: a packet's signal exists, and its destruction is hooked.
                let mut reservation = slot.and_then(|slot| unsafe { slot.reserve(thread) });
                if reservation.is_none() && (signal.is_none() || throttle.has_room_for_two()) {
                    reservation = signals.lend(slot);
                    changes.lent_signal = reservation.as_ref().map(|lent| lent.signal());
                }
                let operation = self.journal_dispatch(executables, thread, index, packet);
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

    #[inline]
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
            .unwrap_or_else(|| Author {
                tid: thread.tid,
                range: thread.issuing_range(),
                site: call_sites::of_gpu_work(thread),
            })
    }

    #[inline]
    fn journal_dispatch(
        &self,
        executables: &Executables,
        thread: &mut Thread,
        index: u64,
        packet: &Packet,
    ) -> GpuOperation {
        let session = thread.session;
        let object = packet.kernel_object;
        let author = self.author_of_dispatch(executables, thread, index, object);
        let id = thread.new_id();
        let time = os::now();
        if author.site != 0 && author.site != SITE_STARTUP {
            session
                .sites
                .note_launch(&session.journal, author.site, object, time);
        }
        let grid = if PacketKind::of(packet) == PacketKind::ExtendedDispatch {
            late_abi::extended_grid(packet)
        } else {
            [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z]
        };
        thread.write(&record::Dispatch {
            time,
            id,
            parent: author.range,
            object,
            site: author.site,
            tid: author.tid,
            queue: self.id,
            lds_bytes: packet.group_segment_size,
            scratch_bytes: packet.private_segment_size,
            grid,
            workgroup: [
                packet.workgroup_size_x,
                packet.workgroup_size_y,
                packet.workgroup_size_z,
            ],
            unused: 0,
        });
        GpuOperation {
            id,
            is_copy: false,
            device: self.device,
            submitted: time,
        }
    }
}
