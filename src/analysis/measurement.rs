//! Repeated runs of one program, reduced to what a comparison needs.

use super::align;
use crate::model::{Named, Place, named_enum};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Index, IndexMut},
};

named_enum! {
    /// What is counted exactly.
    Count {
        Calls = "calls",
        HostCalls = "host_calls",
        Launches = "launches",
        CopiesIn = "to_device_copies",
        BytesIn = "to_device_bytes",
        CopiesOut = "from_device_copies",
        BytesOut = "from_device_bytes",
        OtherCopies = "other_copies",
        OtherBytes = "other_bytes",
    }
}

named_enum! {
    Clock {
        Kernel = "kernel",
        Copy = "copy",
        Host = "host",
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Time {
    pub ns: u64,
    /// Operations that have no time.
    pub untimed: u64,
    /// Durations and how often each was seen, in ascending order, to two significant digits.
    pub histogram: Vec<(u64, u64)>,
}

/// The counts and times of one place in one run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    counts: [u64; Count::ALL.len()],
    times: [Time; Clock::ALL.len()],
}

macro_rules! index {
    ($($key:ty => $field:ident: $value:ty;)*) => {$(
        impl Index<$key> for Figures {
            type Output = $value;

            fn index(&self, key: $key) -> &$value {
                &self.$field[key as usize]
            }
        }

        impl IndexMut<$key> for Figures {
            fn index_mut(&mut self, key: $key) -> &mut $value {
                &mut self.$field[key as usize]
            }
        }
    )*};
}

index! {
    Count => counts: u64;
    Clock => times: Time;
}

impl Figures {
    pub fn add(&mut self, other: &Self) {
        for (count, other) in self.counts.iter_mut().zip(other.counts) {
            *count = count.saturating_add(other);
        }
        for (time, other) in self.times.iter_mut().zip(&other.times) {
            time.ns = time.ns.saturating_add(other.ns);
            time.untimed += other.untimed;
            let mut merged: BTreeMap<_, _> =
                std::mem::take(&mut time.histogram).into_iter().collect();
            for (ns, count) in &other.histogram {
                *merged.entry(*ns).or_default() += count;
            }
            time.histogram = merged.into_iter().collect();
        }
    }

    /// The host's time, or the GPU's where that is more.
    pub fn cost_ns(&self) -> u64 {
        let gpu_ns = self[Clock::Kernel].ns.saturating_add(self[Clock::Copy].ns);
        self[Clock::Host].ns.max(gpu_ns)
    }

    /// Keeps the larger of each figure, since a job is as slow as its slowest rank.
    pub fn keep_largest(&mut self, other: Self) {
        for (count, other) in self.counts.iter_mut().zip(other.counts) {
            *count = other.max(*count);
        }
        for (time, other) in self
            .times
            .iter_mut()
            .zip(other.times)
            .filter(|(time, other)| other.ns > time.ns)
        {
            *time = other;
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub place: Place,
    /// How the place's kernel is built and launched, under the names of the JSON report.
    pub resources: BTreeMap<String, serde_json::Value>,
    /// What counters said of the work of its mean launch, under the names of the JSON report.
    pub metrics: BTreeMap<String, f64>,
    /// The figures of each run.
    pub runs: Vec<Figures>,
}

impl Row {
    pub fn places(rows: &[Self]) -> Vec<&Place> {
        rows.iter().map(|row| &row.place).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    pub arch: String,
    pub model: String,
    pub uuid: Option<String>,
}

named_enum! {
    Standing {
        Passed = "passed",
        /// Later results are not judged against this one, until someone accepts it.
        Held = "held",
    }
}

/// What the sensors of a run's GPUs said. What they did not tell is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuState {
    /// The energy and the mean power are summed over the GPUs. The rest is of the GPU that was worst off.
    pub energy_joules: Option<f64>,
    pub mean_watts: Option<f64>,
    pub compute_mhz: Option<f64>,
    pub memory_mhz: Option<f64>,
    pub peak_celsius: Option<f64>,
    pub throttled_share: Option<f64>,
}

impl GpuState {
    /// Each figure's median over the runs that have it.
    pub fn median_of(runs: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> Option<f64>| {
            let values: Vec<_> = runs.iter().filter_map(figure).collect();
            (!values.is_empty()).then(|| median(&values))
        };
        Self {
            energy_joules: of(|state| state.energy_joules),
            mean_watts: of(|state| state.mean_watts),
            compute_mhz: of(|state| state.compute_mhz),
            memory_mhz: of(|state| state.memory_mhz),
            peak_celsius: of(|state| state.peak_celsius),
            throttled_share: of(|state| state.throttled_share),
        }
    }
}

/// Zero if there are no values.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
        .get(sorted.len() / 2)
        .map_or(0.0, |upper| (upper + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

/// What was run, and on what. What a file does not tell is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    /// When the result was made, in UTC, as `2026-12-25T14:05:09Z`.
    pub created: Option<String>,
    pub label: Option<String>,
    /// The case that the result is of, in a history that has several.
    pub name: Option<String>,
    /// How the result fared under `--until-accepted`.
    pub standing: Option<Standing>,
    pub command: String,
    pub range: Option<String>,
    /// The part of the run in words, if steps or times were chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
    pub skip: u64,
    pub ranks: u64,
    /// The GPUs that were used.
    pub gpus: BTreeSet<Gpu>,
    pub runtime: BTreeSet<String>,
    pub compiler: BTreeSet<String>,
    pub environment: Option<BTreeMap<String, String>>,
    /// Whether the wall time is the whole command's, and not only what a trace spans.
    pub wall_is_commands: bool,
    /// Whether kernels were counted, which slows the whole run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_counters: bool,
    /// Whatever was missing from the traces.
    pub warnings: BTreeSet<String>,
}

impl About {
    /// The command without its first word, which differs from one build's folder to another's.
    pub fn arguments(&self) -> &str {
        self.command.split_once(' ').unwrap_or_default().1
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurement {
    pub about: About,
    /// The wall time of each run.
    pub wall_ns: Vec<u64>,
    /// The state of the GPUs in each run.
    pub gpu_states: Vec<GpuState>,
    pub rows: Vec<Row>,
    /// The lines that serve several callers once more, with a row at each caller.
    pub caller_rows: Vec<Row>,
}

impl Measurement {
    pub fn runs(&self) -> usize {
        self.wall_ns.len()
    }

    /// Adds later runs, which may be of another build. Places and the description become theirs.
    pub fn append(&mut self, mut later: Self) {
        let before = self.runs();
        let after = self.runs() + later.runs();
        for (rows, later) in [
            (&mut self.rows, later.rows),
            (&mut self.caller_rows, later.caller_rows),
        ] {
            let partners = align::partners(&Row::places(&later), &Row::places(rows));
            for (mut row, partner) in later.into_iter().zip(partners) {
                let mut runs = partner
                    .map(|index| std::mem::take(&mut rows[index].runs))
                    .unwrap_or_default();
                runs.resize(before, Figures::default());
                runs.append(&mut row.runs);
                match partner {
                    Some(index) => {
                        // An earlier run may have been a pass for other counters.
                        let mut metrics = std::mem::take(&mut rows[index].metrics);
                        metrics.append(&mut row.metrics);
                        rows[index] = Row {
                            runs,
                            metrics,
                            ..row
                        };
                    }
                    None => rows.push(Row { runs, ..row }),
                }
            }
            for row in rows.iter_mut() {
                row.runs.resize(after, Figures::default());
            }
        }
        self.wall_ns.append(&mut later.wall_ns);
        self.gpu_states.append(&mut later.gpu_states);
        later.about.warnings.append(&mut self.about.warnings);
        later.about.has_counters |= self.about.has_counters;
        self.about = later.about;
    }

    /// One run with each figure's median, since runs on one night and one node are not independent of each other.
    pub fn into_median(mut self) -> Self {
        let median_ns = |values: Vec<u64>| {
            median(&Vec::from_iter(values.into_iter().map(|ns| ns as f64))) as u64
        };
        for row in self.rows.iter_mut().chain(&mut self.caller_rows) {
            let middle = row.runs.len() / 2;
            let counts = std::array::from_fn(|at| {
                let mut counts: Vec<_> = row.runs.iter().map(|run| run.counts[at]).collect();
                *counts.select_nth_unstable(middle).1
            });
            let times = std::array::from_fn(|at| {
                let mut times: Vec<_> = row.runs.iter().map(|run| &run.times[at]).collect();
                times.sort_by_key(|time| time.ns);
                Time {
                    ns: median_ns(times.iter().map(|time| time.ns).collect()),
                    ..times[middle].clone()
                }
            });
            row.runs = vec![Figures { counts, times }];
        }
        Self {
            wall_ns: vec![median_ns(self.wall_ns)],
            gpu_states: vec![GpuState::median_of(&self.gpu_states)],
            ..self
        }
    }
}
