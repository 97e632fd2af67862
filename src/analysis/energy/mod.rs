//! Energy, clocks and throttling, for each physical GPU that was used. docs/energy.md has the method.

mod sensor_use;
mod spans;

pub use sensor_use::{Companion, Consumption, SensorId, SensorUse};
pub use spans::{SpanEnergy, SpanName};

use super::fold::{Analysis, Merge};
use crate::model::{
    AgentId, Catalogue, Detail, Domain, Event, LONGEST_READING_INTERVAL_NS, Origin, Reading,
};
use sensor_use::Stretch;
use serde::{Deserialize, Serialize};
use spans::{RunningTotal, SHORTEST_SPAN_NS};
use std::collections::{BTreeMap, VecDeque};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Energy {
    pub sensors: BTreeMap<SensorId, SensorUse>,
    pub spans: BTreeMap<SpanName, BTreeMap<SensorId, SpanEnergy>>,
}

impl Merge for Energy {
    fn merge(&mut self, other: Self) {
        Merge::merge(&mut self.sensors, other.sensors);
        Merge::merge(&mut self.spans, other.spans);
    }
}

impl Energy {
    /// The energy of all GPUs during a name's long calls, and the longest time for which any of them was measured.
    pub fn of_span(&self, name: &SpanName) -> Option<SpanEnergy> {
        self.spans
            .get(name)?
            .values()
            .copied()
            .reduce(|sum, gpu| SpanEnergy {
                calls: sum.calls.max(gpu.calls),
                consumption: Consumption {
                    joules: sum.consumption.joules + gpu.consumption.joules,
                    ns: sum.consumption.ns.max(gpu.consumption.ns),
                },
            })
    }
}

/// Follows one PCI device.
#[derive(Default)]
struct Meter {
    usage: SensorUse,
    has_readings: bool,
    /// The starts and ends of the kernels that a later reading may fall within.
    kernels: VecDeque<(u64, u64)>,
    running_total: RunningTotal,
}

impl Meter {
    #[inline]
    fn forget_kernels_before(&mut self, time: u64) {
        while self.kernels.front().is_some_and(|(_, end)| *end < time) {
            self.kernels.pop_front();
        }
    }

    fn add_energy(&mut self, reading: &Reading, time: u64, wall_time: u64) {
        let Some(microjoules) = reading.microjoules else {
            return;
        };
        let stretch = Stretch {
            start: wall_time.saturating_sub(reading.interval_ns),
            end: wall_time,
            microjoules,
            counter: reading.energy_counter,
        };
        match self
            .usage
            .stretches
            .last_mut()
            .filter(|last| last.end == stretch.start)
        {
            Some(last) => {
                let microjoules = last.microjoules.saturating_add(microjoules);
                *last = Stretch {
                    start: last.start,
                    microjoules,
                    ..stretch
                };
            }
            None => self.usage.stretches.push(stretch),
        }
        if reading.interval_ns <= LONGEST_READING_INTERVAL_NS {
            let joules = microjoules as f64 / 1e6;
            self.running_total.advance(
                time,
                Consumption {
                    joules,
                    ns: reading.interval_ns,
                },
            );
        }
    }

    fn add_state(&mut self, reading: &Reading, time: u64) {
        self.forget_kernels_before(time);
        let is_in_kernel = self
            .kernels
            .iter()
            .any(|(start, end)| (*start..=*end).contains(&time));
        let usage = &mut self.usage;
        usage.peak_milliwatts = usage.peak_milliwatts.max(reading.milliwatts);
        usage.peak_hotspot_celsius = usage.peak_hotspot_celsius.max(reading.hotspot_celsius);
        usage.peak_memory_celsius = usage.peak_memory_celsius.max(reading.memory_celsius);
        if let Some(ns) = reading.throttled_ns.filter(|_| reading.interval_ns > 0) {
            usage
                .throttled_share
                .add(ns as f64 / reading.interval_ns as f64, reading.interval_ns);
        }
        for (mean, mhz) in [
            (&mut usage.compute_mhz, reading.compute_mhz),
            (&mut usage.memory_mhz, reading.memory_mhz),
        ] {
            if let Some(mhz) = mhz.filter(|_| is_in_kernel) {
                // Readings are evenly spaced, so each has the same weight.
                mean.add(mhz as f64, 1);
            }
        }
    }
}

/// The long calls of one name so far.
struct LongCalls {
    name_index: usize,
    count: u64,
    end: u64,
}

#[derive(Default)]
pub struct EnergyMeter {
    /// For each agent, the index of the first agent of its PCI device, whose meter it shares.
    first_partitions: Vec<usize>,
    meters: Vec<Meter>,
    is_used: Vec<bool>,
    long_calls: BTreeMap<SpanName, LongCalls>,
}

