//! The verdict on one figure. docs/regressions.md has the method.

use super::{
    change::{Adjustment, Basis, Change, Verdict},
    estimate::Estimate,
    pair::{Design, Settings},
    series::{Series, logarithms, median_of_present},
    trend,
};
use crate::analysis::measurement::median;

/// How unlikely a shift in a history must be, for the results before it to be dropped.
const OLD_SHIFT_LEVEL: f64 = 0.0001;
/// One run is not an average, so its tails are heavier than a t with many degrees of freedom allows.
const ONE_RUN_FREEDOM: f64 = 8.0;
/// An interval may miss the ratio of the medians by this much, and still count as that ratio's.
const ROUNDING: f64 = 0.001;
/// A figure's chance of a false alarm is split between its steady calls, and all its calls with the longest.
const STEADY_PART: f64 = 0.8;
const TAIL_PART: f64 = 0.2;
pub const MOST_RUNS: usize = 1000;

/// One figure in each run of each side.
#[derive(Clone)]
pub struct Samples {
    pub measured: Series,
    /// Untimed calls count as average ones here.
    pub whole: Series,
    /// The whole without the longest calls.
    pub steady: Series,
    pub has_new_level: bool,
}

impl Samples {
    /// Of a figure that has no calls.
    pub fn plain(measured: Series) -> Self {
        Self {
            whole: measured.clone(),
            steady: measured.clone(),
            measured,
            has_new_level: false,
        }
    }
}

/// An estimate, and what it was made from.
#[derive(Clone, Copy)]
pub struct Evidence {
    pub estimate: Estimate,
    pub basis: Basis,
}

pub struct Judge<'a> {
    pub settings: &'a Settings,
    pub judges_one_run: bool,
}

