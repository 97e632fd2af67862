//! The energy of the marker ranges and constructs that last long against the time between two readings.

use super::sensor_use::Consumption;
use crate::{analysis::fold::Merge, model::Site};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BinaryHeap};

/// A span of this length has about ten readings.
pub const SHORTEST_SPAN_NS: u64 = 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(clippy::large_enum_variant, reason = "few spans last long enough")]
pub enum SpanName {
    Range(String),
    Construct(Site),
}

impl SpanName {
    pub fn range(&self) -> Option<&String> {
        match self {
            Self::Range(message) => Some(message),
            Self::Construct(_) => None,
        }
    }

    pub fn site(&self) -> Option<&Site> {
        match self {
            Self::Range(_) => None,
            Self::Construct(site) => Some(site),
        }
    }
}

/// What one GPU used during the long calls of one name.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SpanEnergy {
    pub calls: u64,
    pub consumption: Consumption,
}

impl Merge for SpanEnergy {
    /// Ranks that share a GPU measure the same energy, so the one that measured for longest stands for all.
    fn merge(&mut self, other: Self) {
        if other.consumption.ns > self.consumption.ns {
            *self = other;
        }
    }
}

/// The start or the end of a span, which the readings have not reached yet.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    time: u64,
    is_end: bool,
    name_index: usize,
}

/// A span's energy is the difference between one GPU's running totals at its two edges.
#[derive(Default)]
pub struct RunningTotal {
    total: Consumption,
    edges: BinaryHeap<Reverse<Edge>>,
    /// For each name, the totals at its ends less those at its starts. The time wraps until the last end.
    by_name: Vec<Consumption>,
}

impl RunningTotal {
    pub fn add_span(&mut self, name_index: usize, start: u64, end: u64) {
        self.by_name.resize(
            self.by_name.len().max(name_index + 1),
            Consumption::default(),
        );
        for (time, is_end) in [(start, false), (end, true)] {
            self.edges.push(Reverse(Edge {
                time,
                is_end,
                name_index,
            }));
        }
    }

    /// Adds an interval that ends at `end`. Its energy is taken to be spread evenly.
    pub fn advance(&mut self, end: u64, interval: Consumption) {
        while self
            .edges
            .peek()
            .is_some_and(|Reverse(edge)| edge.time <= end)
            && let Some(Reverse(edge)) = self.edges.pop()
        {
            let part_ns = interval.ns.saturating_sub(end - edge.time);
            let joules =
                self.total.joules + interval.joules * part_ns as f64 / interval.ns.max(1) as f64;
            let ns = self.total.ns + part_ns;
            let sum = &mut self.by_name[edge.name_index];
            sum.joules += if edge.is_end { joules } else { -joules };
            sum.ns = sum
                .ns
                .wrapping_add(if edge.is_end { ns } else { ns.wrapping_neg() });
        }
        self.total.joules += interval.joules;
        self.total.ns += interval.ns;
    }

    pub fn finish(mut self) -> Vec<Consumption> {
        self.advance(u64::MAX, Consumption::default());
        self.by_name
    }
}

#[cfg(test)]
mod tests {
    use super::{Consumption, RunningTotal};

    #[test]
    fn a_span_gets_its_parts_of_the_intervals_at_its_edges_and_nothing_of_a_hole() {
        let mut total = RunningTotal::default();
        total.add_span(0, 50, 425);
        total.add_span(1, 210, 290);
        for (end, joules) in [(100, 10.0), (200, 30.0), (400, 20.0), (500, 40.0)] {
            total.advance(end, Consumption { joules, ns: 100 });
        }
        let expected = Consumption {
            joules: 5.0 + 30.0 + 20.0 + 10.0,
            ns: 275,
        };
        assert_eq!(total.finish(), [expected, Consumption::default()]);
    }
}
