//! Adds up the steps of one loop in bounded memory: their durations, the slowest, and a sample of the rest.

use super::{
    finder::{Step, StepFold},
    log::{SubjectId, WorkCosts},
};
use crate::analysis::Durations;
use std::collections::BTreeMap;
use twox_hash::XxHash3_64;

pub const MOST_SLOW_STEPS: usize = 10;
const MOST_SAMPLES: usize = 256;

/// What one step consists of.
#[derive(Clone, Default)]
pub struct Makeup {
    pub index: u64,
    pub ns: u64,
    pub costs: BTreeMap<SubjectId, WorkCosts>,
}

impl Makeup {
    fn of(step: &Step) -> Self {
        let mut costs = BTreeMap::<SubjectId, WorkCosts>::new();
        for entry in step.entries {
            *costs.entry(entry.subject).or_default() += entry.costs;
        }
        Self {
            index: step.index,
            ns: step.ns,
            costs,
        }
    }
}

/// One subject over all steps.
#[derive(Clone, Default)]
pub struct SubjectTotal {
    pub step_count: u64,
    latest_step: Option<u64>,
    pub costs: WorkCosts,
}

/// The first step is kept apart, since it pays for what is done only once.
#[derive(Clone, Default)]
pub struct StepTally {
    pub durations: Durations,
    pub lowest_index: Option<u64>,
    pub first: Option<Makeup>,
    /// The slowest first.
    pub slowest: Vec<Makeup>,
    /// In order of their indices.
    pub samples: Vec<Makeup>,
    /// A step is a sample if the hash of its index ends in this many zero bits. A stride could fall in with output.
    thinning: u32,
    /// By subject.
    pub totals: Vec<SubjectTotal>,
    /// How many steps left more memory mapped than they found.
    pub growing_count: u64,
}

fn rarity(index: u64) -> u32 {
    XxHash3_64::oneshot(&index.to_le_bytes()).trailing_zeros()
}

impl StepTally {
    #[inline]
    fn add_to_totals(&mut self, step: &Step) {
        let mut growth = 0i64;
        for entry in step.entries {
            let subject = entry.subject.0 as usize;
            if subject >= self.totals.len() {
                self.totals.resize_with(subject + 1, SubjectTotal::default);
            }
            let total = &mut self.totals[subject];
            if entry.costs.calls > 0 && total.latest_step != Some(step.index) {
                total.step_count += 1;
                total.latest_step = Some(step.index);
            }
            // The first step maps what the others use, and the last may have the frees of the program's end.
            let mapped_bytes = if step.index == 0 || step.is_last {
                0
            } else {
                entry.costs.mapped_bytes
            };
            total.costs += WorkCosts {
                mapped_bytes,
                ..entry.costs
            };
            growth = growth.saturating_add(mapped_bytes);
        }
        self.growing_count += u64::from(growth > 0);
    }

    /// The sampled step whose time is nearest the median, or else the first.
    pub fn typical(&self) -> Option<&Makeup> {
        let median_ns = self.durations.quantile(0.5)?;
        let samples = self.samples.iter();
        let nearest = samples.min_by_key(|sample| sample.ns.abs_diff(median_ns));
        nearest.or(self.first.as_ref())
    }
}

impl StepFold for StepTally {
    #[inline]
    fn step(&mut self, step: &Step) {
        if !step.is_in_part() {
            return;
        }
        self.durations.add(step.ns);
        self.lowest_index.get_or_insert(step.index);
        self.add_to_totals(step);
        if step.index == 0 {
            self.first = Some(Makeup::of(step));
            return;
        }
        let least_slow = self.slowest.get(MOST_SLOW_STEPS - 1);
        if least_slow.is_none_or(|slow| slow.ns < step.ns) {
            let place = self.slowest.partition_point(|slow| slow.ns >= step.ns);
            self.slowest.insert(place, Makeup::of(step));
            self.slowest.truncate(MOST_SLOW_STEPS);
        }
        if rarity(step.index) >= self.thinning {
            self.samples.push(Makeup::of(step));
        }
        if self.samples.len() > MOST_SAMPLES {
            self.thinning += 1;
            let thinning = self.thinning;
            self.samples
                .retain(|sample| rarity(sample.index) >= thinning);
        }
    }
}
