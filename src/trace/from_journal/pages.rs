//! Ties a page fault or a migration to the kernel that was running, and to the variable at its address.

use crate::{
    journal::record::{self, paging},
    symbols::kernel_name,
    trace::*,
};
use std::collections::{BTreeMap, VecDeque};

/// The most kernels that are remembered as possibly running, and ranges of host memory as named.
const MOST: usize = 1 << 14;

#[derive(Default)]
pub struct Pages {
    /// In order of submission: each one's GPU, end, origin and kernel.
    kernels: VecDeque<(AgentId, u64, Origin, KernelId)>,
    /// By address, each range's end and name.
    named: BTreeMap<u64, (u64, VariableId)>,
}

impl Pages {
    fn forget_before(&mut self, time: u64) {
        while self.kernels.len() > MOST
            || self.kernels.front().is_some_and(|(_, end, ..)| *end < time)
        {
            self.kernels.pop_front();
        }
    }

    /// `seen` is when the host saw that it had ended, which unlike its own stamp has no skew.
    pub fn launch(&mut self, time: u64, origin: Origin, launch: &Launch, seen: Option<u64>) {
        self.forget_before(time);
        let end = launch
            .timing
            .interval()
            .map(|(_, end)| end)
            .into_iter()
            .chain(seen)
            .min()
            .unwrap_or(u64::MAX);
        self.kernels
            .push_back((launch.agent, end, origin, launch.kernel));
    }

    pub fn name(&mut self, address: u64, bytes: u64, variable: VariableId) {
        let end = address.saturating_add(bytes);
        while let Some((&start, _)) = self
            .named
            .range(..end)
            .next_back()
            .filter(|(_, (known, _))| *known > address)
            .or(self
                .named
                .first_key_value()
                .filter(|_| self.named.len() > MOST))
        {
            self.named.remove(&start);
        }
        self.named.insert(address, (end, variable));
    }

    /// `agents` are those that it goes from and to.
    pub fn describe(
        &mut self,
        catalogue: &Catalogue,
        event: &record::Paging,
        agents: [Option<AgentId>; 2],
    ) -> (Origin, Label) {
        self.forget_before(event.time);
        let gpu = agents[1].filter(|agent| catalogue[*agent].is_gpu);
        let running = self
            .kernels
            .iter()
            .find(|(agent, end, ..)| Some(*agent) == gpu && *end >= event.time);
        // A variable need not start where its page does.
        let last_byte = event.address.saturating_add(event.bytes.max(4096) - 1);
        let overlap = |(start, (end, _)): &(&u64, &(u64, _))| {
            (*end)
                .min(last_byte.saturating_add(1))
                .saturating_sub(event.address.max(**start))
        };
        let named = self
            .named
            .range(..=last_byte)
            .rev()
            .take_while(|range| overlap(range) > 0)
            .max_by_key(overlap);
        let name = match (event.kind, gpu) {
            (paging::FAULT, _) => PAGE_FAULT,
            (_, Some(_)) => "page_migration_to_gpu",
            _ => "page_migration_to_host",
        };
        let mut label = Label::new(PAGING_CATEGORY, name)
            .with_number("address", event.address)
            .with_number("bytes", event.bytes);
        let texts = [
            (
                "variable",
                named.map(|(_, (_, variable))| catalogue[*variable].clone()),
            ),
            (
                "kernel",
                running.map(|(.., kernel)| kernel_name::readable(&catalogue[*kernel].symbol)),
            ),
        ];
        label.arguments.extend(
            texts
                .into_iter()
                .filter_map(|(name, text)| Some((name.into(), Argument::Text(text?.into())))),
        );
        (
            running.map_or(Origin::Outside, |(_, _, origin, _)| *origin),
            label,
        )
    }
}
