//! What is known of a run's steps. It refers to no catalogue, so that the ranks of a job add up in it.

use super::{log::WorkCosts, tally::MOST_SLOW_STEPS};
use crate::{
    analysis::{Durations, fold::Merge},
    model::{SharedSite, named_enum},
};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeSet};

named_enum! {
    WorkKind {
        Construct = "construct",
        Kernel = "kernel",
        Copy = "copy",
        Mpi = "mpi",
        Range = "range",
        Startup = "start-up",
    }
}

/// Something that steps consist of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepWork {
    pub kind: WorkKind,
    /// A construct's directive, a kernel's or a range's name, a copy's direction or an MPI function.
    pub name: String,
    pub site: Option<SharedSite>,
}

named_enum! {
    /// In what way a piece of work took longer.
    CauseKind {
        /// The host's own code, after the work.
        Host = "host",
        Mpi = "mpi",
        Calls = "calls",
        Kernel = "kernel",
        Copies = "copies",
        /// The offload runtime, or a wait in a queue.
        Runtime = "runtime",
    }
}

/// One difference between a step and the usual one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    pub kind: CauseKind,
    pub work: StepWork,
    pub excess_ns: u64,
    pub costs: WorkCosts,
    pub usual: WorkCosts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlowStep {
    pub index: u64,
    /// An index into the summary's processes.
    pub process: usize,
    pub ns: u64,
    /// How much longer the step took than its process's typical one.
    pub excess_ns: u64,
    /// The same, without the time in MPI.
    pub own_excess_ns: u64,
    /// The largest first.
    pub causes: Vec<Cause>,
}

/// A step that really ran, and whose time is near the median.
#[derive(Clone, Serialize, Deserialize)]
pub struct TypicalStep {
    pub index: u64,
    pub process: usize,
    pub ns: u64,
    /// Its time without that in MPI.
    pub own_ns: u64,
    pub work: Vec<(StepWork, WorkCosts)>,
}

/// Work that only some steps have.
#[derive(Clone, Serialize, Deserialize)]
pub struct OccasionalWork {
    pub work: StepWork,
    pub step_count: u64,
    /// Over all those steps, with the host's time after the work.
    pub ns: u64,
}

/// The steps grow slower. The times are medians of the first and of the last quarter of the steps.
#[derive(Clone, Serialize, Deserialize)]
pub struct Slowdown {
    pub process: usize,
    pub early_ns: u64,
    pub late_ns: u64,
    pub cause: Option<Cause>,
}

/// Most steps leave more memory mapped than they found.
#[derive(Clone, Serialize, Deserialize)]
pub struct MemoryGrowth {
    pub process: usize,
    pub bytes_per_step: u64,
    /// The construct that leaves most mapped, and what it mapped last.
    pub work: StepWork,
    pub variable: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StepProfile {
    pub count: u64,
    /// Only a part of a run has steps that do not count from 0.
    pub lowest_index: u64,
    /// How many processes have these steps.
    pub processes: u64,
    pub opener: StepWork,
    /// The steps of all those processes.
    pub durations: Durations,
    /// Step 0, on the process where it took longest.
    pub first: Option<SlowStep>,
    /// That of the process which works longest in it.
    pub typical: TypicalStep,
    pub occasional: Vec<OccasionalWork>,
    /// Each of the slowest later steps, on the process where it took longest.
    pub slowest: Vec<SlowStep>,
    /// The steps in which a process took longest itself, so that others may have waited for it.
    pub delays: Vec<SlowStep>,
    pub slowdown: Option<Slowdown>,
    pub memory_growth: Option<MemoryGrowth>,
}

/// Processes have the same steps if they have about as many, as the ranks of a job that was killed do.
pub fn are_same_steps(count: u64, other_count: u64) -> bool {
    count.abs_diff(other_count) <= 1 + count / 100
}

/// Keeps the largest steps, each on one process.
fn keep_largest(steps: &mut Vec<SlowStep>, size: fn(&SlowStep) -> u64, most: usize) {
    steps.sort_by_key(|step| Reverse(size(step)));
    let mut seen = BTreeSet::new();
    steps.retain(|step| seen.insert(step.index));
    steps.truncate(most);
}

fn keep_larger<T>(own: &mut Option<T>, other: Option<T>, size: impl Fn(&T) -> u64) {
    if other.as_ref().map(&size) > own.as_ref().map(&size) {
        *own = other;
    }
}

impl StepProfile {
    pub fn median_ns(&self) -> u64 {
        self.durations.quantile(0.5).unwrap_or(0)
    }

    /// The process whose own work made a step slow. It may have been late since the step before. `None` if the step
    /// waited in MPI, and no process is known to have been late by as much.
    pub fn delay_behind<'a>(&'a self, step: &'a SlowStep) -> Option<&'a SlowStep> {
        let is_enough = |delay: &&SlowStep| delay.own_excess_ns >= step.excess_ns / 2;
        let of_step = |index: Option<u64>| {
            let mut delays = self.delays.iter();
            delays
                .find(|delay| Some(delay.index) == index)
                .filter(is_enough)
        };
        of_step(Some(step.index))
            .or(Some(step).filter(is_enough))
            .or_else(|| of_step(step.index.checked_sub(1)))
    }

    fn add_process(&mut self, other: Self) {
        self.count = self.count.max(other.count);
        self.lowest_index = self.lowest_index.min(other.lowest_index);
        self.processes += other.processes;
        self.durations.merge(&other.durations);
        if other.typical.own_ns > self.typical.own_ns {
            self.typical = other.typical;
            self.occasional = other.occasional;
            self.opener = other.opener;
        }
        keep_larger(&mut self.first, other.first, |first| first.ns);
        self.slowest.extend(other.slowest);
        keep_largest(&mut self.slowest, |step| step.ns, MOST_SLOW_STEPS);
        self.delays.extend(other.delays);
        keep_largest(
            &mut self.delays,
            |step| step.own_excess_ns,
            2 * MOST_SLOW_STEPS,
        );
        // Ranks that wait for one that grows slower do so too, and that one tells why.
        keep_larger(&mut self.slowdown, other.slowdown, |slowdown| {
            let own = slowdown
                .cause
                .iter()
                .filter(|cause| cause.kind != CauseKind::Mpi);
            own.map(|cause| cause.excess_ns).sum()
        });
        keep_larger(&mut self.memory_growth, other.memory_growth, |growth| {
            growth.bytes_per_step
        });
    }
}

impl Merge for Option<StepProfile> {
    /// Of processes that do not have the same steps, those that took longer in all are kept.
    fn merge(&mut self, other: Self) {
        match (self.as_mut(), other) {
            (Some(own), Some(other)) if are_same_steps(own.count, other.count) => {
                own.add_process(other)
            }
            (_, other) => keep_larger(self, other, |steps| {
                steps.median_ns().saturating_mul(steps.durations.count())
            }),
        }
    }

    fn renumber_processes(&mut self, offset: usize) {
        let Some(steps) = self else {
            return;
        };
        let slow_steps = steps.slowest.iter_mut().chain(&mut steps.delays);
        for step in slow_steps.chain(&mut steps.first) {
            step.process += offset;
        }
        steps.typical.process += offset;
        if let Some(slowdown) = &mut steps.slowdown {
            slowdown.process += offset;
        }
        if let Some(growth) = &mut steps.memory_growth {
            growth.process += offset;
        }
    }
}