impl Judge<'_> {
    /// `logarithms` has a value for each run that has the figure.
    pub fn estimate(&self, logarithms: &Series) -> Option<Estimate> {
        let [base, new] = logarithms;
        let mut estimate = if self.settings.design == Design::Interleaved && base.len() == new.len()
        {
            Estimate::of_pairs(base, new)?
        } else {
            Estimate::between(base, new)?
        };
        if self.judges_one_run {
            estimate.freedom = estimate.freedom.min(ONE_RUN_FREEDOM);
        }
        Some(estimate)
    }

    /// The estimate from one of the samples' series. `None` if a side never has the figure.
    fn evidence(&self, samples: &Samples, series: &Series) -> Option<Evidence> {
        let logarithms = series.each_ref().map(|side| logarithms(side));
        if logarithms.iter().any(Vec::is_empty) {
            return None;
        }
        let basis = match () {
            _ if *series != samples.whole => Basis::Trimmed,
            _ if *series != samples.measured => Basis::Untimed,
            _ if self.settings.design == Design::Interleaved => Basis::Pairs,
            _ => Basis::Means,
        };
        Some(Evidence {
            estimate: self.estimate(&logarithms)?,
            basis,
        })
    }

    pub fn steady_evidence(&self, samples: &Samples) -> Option<Evidence> {
        self.evidence(samples, &samples.steady)
    }

    /// The steady evidence with the runs' drift taken out, where that makes it sharper.
    pub fn sharpest_evidence(&self, samples: &Samples, drift: Option<Series>) -> Option<Evidence> {
        let series = &samples.steady;
        let with_drift = self.steady_evidence(samples)?;
        let Some(drift) = drift.filter(|_| series.iter().flatten().all(|ns| *ns > 0.0)) else {
            return Some(with_drift);
        };
        let without = [0, 1].map(|side| {
            series[side]
                .iter()
                .zip(&drift[side])
                .map(|(ns, drift)| ns.ln() - drift)
                .collect()
        });
        let plain = with_drift.estimate;
        let adjusted = self.estimate(&without)?;
        // What took no longer is not slower, however much faster the others became.
        let is_seen = adjusted.change.abs() <= self.settings.threshold
            || plain.change / adjusted.change > 0.5;
        if !(adjusted.spread < 0.8 * plain.spread && is_seen) {
            return Some(with_drift);
        }
        let basis = match with_drift.basis {
            Basis::Trimmed => Basis::Trimmed,
            _ => Basis::WithoutDrift,
        };
        Some(Evidence {
            estimate: adjusted,
            basis,
        })
    }

    /// Drops a history's results from before its last shift, since those do not tell what is usual.
    pub fn since_shift(&self, mut samples: Samples) -> Samples {
        if self.settings.design != Design::History {
            return samples;
        }
        let last_shift = |results: &[f64]| {
            trend::time_shifts(results, self.settings.threshold, OLD_SHIFT_LEVEL).pop()
        };
        let history = &samples.steady[0];
        if let Some(first) = last_shift(history) {
            let has_risen = median_of_present(&history[first..])
                > history[..first]
                    .iter()
                    .copied()
                    .rfind(|ns| *ns > 0.0)
                    .unwrap_or(0.0);
            samples.has_new_level = has_risen
                && last_shift(&history[..history.len() - 1]).is_none_or(|known| known + 1 < first);
            for series in [
                &mut samples.measured,
                &mut samples.whole,
                &mut samples.steady,
            ] {
                series[0][..first].fill(0.0);
            }
        }
        samples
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

    fn verdict_on_single_runs(&self, ratio: f64) -> Verdict {
        let limit = 1.0 + self.settings.threshold;
        match () {
            _ if !self.settings.judges_single_runs => Verdict::None,
            _ if ratio > limit => Verdict::Slower,
            _ if ratio < 1.0 / limit => Verdict::Faster,
            _ => Verdict::Same,
        }
    }

    fn runs_needed(&self, samples: &Samples, estimate: &Estimate, level: f64) -> Option<usize> {
        let [base, new] = &samples.measured;
        let counts: Vec<_> = (base.len().min(new.len()).max(2) + 1..=MOST_RUNS).collect();
        let is_too_few =
            |runs: &usize| self.verdict(&estimate.with_runs(*runs), level) == Verdict::TooNoisy;
        counts.get(counts.partition_point(is_too_few)).copied()
    }

    /// The medians that `bench` prints. A history's result, or most of a side's runs, may lack the figure.
    fn medians(&self, samples: &Samples) -> Option<[f64; 2]> {
        let of_side = |side: &Vec<f64>| match median(side) {
            of_all if of_all > 0.0 && self.settings.design != Design::History => of_all,
            _ => median_of_present(side),
        };
        Some(samples.measured.each_ref().map(of_side))
            .filter(|medians| medians.iter().all(|median| *median > 0.0))
    }

    /// Judges a figure by its steady evidence, and by all its calls. `level` is its chance of a false alarm.
    pub fn change(
        &self,
        samples: &Samples,
        steady: Option<Evidence>,
        level: f64,
    ) -> Option<Change> {
        let level = level * self.settings.alarm_share;
        let medians = self.medians(samples)?;
        let ratio = medians[1] / medians[0];
        let mut change = Change {
            medians,
            interval: None,
            verdict: self.verdict_on_single_runs(ratio),
            adjustment: None,
            runs_needed: None,
            matters: true,
            has_new_level: samples.has_new_level,
        };
        let Some(mut evidence) = steady else {
            return Some(change);
        };
        let steady_level = STEADY_PART * level;
        change.verdict = self.verdict(&evidence.estimate, steady_level);
        let mut is_decisive = false;
        if let Some(whole) = self.evidence(samples, &samples.whole) {
            // The longest calls alone may have changed. In one run they may have by chance.
            let with_tail = self.verdict(&whole.estimate, TAIL_PART * level);
            let overrules = with_tail <= Verdict::Faster && !self.judges_one_run;
            let agrees = change.verdict.is_settled()
                && self.verdict(&whole.estimate, steady_level) == change.verdict;
            if overrules {
                change.verdict = with_tail;
            }
            if overrules || agrees {
                evidence = whole;
            }
            is_decisive = change.verdict.is_settled() && !overrules && !agrees;
        }
        let contradicts = |verdict, is_so: bool| change.verdict == verdict && !is_so;
        if contradicts(Verdict::Slower, ratio > 1.0) || contradicts(Verdict::Faster, ratio < 1.0) {
            change.verdict = Verdict::TooNoisy;
        } else if change.verdict == Verdict::TooNoisy {
            change.runs_needed = self.runs_needed(samples, &evidence.estimate, steady_level);
        }

        let (low, high) = evidence.estimate.interval();
        let is_outside = !(low - ROUNDING..=high + ROUNDING).contains(&ratio.ln());
        change.interval = Some((low.exp(), high.exp()));
        change.adjustment =
            (is_decisive || is_outside || evidence.basis == Basis::Untimed).then(|| Adjustment {
                basis: evidence.basis,
                ratio: evidence.estimate.change.exp(),
            });
        Some(change)
    }
}
