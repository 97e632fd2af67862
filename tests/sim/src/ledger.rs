//! The ledger: what the simulated GPUs really did. A file is one [`Counters`], then an [`Entry`] for each operation.

use bytemuck::{Pod, Zeroable};
use std::{fs::File, io, io::Read, path::Path};

/// What a simulated GPU always takes, and what each kernel adds while it runs.
pub const IDLE_WATTS: u64 = 90;
pub const KERNEL_WATTS: u64 = 310;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Counters {
    pub entries: u64,
    pub aql_packets: u64,
    /// The AQL packets that are not dispatches.
    pub barrier_packets: u64,
    pub interrupts: u64,
    pub wait_ioctls: u64,
    pub clock_ioctls: u64,
    pub events_created: u64,
    pub set_ioctls: u64,
    /// How often rough mode wrote zero or reversed stamps.
    pub spoiled_stamps: u64,
}

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Kind(u64);

impl Kind {
    pub const KERNEL: Self = Self(1);
    pub const SDMA_COPY: Self = Self(2);
    /// A copy that ROCr ran as a kernel of its own.
    pub const BLIT_COPY: Self = Self(3);
    pub const BLIT_FILL: Self = Self(4);

    pub fn name(self) -> &'static str {
        ["none", "kernel", "sdma_copy", "blit_copy", "blit_fill"]
            .get(self.0 as usize)
            .unwrap_or(&"unknown")
    }
}

/// What a kernel is taken to have done. An operation or an access is one instruction of a whole wave.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct Work {
    pub waves: u64,
    pub read_bytes: u64,
    pub written_bytes: u64,
    pub fp64_additions: u64,
    pub fp64_fmas: u64,
    pub fp32_fmas: u64,
    /// Of a wave's 64.
    pub active_lanes: u64,
    pub lds_accesses: u64,
    pub lds_conflicts: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Entry {
    pub kind: Kind,
    pub gpu: u64,
    pub queue: u64,
    /// On `CLOCK_BOOTTIME`.
    pub start_ns: u64,
    pub end_ns: u64,
    /// Work-items for a kernel, bytes for the rest.
    pub size: u64,
    pub workgroup: u64,
    pub kernel_object: u64,
    /// The priority of a kernel's queue. `cu_mask` has the first 64 bits of the queue's CU mask, or zero if none was
    /// set.
    pub priority: u64,
    pub cu_mask: u64,
    pub work: Work,
}

pub struct Ledger {
    pub counters: Counters,
    /// The operations, in the order in which they finished.
    pub entries: Vec<Entry>,
}

impl Ledger {
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let mut counters = Counters::zeroed();
        file.read_exact(bytemuck::bytes_of_mut(&mut counters))?;
        let capacity =
            (file.metadata()?.len() - size_of::<Counters>() as u64) / size_of::<Entry>() as u64;
        if counters.entries > capacity {
            let path = path.display();
            let entries = counters.entries;
            let problem =
                format!("{path} kept {capacity} of {entries} entries: raise KFDSIM_LEDGER_ENTRIES");
            return Err(io::Error::other(problem));
        }
        let mut entries = vec![Entry::zeroed(); counters.entries as usize];
        file.read_exact(bytemuck::cast_slice_mut(&mut entries))?;
        Ok(Self { counters, entries })
    }

    pub fn kernels(&self) -> impl Iterator<Item = &Entry> {
        self.entries
            .iter()
            .filter(|entry| entry.kind == Kind::KERNEL)
    }
}
