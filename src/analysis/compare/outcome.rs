//! What a comparison found.

use super::{
    change::{Change, ClockChange, Verdict},
    counts::Recount,
    gpu_state::StateChange,
    moves::Work,
    pair::Settings,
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

named_enum! {
    /// What happened to the program as a whole.
    Outcome {
        Slower = "slower",
        Faster = "faster",
        Same = "same",
        Unjudged = "unjudged",
    }
}

named_enum! {
    Total {
        Wall = "wall time",
        Gpu = "GPU time",
        Energy = "energy",
    }
}

/// Work that a construct has taken over.
pub struct Move {
    pub work: Work,
    pub from: Vec<Place>,
}

pub struct Entry {
    /// The place on the new side, or on the base side if the construct is gone.
    pub place: Place,
    pub base_place: Option<Place>,
    pub status: Status,
    /// The median time on each side: its host time, or its GPU time where that is more.
    pub cost_ns: [f64; 2],
    /// The times that are on both sides.
    pub times: Vec<ClockChange>,
    pub counts: Vec<Recount>,
    pub moves: Vec<Move>,
    /// Whether a history's last result has made a higher time or count the usual one.
    pub has_new_level: bool,
    /// The name of each resource, with its value on each side.
    pub resources: Vec<(String, [Value; 2])>,
    /// The same for what counters said. No change of these fails a build.
    pub metrics: Vec<(String, [f64; 2])>,
    /// Each side's durations on the headline's clock, over all its runs.
    pub histograms: [Vec<(u64, u64)>; 2],
}

impl Entry {
    pub fn is_regression(&self) -> bool {
        self.times.iter().any(ClockChange::is_regression)
            || self.counts.iter().any(|count| count.is_regression)
    }

    /// Whether the entry is clearly slower, and passes only for its size.
    pub fn is_small_slowdown(&self) -> bool {
        let is_slower =
            |time: &ClockChange| time.change.verdict == Verdict::Slower && !time.is_moved;
        !self.is_regression() && self.times.iter().any(is_slower)
    }

    /// The time that tells most. A slower kernel or copy explains a slower host.
    pub fn headline(&self) -> Option<&ClockChange> {
        let rank = |time: &ClockChange| {
            let change = &time.change;
            let is_changed_host = change.verdict <= Verdict::Faster && time.clock == Clock::Host;
            (
                !time.is_regression(),
                !change.matters,
                change.verdict,
                is_changed_host,
            )
        };
        self.times.iter().min_by(|one, other| {
            let longer_first = other.change.medians[1].total_cmp(&one.change.medians[1]);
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
            || !self.moves.is_empty()
            || !self.resources.is_empty()
            || !self.metrics.is_empty()
    }
}

pub struct Comparison {
    pub settings: Settings,
    pub runs: [usize; 2],
    /// The part of each run that was compared. `None` for the whole.
    pub part: Option<String>,
    pub wall: Option<Change>,
    pub gpu: Option<Change>,
    pub energy: Option<Change>,
    pub state_changes: Vec<StateChange>,
    /// The base ran kernels, and the new side runs none.
    pub lost_all_kernels: bool,
    /// The largest change of cost first.
    pub entries: Vec<Entry>,
    pub warnings: Vec<String>,
}

impl Comparison {
    pub fn totals(&self) -> impl Iterator<Item = (Total, &Change)> {
        [
            (Total::Wall, &self.wall),
            (Total::Gpu, &self.gpu),
            (Total::Energy, &self.energy),
        ]
        .into_iter()
        .filter_map(|(total, change)| Some((total, change.as_ref()?)))
    }

    pub fn is_regression(&self) -> bool {
        self.lost_all_kernels
            || self.totals().any(|(_, change)| change.is_regression())
            || self.entries.iter().any(Entry::is_regression)
    }

    /// The total that tells what happened to the program: its wall time, or its GPU time where only that is settled.
    pub fn deciding_total(&self) -> Option<(Total, &Change)> {
        self.totals()
            .find(|(total, change)| *total != Total::Energy && change.verdict.is_settled())
    }

    pub fn outcome(&self) -> Outcome {
        match self.deciding_total().map(|(_, change)| change.verdict) {
            Some(Verdict::Slower) => Outcome::Slower,
            Some(Verdict::Faster) => Outcome::Faster,
            Some(_) => Outcome::Same,
            None => Outcome::Unjudged,
        }
    }

    /// The figures that could fail a build, and have no verdict.
    pub fn open_changes(&self) -> impl Iterator<Item = &Change> {
        let of_entries = self
            .entries
            .iter()
            .flat_map(|entry| &entry.times)
            .map(|time| &time.change);
        let all = self.totals().map(|(_, change)| change).chain(of_entries);
        all.filter(|change| change.matters && !change.verdict.is_settled())
    }

    /// Whether a regression may hide in the noise: a figure has no verdict, and is up by more than the threshold.
    pub fn is_suspect(&self) -> bool {
        self.open_changes()
            .any(|change| change.ratio() > 1.0 + self.settings.threshold)
    }
}
