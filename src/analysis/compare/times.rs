//! Judges all times together, so that they share one chance of a false alarm.

use super::{
    change::{Change, ClockChange, Verdict},
    drift::Drift,
    judge::{Evidence, Judge, Samples},
    pair::{Pair, Settings},
    series::{self, Series, median_of_present},
};
use crate::{
    analysis::measurement::{Clock, median},
    model::Named,
};

/// The chance that noise makes anything at all look slower.
const FALSE_ALARMS: f64 = 0.005;
/// Each total gets this part of `FALSE_ALARMS`, and the constructs share the rest.
const TOTALS_PART: f64 = 0.1;
const TOTAL_LEVEL: f64 = FALSE_ALARMS * TOTALS_PART;
/// A construct matters from this part of all constructs' time, or from the average.
const LEAST_PART: f64 = 0.01;
/// How unlikely a shift of all constructs must be, not to be taken for drift.
const SHIFT_LEVEL: f64 = 0.002;
/// One run's wall time has heavier tails than its constructs' times.
const ONE_WALL_FREEDOM: f64 = 3.0;

/// The figures of whole runs. A side's is zero in a run that lacks it.
pub struct RunFigures {
    pub wall: Option<Series>,
    pub energy: Series,
}

pub struct Times {
    pub wall: Option<Change>,
    /// The total of kernels and copies, of constructs that are new or gone too.
    pub gpu: Option<Change>,
    pub energy: Option<Change>,
    /// The clocks on which all constructs together are slower.
    pub risen_clocks: Vec<Clock>,
    /// For each pair, the change on each clock that both sides have.
    pub clocks: Vec<Vec<ClockChange>>,
    /// For each pair, whether it costs enough to fail a build.
    pub are_large: Vec<bool>,
}

/// Each side's typical time, which a few stray calls do not raise.
fn typical_ns(samples: &Samples) -> [f64; 2] {
    samples
        .steady
        .each_ref()
        .map(|side| median_of_present(side))
}

fn size_ns(samples: &Samples) -> f64 {
    let [base, new] = typical_ns(samples);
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
    fn new<'a>(times: impl Iterator<Item = &'a Samples>, least_ns: f64) -> Self {
        let sizes: Vec<_> = times
            .map(size_ns)
            .filter(|ns| *ns >= least_ns && *ns > 0.0)
            .collect();
        Self {
            least_ns,
            count: sizes.len().max(1) as f64,
            total_ns: sizes.iter().sum::<f64>().max(1.0),
        }
    }

    fn matters(&self, time: &Samples) -> bool {
        size_ns(time) >= self.least_ns
    }

    fn level(&self, time: &Samples) -> f64 {
        let part = (1.0 / self.count + size_ns(time) / self.total_ns) / 2.0;
        FALSE_ALARMS * (1.0 - 2.0 * TOTALS_PART) * part
    }
}

/// The sum of several times, run by run.
fn sum<'a>(times: impl Iterator<Item = &'a Samples>, runs: [usize; 2]) -> Samples {
    let mut total = Samples::plain(runs.map(|runs| vec![0.0; runs]));
    for time in times {
        for (sums, parts) in [
            (&mut total.measured, &time.measured),
            (&mut total.whole, &time.whole),
            (&mut total.steady, &time.steady),
        ] {
            for (sum, part) in sums.iter_mut().flatten().zip(parts.iter().flatten()) {
                *sum += part;
            }
        }
    }
    total
}

