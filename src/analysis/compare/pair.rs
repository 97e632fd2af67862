//! What is judged, and how.

use crate::analysis::measurement::{Clock, Row, Time};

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
}

/// A place's row in the baseline and in the candidate.
pub struct Pair<'a> {
    pub rows: [Option<&'a Row>; 2],
}

impl<'a> Pair<'a> {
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
