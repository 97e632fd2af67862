//! What a comparison found.

use super::{
    counts::Recount,
    pair::Settings,
    times::{Change, ClockChange, Verdict},
};
use crate::{
    analysis::measurement::Clock,
    model::{Place, named_enum},
};
use serde_json::Value;

named_enum! {
    Status {
        Matched = "matched",
        New = "new",
        Gone = "gone",
    }
}

pub struct Entry {
    /// The place on the new side, or on the base side if the construct is gone.
    pub place: Place,
    pub base_place: Option<Place>,
    pub status: Status,
    /// The typical time on each side: its host time, or its GPU time where that is more.
    pub cost_ns: [f64; 2],
    /// The times that are on both sides.
    pub times: Vec<ClockChange>,
    pub counts: Vec<Recount>,
    /// The name of each resource, with its value on each side.
    pub resources: Vec<(String, [Value; 2])>,
    /// Each side's durations on the headline's clock, over all its runs.
    pub histograms: [Vec<(u64, u64)>; 2],
}

impl Entry {
    pub fn is_regression(&self) -> bool {
        self.times
            .iter()
            .any(|time| time.matters && time.change.verdict == Verdict::Slower)
            || self.counts.iter().any(|count| count.is_regression)
    }

    /// The time that tells most. A slower kernel or copy explains a slower host.
    pub fn headline(&self) -> Option<&ClockChange> {
        let rank = |ClockChange {
                        clock,
                        change,
                        matters,
                    }: &ClockChange| {
            let is_changed_host = change.verdict <= Verdict::Faster && *clock == Clock::Host;
            (!matters, change.verdict, is_changed_host)
        };
        self.times.iter().min_by(|one, other| {
            let longer_first = other.change.ns[1].total_cmp(&one.change.ns[1]);
            rank(one).cmp(&rank(other)).then(longer_first)
        })
    }

    pub fn has_changed(&self) -> bool {
        let is_timed = self
            .times
            .iter()
            .any(|time| time.change.verdict <= Verdict::Faster);
        is_timed
            || self.status != Status::Matched
            || !self.counts.is_empty()
            || !self.resources.is_empty()
    }
}

pub struct Comparison {
    pub settings: Settings,
    pub runs: [usize; 2],
    pub wall: Option<Change>,
    pub gpu: Option<Change>,
    /// The base ran kernels, and the new side runs none.
    pub lost_all_kernels: bool,
    /// The largest change of cost first.
    pub entries: Vec<Entry>,
    pub warnings: Vec<String>,
}

impl Comparison {
    pub fn totals(&self) -> impl Iterator<Item = (&'static str, &Change)> {
        [("wall time", &self.wall), ("GPU time", &self.gpu)]
            .into_iter()
            .filter_map(|(name, change)| Some((name, change.as_ref()?)))
    }

    pub fn is_regression(&self) -> bool {
        self.lost_all_kernels
            || self
                .totals()
                .any(|(_, change)| change.verdict == Verdict::Slower)
            || self.entries.iter().any(Entry::is_regression)
    }
}
