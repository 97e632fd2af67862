//! Verdicts on time. docs/regressions.md has the method.

use super::{
    drift::Drift,
    estimate::{Estimate, RunSample, median},
    pair::{Design, Pair, Settings},
    series::{self, Series, logarithms},
    trend,
};
use crate::{analysis::measurement::Clock, model::named_enum};

/// The chance that noise makes anything at all look slower.
const FALSE_ALARMS: f64 = 0.005;
/// Each total gets this part of `FALSE_ALARMS`, and the constructs share the rest.
const TOTALS_PART: f64 = 0.1;
/// A time's part is split between its steady calls, and all its calls with the longest.
const STEADY_PART: f64 = 0.8;
const TAIL_PART: f64 = 0.2;
/// A construct matters from this part of all constructs' time, or from the average.
const LEAST_PART: f64 = 0.01;
/// How unlikely a shift of all constructs must be, not to be taken for drift.
const SHIFT_LEVEL: f64 = 0.002;
const OLD_SHIFT_LEVEL: f64 = 0.0001;
/// One run is not an average, so its tails are heavier than a t with many degrees of freedom allows.
const ONE_RUN_FREEDOM: f64 = 8.0;
const ONE_WALL_FREEDOM: f64 = 3.0;
pub const MOST_RUNS: usize = 1000;

named_enum! {
    /// What became of a time. An earlier variant outweighs a later one.
    Verdict {
        Slower = "slower",
        Faster = "faster",
        TooNoisy = "too-noisy",
        Same = "same",
        /// There is one run a side.
        None = "none",
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    /// The typical run's time, on each side.
    pub ns: [f64; 2],
    pub ratio: f64,
    /// The change's 95% confidence interval.
    pub interval: Option<(f64, f64)>,
    pub verdict: Verdict,
    /// How many runs each side needs, if the time is too noisy and [`MOST_RUNS`] would do.
    pub runs_needed: Option<usize>,
}

pub struct Times {
    pub wall: Option<Change>,
    /// The total of kernels and copies, of constructs that are new or gone too.
    pub gpu: Option<Change>,
    /// For each pair, the change on each clock that both sides have.
    pub clocks: Vec<Vec<ClockChange>>,
    /// What each pair costs.
    pub costs: Vec<PairCost>,
}

#[derive(Clone)]
pub struct ClockChange {
    pub clock: Clock,
    pub change: Change,
    /// Whether the time is large enough to fail a build.
    pub matters: bool,
}

pub struct PairCost {
    /// The typical time on each side.
    pub ns: [f64; 2],
    /// Whether the cost is large enough to fail a build.
    pub matters: bool,
}

struct Judge<'a> {
    settings: &'a Settings,
    judges_one_run: bool,
}

fn typical(values: &[f64]) -> f64 {
    let logarithms = logarithms(values);
    if logarithms.is_empty() {
        0.0
    } else {
        RunSample::of(&logarithms).center.exp()
    }
}

