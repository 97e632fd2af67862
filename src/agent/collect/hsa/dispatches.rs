//! The record of a kernel's packet, however the agent came to see that.

use super::{
    devices::{Device, Devices},
    executables::Executables,
    operation::GpuOperation,
    owners::Owners,
    packets::{self, Packet},
};
use crate::{
    agent::core::{call_sites, session::Session, thread::Thread},
    journal::record::{self, SITE_STARTUP},
};
use std::{
    ptr::NonNull,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

/// The thread that a packet is from, and what that thread was in.
#[derive(Clone, Copy)]
pub struct Author {
    pub tid: u32,
    pub range: u64,
    pub site: u32,
}

impl Author {
    #[inline(always)]
    pub fn now(thread: &mut Thread) -> Self {
        Self {
            tid: thread.tid,
            range: thread.issuing_range(),
            site: call_sites::of_gpu_work(thread),
        }
    }
}

/// Journals the dispatches of one queue.
pub struct Dispatches {
    pub queue_id: u32,
    pub device: &'static Device,
    devices: &'static Devices,
    owners: &'static Owners,
}

#[derive(Default)]
struct QueueCount(AtomicU32);

impl Dispatches {
    /// Gives a queue its id, and journals that.
    pub fn of_new_queue(
        session: &Session,
        device: &'static Device,
        devices: &'static Devices,
        owners: &'static Owners,
    ) -> Self {
        let queue_id = session.states.get::<QueueCount>().0.fetch_add(1, Relaxed) + 1;
        session.journal.define(&record::Queue {
            id: queue_id,
            node: device.node,
        });
        device.has_queue.store(true, Relaxed);
        Self {
            queue_id,
            device,
            devices,
            owners,
        }
    }

    /// The operation of a packet that is only watched.
    #[inline]
    pub fn unjournalled(&self) -> GpuOperation {
        GpuOperation {
            id: 0,
            is_copy: false,
            device: self.device,
            submitted: 0,
        }
    }

    /// # Safety
    /// The packet has been submitted, and is of a kernel with which HIP copies. Each of those has six words of arguments.
    #[inline(never)]
    unsafe fn journal_copy_arguments(
        &self,
        thread: &mut Thread,
        packet: &Packet,
        id: u64,
        time: u64,
    ) {
        let Some(address) = NonNull::new(packet.kernarg_address as *mut u8) else {
            return;
        };
        // SAFETY: HIP has just written the arguments through this address, and keeps them until the kernel has run.
        let arguments = unsafe { address.cast::<[u64; 6]>().read_unaligned() };
        let source_node = self
            .owners
            .owner_of(self.devices, thread, arguments[0])
            .node;
        let destination_node = self
            .owners
            .owner_of(self.devices, thread, arguments[1])
            .node;
        thread.write(&record::CopyingKernel {
            time,
            id,
            arguments,
            source_node,
            destination_node,
        });
    }

    /// `time` is when the packet was submitted.
    #[inline(always)]
    pub fn journal(
        &self,
        executables: &Executables,
        thread: &mut Thread,
        author: Author,
        packet: &Packet,
        time: u64,
        is_counted: bool,
    ) -> GpuOperation {
        let session = thread.session;
        let object = packet.kernel_object;
        let id = thread.new_id();
        if author.site != 0 && author.site != SITE_STARTUP {
            session
                .sites
                .note_launch(&session.journal, author.site, object, time);
        }
        if !thread.attribution.is_offloading() && executables.is_copier(object) {
            // SAFETY: the program has submitted the packet, whose kernel is one of HIP's for copies.
            unsafe { self.journal_copy_arguments(thread, packet, id, time) };
        }
        thread.write(&record::Dispatch {
            time,
            id,
            parent: author.range,
            object,
            site: author.site,
            tid: author.tid,
            queue: self.queue_id,
            lds_bytes: packet.group_segment_size,
            scratch_bytes: packet.private_segment_size,
            grid: packets::grid_of(packet),
            workgroup: packets::workgroup_of(packet),
            is_counted: is_counted.into(),
        });
        GpuOperation {
            id,
            is_copy: false,
            device: self.device,
            submitted: time,
        }
    }
}
