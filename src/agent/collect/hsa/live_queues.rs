//! The queues that are not intercepted, as in a late window, and their kernels. Each is learnt as it is first used.

use super::{
    devices::{Device, Devices},
    dispatches::Dispatches,
    executables::{Executables, LoadedKernel},
    owners::Owners,
    remapping::Remapper,
    ring::LiveRing,
};
use crate::{
    agent::{address_map::AddressMap, core::session::Session, interpose::hsa_tables::next},
    sys::{bindings::hsa_agent_t, os},
};
use rustc_hash::FxHashMap;
use std::{
    ffi::c_void,
    ptr::null_mut,
    sync::{
        Mutex,
        atomic::{
            AtomicPtr, AtomicU64,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

const ASLEEP: u64 = u64::MAX;

/// What is to be undone as a late window ends.
#[derive(Default)]
struct Changes {
    /// By their handles, the queues whose profiling is on only because of the agent, and their GPUs.
    profiled_queues: FxHashMap<u64, &'static Device>,
    are_undone: bool,
}

#[derive(Default)]
pub struct LiveQueues {
    /// By the queue's handle. The pointer is null from the queue's destruction on, and else leaked.
    queues: AddressMap<AtomicPtr<Dispatches>>,
    /// By a kernel's address, the handle of its GPU. That is how a queue's GPU is known: ROCr tells it only from 6.2 on.
    kernel_agents: AddressMap<AtomicU64>,
    /// By the queue's handle, the end of the latest reservation that was seen.
    reserved_ends: AddressMap<AtomicU64>,
    /// By their nodes, the GPUs that have been remapped since copies are profiled.
    copying_gpus: AddressMap<&'static Device>,
    /// This is held while a queue or an executable is learnt.
    changes: Mutex<Changes>,
    pub remapper: Remapper,
    /// Under `--paused`, since when the hooks have seen every call. It is [`ASLEEP`] while they look at none.
    awake_since: AtomicU64,
}

impl LiveQueues {
    /// Call this only while no operation is awaited, since nothing guards its signal from now on.
    pub fn sleep(&self) {
        self.awake_since.store(ASLEEP, Relaxed);
    }

    pub fn wake(&self) {
        self.awake_since.store(os::now(), Release);
    }

    #[inline]
    pub fn is_asleep(&self) -> bool {
        self.awake_since.load(Acquire) == ASLEEP
    }

    /// Whether the hooks have seen every call from this time on.
    #[inline]
    pub fn was_awake_at(&self, time: u64) -> bool {
        time >= self.awake_since.load(Acquire)
    }

    pub fn add_kernels(&self, kernels: &[LoadedKernel]) {
        for kernel in kernels {
            let agent = self
                .kernel_agents
                .get_or_insert(kernel.object, || AtomicU64::new(kernel.agent.handle));
            agent.store(kernel.agent.handle, Relaxed);
        }
    }

    /// The GPU of the kernel at this address, whose executable is journalled if it is new. `None` if there is no such
    /// kernel.
    ///
    /// # Safety
    /// If the address is in an executable, the program is launching a kernel of that.
    pub unsafe fn gpu_of_kernel<'a>(
        &self,
        session: &Session,
        devices: &'a Devices,
        executables: &Executables,
        object: u64,
    ) -> Option<&'a Device> {
        const BEFORE_THE_WINDOW: u64 = 0;

        if self.kernel_agents.get(object).is_none() {
            let executable = executables.holding(object)?;
            let _one_at_a_time = self.changes.lock().unwrap();
            if self.kernel_agents.get(object).is_none() {
                // SAFETY: the caller promises that the program is using the executable.
                self.add_kernels(&unsafe {
                    executables.define(&session.journal, devices, executable, BEFORE_THE_WINDOW)
                });
            }
        }
        let handle = self.kernel_agents.get(object)?.load(Relaxed);
        devices.get(hsa_agent_t { handle })
    }

    pub fn note_reservation(&self, ring: LiveRing, end: u64) {
        let latest = self
            .reserved_ends
            .get_or_insert(ring.handle() as u64, AtomicU64::default);
        latest.fetch_max(end, Relaxed);
    }

    /// Whether a doorbell is rung for a place that was reserved past the hooks.
    pub fn has_missed_reservation(&self, ring: LiveRing, rung: u64) -> bool {
        let latest = self.reserved_ends.get(ring.handle() as u64);
        rung > latest.map_or(0, |end| end.load(Relaxed))
    }

    pub fn find(&self, queue: *mut c_void) -> Option<&'static Dispatches> {
        // SAFETY: the pointer is null or was leaked.
        unsafe { self.queues.get(queue as u64)?.load(Acquire).as_ref() }
    }

    /// Journals a queue if it is new, and sees to it that its next packets are stamped. `None` once the window has ended.
    pub fn adopt(
        &self,
        session: &Session,
        ring: LiveRing,
        gpu: &'static Device,
        devices: &'static Devices,
        owners: &'static Owners,
    ) -> Option<&'static Dispatches> {
        let queue = ring.handle();
        if let Some(known) = self.find(queue) {
            return Some(known);
        }
        let mut changes = self.changes.lock().unwrap();
        if changes.are_undone || self.find(queue).is_some() {
            return self.find(queue);
        }
        if !ring.is_profiled() {
            // SAFETY: the queue exists.
            unsafe { next!(hsa_amd_profiling_set_profiler_enabled_fn)(queue, 1) };
            changes.profiled_queues.insert(queue as u64, gpu);
            if ring.read_index() > 0 {
                self.remapper.remap(gpu);
            }
        }
        let dispatches = Box::leak(Box::new(Dispatches::of_new_queue(
            session, gpu, devices, owners,
        )));
        self.queues
            .get_or_insert(queue as u64, AtomicPtr::default)
            .store(dispatches, Release);
        Some(dispatches)
    }

    /// ROCr makes some copies with kernels, on queues of its own that have only now been told to stamp them.
    pub fn before_copy(&self, device: &'static Device) {
        if device.is_gpu {
            self.copying_gpus.get_or_insert(device.node.into(), || {
                self.remapper.remap(device);
                device
            });
        }
    }

    pub fn before_destruction(&self, queue: *mut c_void) {
        let mut changes = self.changes.lock().unwrap();
        changes.profiled_queues.remove(&(queue as u64));
        if let Some(entry) = self.queues.get(queue as u64) {
            entry.store(null_mut(), Release);
        }
    }

    /// The program turns a queue's profiling on or off. Returns whether it must stay on until the window ends.
    pub fn defers_profiling(&self, queue: *mut c_void, is_on: bool) -> bool {
        let mut changes = self.changes.lock().unwrap();
        let Some(dispatches) = self.find(queue).filter(|_| !changes.are_undone) else {
            return false;
        };
        if is_on {
            changes.profiled_queues.remove(&(queue as u64));
        } else {
            changes
                .profiled_queues
                .insert(queue as u64, dispatches.device);
        }
        true
    }

    /// Leaves each queue's profiling as the program had it.
    pub fn undo_changes(&self) {
        let mut changes = self.changes.lock().unwrap();
        changes.are_undone = true;
        let mut gpus = FxHashMap::from_iter(self.copying_gpus.values().map(|gpu| (gpu.node, *gpu)));
        for (queue, gpu) in changes.profiled_queues.drain() {
            // SAFETY: a queue leaves this list before it is destroyed.
            unsafe { next!(hsa_amd_profiling_set_profiler_enabled_fn)(queue as *mut c_void, 0) };
            gpus.insert(gpu.node, gpu);
        }
        drop(changes);
        for gpu in gpus.into_values() {
            self.remapper.remap(gpu);
        }
        self.remapper.destroy_spent();
    }
}
