//! What is judged, and how.

use crate::analysis::measurement::{Clock, Count, Figures, Row, Time, median};

/// The median of this many results is of a new level once that has lasted for two.
const LATEST_RESULTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Design {
    Independent,
    /// The nth runs of the two sides were made one after the other.
    Interleaved,
    /// Each run is a night's result.
    History,
}

#[derive(Clone, Copy)]
pub struct Settings {
    /// The smallest change that counts, as a fraction.
    pub threshold: f64,
    pub design: Design,
    /// Whether the threshold alone decides where each side has one run.
    pub judges_single_runs: bool,
    /// A change of less than this fails nothing.
    pub least_change_ns: u64,
    /// Whether more energy is a regression.
    pub gates_energy: bool,
    /// The part of the chance of a false alarm that this comparison may use. It is below one where runs are added.
    pub alarm_share: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threshold: 0.02,
            design: Design::Independent,
            judges_single_runs: false,
            least_change_ns: 0,
            gates_energy: false,
            alarm_share: 1.0,
        }
    }
}

/// A place's row in the baseline and in the candidate.
pub struct Pair<'a> {
    pub rows: [Option<&'a Row>; 2],
}

impl<'a> Pair<'a> {
    /// Each side's median of a figure. Of a history's results, the latest few count.
    pub fn medians(&self, design: Design, figure: impl Fn(&Figures) -> u64) -> [f64; 2] {
        self.rows.map(|row| {
            let most = if design == Design::History {
                LATEST_RESULTS
            } else {
                usize::MAX
            };
            let latest = row.iter().flat_map(|row| &row.runs).rev().take(most);
            median(&Vec::from_iter(latest.map(|run| figure(run) as f64)))
        })
    }

    pub fn counts(&self, design: Design, count: Count) -> [f64; 2] {
        self.medians(design, |run| run[count])
    }

    /// Each side's time in each of its runs. A side that lacks the row took no time.
    pub fn times(&self, clock: Clock, runs: [usize; 2]) -> [Vec<&'a Time>; 2] {
        static NONE: Time = Time {
            ns: 0,
            untimed: 0,
            histogram: Vec::new(),
        };
        [0, 1].map(|side| {
            self.rows[side].map_or_else(
                || vec![&NONE; runs[side]],
                |row| row.runs.iter().map(|run| &run[clock]).collect(),
            )
        })
    }
}