impl Judge<'_> {
    /// Estimates each pair's change on one clock, with the drift between runs taken out.
    fn evidence_for_each(&self, recent: &[Samples], budget: &AlarmBudget) -> Vec<Option<Evidence>> {
        // A shift of all constructs that is larger than the drift between runs is no drift.
        let is_drift = |drift: &Drift| {
            self.estimate(&drift.seen_without(None))
                .is_some_and(|shift| !shift.is_real(SHIFT_LEVEL))
        };
        let drift = Drift::of(recent.iter().map(|time| &time.steady).enumerate()).filter(is_drift);
        let mut all = Vec::new();
        for (index, time) in recent.iter().enumerate() {
            let others_drift = drift.as_ref().map(|drift| drift.seen_without(Some(index)));
            all.push(self.sharpest_evidence(time, others_drift));
        }
        // A short history can look steadier than it is, and the other constructs tell what is usual.
        if self.judges_one_run && drift.is_some() {
            let large = recent
                .iter()
                .zip(&all)
                .filter(|(time, _)| budget.matters(time));
            let spreads: Vec<_> = large
                .filter_map(|(_, evidence)| Some(evidence.as_ref()?.estimate.spread))
                .collect();
            let usual = median(&spreads);
            for Evidence { estimate, .. } in all.iter_mut().flatten() {
                estimate.spread = estimate.spread.max(usual);
            }
        }
        all
    }

    /// A slowdown of less than the least change does not matter.
    fn sized(&self, mut change: Change, is_large: bool) -> Change {
        let [base, new] = change.medians;
        let is_slight =
            change.verdict == Verdict::Slower && new - base < self.settings.least_change_ns as f64;
        change.matters = is_large && !is_slight;
        change
    }

    /// Each pair's change on one clock.
    fn changes(&self, times: &[Samples], budget: &AlarmBudget) -> Vec<Option<Change>> {
        let recent_of = |time: &Samples| {
            if budget.matters(time) {
                self.since_shift(time.clone())
            } else {
                time.clone()
            }
        };
        let recent: Vec<_> = times.iter().map(recent_of).collect();
        let mut changes = Vec::new();
        for (index, evidence) in self
            .evidence_for_each(&recent, budget)
            .into_iter()
            .enumerate()
        {
            let time = &times[index];
            let change = self.change(&recent[index], evidence, budget.level(time));
            changes.push(change.map(|change| self.sized(change, budget.matters(time))));
        }
        changes
    }

    fn total(&self, samples: Samples) -> Option<Change> {
        let recent = self.since_shift(samples);
        self.change(&recent, self.steady_evidence(&recent), TOTAL_LEVEL)
    }

    fn of_whole_runs(&self, figures: Series) -> Option<Change> {
        let recent = self.since_shift(Samples::plain(figures));
        let mut evidence = self.steady_evidence(&recent);
        if self.judges_one_run
            && let Some(Evidence { estimate, .. }) = &mut evidence
        {
            estimate.freedom = estimate.freedom.min(ONE_WALL_FREEDOM);
        }
        self.change(&recent, evidence, TOTAL_LEVEL)
    }
}

pub fn judge(pairs: &[Pair], figures: RunFigures, runs: [usize; 2], settings: &Settings) -> Times {
    let judge = Judge {
        settings,
        judges_one_run: runs.contains(&1),
    };
    let samples = |pair: &Pair, clock: Clock| {
        let times = pair.times(clock, runs);
        Samples {
            measured: series::measured(&times),
            whole: series::whole(&times),
            steady: series::steady(&times, judge.judges_one_run),
            has_new_level: false,
        }
    };
    let on_clock = |clock| Vec::from_iter(pairs.iter().map(|pair| samples(pair, clock)));
    let by_clock = [Clock::Kernel, Clock::Copy, Clock::Host].map(on_clock);
    let [kernels, copies, host] = &by_clock;

    let cost_ns = |index: usize| {
        let [kernel, copy, host] = [kernels, copies, host].map(|times| typical_ns(&times[index]));
        let of_side = |side: usize| host[side].max(kernel[side] + copy[side]);
        of_side(0).max(of_side(1))
    };
    let costs: Vec<_> = (0..pairs.len()).map(cost_ns).collect();
    let least_ns = costs.iter().sum::<f64>() * LEAST_PART.min(1.0 / pairs.len() as f64);
    let budget = AlarmBudget::new(by_clock.iter().flatten(), least_ns);

    let mut clocks = vec![Vec::new(); pairs.len()];
    let mut risen_clocks = Vec::new();
    for (&clock, times) in Clock::ALL.iter().zip(&by_clock) {
        for (index, change) in judge.changes(times, &budget).into_iter().enumerate() {
            clocks[index].extend(change.map(|change| ClockChange {
                clock,
                change,
                is_moved: false,
            }));
        }
        let total = judge.total(sum(times.iter(), runs));
        risen_clocks.extend(
            total
                .is_some_and(|total| total.verdict == Verdict::Slower)
                .then_some(clock),
        );
    }
    let wall = figures.wall.and_then(|wall| judge.of_whole_runs(wall));
    let gpu = judge.total(sum(kernels.iter().chain(copies), runs));
    let energy = judge.of_whole_runs(figures.energy);
    Times {
        wall: wall.map(|change| judge.sized(change, true)),
        gpu: gpu.map(|change| judge.sized(change, true)),
        energy: energy.map(|change| Change {
            matters: settings.gates_energy,
            ..change
        }),
        risen_clocks,
        clocks,
        are_large: costs.into_iter().map(|ns| ns >= least_ns).collect(),
    }
}
