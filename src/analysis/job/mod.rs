//! The ranks of a job side by side: how a cost varies among them, and which physical GPUs they use.

use super::{Summary, findings};
use crate::{
    sys::numbers::Numbers,
    trace::{Agent, Process},
    units,
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A time in each of the processes that have it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub processes: u64,
    pub total: u64,
    pub min: u64,
    pub max: u64,
    /// An index into the summary's processes.
    pub slowest: usize,
}

impl Spread {
    pub fn of(ns: u64) -> Self {
        Self {
            processes: 1,
            total: ns,
            min: ns,
            max: ns,
            slowest: 0,
        }
    }

    pub fn merge(&mut self, other: Self) {
        if self.processes == 0 {
            *self = other;
        } else if other.processes > 0 {
            (self.max, self.slowest) = if other.max > self.max {
                (other.max, other.slowest)
            } else {
                (self.max, self.slowest)
            };
            (self.processes, self.total) = (
                self.processes + other.processes,
                self.total.saturating_add(other.total),
            );
            self.min = self.min.min(other.min);
        }
    }

    pub fn mean(&self) -> u64 {
        self.total / self.processes.max(1)
    }
}

/// A GPU, or one partition of it.
pub struct PhysicalGpu<'a> {
    pub host: &'a str,
    pub agent: &'a Agent,
    /// Those that ran something on it, as indices into the summary's processes.
    pub users: Vec<usize>,
    /// Those of them that ran kernels.
    pub launchers: Vec<usize>,
    /// OpenMP's numbers for it in its users.
    pub numbers: Vec<u32>,
    /// Added up over the processes.
    pub busy_ns: u64,
    pub peak_bytes: Option<u64>,
}

impl Summary {
    /// Once every process of the job has been added.
    pub fn conclude(&mut self) {
        if let Some(missing) = self.missing_ranks().filter(|missing| !missing.is_empty()) {
            let (names, size) = (
                name_ranks(&missing),
                units::count(missing.count() + self.ranks().count()),
            );
            self.note(format!(
                "There is no trace of {names}, of {size} in the job. A rank leaves none if it uses no GPU, does not get \
                 hsaprof's environment, or cannot write to the output folder."
            ));
        }
        self.conclude_alone();
    }

    /// The same, where the other ranks are not meant to be here.
    pub fn conclude_alone(&mut self) {
        self.findings.add(findings::apply_to_job(self));
    }

    pub fn physical_gpus(&self) -> Vec<PhysicalGpu<'_>> {
        let mut gpus = BTreeMap::new();
        for device in &self.devices {
            // Partitions may share a UUID and an address, and cgroups may make every GPU the first.
            let (host, agent) = (&*self.processes[device.process].host, &device.agent);
            let gpu = gpus
                .entry((host, agent.node, &agent.pci_address, &agent.uuid))
                .or_insert_with(|| {
                    let (users, launchers, numbers, busy_ns, peak_bytes) = Default::default();
                    PhysicalGpu {
                        host,
                        agent,
                        users,
                        launchers,
                        numbers,
                        busy_ns,
                        peak_bytes,
                    }
                });
            if device.busy_ns > 0 {
                gpu.users.push(device.process);
                gpu.launchers
                    .extend((device.kernel_busy_ns > 0).then_some(device.process));
                gpu.numbers.extend(agent.visible_index);
                gpu.busy_ns = gpu.busy_ns.saturating_add(device.busy_ns);
                gpu.peak_bytes = gpu
                    .peak_bytes
                    .into_iter()
                    .chain(device.peak_bytes)
                    .reduce(u64::saturating_add);
            }
        }
        gpus.into_values().collect()
    }

    pub fn ranks(&self) -> Numbers {
        self.processes
            .iter()
            .filter_map(|process| process.rank)
            .collect()
    }

    pub fn is_job(&self) -> bool {
        self.ranks().count() > 1
    }

    /// Nothing if no launcher told the job's size.
    pub fn missing_ranks(&self) -> Option<Numbers> {
        Some(
            self.ranks().missing_below(
                self.processes
                    .iter()
                    .filter_map(|process| process.setup.job_size)
                    .max()?,
            ),
        )
    }

    /// Such as `ranks 0-3,8`, `rank 5` or `2 processes`.
    pub fn name_processes(&self, indices: &[usize]) -> String {
        let processes: Vec<&Process> = indices
            .iter()
            .map(|index| &self.processes[*index])
            .collect();
        match (
            &processes[..],
            processes
                .iter()
                .map(|process| process.rank)
                .collect::<Option<Numbers>>(),
        ) {
            ([process], _) => process.name(),
            (_, Some(ranks)) => name_ranks(&ranks),
            (_, None) => format!("{} processes", units::count(processes.len() as u64)),
        }
    }
}

/// A long list is cut short.
pub fn name_ranks(ranks: &Numbers) -> String {
    let shown = Numbers::of_ranges(ranks.ranges().iter().take(8).cloned());
    let rest = Some(ranks.count() - shown.count())
        .filter(|rest| *rest > 0)
        .map(|rest| format!(" and {} more", units::count(rest)));
    format!(
        "rank{} {shown}{}",
        if ranks.count() == 1 { "" } else { "s" },
        rest.unwrap_or_default()
    )
}

#[cfg(test)]
mod tests;
