//! The most memory that was in use on each GPU.

use crate::trace::*;
use rustc_hash::FxHashMap;
use std::hash::Hash;

pub struct Peaks<Gpu> {
    /// By address. A free may have no size and no GPU.
    blocks: FxHashMap<u64, (Gpu, u64)>,
    /// The bytes now, and at most.
    gpus: FxHashMap<Gpu, (u64, u64)>,
}

impl<Gpu> Default for Peaks<Gpu> {
    fn default() -> Self {
        Self { blocks: FxHashMap::default(), gpus: FxHashMap::default() }
    }
}

impl<Gpu: Copy + Eq + Hash> Peaks<Gpu> {
    pub fn allocate(&mut self, gpu: Gpu, address: u64, bytes: u64) {
        self.free(address);
        self.blocks.insert(address, (gpu, bytes));
        let (now, most) = self.gpus.entry(gpu).or_default();
        *now = now.saturating_add(bytes);
        *most = (*most).max(*now);
    }

    /// Gives the GPU that had it.
    pub fn free(&mut self, address: u64) -> Option<Gpu> {
        let (gpu, bytes) = self.blocks.remove(&address)?;
        self.gpus.entry(gpu).and_modify(|(now, _)| *now = now.saturating_sub(bytes));
        Some(gpu)
    }

    pub fn now(&self, gpu: Gpu) -> u64 {
        self.gpus.get(&gpu).map_or(0, |(now, _)| *now)
    }

    /// Nothing if no allocation was seen.
    pub fn of(&self, gpu: Gpu) -> Option<u64> {
        self.gpus.get(&gpu).map(|(_, most)| *most)
    }
}

impl Peaks<AgentId> {
    /// Gives the GPU whose memory changed.
    pub fn follow(&mut self, catalogue: &Catalogue, block: &Memory) -> Option<AgentId> {
        match block.operation {
            // Scratch has no address of its own.
            _ if block.level == MemoryLevel::Scratch => None,
            MemoryOperation::Alloc => block
                .agent
                .filter(|gpu| catalogue[*gpu].is_gpu)
                .inspect(|gpu| self.allocate(*gpu, block.address, block.bytes)),
            _ => self.free(block.address),
        }
    }
}
