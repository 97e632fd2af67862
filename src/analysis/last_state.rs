//! What was under way when a trace ended, and what a GPU's memory fault was near.

use super::path::gpu_number;
use crate::{symbols::kernel_name, trace::*, units};
use std::collections::{BTreeMap, VecDeque};

/// How many freed buffers a fault is still traced to.
const REMEMBERED_FREES: usize = 256;
/// A GPU gives a fault's page, not its byte.
const PAGE: u64 = 4096;

/// The oldest operation of a queue that was not seen to finish. Those behind it had not started, or ran beside it.
pub struct Running {
    /// An index into the summary's processes.
    pub process: usize,
    pub gpu: u32,
    /// Nothing for the GPU's copies.
    pub queue: Option<u32>,
    pub name: String,
    pub site: Option<Site>,
    pub variable: Option<String>,
    pub submitted: u64,
    pub behind: u64,
}

struct Mapping {
    addresses: [u64; 2],
    bytes: u64,
    variable: Option<VariableId>,
    origin: Origin,
}

#[derive(Default)]
pub struct LastState {
    /// By GPU and queue, with the number behind it.
    oldest: BTreeMap<(AgentId, Option<u32>), (Event, u64)>,
    /// By device address. These are kept only for a process that had a fault.
    mapped: BTreeMap<u64, Mapping>,
    freed: VecDeque<Mapping>,
}

impl LastState {
    pub fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        let lane = match &event.detail {
            Detail::Launch(launch) if launch.timing == Timing::Unfinished => (launch.agent, Some(launch.queue)),
            Detail::Transfer(copy) if copy.timing == Timing::Unfinished => (copy.copier(catalogue), None),
            Detail::Range(Range { kind: RangeKind::DataOp(operation), .. })
                if catalogue.process.ending.fault.is_some() =>
            {
                return self.data_operation(operation, event.origin);
            }
            _ => return,
        };
        self.oldest.entry(lane).and_modify(|(_, behind)| *behind += 1).or_insert_with(|| (event.clone(), 0));
    }

    fn data_operation(&mut self, operation: &DataOp, origin: Origin) {
        let DataOp { source, destination, bytes, purpose, .. } = *operation;
        match operation.operation {
            DataOperation::Alloc => {
                _ = self.mapped.insert(
                    destination,
                    Mapping { addresses: [destination, source], bytes, variable: purpose.variable, origin },
                )
            }
            DataOperation::Delete => {
                self.freed.extend(self.mapped.remove(&source).or_else(|| self.mapped.remove(&destination)));
                self.freed.drain(..self.freed.len().saturating_sub(REMEMBERED_FREES));
            }
            _ => {}
        }
    }

    pub fn running(&self, catalogue: &Catalogue, process: usize) -> impl Iterator<Item = Running> {
        self.oldest.iter().map(move |(&(agent, queue), (event, behind))| Running {
            process,
            gpu: gpu_number(&catalogue[agent]),
            queue,
            name: match &event.detail {
                Detail::Launch(launch) => kernel_name::readable(&catalogue[launch.kernel].symbol),
                Detail::Transfer(copy) => format!("a copy of {}", units::bytes(copy.bytes)),
                _ => String::new(),
            },
            site: event.site(catalogue).cloned(),
            variable: event.variable(catalogue).map(String::from),
            submitted: event.time,
            behind: *behind,
        })
    }

    /// In words, if the process had a fault.
    pub fn fault(&self, catalogue: &Catalogue) -> Option<String> {
        let Fault { address, node, .. } = catalogue.process.ending.fault?;
        let gpu = catalogue
            .agents
            .iter()
            .find(|agent| agent.logical_index == node)
            .map_or("A GPU".into(), |agent| format!("GPU {}", gpu_number(agent)));
        // A live buffer wins a tie, then the one that was freed last.
        let buffers = self
            .mapped
            .values()
            .map(|buffer| (buffer, ""))
            .chain(self.freed.iter().rev().map(|buffer| (buffer, ", which had been freed")));
        let sides = buffers.flat_map(|(buffer, state)| {
            [(buffer, buffer.addresses[0], "", state), (buffer, buffer.addresses[1], "the host's copy of ", state)]
        });
        let distance = |start: u64, bytes: u64| {
            (start / PAGE * PAGE)
                .saturating_sub(address)
                .max(address.saturating_sub(start.saturating_add(bytes.max(1) - 1)))
        };
        let nearest =
            sides.filter(|(_, start, ..)| *start != 0).min_by_key(|(buffer, start, ..)| distance(*start, buffer.bytes));
        let place = nearest.map_or("No OpenMP buffer is known to be near it".into(), |(buffer, start, side, state)| {
            let relation = match distance(start, buffer.bytes) {
                0 => "inside".into(),
                _ if address < start => format!("{} before", units::bytes(start - address)),
                _ => format!("{} past the end of", units::bytes(address - start - buffer.bytes)),
            };
            let name = buffer.variable.map_or("a buffer".into(), |variable| format!("`{}`", catalogue[variable]));
            let site = Place::of(catalogue, buffer.origin, None)
                .site()
                .map(|site| format!(", mapped at {}", site.place()))
                .unwrap_or_default();
            format!("That is {relation} {side}{name} ({}{site}){state}", units::bytes(buffer.bytes))
        });
        Some(format!("{gpu} had a memory fault at {address:#x}. {place}."))
    }
}
