//! Adding runs until a comparison is settled.
//!
//! Each look at the runs is another chance of a false alarm. So the runs double between looks, and each look gets half
//! of the chance that the ones before it have left. All looks together then take no more than a single comparison does.

use super::{judge::MOST_RUNS, pair::Settings};

#[derive(Clone, Copy)]
pub struct Look {
    /// How many runs are made before the look, unless time runs out.
    pub runs: usize,
    alarm_share: f64,
}

impl Look {
    pub fn first(runs: usize) -> Self {
        Self {
            runs,
            alarm_share: 0.5,
        }
    }

    /// `None` once there are as many runs as are ever of use.
    pub fn next(self) -> Option<Self> {
        (self.runs < MOST_RUNS).then(|| Self {
            runs: (2 * self.runs).min(MOST_RUNS),
            alarm_share: self.alarm_share / 2.0,
        })
    }

    pub fn applied_to(self, settings: Settings) -> Settings {
        Settings {
            alarm_share: self.alarm_share,
            ..settings
        }
    }
}
