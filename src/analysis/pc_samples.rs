//! Where waves were found, by kernel, line and instruction.

use super::fold::{Merge, merged_by_key};
use crate::{
    model::{BuiltKernel, Progress, WaveSample},
    symbols::kernel_name,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap, time::SystemTime};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WaveCounts {
    pub samples: u64,
    /// The active lanes of the samples that tell theirs, added up.
    lanes: u64,
    with_lanes: u64,
    /// Only stochastic samples are among the issued or the stalled.
    issued: u64,
    pub stalls: BTreeMap<String, u64>,
}

impl Merge for WaveCounts {
    fn merge(&mut self, other: Self) {
        self.samples += other.samples;
        self.lanes += other.lanes;
        self.with_lanes += other.with_lanes;
        self.issued += other.issued;
        for (reason, count) in other.stalls {
            *self.stalls.entry(reason).or_default() += count;
        }
    }
}

impl WaveCounts {
    pub fn mean_lanes(&self) -> Option<f64> {
        (self.with_lanes > 0).then(|| self.lanes as f64 / self.with_lanes as f64)
    }

    /// The samples that issued no instruction. `None` if none is stochastic.
    pub fn stalled(&self) -> Option<u64> {
        Some(self.stalls.values().sum()).filter(|stalled| stalled + self.issued > 0)
    }

    pub fn main_stall(&self) -> Option<(&String, &u64)> {
        self.stalls.iter().max_by_key(|(_, count)| **count)
    }
}

/// A file and a line in it.
pub type SourceLine = (String, u32);

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Spot {
    /// As rocprofv3 shows it.
    pub kernel: Option<String>,
    pub source: Option<SourceLine>,
    pub instruction: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PcSamples {
    spots: BTreeMap<Spot, WaveCounts>,
    /// When the earliest of the files was written. A source file that is newer has changed since.
    pub written: Option<SystemTime>,
}

impl Merge for PcSamples {
    fn merge(&mut self, other: Self) {
        Merge::merge(&mut self.spots, other.spots);
        self.written = self.written.into_iter().chain(other.written).min();
    }
}

/// The one value that all of some have.
fn unanimous<Value: PartialEq>(mut values: impl Iterator<Item = Value>) -> Option<Value> {
    let first = values.next()?;
    values.all(|other| other == first).then_some(first)
}

/// An instruction's text with single spaces, so that two tools' texts can be compared.
fn plain_text(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

impl PcSamples {
    pub fn is_empty(&self) -> bool {
        self.spots.is_empty()
    }

    pub fn add(&mut self, sample: &WaveSample) {
        let spot = Spot {
            kernel: sample
                .kernel
                .map(|kernel| kernel_name::without_suffix(kernel).into()),
            source: sample.source.map(|(file, line)| (file.into(), line)),
            instruction: Some(plain_text(sample.instruction)).filter(|text| !text.is_empty()),
        };
        let counts = self.spots.entry(spot).or_default();
        counts.samples += 1;
        counts.lanes += u64::from(sample.active_lanes.unwrap_or(0));
        counts.with_lanes += u64::from(sample.active_lanes.is_some());
        match sample.progress {
            Some(Progress::Issued) => counts.issued += 1,
            Some(Progress::Stalled(reason)) => {
                *counts.stalls.entry(reason.into()).or_default() += 1
            }
            None => {}
        }
    }

    /// Gives samples the kernel and the line that they lack, where all of the program's instructions with their text
    /// agree on that. Returns how many samples have a text that the program has at all.
    pub fn place_in(&mut self, kernels: &[BuiltKernel]) -> u64 {
        let names: Vec<_> = kernels
            .iter()
            .map(|built| kernel_name::display_name(&built.kernel.symbol))
            .collect();
        let mut places = FxHashMap::<String, Vec<(usize, Option<SourceLine>)>>::default();
        for (kernel, code) in kernels
            .iter()
            .enumerate()
            .filter_map(|(index, built)| Some((index, built.code.as_ref()?)))
        {
            for (text, line) in &code.texts {
                let at = code.lines[*line]
                    .at
                    .as_ref()
                    .and_then(|at| at.file.clone().zip(at.line));
                places
                    .entry(plain_text(text))
                    .or_default()
                    .push((kernel, at));
            }
        }
        let mut found = 0;
        let mut place = |(mut spot, counts): (Spot, WaveCounts)| {
            let name = spot.kernel.as_deref().map(kernel_name::display_name);
            let same_text = spot
                .instruction
                .as_ref()
                .and_then(|text| places.get(text))
                .into_iter()
                .flatten();
            let candidates = same_text
                .filter(|(kernel, _)| name.as_ref().is_none_or(|name| *name == names[*kernel]));
            found += candidates.clone().next().map_or(0, |_| counts.samples);
            let kernel = unanimous(candidates.clone().map(|(kernel, _)| &names[*kernel]));
            spot.source = spot
                .source
                .or_else(|| unanimous(candidates.map(|(_, line)| line))?.clone());
            spot.kernel = spot.kernel.or(kernel.cloned());
            (spot, counts)
        };
        self.spots = merged_by_key(std::mem::take(&mut self.spots).into_iter().map(&mut place));
        found
    }

    /// The counts, added up by what `coarsen` leaves of each spot, with the greatest first.
    pub fn ranked_by(&self, coarsen: impl Fn(Spot) -> Spot) -> Vec<(Spot, WaveCounts)> {
        let coarse = self
            .spots
            .iter()
            .map(|(spot, counts)| (coarsen(spot.clone()), counts.clone()));
        let mut rows: Vec<_> = merged_by_key(coarse).into_iter().collect();
        rows.sort_by_key(|(_, counts)| Reverse(counts.samples));
        rows
    }

    pub fn count(&self, is_counted: impl Fn(&Spot) -> bool) -> u64 {
        self.spots
            .iter()
            .filter(|(spot, _)| is_counted(spot))
            .map(|(_, counts)| counts.samples)
            .sum()
    }

    pub fn lines(&self) -> impl Iterator<Item = &SourceLine> {
        self.spots.keys().filter_map(|spot| spot.source.as_ref())
    }
}
