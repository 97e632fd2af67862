//! What became of one time, or of the energy.

use crate::{analysis::measurement::Clock, model::named_enum};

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

impl Verdict {
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::TooNoisy | Self::None)
    }
}

named_enum! {
    /// What an estimate of a change was made from.
    Basis {
        Trimmed = "without the longest calls",
        WithoutDrift = "without the drift of whole runs",
        Untimed = "with untimed calls as average ones",
        Pairs = "within pairs of runs",
        Means = "by the means of the runs",
    }
}

/// The ratio that a verdict and its interval are of, where that is not the ratio of the medians.
#[derive(Clone, Copy, Debug)]
pub struct Adjustment {
    pub basis: Basis,
    pub ratio: f64,
}

#[derive(Clone, Debug)]
pub struct Change {
    /// The median of each side's runs, in nanoseconds or in joules. Neither is zero.
    pub medians: [f64; 2],
    /// The change's 95% confidence interval.
    pub interval: Option<(f64, f64)>,
    pub verdict: Verdict,
    pub adjustment: Option<Adjustment>,
    /// How many runs each side needs, if the time is too noisy and some number would do.
    pub runs_needed: Option<usize>,
    /// Whether the figure, and a slowdown of it, are large enough to fail a build.
    pub matters: bool,
    /// Whether a history's usual level has risen with its last result.
    pub has_new_level: bool,
}

impl Change {
    pub fn ratio(&self) -> f64 {
        self.medians[1] / self.medians[0]
    }

    pub fn is_regression(&self) -> bool {
        self.matters && self.verdict == Verdict::Slower
    }
}

#[derive(Clone)]
pub struct ClockChange {
    pub clock: Clock,
    pub change: Change,
    /// The time has risen only by work that another construct did before.
    pub is_moved: bool,
}

impl ClockChange {
    pub fn is_regression(&self) -> bool {
        self.change.is_regression() && !self.is_moved
    }
}