impl EnergyMeter {
    #[cold]
    fn meet_agents(&mut self, catalogue: &Catalogue) {
        let agents = &catalogue.agents;
        for (index, agent) in agents.iter().enumerate().skip(self.meters.len()) {
            let first = agents
                .iter()
                .position(|other| other.pci_device() == agent.pci_device());
            self.first_partitions.push(first.unwrap_or(index));
            self.meters.push(Meter::default());
            self.is_used.push(false);
        }
    }

    fn meter(&mut self, agent: AgentId) -> &mut Meter {
        &mut self.meters[self.first_partitions[agent.0]]
    }

    fn add_reading(&mut self, catalogue: &Catalogue, reading: &Reading, time: u64) {
        let Some(agent) = reading.agent(catalogue) else {
            return;
        };
        let process = &catalogue.process;
        let wall_start = process.wall_start.unwrap_or(process.start);
        let wall_time = wall_start.saturating_add(time.saturating_sub(process.start));
        let meter = self.meter(agent);
        meter.has_readings = true;
        meter.add_energy(reading, time, wall_time);
        meter.add_state(reading, time);
    }

    /// Where calls of one name overlap, their common time counts once.
    #[cold]
    fn add_long_call(&mut self, catalogue: &Catalogue, event: &Event) {
        let message = event.label().and_then(|label| label.message.as_ref());
        let name = match (event.call().and(event.site(catalogue)), message) {
            (Some(site), _) => SpanName::Construct(site.without_callers()),
            (_, Some(message)) if event.domain() == Domain::Marker => {
                SpanName::Range(message.clone())
            }
            _ => return,
        };
        let name_index = self.long_calls.len();
        let calls = self.long_calls.entry(name).or_insert(LongCalls {
            name_index,
            count: 0,
            end: 0,
        });
        let start = event.time.max(calls.end);
        calls.count += 1;
        calls.end = calls.end.max(event.end());
        for meter in &mut self.meters {
            // A GPU that is not being read keeps no edges.
            let long_ago = event.time.saturating_sub(LONGEST_READING_INTERVAL_NS);
            meter
                .running_total
                .advance(long_ago, Consumption::default());
            if start < calls.end {
                meter
                    .running_total
                    .add_span(calls.name_index, start, calls.end);
            }
        }
    }
}

impl Analysis for EnergyMeter {
    type Output = Energy;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if self.meters.len() < catalogue.agents.len() {
            self.meet_agents(catalogue);
        }
        match &event.detail {
            Detail::Launch(launch) => {
                self.is_used[launch.agent.0] = true;
                let meter = self.meter(launch.agent);
                meter.forget_kernels_before(event.time);
                if let Some(interval) = launch.timing.interval() {
                    meter.kernels.push_back(interval);
                }
            }
            Detail::Transfer(transfer) if event.origin != Origin::Startup => {
                for buffer in transfer.source.into_iter().chain([transfer.destination]) {
                    self.is_used[buffer.agent.0] = true;
                }
            }
            Detail::Range(range) if range.end.saturating_sub(event.time) >= SHORTEST_SPAN_NS => {
                self.add_long_call(catalogue, event);
            }
            _ => {
                if let Some(reading) = event.reading() {
                    self.add_reading(catalogue, reading, event.time);
                }
            }
        }
    }

    fn finish(mut self, catalogue: &Catalogue) -> Energy {
        for (index, _) in self
            .is_used
            .iter()
            .enumerate()
            .filter(|(_, is_used)| **is_used)
        {
            let usage = &mut self.meters[self.first_partitions[index]].usage;
            usage.nodes.insert(catalogue.agents[index].node);
        }
        let mut energy = Energy::default();
        for (agent, meter) in catalogue.agents.iter().zip(self.meters) {
            let is_measured = meter.has_readings && !meter.usage.nodes.is_empty();
            let Some(id) = SensorId::of(&catalogue.process.host, agent).filter(|_| is_measured)
            else {
                continue;
            };
            let by_name = meter.running_total.finish();
            for (name, calls) in &self.long_calls {
                if let Some(&consumption) = by_name.get(calls.name_index).filter(|used| used.ns > 0)
                {
                    let span = SpanEnergy {
                        calls: calls.count,
                        consumption,
                    };
                    energy
                        .spans
                        .entry(name.clone())
                        .or_default()
                        .insert(id.clone(), span);
                }
            }
            let usage = SensorUse {
                companion: Companion::of(agent),
                process_count: 1,
                ..meter.usage
            };
            energy.sensors.insert(id, usage);
        }
        energy
    }
}
