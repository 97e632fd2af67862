//! A simulation is a start-up and then many like steps. This finds those steps, and what makes some of them slow.

mod explain;
mod finder;
mod log;
mod period;
mod profile;
mod tally;

pub use finder::{Step, StepFinder, StepFold};
pub use log::WorkCosts;
pub use profile::{Cause, CauseKind, SlowStep, StepProfile, StepWork, WorkKind, are_same_steps};

use super::fold::Analysis;
use crate::model::{Catalogue, Event};
use tally::StepTally;

/// Steps are found in the whole run, so that those of a part keep their indices.
#[derive(Default)]
pub struct Steps(StepFinder<StepTally>);

impl Analysis for Steps {
    type Output = Option<StepProfile>;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        self.0.event(catalogue, event);
    }

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        self.0.event_outside_part(catalogue, event);
    }

    fn finish(self, catalogue: &Catalogue) -> Self::Output {
        let (steps, log) = self.0.finish(catalogue)?;
        explain::profile(catalogue, &steps, &log)
    }
}

#[cfg(test)]
mod tests;
