//! libomptarget names its GPU for both ends of every copy, so rocprofv3 has copies to and from the host as within a GPU.
//! This puts them right where the trace has the copies' addresses and the allocations that those lie in.

use crate::{
    model::{AgentId, Blocks, Catalogue, Detail, Event, MemoryLevel, MemoryOperation, Site},
    units,
};

pub struct HostCopies {
    host: AgentId,
    /// Whether each block is a GPU's.
    blocks: Blocks<bool>,
    /// Virtual memory is traced without its addresses, so an address in no block may then be a GPU's.
    has_virtual_memory: bool,
    corrected_count: u64,
    doubtful_count: u64,
}

impl HostCopies {
    /// `None` unless the trace is another tool's, of an OpenMP program.
    pub fn of(catalogue: &Catalogue) -> Option<Self> {
        let has_target_regions = catalogue
            .kernels
            .iter()
            .any(|kernel| Site::of_kernel(&kernel.symbol).is_some());
        if catalogue.process.setup.is_preloaded.is_some() || !has_target_regions {
            return None;
        }
        // Without a CPU among the agents, nothing is corrected, so any agent will do.
        let host = catalogue
            .agents
            .iter()
            .position(|agent| !agent.is_gpu)
            .unwrap_or(0);
        Some(Self {
            host: AgentId(host),
            blocks: Blocks::default(),
            has_virtual_memory: false,
            corrected_count: 0,
            doubtful_count: 0,
        })
    }

    /// `None` for an address in no block and no code object, as the program's own host memory is.
    fn is_on_gpu(&self, catalogue: &Catalogue, address: u64) -> Option<bool> {
        let mut images = catalogue.code_objects.iter();
        let is_global = images.any(|image| address.wrapping_sub(image.load_base) < image.load_size);
        self.blocks
            .holder(address)
            .copied()
            .or(is_global.then_some(true))
    }

    pub fn correct(&mut self, catalogue: &Catalogue, event: &mut Event) {
        match &mut event.detail {
            Detail::Memory(block) => match (block.level, block.operation, block.agent) {
                (MemoryLevel::Real, MemoryOperation::Alloc, Some(agent)) => {
                    self.blocks.add(
                        block.address,
                        block.bytes,
                        block.end,
                        catalogue[agent].is_gpu,
                    );
                }
                (MemoryLevel::Real, MemoryOperation::Free, _) => {
                    self.blocks.free(&[block.address], event.time);
                }
                (level, ..) => self.has_virtual_memory |= level == MemoryLevel::Virtual,
            },
            Detail::Transfer(copy) => {
                let destination = &mut copy.destination;
                let is_within_gpu =
                    |agent: AgentId| agent == destination.agent && catalogue[agent].is_gpu;
                let Some(source) = copy
                    .source
                    .as_mut()
                    .filter(|source| is_within_gpu(source.agent))
                else {
                    return;
                };
                let is_host = |place: Option<bool>| {
                    place.map_or(!self.has_virtual_memory, |is_on_gpu| !is_on_gpu)
                };
                let knows_host = !catalogue[self.host].is_gpu;
                let host_end = match [source.address, destination.address]
                    .map(|address| self.is_on_gpu(catalogue, address))
                {
                    [Some(true), Some(true)] => return,
                    [other, Some(true)] if knows_host && is_host(other) => source,
                    [Some(true), other] if knows_host && is_host(other) => destination,
                    _ => {
                        self.doubtful_count += 1;
                        return;
                    }
                };
                host_end.agent = self.host;
                self.corrected_count += 1;
            }
            _ => {}
        }
    }

    pub fn add_notes(&self, catalogue: &mut Catalogue) {
        if self.corrected_count > 0 {
            catalogue.note(format!(
                "The file has OpenMP's copies to and from the host as within a GPU. The direction of {} of them was put right by their addresses.",
                units::count(self.corrected_count)
            ));
        }
        if self.doubtful_count > 0 {
            catalogue.note(format!(
                "Of the copies from GPU to GPU, {} may be to or from the host, since rocprofv3 has OpenMP's so. Its database tells their direction if it has --memory-allocation-trace too.",
                units::count(self.doubtful_count)
            ));
        }
    }
}
