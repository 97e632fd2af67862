//! The ranks of a job side by side: which there are, and which physical GPUs they use.

use super::{
    energy::{SensorId, SensorUse},
    summary::Summary,
};
use crate::{
    model::{Agent, Process},
    sys::numbers::Numbers,
    units,
};
use std::collections::BTreeMap;

/// A GPU, or one partition of it.
pub struct PhysicalGpu<'a> {
    pub host: &'a str,
    pub agent: &'a Agent,
    /// The processes that ran something on the GPU, as indices into the summary's processes.
    pub users: Vec<usize>,
    /// The users that ran kernels.
    pub launchers: Vec<usize>,
    /// OpenMP's number for the GPU in each of its users.
    pub numbers: Vec<u32>,
    /// The busy time and the peak are added up over the users.
    pub busy_ns: u64,
    pub peak_bytes: Option<u64>,
    /// Of partitions that share sensors, only the first that was used has them here, so that energy adds up.
    pub sensors: Option<&'a SensorUse>,
}

impl Summary {
    pub fn physical_gpus(&self) -> Vec<PhysicalGpu<'_>> {
        let mut gpus = BTreeMap::new();
        for device in &self.devices {
            // Partitions may share a UUID and an address, and cgroups may make every GPU the first.
            let host = &*self.processes[device.process].host;
            let agent = &device.agent;
            let identity = (host, agent.node, &agent.pci_address, &agent.uuid);
            let gpu = gpus.entry(identity).or_insert_with(|| PhysicalGpu {
                host,
                agent,
                users: Vec::new(),
                launchers: Vec::new(),
                numbers: Vec::new(),
                busy_ns: 0,
                peak_bytes: None,
                sensors: SensorId::of(host, agent)
                    .and_then(|id| self.energy.sensors.get(&id))
                    .filter(|sensors| sensors.nodes.first() == Some(&agent.node)),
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

    /// `None` if no launcher told the job's size.
    pub fn missing_ranks(&self) -> Option<Numbers> {
        let sizes = self
            .processes
            .iter()
            .filter_map(|process| process.setup.job_size);
        Some(self.ranks().missing_below(sizes.max()?))
    }

    /// Whether no rank of the job is known or likely to be missing.
    pub fn has_every_rank(&self) -> bool {
        let lacks_job_size =
            |process: &Process| process.rank.is_some() && process.setup.job_size.is_none();
        self.missing_ranks()
            .is_none_or(|missing| missing.is_empty())
            && !self.processes.iter().any(lacks_job_size)
    }

    /// Such as `ranks 0-3,8`, `rank 5` or `2 processes`.
    pub fn name_processes(&self, indices: &[usize]) -> String {
        let processes: Vec<&Process> = indices
            .iter()
            .map(|index| &self.processes[*index])
            .collect();
        let ranks: Option<Numbers> = processes.iter().map(|process| process.rank).collect();
        match (&processes[..], ranks) {
            ([process], _) => process.name(),
            (_, Some(ranks)) => name_ranks(&ranks),
            (_, None) => units::counted(processes.len() as u64, "process"),
        }
    }
}

/// Such as `ranks 0-3,8`. A long list is cut short.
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
