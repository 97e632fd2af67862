//! Tells a further pass over the same launches from another process of the same run.
//!
//! The ranks of a job all ask for the same counters. A pass asks for others, and launches the same kernels.

use crate::{analysis::fold::Merge, model::Setup};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use twox_hash::XxHash3_64;

/// A pass is known by at most so many pairs of a kernel and a grid.
pub const MOST_GRIDS: usize = 4096;

/// By a hash of what some processes asked for: a hash of each kernel and grid that they launched.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Passes(BTreeMap<u64, BTreeSet<u64>>);

impl Passes {
    /// `grids` has each kernel's symbol, with each of its grids.
    pub fn of_process<'a>(setup: &Setup, grids: impl Iterator<Item = (&'a str, u64)>) -> Self {
        let hash = |text: String| XxHash3_64::oneshot(text.as_bytes());
        let request = hash(format!("{} {:?}", setup.counting_pass, setup.counters));
        let grids: BTreeSet<_> = grids
            .map(|(symbol, grid)| hash(format!("{symbol} {grid}")))
            .collect();
        Self(
            (!grids.is_empty())
                .then_some((request, grids))
                .into_iter()
                .collect(),
        )
    }

    /// Whether `other` has counted the launches of one of these again. A file may have been cut short, and a program
    /// may not launch quite the same in every run.
    pub fn are_repeated_by(&self, other: &Self) -> bool {
        let repeats = |(request, grids): (&u64, &BTreeSet<u64>)| {
            let has_the_same = |known: &BTreeSet<u64>| {
                4 * known.intersection(grids).count() > 3 * known.len().min(grids.len())
            };
            !self.0.contains_key(request) && self.0.values().any(has_the_same)
        };
        !other.0.is_empty() && other.0.iter().all(repeats)
    }
}

impl Merge for Passes {
    fn merge(&mut self, other: Self) {
        for (request, grids) in other.0 {
            let known = self.0.entry(request).or_default();
            let room = MOST_GRIDS.saturating_sub(known.len());
            known.extend(grids.into_iter().take(room));
        }
    }
}
