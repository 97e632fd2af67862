//! What one physical GPU's sensors measured. Processes that read the same sensors add up without counting twice.

use crate::{
    analysis::fold::Merge,
    model::{Agent, microjoules_between, named_enum},
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The partitions of one GPU have one of these.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SensorId {
    pub host: String,
    pub pci_device: String,
}

impl SensorId {
    pub fn of(host: &str, agent: &Agent) -> Option<Self> {
        Some(Self {
            host: host.into(),
            pci_device: agent.pci_device()?.into(),
        })
    }
}

named_enum! {
    /// What a GPU's energy includes beside that GPU.
    Companion {
        OtherDie = "other die",
        Cpus = "cpus",
    }
}

impl Companion {
    pub fn of(agent: &Agent) -> Option<Self> {
        const MI250X: u64 = 0x7408;
        const MI250: u64 = 0x740c;
        const MI300A: u64 = 0x74a0;
        const VIRTUAL_MI300A: u64 = 0x74b4;
        match *agent.properties.get("device_id")? {
            MI250X | MI250 => Some(Self::OtherDie),
            MI300A | VIRTUAL_MI300A => Some(Self::Cpus),
            _ => None,
        }
    }
}

/// A mean over time.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Mean {
    weighted_sum: f64,
    ns: f64,
}

impl Mean {
    pub fn add(&mut self, value: f64, ns: u64) {
        self.weighted_sum += value * ns as f64;
        self.ns += ns as f64;
    }

    pub fn get(self) -> Option<f64> {
        (self.ns > 0.0).then(|| self.weighted_sum / self.ns)
    }
}

impl Merge for Mean {
    fn merge(&mut self, other: Self) {
        self.weighted_sum += other.weighted_sum;
        self.ns += other.ns;
    }
}

/// A stretch of wall time whose energy is known.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stretch {
    pub start: u64,
    pub end: u64,
    pub microjoules: u64,
    /// The device's counter at the end.
    pub counter: Option<u64>,
}

impl Stretch {
    /// Takes in the part of an overlapping stretch that comes after this one.
    fn extend_by(&mut self, later: &Self) {
        let added_ns = later.end - self.end;
        let counted = self
            .counter
            .zip(later.counter)
            .and_then(|counters| microjoules_between(counters.into(), added_ns));
        let in_proportion = || {
            (later.microjoules as f64 * added_ns as f64 / (later.end - later.start) as f64) as u64
        };
        self.microjoules = self
            .microjoules
            .saturating_add(counted.unwrap_or_else(in_proportion).min(later.microjoules));
        self.end = later.end;
        self.counter = later.counter;
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SensorUse {
    pub companion: Option<Companion>,
    /// The driver's numbers for the partitions that were used.
    pub nodes: BTreeSet<u32>,
    pub process_count: u64,
    /// Those of different processes may overlap.
    pub stretches: Vec<Stretch>,
    pub peak_milliwatts: Option<u64>,
    /// The clocks are of the readings that fell within a kernel, since an idle GPU lowers them.
    pub compute_mhz: Mean,
    pub memory_mhz: Mean,
    pub peak_hotspot_celsius: Option<u64>,
    pub peak_memory_celsius: Option<u64>,
    pub throttled_share: Mean,
}

/// Energy, and the time in which it was used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Consumption {
    pub joules: f64,
    pub ns: u64,
}

impl Consumption {
    pub fn watts(self) -> Option<f64> {
        (self.ns > 0).then(|| self.joules * 1e9 / self.ns as f64)
    }
}

impl SensorUse {
    /// The readings may all have fallen between short kernels. The peak was then at least the mean.
    pub fn peak_watts(&self) -> Option<f64> {
        let highest_reading = self.peak_milliwatts? as f64 / 1000.0;
        let mean = self.consumption().and_then(Consumption::watts);
        Some(highest_reading.max(mean.unwrap_or(0.0)))
    }

    /// Counts the time that stretches share once. `None` if the sensors told no energy.
    pub fn consumption(&self) -> Option<Consumption> {
        let mut sorted = self.stretches.clone();
        sorted.retain(|stretch| stretch.start < stretch.end);
        sorted.sort_by_key(|stretch| stretch.start);
        let mut apart = Vec::<Stretch>::new();
        for stretch in sorted {
            match apart.last_mut().filter(|last| last.end > stretch.start) {
                Some(last) if last.end < stretch.end => last.extend_by(&stretch),
                Some(_) => {}
                None => apart.push(stretch),
            }
        }
        (!apart.is_empty()).then(|| Consumption {
            joules: apart
                .iter()
                .map(|stretch| stretch.microjoules as f64 / 1e6)
                .sum(),
            ns: apart
                .iter()
                .map(|stretch| stretch.end - stretch.start)
                .sum(),
        })
    }
}

impl Merge for SensorUse {
    fn merge(&mut self, other: Self) {
        self.companion = self.companion.or(other.companion);
        self.nodes.extend(other.nodes);
        self.process_count += other.process_count;
        self.stretches.extend(other.stretches);
        self.peak_milliwatts = self.peak_milliwatts.max(other.peak_milliwatts);
        self.compute_mhz.merge(other.compute_mhz);
        self.memory_mhz.merge(other.memory_mhz);
        self.peak_hotspot_celsius = self.peak_hotspot_celsius.max(other.peak_hotspot_celsius);
        self.peak_memory_celsius = self.peak_memory_celsius.max(other.peak_memory_celsius);
        self.throttled_share.merge(other.throttled_share);
    }
}

#[cfg(test)]
mod tests {
    use super::{SensorUse, Stretch};

    #[test]
    fn time_that_processes_share_counts_once() {
        // The GPU takes 100 W for two seconds, and 300 W from then on.
        let joules_until = |second: u64| 100 * second + 200 * second.saturating_sub(2);
        let measured = |has_counter: bool, seconds: &[(u64, u64)]| {
            let stretch = |&(start, end): &(u64, u64)| Stretch {
                start: start * 1_000_000_000,
                end: end * 1_000_000_000,
                microjoules: (joules_until(end) - joules_until(start)) * 1_000_000,
                counter: has_counter.then(|| joules_until(end) << 16),
            };
            let stretches = seconds.iter().map(stretch).collect();
            let consumption = SensorUse {
                stretches,
                ..SensorUse::default()
            }
            .consumption()?;
            Some((consumption.joules, consumption.ns / 1_000_000_000))
        };
        assert_eq!(
            measured(true, &[(1, 4), (0, 3), (1, 2), (6, 7)]),
            Some((1100.0, 5))
        );
        assert_eq!(measured(false, &[(0, 3), (2, 4)]), Some((800.0, 4)));
        assert_eq!(measured(true, &[]), None);
    }
}