impl Judge<'_> {
    fn estimate(&self, [base, new]: &Series) -> Option<Estimate> {
        let estimate = if self.settings.design == Design::Interleaved && base.len() == new.len() {
            Estimate::of_pairs(base, new)?
        } else {
            Estimate::between(base, new)?
        };
        Some(if self.judges_one_run {
            Estimate {
                freedom: estimate.freedom.min(ONE_RUN_FREEDOM),
                ..estimate
            }
        } else {
            estimate
        })
    }

    fn verdict(&self, estimate: &Estimate, level: f64) -> Verdict {
        let (low, high) = estimate.interval();
        let threshold = self.settings.threshold.ln_1p();
        match () {
            _ if low > threshold && estimate.is_real(level) => Verdict::Slower,
            _ if high < -threshold && estimate.is_real(level) => Verdict::Faster,
            _ if low >= -threshold && high <= threshold => Verdict::Same,
            _ => Verdict::TooNoisy,
        }
    }

    fn change(&self, series: &Series, estimate: Option<Estimate>, level: f64) -> Option<Change> {
        let ns = Some(series.each_ref().map(|side| typical(side)))
            .filter(|ns| ns.iter().all(|ns| *ns > 0.0))?;
        let Some(estimate) = estimate else {
            let ratio = ns[1] / ns[0];
            let limit = 1.0 + self.settings.threshold;
            let verdict = match () {
                _ if !self.settings.judges_single_runs => Verdict::None,
                _ if ratio > limit => Verdict::Slower,
                _ if ratio < 1.0 / limit => Verdict::Faster,
                _ => Verdict::Same,
            };
            return Some(Change {
                ns,
                ratio,
                interval: None,
                verdict,
                runs_needed: None,
            });
        };
        let verdict = self.verdict(&estimate, level);
        let (low, high) = estimate.interval();
        let more = || {
            let counts: Vec<_> =
                (series[0].len().min(series[1].len()).max(2) + 1..=MOST_RUNS).collect();
            counts
                .get(counts.partition_point(|runs| {
                    self.verdict(&estimate.with_runs(*runs), level) == Verdict::TooNoisy
                }))
                .copied()
        };
        let runs_needed = (verdict == Verdict::TooNoisy).then(more).flatten();
        Some(Change {
            ns,
            ratio: estimate.change.exp(),
            interval: Some((low.exp(), high.exp())),
            verdict,
            runs_needed,
        })
    }

    /// Drops a history's results from before its last shift, since those do not tell what is usual.
    fn since_shift(&self, [mut base, new]: Series) -> Series {
        if self.settings.design == Design::History {
            let first = trend::time_shifts(&base, self.settings.threshold, OLD_SHIFT_LEVEL)
                .last()
                .map_or(0, |(first, _)| *first);
            base[..first].fill(0.0);
        }
        [base, new]
    }

    /// The estimate from the times as they are. `None` if a side never has the time.
    fn plain(&self, series: &Series) -> Option<Estimate> {
        let logarithms = series.each_ref().map(|side| logarithms(side));
        logarithms
            .iter()
            .all(|side| !side.is_empty())
            .then(|| self.estimate(&logarithms))
            .flatten()
    }

    /// The estimate with the runs' drift taken out, where that makes it sharper.
    fn sharpest(&self, series: &Series, drift: Option<Series>) -> Option<Estimate> {
        let plain = self.plain(series)?;
        let Some(drift) = drift.filter(|_| series.iter().flatten().all(|ns| *ns > 0.0)) else {
            return Some(plain);
        };
        let without = [0, 1].map(|side| {
            series[side]
                .iter()
                .zip(&drift[side])
                .map(|(ns, drift)| ns.ln() - drift)
                .collect()
        });
        let adjusted = self.estimate(&without)?;
        // What took no longer is not slower, however much faster the others became.
        let is_seen = adjusted.change.abs() <= self.settings.threshold
            || plain.change / adjusted.change > 0.5;
        Some(if adjusted.spread < 0.8 * plain.spread && is_seen {
            adjusted
        } else {
            plain
        })
    }
}

/// One pair's time on one clock, in each run.
struct Timed {
    /// The time without the longest calls.
    steady: Series,
    whole: Series,
    /// The typical steady time on each side.
    typical_ns: [f64; 2],
}

impl Timed {
    fn size_ns(&self) -> f64 {
        larger(self.typical_ns)
    }
}

fn larger([base, new]: [f64; 2]) -> f64 {
    base.max(new)
}

/// Shares the chance of a false alarm among the times that can raise one: half evenly, and half by their size.
struct AlarmBudget {
    /// A smaller time cannot fail a build.
    least_ns: f64,
    count: f64,
    total_ns: f64,
}

impl AlarmBudget {
    fn new<'a>(times: impl Iterator<Item = &'a Timed>, least_ns: f64) -> Self {
        let sizes: Vec<_> = times
            .map(Timed::size_ns)
            .filter(|ns| *ns >= least_ns && *ns > 0.0)
            .collect();
        Self {
            least_ns,
            count: sizes.len().max(1) as f64,
            total_ns: sizes.iter().sum::<f64>().max(1.0),
        }
    }

    fn matters(&self, time: &Timed) -> bool {
        time.size_ns() >= self.least_ns
    }

    fn level(&self, time: &Timed) -> f64 {
        FALSE_ALARMS
            * (1.0 - 2.0 * TOTALS_PART)
            * (1.0 / self.count + time.size_ns() / self.total_ns)
            / 2.0
    }
}

