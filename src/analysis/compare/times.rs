//! Verdicts on time. docs/regressions.md has the method.

use super::{
    drift::Drift,
    estimate::{Estimate, Sample, median},
    pair::{Design, Pair, Settings},
    series::{self, Series, logarithms},
    trend,
};
use crate::{
    analysis::measurement::Clock,
    model::{Named, named_enum},
};

/// The chance that noise makes anything at all look slower.
const FALSE_ALARMS: f64 = 0.005;
/// Each total gets this part of `FALSE_ALARMS`, and the constructs share the rest.
const TOTALS_PART: f64 = 0.1;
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
    /// What became of a time. A later variant outweighs an earlier one.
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
    /// Kernels and copies, of constructs that are new or gone too.
    pub gpu: Option<Change>,
    /// For each pair, the change on each clock, and whether that clock's time is large enough to fail a build.
    pub clocks: Vec<Vec<(Clock, Change, bool)>>,
    /// For each pair, the typical time on each side, and whether that is enough to matter.
    pub costs: Vec<([f64; 2], bool)>,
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
        Sample::of(&logarithms).center.exp()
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

    /// Of a history, only the results since its last shift tell what is usual.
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

pub fn judge(pairs: &[Pair], wall: Option<Series>, runs: [usize; 2], settings: &Settings) -> Times {
    let judge = Judge {
        settings,
        judges_one_run: runs.contains(&1),
    };
    let of_pair = |pair: &Pair, clock: Clock| {
        let times = pair.times(clock, runs);
        (
            series::steady(&times, judge.judges_one_run),
            series::whole(&times),
        )
    };
    let all: Vec<Vec<(Series, Series)>> = Clock::ALL
        .iter()
        .map(|&clock| pairs.iter().map(|pair| of_pair(pair, clock)).collect())
        .collect();
    let time = |clock: Clock, index: usize| {
        all[clock as usize][index]
            .0
            .each_ref()
            .map(|side| typical(side))
    };
    let cost = |index| {
        [0, 1].map(|side| {
            time(Clock::Host, index)[side]
                .max(time(Clock::Kernel, index)[side] + time(Clock::Copy, index)[side])
        })
    };
    let costs: Vec<_> = (0..pairs.len()).map(cost).collect();
    let larger = |[base, new]: [f64; 2]| base.max(new);
    let least_ns =
        costs.iter().copied().map(larger).sum::<f64>() * LEAST_PART.min(1.0 / pairs.len() as f64);

    // The chance of a false alarm is shared among the times that can raise one: half evenly, and half by their size.
    let sizes = Clock::ALL
        .iter()
        .flat_map(|&clock| (0..pairs.len()).map(move |index| larger(time(clock, index))));
    let sizes: Vec<_> = sizes.filter(|ns| *ns >= least_ns && *ns > 0.0).collect();
    let count = sizes.len().max(1) as f64;
    let total_ns = sizes.iter().sum::<f64>().max(1.0);
    let level_of =
        |ns: f64| FALSE_ALARMS * (1.0 - 2.0 * TOTALS_PART) * (1.0 / count + ns / total_ns) / 2.0;
    let totals_level = FALSE_ALARMS * TOTALS_PART;

    let mut clocks = vec![Vec::new(); pairs.len()];
    for (&clock, all) in Clock::ALL.iter().zip(&all) {
        // A shift of all constructs that is larger than the drift between runs is no drift.
        let is_drift = |drift: &Drift| {
            judge
                .estimate(&drift.seen_without(None))
                .is_some_and(|shift| !shift.is_real(SHIFT_LEVEL))
        };
        let recent = |(index, (steady, _)): (usize, &(Series, Series))| {
            if larger(time(clock, index)) >= least_ns {
                judge.since_shift(steady.clone())
            } else {
                steady.clone()
            }
        };
        let recent: Vec<_> = all.iter().enumerate().map(recent).collect();
        let drift = Drift::of(recent.iter().enumerate()).filter(is_drift);
        let estimates: Vec<_> = recent
            .iter()
            .enumerate()
            .map(|(index, steady)| {
                judge.sharpest(
                    steady,
                    drift.as_ref().map(|drift| drift.seen_without(Some(index))),
                )
            })
            .collect();
        // A short history can look steadier than it is, and its neighbours tell what is usual.
        let matters = |index: &usize| larger(time(clock, *index)) >= least_ns;
        let spreads: Vec<_> = (0..pairs.len())
            .filter(matters)
            .filter_map(|index| Some(estimates[index]?.spread))
            .collect();
        let usual = if judge.judges_one_run && drift.is_some() {
            median(&spreads)
        } else {
            0.0
        };
        for (index, ((steady, whole), estimate)) in all.iter().zip(estimates).enumerate() {
            let estimate = estimate.map(|estimate| Estimate {
                spread: estimate.spread.max(usual),
                ..estimate
            });
            let level = level_of(larger(time(clock, index)));
            let change = judge.change(&recent[index], estimate, 0.8 * level);
            // The longest calls alone may have become longer.
            let in_tail = || {
                judge
                    .change(whole, judge.plain(whole), 0.2 * level)
                    .filter(|change| change.verdict == Verdict::Slower)
            };
            let is_settled = judge.judges_one_run
                || steady == whole
                || change
                    .as_ref()
                    .is_none_or(|change| change.verdict == Verdict::Slower);
            clocks[index].extend(
                if is_settled {
                    change
                } else {
                    in_tail().or(change)
                }
                .map(|change| (clock, change, matters(&index))),
            );
        }
    }

    let on_gpu = || {
        all[Clock::Kernel as usize]
            .iter()
            .chain(&all[Clock::Copy as usize])
    };
    let gpu: Series = [0, 1].map(|side| {
        (0..runs[side])
            .map(|run| on_gpu().map(|(steady, _)| steady[side][run]).sum())
            .collect()
    });
    let gpu = judge.since_shift(gpu);
    let wall = wall.map(|wall| judge.since_shift(wall));
    let wall_estimate = |wall: &Series| {
        let estimate = judge.plain(wall)?;
        Some(if judge.judges_one_run {
            Estimate {
                freedom: estimate.freedom.min(ONE_WALL_FREEDOM),
                ..estimate
            }
        } else {
            estimate
        })
    };
    Times {
        wall: wall.and_then(|wall| judge.change(&wall, wall_estimate(&wall), totals_level)),
        gpu: judge.change(&gpu, judge.plain(&gpu), totals_level),
        clocks,
        costs: costs
            .into_iter()
            .map(|cost| (cost, larger(cost) >= least_ns))
            .collect(),
    }
}
