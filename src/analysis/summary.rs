//! What a run cost. It refers to no catalogue, so that any number of processes add up in it.

use super::{
    Durations,
    findings::Findings,
    last_state::Running,
    path::Breakdown,
    resources::Resources,
    statistics::{Row, Statistics},
};
use crate::trace::{Agent, Direction, Domain, Process, Site};
use std::{cmp::Reverse, collections::BTreeMap, ops::AddAssign};

/// GPU operations. Untimed ones count, with their bytes, and add no time.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
    pub ns: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.ns = self.ns.saturating_add(other.ns);
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Copies {
    pub to_device: Tally,
    pub from_device: Tally,
    pub between_devices: Tally,
    /// Fills, and copies within the host.
    pub other: Tally,
}

impl Copies {
    pub fn add(&mut self, direction: Direction, tally: Tally) {
        *match direction {
            Direction::HostToDevice => &mut self.to_device,
            Direction::DeviceToHost => &mut self.from_device,
            Direction::DeviceToDevice => &mut self.between_devices,
            Direction::HostToHost | Direction::Fill => &mut self.other,
        } += tally;
    }

    pub fn total(&self) -> Tally {
        let mut total = self.to_device;
        [self.from_device, self.between_devices, self.other].into_iter().for_each(|tally| total += tally);
        total
    }
}

impl AddAssign for Copies {
    fn add_assign(&mut self, other: Self) {
        self.to_device += other.to_device;
        self.from_device += other.from_device;
        self.between_devices += other.between_devices;
        self.other += other.other;
    }
}

/// Of a site, of start-up, or of the work outside both.
#[derive(Clone, Default, PartialEq)]
pub struct Costs {
    pub calls: u64,
    /// The calls that ran on the host.
    pub host_calls: u64,
    pub host_ns: u64,
    pub breakdown: Breakdown,
    pub kernels: Tally,
    pub copies: Copies,
    pub variables: BTreeMap<String, Copies>,
}

impl Costs {
    /// A blocking construct's host time includes its GPU time. A `nowait` one's does not.
    pub fn weight(&self) -> u64 {
        self.host_ns.max(self.kernels.ns.saturating_add(self.copies.total().ns))
    }

    pub fn merge(&mut self, other: Self) {
        self.calls += other.calls;
        self.host_calls += other.host_calls;
        self.host_ns = self.host_ns.saturating_add(other.host_ns);
        self.breakdown += other.breakdown;
        self.kernels += other.kernels;
        self.copies += other.copies;
        for (name, copies) in other.variables {
            *self.variables.entry(name).or_default() += copies;
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ActivityKind {
    /// By its symbol, or by the marker range that it is named after.
    Kernel(String),
    Transfer(Direction),
}

#[derive(Clone, Default)]
pub struct Activity {
    pub tally: Tally,
    /// Of the operations that have a time.
    pub timed_bytes: u64,
    pub durations: Durations,
    /// Of a kernel's longest launch.
    pub resources: Option<Resources>,
}

impl Activity {
    pub fn merge(&mut self, other: &Self) {
        if self.resources.is_none() || other.durations.max() > self.durations.max() {
            self.resources = other.resources;
        }
        self.tally += other.tally;
        self.timed_bytes = self.timed_bytes.saturating_add(other.timed_bytes);
        self.durations.merge(&other.durations);
    }

    pub fn mean_ns(&self) -> Option<u64> {
        self.tally.ns.checked_div(self.durations.count())
    }

    pub fn bytes_per_second(&self) -> Option<f64> {
        (self.timed_bytes > 0 && self.tally.ns > 0).then(|| self.timed_bytes as f64 / self.tally.ns as f64 * 1e9)
    }
}

/// One process's use of one GPU.
pub struct DeviceUse {
    /// An index into [`Summary::processes`].
    pub process: usize,
    pub agent: Agent,
    /// While a kernel ran, or a copy from or to it.
    pub busy_ns: u64,
    pub kernel_busy_ns: u64,
    /// Of HSA's allocations, and of OpenMP's buffers within those.
    pub peak_bytes: Option<u64>,
    pub peak_mapped_bytes: Option<u64>,
}

pub struct VariableUse<'a> {
    pub name: &'a str,
    pub copies: Copies,
    /// Nothing stands for outside any construct.
    pub sites: Vec<Option<&'a Site>>,
}

#[derive(Default)]
pub struct Summary {
    pub processes: Vec<Process>,
    pub devices: Vec<DeviceUse>,
    pub sites: BTreeMap<Site, Costs>,
    pub startup: Costs,
    pub outside: Costs,
    pub activities: BTreeMap<ActivityKind, Activity>,
    pub statistics: Statistics,
    pub findings: Findings,
    pub running: Vec<Running>,
    pub untimed: u64,
    pub unfinished: u64,
    /// Operations that were moved to remove skew, and the longest move.
    pub shifted: u64,
    pub largest_shift_ns: u64,
    pub notes: Vec<String>,
}

impl Summary {
    pub fn is_complete(&self) -> bool {
        self.processes.iter().all(|process| process.complete)
    }

    pub fn lost(&self) -> u64 {
        self.processes.iter().fold(0, |sum, process| sum.saturating_add(process.lost))
    }

    /// The costliest first.
    pub fn ranked_sites(&self) -> Vec<(&Site, &Costs)> {
        let mut sites: Vec<_> = self.sites.iter().collect();
        sites.sort_by_key(|(_, costs)| Reverse(costs.weight()));
        sites
    }

    /// The copies of each name, and where they were made. The costliest comes first in both.
    pub fn ranked_variables(&self) -> Vec<VariableUse<'_>> {
        let mut names = BTreeMap::<&str, Vec<(Option<&Site>, &Copies)>>::new();
        for (site, costs) in self.sites.iter().map(|(site, costs)| (Some(site), costs)).chain([(None, &self.outside)]) {
            costs.variables.iter().for_each(|(name, copies)| names.entry(name).or_default().push((site, copies)));
        }
        let mut variables: Vec<_> = names
            .into_iter()
            .map(|(name, mut uses)| {
                uses.sort_by_key(|(_, copies)| Reverse(copies.total().ns));
                let mut copies = Copies::default();
                uses.iter().for_each(|(_, part)| copies += **part);
                VariableUse { name, copies, sites: uses.into_iter().map(|(site, _)| site).collect() }
            })
            .collect();
        variables.sort_by_key(|variable| Reverse(variable.copies.total().ns));
        variables
    }

    /// API calls, markers, OMPT's host side and operations on memory: what is neither GPU work nor a construct.
    pub fn host_events(&self) -> Vec<Row<'_>> {
        let mut rows = self.statistics.rows(|domain| !matches!(domain, Domain::Kernel | Domain::Copy));
        let is_offload = |row: &Row| {
            row.domain == Domain::Ompt && ["omp_target", "omp_device"].iter().any(|start| row.name.starts_with(start))
        };
        // Another tool's file has no sites, so there the callbacks are all that tells of constructs.
        let has_constructs = self.sites.values().any(|costs| costs.host_ns > 0);
        rows.retain(|row| !(has_constructs && is_offload(row)));
        rows
    }

    pub fn ranked_activities(&self) -> Vec<(&ActivityKind, &Activity)> {
        let mut activities: Vec<_> = self.activities.iter().collect();
        activities.sort_by_key(|(_, activity)| Reverse(activity.tally.ns));
        activities
    }
}
