//! The most memory that was in use on each GPU.

use crate::trace::*;
use rustc_hash::FxHashMap;
use std::hash::Hash;

pub struct Peaks<Gpu> {
    /// A free may have no size and no GPU.
    blocks: Blocks<(Gpu, u64)>,
    /// The bytes now, and at most.
    gpus: FxHashMap<Gpu, (u64, u64)>,
}

impl<Gpu> Default for Peaks<Gpu> {
    fn default() -> Self {
        Self {
            blocks: Blocks::default(),
            gpus: FxHashMap::default(),
        }
    }
}

impl<Gpu: Copy + Eq + Hash> Peaks<Gpu> {
    fn allocate(&mut self, gpu: Gpu, address: u64, bytes: u64, end: u64) {
        if let Some(earlier) = self.blocks.add(address, bytes, end, (gpu, bytes)) {
            self.release(earlier);
        }
        let (now, most) = self.gpus.entry(gpu).or_default();
        *now = now.saturating_add(bytes);
        *most = (*most).max(*now);
    }

    /// Gives the GPU that had it.
    fn free(&mut self, addresses: &[u64], time: u64) -> Option<Gpu> {
        self.blocks
            .free(addresses, time)
            .map(|block| self.release(block))
    }

    fn release(&mut self, (gpu, bytes): (Gpu, u64)) -> Gpu {
        self.gpus
            .entry(gpu)
            .and_modify(|(now, _)| *now = now.saturating_sub(bytes));
        gpu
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
    pub fn follow(&mut self, catalogue: &Catalogue, time: u64, block: &Memory) -> Option<AgentId> {
        match block.operation {
            // Scratch has no address of its own.
            _ if block.level == MemoryLevel::Scratch => None,
            MemoryOperation::Alloc => block
                .agent
                .filter(|gpu| catalogue[*gpu].is_gpu)
                .inspect(|gpu| self.allocate(*gpu, block.address, block.bytes, block.end)),
            _ => self.free(&[block.address], time),
        }
    }
}

/// By OpenMP's numbers.
impl Peaks<u32> {
    pub fn follow(&mut self, event: &Event, operation: &DataOp) {
        match operation.operation {
            DataOperation::Alloc => self.allocate(
                operation.device(),
                operation.destination,
                operation.bytes,
                event.end(),
            ),
            DataOperation::Delete => _ = self.free(&operation.addresses(), event.time),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_whose_allocation_raced_with_a_free_still_counts() {
        let mut peaks = Peaks::default();
        peaks.allocate(0, 0x1000, 64, 10);
        peaks.allocate(0, 0x1000, 32, 30);
        peaks.free(&[0x1000], 25);
        peaks.allocate(0, 0x2000, 48, 50);
        assert_eq!((peaks.now(0), peaks.of(0)), (80, Some(80)));
    }
}
