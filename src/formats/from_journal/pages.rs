//! Ties a page fault or a migration to the kernel that was running, and to the variable at its address.

use crate::{
    journal::record::{self, paging},
    model::{AgentId, Catalogue, KernelId, Launch, Origin, Paging, PagingKind, VariableId},
    symbols::kernel_name,
};
use std::collections::{BTreeMap, VecDeque};

/// The most kernels that are remembered as possibly running, and ranges of host memory as named.
const MOST_REMEMBERED: usize = 1 << 14;
const PAGE_BYTES: u64 = 4096;

struct Submitted {
    gpu: AgentId,
    end: u64,
    origin: Origin,
    kernel: KernelId,
}

struct NamedMemory {
    end: u64,
    variable: VariableId,
}

#[derive(Default)]
pub struct Pages {
    /// The kernels that may still run, in order of submission.
    kernels: VecDeque<Submitted>,
    /// The named ranges of host memory, by the address at which each starts.
    named: BTreeMap<u64, NamedMemory>,
}

impl Pages {
    fn forget_before(&mut self, time: u64) {
        while self.kernels.len() > MOST_REMEMBERED
            || self.kernels.front().is_some_and(|kernel| kernel.end < time)
        {
            self.kernels.pop_front();
        }
    }

    /// `seen` is when the host saw that the kernel had ended. Unlike the kernel's own stamp, that time has no skew.
    pub fn launch(&mut self, time: u64, origin: Origin, launch: &Launch, seen: Option<u64>) {
        self.forget_before(time);
        let stamped_end = launch.timing.interval().map_or(u64::MAX, |(_, end)| end);
        let end = stamped_end.min(seen.unwrap_or(u64::MAX));
        self.kernels.push_back(Submitted {
            gpu: launch.agent,
            end,
            origin,
            kernel: launch.kernel,
        });
    }

    /// A new name replaces those that it overlaps.
    pub fn name(&mut self, address: u64, bytes: u64, variable: VariableId) {
        let end = address.saturating_add(bytes);
        while let Some((&start, known)) = self.named.range(..end).next_back()
            && known.end > address
        {
            self.named.remove(&start);
        }
        while self.named.len() > MOST_REMEMBERED {
            self.named.pop_first();
        }
        self.named.insert(address, NamedMemory { end, variable });
    }

    /// The variable that has most of an event's pages. A variable need not start where its page does.
    fn variable_at(&self, event: &record::Paging) -> Option<VariableId> {
        let last_byte = event
            .address
            .saturating_add(event.bytes.max(PAGE_BYTES) - 1);
        let overlap = |&(&start, named): &(&u64, &NamedMemory)| {
            let end = named.end.min(last_byte.saturating_add(1));
            end.saturating_sub(event.address.max(start))
        };
        let overlapping = self
            .named
            .range(..=last_byte)
            .rev()
            .take_while(|range| overlap(range) > 0);
        overlapping
            .max_by_key(overlap)
            .map(|(_, named)| named.variable)
    }

    /// `destination` is the agent that faulted, or that the pages move to.
    pub fn describe(
        &mut self,
        catalogue: &Catalogue,
        event: &record::Paging,
        destination: Option<AgentId>,
    ) -> (Origin, Paging) {
        self.forget_before(event.time);
        let gpu = destination.filter(|agent| catalogue[*agent].is_gpu);
        let running = self
            .kernels
            .iter()
            .find(|kernel| Some(kernel.gpu) == gpu && kernel.end >= event.time);
        let paging = Paging {
            kind: match (event.kind, gpu) {
                (paging::FAULT, _) => PagingKind::Fault,
                (_, Some(_)) => PagingKind::MigrationToGpu,
                (_, None) => PagingKind::MigrationToHost,
            },
            address: event.address,
            bytes: event.bytes,
            variable: self
                .variable_at(event)
                .map(|variable| catalogue[variable].clone()),
            kernel: running.map(|running| kernel_name::readable(&catalogue[running.kernel].symbol)),
        };
        (
            running.map_or(Origin::Outside, |running| running.origin),
            paging,
        )
    }
}
