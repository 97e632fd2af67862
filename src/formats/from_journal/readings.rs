//! Turns the raw values of a GPU's sensors into what happened since their last reading.

use crate::{
    journal::record,
    model::{Catalogue, LONGEST_READING_INTERVAL_NS, Reading, microjoules_between},
};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Readings {
    /// The latest of each PCI device. Any of its partitions may have been named in it.
    latest: FxHashMap<Option<String>, record::Reading>,
}

fn present(value: u32) -> Option<u64> {
    (value != u32::MAX).then_some(value.into())
}

/// The second die of an MI250 gives zero for the power and the energy, which the first has for both.
fn positive(value: u32) -> Option<u64> {
    present(value).filter(|value| *value > 0)
}

fn energy_counter(reading: &record::Reading) -> Option<u64> {
    Some(reading.energy).filter(|counter| ![0, u64::MAX].contains(counter))
}

fn microjoules([before, after]: [&record::Reading; 2], ns: u64) -> Option<u64> {
    let counted = || microjoules_between([energy_counter(before)?, energy_counter(after)?], ns);
    let from_power = || {
        let mean_milliwatts = positive(before.milliwatts)?.midpoint(positive(after.milliwatts)?);
        (ns <= LONGEST_READING_INTERVAL_NS).then(|| mean_milliwatts * ns / 1_000_000)
    };
    counted().or_else(from_power)
}

/// Reasons may hold at once, so the commonest one counts. Without counters, the status stands for its interval.
fn throttled_ns([before, after]: [&record::Reading; 2], ns: u64) -> Option<u64> {
    let rise = |before: u32, after: u32| {
        present(before)
            .and(present(after))
            .map(|_| after.wrapping_sub(before))
    };
    let counted = || {
        let checks =
            rise(before.throttle_checks, after.throttle_checks).filter(|checks| *checks > 0)?;
        let reasons = before
            .throttled_checks
            .into_iter()
            .zip(after.throttled_checks);
        let throttled = reasons
            .filter_map(|(before, after)| rise(before, after))
            .max()?;
        // The counters need not step at the same instant. A rise far beyond the checks is a reset.
        let share = f64::from(throttled) / f64::from(checks);
        (share < 2.0).then(|| (ns as f64 * share.min(1.0)) as u64)
    };
    let from_status = || match after.throttle_status {
        _ if ns > LONGEST_READING_INTERVAL_NS => None,
        u64::MAX => None,
        0 => Some(0),
        _ => Some(ns),
    };
    counted().or_else(from_status)
}

impl Readings {
    pub fn translate(&mut self, catalogue: &Catalogue, raw: &record::Reading) -> Reading {
        let mut reading = Reading {
            gpu: raw.node,
            energy_counter: energy_counter(raw),
            milliwatts: positive(raw.milliwatts),
            compute_mhz: positive(raw.compute_mhz),
            memory_mhz: positive(raw.memory_mhz),
            hotspot_celsius: positive(raw.hotspot_celsius),
            memory_celsius: positive(raw.memory_celsius),
            ..Reading::default()
        };
        let device = reading
            .agent(catalogue)
            .and_then(|agent| catalogue[agent].pci_device());
        let gaps = &catalogue.process.gaps;
        let has_no_gap =
            |before: &record::Reading| gaps.overlapping(before.time..raw.time).next().is_none();
        if let Some(before) = self
            .latest
            .insert(device.map(String::from), *raw)
            .filter(has_no_gap)
        {
            reading.interval_ns = raw.time.saturating_sub(before.time);
            reading.microjoules = microjoules([&before, raw], reading.interval_ns);
            reading.throttled_ns = throttled_ns([&before, raw], reading.interval_ns);
        }
        reading
    }
}
