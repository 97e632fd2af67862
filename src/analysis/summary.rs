//! What a run cost. It refers to no catalogue, so that any number of processes add up in it.

use super::{
    Durations,
    findings::Findings,
    host::Host,
    job::Spread,
    last_state::{Running, Whereabouts},
    paging::{self, Paging},
    path::Breakdown,
    resources::Resources,
    statistics::{Moments, Row, Statistics},
};
use crate::trace::{Agent, Direction, Domain, Frame, Process, Site};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap, ops::AddAssign};

/// GPU operations. Untimed ones count, with their bytes, and add no time.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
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
        [self.from_device, self.between_devices, self.other]
            .into_iter()
            .for_each(|tally| total += tally);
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
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Costs {
    pub calls: u64,
    /// The calls that ran on the host.
    pub host_calls: u64,
    pub host_ns: u64,
    pub breakdown: Breakdown,
    pub kernels: Tally,
    pub copies: Copies,
    pub variables: BTreeMap<String, Copies>,
    /// Of its weight in each process.
    pub spread: Spread,
    /// The same costs, by the path that led to it.
    pub callers: BTreeMap<Vec<Frame>, Costs>,
}

impl Costs {
    /// A blocking construct's host time includes its GPU time. A `nowait` one's does not.
    pub fn weight(&self) -> u64 {
        self.host_ns
            .max(self.kernels.ns.saturating_add(self.copies.total().ns))
    }