impl Judge<'_> {
    /// Estimates each pair's change on one clock, with the drift between runs taken out.
    fn estimates(
        &self,
        times: &[Timed],
        recent: &[Series],
        budget: &AlarmBudget,
    ) -> Vec<Option<Estimate>> {
        // A shift of all constructs that is larger than the drift between runs is no drift.
        let is_drift = |drift: &Drift| {
            self.estimate(&drift.seen_without(None))
                .is_some_and(|shift| !shift.is_real(SHIFT_LEVEL))
        };
        let drift = Drift::of(recent.iter().enumerate()).filter(is_drift);
        let mut estimates = Vec::new();
        for (index, series) in recent.iter().enumerate() {
            let others_drift = drift.as_ref().map(|drift| drift.seen_without(Some(index)));
            estimates.push(self.sharpest(series, others_drift));
        }
        // A short history can look steadier than it is, and the other constructs tell what is usual.
        if self.judges_one_run && drift.is_some() {
            let large = times
                .iter()
                .zip(&estimates)
                .filter(|(time, _)| budget.matters(time));
            let spreads: Vec<_> = large
                .filter_map(|(_, estimate)| Some(estimate.as_ref()?.spread))
                .collect();
            let usual = median(&spreads);
            for estimate in estimates.iter_mut().flatten() {
                estimate.spread = estimate.spread.max(usual);
            }
        }
        estimates
    }

    /// Each pair's change on one clock.
    fn changes(&self, times: &[Timed], budget: &AlarmBudget) -> Vec<Option<Change>> {
        let recent_of = |time: &Timed| {
            if budget.matters(time) {
                self.since_shift(time.steady.clone())
            } else {
                time.steady.clone()
            }
        };
        let recent: Vec<_> = times.iter().map(recent_of).collect();
        let mut changes = Vec::new();
        for (index, estimate) in self
            .estimates(times, &recent, budget)
            .into_iter()
            .enumerate()
        {
            let time = &times[index];
            let level = budget.level(time);
            let mut change = self.change(&recent[index], estimate, STEADY_PART * level);
            let is_settled = self.judges_one_run
                || time.steady == time.whole
                || change
                    .as_ref()
                    .is_none_or(|change| change.verdict == Verdict::Slower);
            if !is_settled {
                // The longest calls alone may have become longer.
                let with_tail =
                    self.change(&time.whole, self.plain(&time.whole), TAIL_PART * level);
                change = with_tail
                    .filter(|change| change.verdict == Verdict::Slower)
                    .or(change);
            }
            changes.push(change);
        }
        changes
    }

    fn gpu_total(&self, kernels: &[Timed], copies: &[Timed], runs: [usize; 2]) -> Option<Change> {
        let total = |side: usize, run: usize| {
            kernels
                .iter()
                .chain(copies)
                .map(|time| time.steady[side][run])
                .sum()
        };
        let totals = [0, 1].map(|side| (0..runs[side]).map(|run| total(side, run)).collect());
        let totals = self.since_shift(totals);
        self.change(&totals, self.plain(&totals), FALSE_ALARMS * TOTALS_PART)
    }

    fn wall(&self, wall: Series) -> Option<Change> {
        let wall = self.since_shift(wall);
        let mut estimate = self.plain(&wall);
        if self.judges_one_run
            && let Some(estimate) = &mut estimate
        {
            estimate.freedom = estimate.freedom.min(ONE_WALL_FREEDOM);
        }
        self.change(&wall, estimate, FALSE_ALARMS * TOTALS_PART)
    }
}

pub fn judge(pairs: &[Pair], wall: Option<Series>, runs: [usize; 2], settings: &Settings) -> Times {
    let judge = Judge {
        settings,
        judges_one_run: runs.contains(&1),
    };
    let timed = |pair: &Pair, clock: Clock| {
        let times = pair.times(clock, runs);
        let steady = series::steady(&times, judge.judges_one_run);
        Timed {
            typical_ns: steady.each_ref().map(|side| typical(side)),
            steady,
            whole: series::whole(&times),
        }
    };
    let on_clock = |clock| Vec::from_iter(pairs.iter().map(|pair| timed(pair, clock)));
    let kernels = on_clock(Clock::Kernel);
    let copies = on_clock(Clock::Copy);
    let host = on_clock(Clock::Host);

    let cost = |index: usize, side: usize| {
        let gpu_ns = kernels[index].typical_ns[side] + copies[index].typical_ns[side];
        host[index].typical_ns[side].max(gpu_ns)
    };
    let costs: Vec<_> = (0..pairs.len())
        .map(|index| [cost(index, 0), cost(index, 1)])
        .collect();
    let total_ns: f64 = costs.iter().copied().map(larger).sum();
    let least_ns = total_ns * LEAST_PART.min(1.0 / pairs.len() as f64);
    let budget = AlarmBudget::new(kernels.iter().chain(&copies).chain(&host), least_ns);

    let mut clocks = vec![Vec::new(); pairs.len()];
    for (clock, times) in [
        (Clock::Kernel, &kernels),
        (Clock::Copy, &copies),
        (Clock::Host, &host),
    ] {
        for (index, change) in judge.changes(times, &budget).into_iter().enumerate() {
            let matters = budget.matters(&times[index]);
            clocks[index].extend(change.map(|change| ClockChange {
                clock,
                change,
                matters,
            }));
        }
    }
    Times {
        wall: wall.and_then(|wall| judge.wall(wall)),
        gpu: judge.gpu_total(&kernels, &copies, runs),
        clocks,
        costs: costs
            .into_iter()
            .map(|ns| PairCost {
                ns,
                matters: larger(ns) >= least_ns,
            })
            .collect(),
    }
}
