//! The memory that is in use on each GPU, now and at most.

use crate::model::{
    AgentId, Blocks, Catalogue, DataOperation, Event, Gauge, GaugeKind, Memory, MemoryLevel,
    MemoryOperation,
};
use rustc_hash::FxHashMap;
use std::hash::Hash;

struct Block<Gpu> {
    gpu: Gpu,
    bytes: u64,
}

#[derive(Default)]
struct Level {
    bytes: u64,
    peak_bytes: u64,
}

struct Usage<Gpu> {
    /// A free may tell neither its size nor its GPU, so both are kept with the block.
    blocks: Blocks<Block<Gpu>>,
    levels: FxHashMap<Gpu, Level>,
    /// Whether the events are outside the chosen part of the run, where no level is a peak.
    is_outside_part: bool,
}

impl<Gpu> Default for Usage<Gpu> {
    fn default() -> Self {
        Self {
            blocks: Blocks::default(),
            levels: FxHashMap::default(),
            is_outside_part: false,
        }
    }
}

impl<Gpu: Copy + Eq + Hash> Usage<Gpu> {
    fn allocate(&mut self, gpu: Gpu, address: u64, bytes: u64, end: u64) {
        if let Some(replaced) = self.blocks.add(address, bytes, end, Block { gpu, bytes }) {
            self.release(&replaced);
        }
        let level = self.levels.entry(gpu).or_default();
        level.bytes = level.bytes.saturating_add(bytes);
        if !self.is_outside_part {
            level.peak_bytes = level.peak_bytes.max(level.bytes);
        }
    }

    #[inline]
    fn set_outside_part(&mut self, is_outside: bool) {
        if std::mem::replace(&mut self.is_outside_part, is_outside) && !is_outside {
            for level in self.levels.values_mut() {
                level.peak_bytes = level.peak_bytes.max(level.bytes);
            }
        }
    }

    /// Returns the GPU that had the block.
    fn free(&mut self, addresses: &[u64], time: u64) -> Option<Gpu> {
        let block = self.blocks.free(addresses, time)?;
        self.release(&block);
        Some(block.gpu)
    }

    fn release(&mut self, block: &Block<Gpu>) {
        if let Some(level) = self.levels.get_mut(&block.gpu) {
            level.bytes = level.bytes.saturating_sub(block.bytes);
        }
    }

    fn peak(&self, gpu: Gpu) -> Option<u64> {
        self.levels.get(&gpu).map(|level| level.peak_bytes)
    }
}

/// HSA's allocations.
#[derive(Default)]
pub struct AllocatedMemory(Usage<AgentId>);

impl AllocatedMemory {
    #[inline]
    pub fn set_outside_part(&mut self, is_outside: bool) {
        self.0.set_outside_part(is_outside);
    }

    /// Returns the new level, if a GPU's memory changed.
    pub fn follow(&mut self, catalogue: &Catalogue, time: u64, block: &Memory) -> Option<Gauge> {
        // Scratch has no address of its own.
        if block.level == MemoryLevel::Scratch {
            return None;
        }
        let device = if block.operation == MemoryOperation::Alloc {
            let gpu = block.agent.filter(|agent| catalogue[*agent].is_gpu)?;
            self.0.allocate(gpu, block.address, block.bytes, block.end);
            gpu
        } else {
            self.0.free(&[block.address], time)?
        };
        let value = self.0.levels.get(&device)?.bytes;
        Some(Gauge {
            kind: GaugeKind::AllocatedBytes,
            device,
            time,
            value,
        })
    }

    /// `None` if no allocation was seen on the GPU.
    pub fn peak(&self, gpu: AgentId) -> Option<u64> {
        self.0.peak(gpu)
    }
}

/// OpenMP's buffers, by its numbers for the GPUs.
#[derive(Default)]
pub struct MappedMemory(Usage<u32>);

impl MappedMemory {
    #[inline]
    pub fn set_outside_part(&mut self, is_outside: bool) {
        self.0.set_outside_part(is_outside);
    }

    #[inline]
    pub fn follow(&mut self, event: &Event) {
        let Some(operation) = event.data_op() else {
            return;
        };
        match operation.operation {
            DataOperation::Alloc => self.0.allocate(
                operation.device(),
                operation.destination,
                operation.bytes,
                event.end(),
            ),
            DataOperation::Delete => {
                self.0.free(&operation.addresses(), event.time);
            }
            _ => {}
        }
    }

    /// `None` if no buffer was seen on the GPU.
    pub fn peak(&self, gpu: u32) -> Option<u64> {
        self.0.peak(gpu)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_whose_allocation_raced_with_a_free_still_counts() {
        let mut usage = Usage::default();
        usage.allocate(0, 0x1000, 64, 10);
        usage.allocate(0, 0x1000, 32, 30);
        usage.free(&[0x1000], 25);
        usage.allocate(0, 0x2000, 48, 50);
        assert_eq!(usage.levels[&0].bytes, 80);
        assert_eq!(usage.peak(0), Some(80));
    }
}
