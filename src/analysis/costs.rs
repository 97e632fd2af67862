//! The sums that most tables are made of.

use super::{attribution::Breakdown, fold::Merge};
use crate::model::{Call, Direction, Frame, Phase, Site, Timing};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ops::AddAssign};

/// A sum of GPU operations. An untimed operation counts, with its bytes, and adds no time.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
    pub ns: u64,
}

impl Tally {
    #[inline]
    pub fn of_operation(bytes: u64, timing: Timing) -> Self {
        Self {
            count: 1,
            bytes,
            ns: timing.duration().unwrap_or(0),
        }
    }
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
        match direction {
            Direction::HostToDevice => self.to_device += tally,
            Direction::DeviceToHost => self.from_device += tally,
            Direction::DeviceToDevice => self.between_devices += tally,
            Direction::HostToHost | Direction::Fill => self.other += tally,
        }
    }

    pub fn total(&self) -> Tally {
        let mut total = self.to_device;
        total += self.from_device;
        total += self.between_devices;
        total += self.other;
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

/// How a time varies among the processes that have it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub processes: u64,
    pub total: u64,
    pub min: u64,
    pub max: u64,
    /// The process with the longest time, as an index into the summary's processes.
    pub slowest: usize,
}

impl Spread {
    /// The spread of a single process's time.
    pub fn of(ns: u64) -> Self {
        Self {
            processes: 1,
            total: ns,
            min: ns,
            max: ns,
            slowest: 0,
        }
    }

    pub fn mean(&self) -> u64 {
        self.total / self.processes.max(1)
    }
}

impl Merge for Spread {
    fn merge(&mut self, other: Self) {
        if self.processes == 0 {
            *self = other;
        } else if other.processes > 0 {
            if other.max > self.max {
                self.max = other.max;
                self.slowest = other.slowest;
            }
            self.processes += other.processes;
            self.total = self.total.saturating_add(other.total);
            self.min = self.min.min(other.min);
        }
    }

    fn renumber_processes(&mut self, offset: usize) {
        if self.processes > 0 {
            self.slowest += offset;
        }
    }
}

/// What a site cost, or a marker range, or start-up, or the work outside all of those.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Costs {
    pub calls: u64,
    /// For a marker range, how often the range itself ran. `calls` are those of the constructs in it.
    pub runs: u64,
    /// The calls that ran on the host.
    pub host_calls: u64,
    pub host_ns: u64,
    pub breakdown: Breakdown,
    pub kernels: Tally,
    pub copies: Copies,
    /// The copies of each variable, by its name.
    pub variables: BTreeMap<String, Copies>,
    /// How a site's weight varies among processes.
    pub spread: Spread,
    /// The same costs, by the call path that led to the site.
    pub callers: BTreeMap<Vec<Frame>, Costs>,
}

impl Costs {
    /// The time by which costs are ranked. A blocking construct's host time includes its GPU time, and a `nowait`
    /// construct's does not, so the longer of the two counts.
    pub fn weight(&self) -> u64 {
        let gpu_ns = self.kernels.ns.saturating_add(self.copies.total().ns);
        self.host_ns.max(gpu_ns)
    }

    #[inline]
    pub fn add_call(&mut self, site: &Site, call: &Call) {
        self.calls += u64::from(call.begins(site));
        self.host_calls += u64::from(call.phase == Phase::OnHost);
        self.host_ns = self.host_ns.saturating_add(call.host_ns);
    }
}

impl Merge for Costs {
    fn merge(&mut self, other: Self) {
        self.calls += other.calls;
        self.runs += other.runs;
        self.host_calls += other.host_calls;
        self.host_ns = self.host_ns.saturating_add(other.host_ns);
        self.breakdown += other.breakdown;
        self.kernels += other.kernels;
        self.copies += other.copies;
        self.spread.merge(other.spread);
        Merge::merge(&mut self.callers, other.callers);
        for (name, copies) in other.variables {
            *self.variables.entry(name).or_default() += copies;
        }
    }

    fn renumber_processes(&mut self, offset: usize) {
        self.spread.renumber_processes(offset);
    }
}