    pub fn merge(&mut self, other: Self) {
        self.calls += other.calls;
        self.host_calls += other.host_calls;
        self.host_ns = self.host_ns.saturating_add(other.host_ns);
        self.breakdown += other.breakdown;
        self.kernels += other.kernels;
        self.copies += other.copies;
        self.spread.merge(other.spread);
        other
            .callers
            .into_iter()
            .for_each(|(path, costs)| self.callers.entry(path).or_default().merge(costs));
        for (name, copies) in other.variables {
            *self.variables.entry(name).or_default() += copies;
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ActivityKind {
    /// By its symbol, or by the marker range that it is named after.
    Kernel(String),
    Transfer(Direction),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    pub tally: Tally,
    /// Of the operations that have a time.
    pub timed_bytes: u64,
    pub durations: Durations,
    /// Of a kernel's longest launch.
    pub resources: Option<Resources>,
    /// Each process's first launch of a kernel.
    pub first: Tally,
    /// The later launches whose loops have a known length. Their iterations stand for bytes.
    pub loops: Tally,
}

impl Activity {
    pub fn merge(&mut self, other: &Self) {
        if self.resources.is_none() || other.durations.max() > self.durations.max() {
            self.resources = other.resources;
        }
        self.tally += other.tally;
        self.first += other.first;
        self.loops += other.loops;
        self.timed_bytes = self.timed_bytes.saturating_add(other.timed_bytes);
        self.durations.merge(&other.durations);
    }

    pub fn mean_ns(&self) -> Option<u64> {
        self.tally.ns.checked_div(self.durations.count())
    }

    pub fn first_ns(&self) -> Option<u64> {
        self.first.ns.checked_div(self.first.count)
    }

    /// The mean of the later launches.
    pub fn steady_ns(&self) -> Option<u64> {
        self.tally
            .ns
            .saturating_sub(self.first.ns)
            .checked_div(self.durations.count().saturating_sub(self.first.count))
    }

    pub fn ns_per_iteration(&self) -> Option<f64> {
        (self.loops.bytes > 0).then(|| self.loops.ns as f64 / self.loops.bytes as f64)
    }

    pub fn bytes_per_second(&self) -> Option<f64> {
        (self.timed_bytes > 0 && self.tally.ns > 0)
            .then(|| self.timed_bytes as f64 / self.tally.ns as f64 * 1e9)
    }
}

/// One process's use of one GPU.
#[derive(Clone, Serialize, Deserialize)]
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

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub processes: Vec<Process>,
    /// For each process, the weight of all its sites.
    pub loads: Vec<u64>,
    pub devices: Vec<DeviceUse>,
    pub sites: BTreeMap<Site, Costs>,
    pub startup: Costs,
    pub outside: Costs,
    pub activities: BTreeMap<ActivityKind, Activity>,
    /// By the marker range around them.
    pub ranges: BTreeMap<Option<String>, Costs>,
    /// By function and place.
    pub mpi_calls: BTreeMap<(String, Option<Site>), Moments>,
    pub paging: BTreeMap<paging::Key, Paging>,
    pub host: Host,
    pub statistics: Statistics,
    pub findings: Findings,
    pub running: Vec<Running>,
    /// Of the processes that did not shut down.
    pub whereabouts: Vec<Whereabouts>,
    pub untimed: u64,
    pub unfinished: u64,
    /// Operations that were moved to remove skew, and the longest move.
    pub shifted: u64,
    pub largest_shift_ns: u64,
    pub notes: Vec<String>,
    /// Why a trace has no kernels, and the processes of which that is said. A report starts with these.
    pub silences: BTreeMap<String, Vec<usize>>,
    /// What is to be said of single processes, without its subject, and of which.
    pub remarks: BTreeMap<String, Vec<usize>>,
}

impl Summary {
    /// Adds the processes of another.
    pub fn merge(&mut self, other: Self) {
        let first = self.processes.len();
        self.processes.extend(other.processes);
        self.loads.extend(other.loads);
        self.devices
            .extend(other.devices.into_iter().map(|device| DeviceUse {
                process: first + device.process,
                ..device
            }));
        self.running
            .extend(other.running.into_iter().map(|running| Running {
                process: first + running.process,
                ..running
            }));
        self.whereabouts
            .extend(other.whereabouts.into_iter().map(|at| Whereabouts {
                process: first + at.process,
                ..at
            }));
        for (site, mut costs) in other.sites {
            costs.spread.slowest += first;
            self.sites.entry(site).or_default().merge(costs);
        }
        self.startup.merge(other.startup);
        self.outside.merge(other.outside);
        for (kind, activity) in other.activities {
            self.activities.entry(kind).or_default().merge(&activity);
        }
        other
            .ranges
            .into_iter()
            .for_each(|(name, costs)| self.ranges.entry(name).or_default().merge(costs));
        other
            .mpi_calls
            .into_iter()
            .for_each(|(key, moments)| self.mpi_calls.entry(key).or_default().merge(moments));
        other
            .paging
            .into_iter()
            .for_each(|(key, paging)| *self.paging.entry(key).or_default() += paging);
        self.host.merge(other.host);
        self.statistics.merge(other.statistics);
        self.findings.merge(other.findings);
        self.untimed += other.untimed;
        self.unfinished += other.unfinished;
        self.shifted += other.shifted;
        self.largest_shift_ns = self.largest_shift_ns.max(other.largest_shift_ns);
        other.notes.into_iter().for_each(|note| self.note(note));
        for (silence, processes) in other.silences {
            self.silences
                .entry(silence)
                .or_default()
                .extend(processes.into_iter().map(|process| first + process));
        }
        for (remark, processes) in other.remarks {
            self.remarks
                .entry(remark)
                .or_default()
                .extend(processes.into_iter().map(|process| first + process));
        }
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
    pub fn is_complete(&self) -> bool {
        self.processes.iter().all(|process| process.complete)
    }

    pub fn lost(&self) -> u64 {
        self.processes
            .iter()
            .fold(0, |sum, process| sum.saturating_add(process.lost))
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
        for (site, costs) in self
            .sites
            .iter()
            .map(|(site, costs)| (Some(site), costs))
            .chain([(None, &self.outside)])
        {
            costs
                .variables
                .iter()
                .for_each(|(name, copies)| names.entry(name).or_default().push((site, copies)));
        }
        let mut variables: Vec<_> = names
            .into_iter()
            .map(|(name, mut uses)| {
                uses.sort_by_key(|(_, copies)| Reverse(copies.total().ns));
                let mut copies = Copies::default();
                uses.iter().for_each(|(_, part)| copies += **part);
                VariableUse {
                    name,
                    copies,
                    sites: uses.into_iter().map(|(site, _)| site).collect(),
                }
            })
            .collect();
        variables.sort_by_key(|variable| Reverse(variable.copies.total().ns));
        variables
    }

    /// API calls, markers, OMPT's host side and operations on memory: what is neither GPU work nor a construct.
    pub fn host_events(&self) -> Vec<Row<'_>> {
        let mut rows = self.statistics.rows(|domain| {
            !matches!(
                domain,
                Domain::Kernel | Domain::Copy | Domain::Paging | Domain::Sample
            )
        });
        let is_offload = |row: &Row| {
            row.domain == Domain::Ompt
                && ["omp_target", "omp_device"]
                    .iter()
                    .any(|start| row.name.starts_with(start))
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
