//! What changed between two measurements.

pub mod align;
mod counts;
mod drift;
mod estimate;
mod levels;
mod series;
mod setup;
mod times;
pub mod trend;

pub use {
    counts::Recount,
    estimate::median,
    times::{Change, MOST_RUNS, Verdict},
};

use super::measurement::*;
use crate::model::{Place, named_enum};
use serde_json::Value;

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
    /// As a fraction.
    pub threshold: f64,
    pub design: Design,
    /// With one run a side, the threshold alone decides.
    pub judges_single_runs: bool,
}

/// A place's row on each side.
struct Pair<'a> {
    rows: [Option<&'a Row>; 2],
}

impl<'a> Pair<'a> {
    fn times(&self, clock: Clock, runs: [usize; 2]) -> [Vec<&'a Time>; 2] {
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

named_enum! {
    Status {
        Matched = "matched",
        New = "new",
        Gone = "gone",
    }
}

pub struct Entry {
    /// On the new side, unless it is gone.
    pub place: Place,
    pub base_place: Option<Place>,
    pub status: Status,
    /// The typical time on each side: its host time, or its GPU time where that is more.
    pub cost_ns: [f64; 2],
    /// The times that are on both sides, and whether each is large enough to fail a build.
    pub times: Vec<(Clock, Change, bool)>,
    pub counts: Vec<Recount>,
    /// Each name with its two values.
    pub resources: Vec<(String, [Value; 2])>,
    /// Of the headline's clock, over all runs of each side.
    pub histograms: [Vec<(u64, u64)>; 2],
}

impl Entry {
    pub fn is_regression(&self) -> bool {
        self.times
            .iter()
            .any(|(_, change, matters)| *matters && change.verdict == Verdict::Slower)
            || self.counts.iter().any(|count| count.is_regression)
    }

    /// The time that tells most. A slower kernel or copy explains a slower host.
    pub fn headline(&self) -> Option<&(Clock, Change, bool)> {
        let rank = |(clock, change, matters): &(Clock, Change, bool)| {
            let has_changed = change.verdict <= Verdict::Faster;
            (
                (
                    !matters,
                    change.verdict,
                    has_changed && *clock == Clock::Host,
                ),
                -change.ns[1],
            )
        };
        self.times.iter().min_by(|a, b| {
            rank(a)
                .0
                .cmp(&rank(b).0)
                .then(rank(a).1.total_cmp(&rank(b).1))
        })
    }

    pub fn has_changed(&self) -> bool {
        let is_timed = self
            .times
            .iter()
            .any(|(_, change, _)| change.verdict <= Verdict::Faster);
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

/// Each construct is judged as a whole and, where it serves several on both sides, at each caller too.
pub fn compare(base: &Measurement, new: &Measurement, settings: Settings) -> Comparison {
    let folded = [
        levels::without_routines(base, new),
        levels::without_routines(new, base),
    ];
    let mut whole = compare_rows(
        folded[0].as_ref().unwrap_or(base),
        folded[1].as_ref().unwrap_or(new),
        settings,
    );
    if let Some((base, new)) = levels::by_caller(base).zip(levels::by_caller(new)) {
        let is_callers = |entry: &Entry| {
            entry
                .place
                .site()
                .is_some_and(|site| site.through.is_some())
        };
        whole.entries.extend(
            compare_rows(&base, &new, settings)
                .entries
                .into_iter()
                .filter(is_callers),
        );
    }
    let moved = |entry: &Entry| (entry.cost_ns[1] - entry.cost_ns[0]).abs();
    whole.entries.sort_by(|a, b| moved(b).total_cmp(&moved(a)));
    whole
}

fn compare_rows(base: &Measurement, new: &Measurement, settings: Settings) -> Comparison {
    let partners = align::partners(&new.rows, &base.rows);
    let mut unpaired: Vec<_> = base.rows.iter().map(Some).collect();
    let mut pairs: Vec<_> = new
        .rows
        .iter()
        .zip(partners)
        .map(|(row, partner)| Pair {
            rows: [partner.and_then(|at| unpaired[at].take()), Some(row)],
        })
        .collect();
    pairs.extend(unpaired.into_iter().flatten().map(|row| Pair {
        rows: [Some(row), None],
    }));

    let (runs, mut warnings) = (
        [base.runs(), new.runs()],
        setup::warnings(&base.about, &new.about),
    );
    let has_wall = base.about.wall_is_commands == new.about.wall_is_commands;
    warnings.extend((!has_wall).then(|| {
        "Wall time is not compared: one side has the command's, and the other a trace's.".into()
    }));
    let wall = has_wall
        .then(|| [base, new].map(|side| side.wall_ns.iter().map(|ns| *ns as f64).collect()));
    let times = times::judge(&pairs, wall, runs, &settings);
    let counts = counts::judge(&pairs, |index| times.costs[index].1, &settings);

    let entry = |((pair, clocks), ((cost_ns, _), counts)): ((&Pair, _), (([f64; 2], bool), _))| {
        let [base, new] = pair.rows;
        let differs = |(name, value): (&String, &Value)| {
            Some(base?.resources.get(name)?)
                .filter(|old| *old != value)
                .map(|old| (name.clone(), [old.clone(), value.clone()]))
        };
        let resources = new
            .iter()
            .flat_map(|row| &row.resources)
            .filter_map(differs)
            .collect();
        let status = if base.is_none() {
            Status::New
        } else if new.is_none() {
            Status::Gone
        } else {
            Status::Matched
        };
        let mut entry = Entry {
            histograms: Default::default(),
            place: new.or(base)?.place.clone(),
            base_place: base.map(|row| row.place.clone()),
            status,
            cost_ns,
            times: clocks,
            counts,
            resources,
        };
        let has_host = pair
            .times(Clock::Host, runs)
            .iter()
            .flatten()
            .any(|time| time.ns > 0);
        let clock = entry.headline().map_or(
            if has_host { Clock::Host } else { Clock::Kernel },
            |(clock, ..)| *clock,
        );
        entry.histograms = pair.times(clock, runs).map(|times| {
            let mut counts = std::collections::BTreeMap::<u64, u64>::new();
            for (ns, count) in times.iter().flat_map(|time| &time.histogram) {
                counts
                    .entry(*ns)
                    .and_modify(|sum| *sum = sum.saturating_add(*count))
                    .or_insert(*count);
            }
            counts.into_iter().collect()
        });
        Some(entry)
    };
    // What a history lost before its last night is no news.
    let is_news = |pair: &Pair| {
        settings.design != Design::History
            || pair.rows[1].is_some()
            || pair.rows[0].is_some_and(|row| row.runs.last() != Some(&Figures::default()))
    };
    let all = pairs
        .iter()
        .zip(times.clocks)
        .zip(times.costs.into_iter().zip(counts));
    let entries = all
        .filter(|((pair, _), _)| is_news(pair))
        .filter_map(entry)
        .collect();
    let has_kernels = |side: &Measurement| {
        side.rows
            .iter()
            .any(|row| row.runs.last().is_some_and(|run| run[Count::Launches] > 0))
    };
    Comparison {
        settings,
        runs,
        wall: times.wall,
        gpu: times.gpu,
        lost_all_kernels: has_kernels(base) && !has_kernels(new),
        entries,
        warnings,
    }
}

#[cfg(test)]
mod tests;
