//! Finds the buffer that a GPU's memory fault was near.

use super::fold::Analysis;
use crate::{
    model::{Blocks, Catalogue, DataOp, DataOperation, Event, Fault, Origin, Place, VariableId},
    units,
};
use std::collections::VecDeque;

/// How many freed buffers a fault is still traced to.
const REMEMBERED_FREES: usize = 256;
/// A GPU gives a fault's page, not its byte.
const PAGE_BYTES: u64 = 4096;

struct Mapping {
    device_address: u64,
    host_address: u64,
    bytes: u64,
    variable: Option<VariableId>,
    origin: Origin,
}

/// The device's or the host's side of a mapping.
struct Candidate<'a> {
    mapping: &'a Mapping,
    is_on_host: bool,
    is_freed: bool,
}

impl Candidate<'_> {
    fn start(&self) -> u64 {
        if self.is_on_host {
            self.mapping.host_address
        } else {
            self.mapping.device_address
        }
    }

    fn distance(&self, address: u64) -> u64 {
        let first_page = self.start() / PAGE_BYTES * PAGE_BYTES;
        let last_byte = self.start().saturating_add(self.mapping.bytes.max(1) - 1);
        first_page
            .saturating_sub(address)
            .max(address.saturating_sub(last_byte))
    }

    fn describe(&self, catalogue: &Catalogue, address: u64) -> String {
        let start = self.start();
        let bytes = self.mapping.bytes;
        let relation = if self.distance(address) == 0 {
            "inside".into()
        } else if address < start {
            format!("{} before", units::bytes(start - address))
        } else {
            format!("{} past the end of", units::bytes(address - start - bytes))
        };
        let side = if self.is_on_host {
            "the host's copy of "
        } else {
            ""
        };
        let name = match self.mapping.variable {
            Some(variable) => format!("`{}`", catalogue[variable]),
            None => "a buffer".into(),
        };
        let mapped_at = match Place::of(catalogue, self.mapping.origin, None).site() {
            Some(site) => format!(", mapped at {}", site.place()),
            None => String::new(),
        };
        let state = if self.is_freed {
            ", which had been freed"
        } else {
            ""
        };
        format!(
            "That is {relation} {side}{name} ({}{mapped_at}){state}",
            units::bytes(bytes)
        )
    }
}

/// Buffers are followed only in a process that had a fault.
#[derive(Default)]
pub struct MemoryFault {
    /// By device address.
    mapped: Blocks<Mapping>,
    freed: VecDeque<Mapping>,
}

impl MemoryFault {
    fn follow(&mut self, event: &Event, operation: &DataOp) {
        let freed = match operation.operation {
            DataOperation::Alloc => {
                let mapping = Mapping {
                    device_address: operation.destination,
                    host_address: operation.source,
                    bytes: operation.bytes,
                    variable: operation.purpose.variable,
                    origin: event.origin,
                };
                self.mapped
                    .add(operation.destination, operation.bytes, event.end(), mapping)
            }
            DataOperation::Delete => self.mapped.free(&operation.addresses(), event.time),
            _ => None,
        };
        self.freed.extend(freed);
        if self.freed.len() > REMEMBERED_FREES {
            self.freed.pop_front();
        }
    }

    /// A live buffer wins a tie, then the one that was freed last.
    fn nearest(&self, address: u64) -> Option<Candidate<'_>> {
        let live = self.mapped.values().map(|mapping| (mapping, false));
        let freed = self.freed.iter().rev().map(|mapping| (mapping, true));
        live.chain(freed)
            .flat_map(|(mapping, is_freed)| {
                [false, true].map(|is_on_host| Candidate {
                    mapping,
                    is_on_host,
                    is_freed,
                })
            })
            .filter(|candidate| candidate.start() != 0)
            .min_by_key(|candidate| candidate.distance(address))
    }
}

impl Analysis for MemoryFault {
    /// A note for the report, if the process had a fault.
    type Output = Option<String>;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if catalogue.process.ending.fault.is_some()
            && let Some(operation) = event.data_op()
        {
            self.follow(event, operation);
        }
    }

    fn finish(self, catalogue: &Catalogue) -> Option<String> {
        let Fault { address, node, .. } = catalogue.process.ending.fault?;
        let gpu = match catalogue
            .agents
            .iter()
            .find(|agent| agent.logical_index == node)
        {
            Some(agent) => format!("GPU {}", agent.gpu_number()),
            None => "A GPU".into(),
        };
        let owner = match catalogue.process.rank {
            Some(rank) => format!(" of rank {rank}"),
            None => String::new(),
        };
        let place = match self.nearest(address) {
            Some(candidate) => candidate.describe(catalogue, address),
            None => "No OpenMP buffer is known to be near it".into(),
        };
        Some(format!(
            "{gpu}{owner} had a memory fault at {address:#x}. {place}."
        ))
    }
}
