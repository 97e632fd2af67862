//! What a whole run shares, such as a node's clock speed, seen in how all its constructs move together.

use super::series::{Series, logarithms};
use crate::analysis::measurement::median;

/// The median of fewer constructs than this says too little about a run.
const FEWEST: usize = 8;
const MOST: usize = 101;

pub struct Drift {
    /// For each run of each side: how far each witness is from its usual time, in logarithms and in order.
    runs: [Vec<Vec<(f64, usize)>>; 2],
}

impl Drift {
    /// The witnesses are the costliest of these that are in every run. Each comes with its index.
    pub fn of<'a>(series: impl Iterator<Item = (usize, &'a Series)>) -> Option<Self> {
        let is_whole = |(_, series): &(usize, &Series)| series.iter().flatten().all(|ns| *ns > 0.0);
        let mut witnesses: Vec<_> = series
            .filter(is_whole)
            .map(|(index, series)| (median(&logarithms(&series.concat())), index, series))
            .collect();
        witnesses.sort_by(|a, b| b.0.total_cmp(&a.0));
        witnesses.truncate(MOST);
        let (_, _, shape) = witnesses.get(FEWEST - 1)?;
        let run = |side: usize, run: usize| {
            let mut distances: Vec<_> = witnesses
                .iter()
                .map(|(usual, index, series)| (series[side][run].ln() - usual, *index))
                .collect();
            distances.sort_by(|a, b| a.0.total_cmp(&b.0));
            distances
        };
        Some(Self {
            runs: [0, 1].map(|side| (0..shape[side].len()).map(|at| run(side, at)).collect()),
        })
    }

    /// Each run's drift, in logarithms, as the constructs other than `index` show it. A construct is no witness for
    /// itself.
    pub fn seen_without(&self, index: Option<usize>) -> Series {
        let of_run = |distances: &Vec<(f64, usize)>| {
            median(
                &distances
                    .iter()
                    .filter(|(_, other)| Some(*other) != index)
                    .map(|(distance, _)| *distance)
                    .collect::<Vec<_>>(),
            )
        };
        self.runs
            .each_ref()
            .map(|side| side.iter().map(of_run).collect())
    }
}
