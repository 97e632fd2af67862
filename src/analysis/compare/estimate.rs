//! The difference between two sets of runs, in logarithms, with a standard error that a stray run does not spoil.
//!
//! Means are trimmed and their errors come from the winsorized spread, which is Yuen's test.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Durations are not exact to less than this part of themselves, however well they repeat.
const LEAST_SPREAD: f64 = 0.0005;

pub struct RunSample {
    pub center: f64,
    /// The winsorized sum of squares, and how many values are left by trimming.
    squares: f64,
    kept: f64,
    count: f64,
}

impl RunSample {
    /// The centre and the spread of `values`, which must not be empty.
    pub fn of(values: &[f64]) -> Self {
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let kept = &sorted[sorted.len() / 8..sorted.len() - sorted.len() / 8];
        let winsorized = || {
            sorted
                .iter()
                .map(|value| value.clamp(kept[0], kept[kept.len() - 1]))
        };
        let mean = winsorized().sum::<f64>() / sorted.len() as f64;
        Self {
            center: kept.iter().sum::<f64>() / kept.len() as f64,
            squares: winsorized().map(|value| (value - mean).powi(2)).sum(),
            kept: kept.len() as f64,
            count: sorted.len() as f64,
        }
    }

    /// The spread of one run. `None` for a single value.
    pub fn spread(&self) -> Option<f64> {
        (self.kept > 1.0)
            .then(|| (self.squares / (self.kept - 1.0) * self.count / self.kept).sqrt())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub change: f64,
    /// The spread of one run. Multiplied by `scale`, it gives the error of the change.
    pub spread: f64,
    pub scale: f64,
    pub freedom: f64,
}

impl Estimate {
    /// Estimates the change between independent runs. A side with one run is taken to have the other's spread. `None`
    /// with one run on each side.
    pub fn between(base: &[f64], new: &[f64]) -> Option<Self> {
        let base = RunSample::of(base);
        let new = RunSample::of(new);
        let (spread, freedom) = match (base.spread(), new.spread()) {
            (Some(first), Some(second)) => {
                let parts = [(first, &base), (second, &new)].map(|(spread, side)| {
                    (
                        spread.max(LEAST_SPREAD).powi(2) / side.count,
                        side.kept - 1.0,
                    )
                });
                let variance = parts[0].0 + parts[1].0;
                let freedom = variance.powi(2)
                    / parts
                        .iter()
                        .map(|(part, freedom)| part.powi(2) / freedom)
                        .sum::<f64>();
                (
                    (variance / (1.0 / base.count + 1.0 / new.count)).sqrt(),
                    freedom,
                )
            }
            (first, second) => (
                first.or(second)?.max(LEAST_SPREAD),
                base.kept + new.kept - 2.0,
            ),
        };
        Some(Self {
            change: new.center - base.center,
            spread,
            scale: (1.0 / base.count + 1.0 / new.count).sqrt(),
            freedom,
        })
    }

    /// Estimates the change between sides that are known to be equally noisy.
    pub fn pooled(base: &[f64], new: &[f64]) -> Option<Self> {
        let base = RunSample::of(base);
        let new = RunSample::of(new);
        let freedom = Some(base.kept + new.kept - 2.0).filter(|freedom| *freedom > 0.0)?;
        let spread = ((base.squares + new.squares) / freedom)
            .sqrt()
            .max(LEAST_SPREAD);
        Some(Self {
            change: new.center - base.center,
            spread,
            scale: (1.0 / base.kept + 1.0 / new.kept).sqrt(),
            freedom,
        })
    }

    /// Estimates the change between runs that were made in pairs, so that what the two of a pair share cancels.
    pub fn of_pairs(base: &[f64], new: &[f64]) -> Option<Self> {
        let differences = RunSample::of(
            &base
                .iter()
                .zip(new)
                .map(|(base, new)| new - base)
                .collect::<Vec<_>>(),
        );
        let spread = (differences.spread()? / 2f64.sqrt()).max(LEAST_SPREAD);
        let scale = (2.0 / differences.count).sqrt();
        Some(Self {
            change: differences.center,
            spread,
            scale,
            freedom: differences.kept - 1.0,
        })
    }

    /// The chance of an error larger than `margin` in one direction.
    fn tail(&self, margin: f64) -> f64 {
        StudentsT::new(0.0, 1.0, self.freedom)
            .map_or(1.0, |errors| errors.sf(margin / (self.spread * self.scale)))
    }

    /// Whether noise alone would give such a change less often than `level`.
    pub fn is_real(&self, level: f64) -> bool {
        self.tail(self.change.abs()) < level
    }

    /// The change's 95% confidence interval.
    pub fn interval(&self) -> (f64, f64) {
        let errors = StudentsT::new(0.0, 1.0, self.freedom)
            .map_or(f64::INFINITY, |errors| errors.inverse_cdf(0.975));
        let margin = errors * self.spread * self.scale;
        (self.change - margin, self.change + margin)
    }

    /// The estimate that the same change and spread would give with this many runs on each side.
    pub fn with_runs(&self, runs: usize) -> Self {
        Self {
            scale: (2.0 / runs as f64).sqrt(),
            freedom: 2.0 * (runs - runs / 8 * 2 - 1) as f64,
            ..*self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// SciPy's `ttest_ind(new, base, equal_var=False)` gives these.
    #[test]
    fn few_runs_get_welchs_interval() {
        let estimate = Estimate::between(&[1.0, 2.0, 4.0, 5.0], &[6.0, 9.0, 12.0]).unwrap();
        let (low, high) = estimate.interval();
        assert!(
            [estimate.freedom - 3.1057, low + 0.1126, high - 12.1126]
                .iter()
                .all(|error| error.abs() < 1e-3),
            "{estimate:?} {low} {high}"
        );
    }

    #[test]
    fn one_stray_run_in_ten_changes_nothing() {
        let base: Vec<_> = (0..10).map(|run| f64::from(run) / 1000.0).collect();
        let mut new = base.clone();
        new[9] = 3.0;
        let [plain, stray] =
            [&base, &new].map(|new| Estimate::between(&base, new).unwrap().interval());
        assert_eq!(plain, stray);
        assert!(Estimate::between(&[1.0], &[2.0]).is_none());
    }
}
