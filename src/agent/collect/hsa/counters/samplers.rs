//! The packets that count on one GPU, and the memory that they use.

use crate::{
    agent::{collect::hsa::packets::Packet, interpose::hsa_tables::next},
    sys::{
        aqlprofile::{CounterSet, Gpu, GpuMemory, Library, Sampler},
        bindings::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_amd_memory_pool_t},
        counting::Selection,
        topology::GpuLayout,
    },
};
use std::{
    ffi::c_void,
    ptr::{null, null_mut},
};

/// A pool of the host's memory, for one GPU. Both belong to a runtime that is running.
pub struct HostMemory {
    pub pool: hsa_amd_memory_pool_t,
    pub gpu: hsa_agent_t,
}

// SAFETY: the memory is zeroed and opened to the GPU below, and nothing frees it while its runtime lives.
unsafe impl GpuMemory for HostMemory {
    fn allocate(&self, bytes: usize) -> Option<*mut c_void> {
        /// `HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG`. A runtime that refuses it makes all such memory executable.
        const EXECUTABLE: u32 = 1 << 2;
        const PAGE_BYTES: usize = 4096;

        let bytes = bytes.max(1).next_multiple_of(PAGE_BYTES);
        let mut address = null_mut();
        // SAFETY: the pool and the agent are the running runtime's, and the block has `bytes`.
        unsafe {
            let allocate = |flags| {
                next!(hsa_amd_memory_pool_allocate_fn)(self.pool, bytes, flags, &mut address)
                    == HSA_STATUS_SUCCESS
            };
            let is_allocated = [EXECUTABLE, 0].into_iter().any(allocate);
            let is_open = is_allocated
                && next!(hsa_amd_agents_allow_access_fn)(1, &self.gpu, null(), address)
                    == HSA_STATUS_SUCCESS;
            is_open.then(|| libc::memset(address, 0, bytes))
        }
    }
}

/// The sets of one GPU, checked against it. Their packets are made only when a launch needs them, since a process
/// may see GPUs that it never uses.
pub struct CheckedSets {
    gpu: Gpu,
    sets: Vec<CounterSet>,
    memory: HostMemory,
}

pub struct Samplers {
    pub enabling_packet: Packet,
    /// One for each set.
    pub of_sets: Vec<Sampler>,
}

impl CheckedSets {
    pub fn new(
        library: Library,
        layout: &GpuLayout,
        selection: &Selection,
        memory: HostMemory,
    ) -> Result<Self, String> {
        let gpu = library.gpu(layout)?;
        let sets: Vec<_> = selection
            .sets
            .iter()
            .map(|set| gpu.set_of(set))
            .collect::<Result<_, _>>()?;
        sets.first()
            .and_then(CounterSet::rehearse)
            .ok_or("aqlprofile cannot make their packets")?;
        Ok(Self { gpu, sets, memory })
    }

    pub fn make_samplers(self) -> Option<Samplers> {
        // SAFETY: the memory's runtime is running, and has this GPU.
        let enabling_packet = unsafe { self.gpu.enabling_packet(self.memory.gpu, &self.memory) }?;
        let of_sets = self
            .sets
            .into_iter()
            .map(|set| set.sampler(&self.memory))
            .collect::<Option<_>>()?;
        Some(Samplers {
            enabling_packet,
            of_sets,
        })
    }
}
