//! Measures one case, and judges it against its baseline.

use super::{
    comparands::Baseline,
    history::{self, Rules},
    repeat::{Failure, Recipe, Repeater, SharedInput, command_line},
};
use crate::analysis::{
    compare::{Comparison, Design, Look, Settings},
    measurement::{About, Measurement},
};
use std::time::{Duration, Instant};

const RUNS: u32 = 10;

#[derive(Clone)]
pub struct Case {
    pub name: Option<String>,
    pub label: Option<String>,
    pub recipe: Recipe,
    pub runs: Option<u32>,
    /// Runs are added for so long after the case's start, while a figure that could fail has no verdict.
    pub budget: Option<Duration>,
    pub rules: Rules,
    /// Whether the result goes into a history.
    pub is_kept: bool,
}

pub struct Trial {
    pub measurement: Measurement,
    /// `None` if there was no baseline.
    pub comparison: Option<Comparison>,
}

impl Case {
    /// What a history tells the case's results by.
    pub fn identity(&self) -> About {
        About {
            name: self.name.clone(),
            command: command_line(&self.recipe.command),
            ..About::default()
        }
    }

    fn judge(
        &self,
        repeater: &Repeater,
        baseline: Option<&Baseline>,
        settings: Settings,
    ) -> Option<Comparison> {
        if self.recipe.against.is_some() {
            return Some(
                Baseline::of_runs(repeater.old.clone(), Design::Interleaved)
                    .judge(&repeater.new, settings),
            );
        }
        Some(baseline?.judge(&repeater.new, settings))
    }

    /// Adds runs while that can settle something. Returns the settings of the last look at them.
    fn settle(
        &self,
        repeater: &mut Repeater,
        baseline: Option<&Baseline>,
        has_time: impl Fn() -> bool,
    ) -> Result<Settings, Failure> {
        let mut look = Look::first(repeater.new.runs());
        loop {
            let settings = look.applied_to(self.rules.settings);
            // A result that will be a baseline is settled once it is the same as itself.
            let with_itself = || {
                Baseline::of_runs(repeater.new.clone(), Design::Independent)
                    .judge(&repeater.new, settings)
            };
            let comparison = self
                .judge(repeater, baseline, settings)
                .unwrap_or_else(with_itself);
            let is_open = comparison.open_changes().next().is_some();
            let Some(next) = look.next().filter(|_| is_open && has_time()) else {
                return Ok(settings);
            };
            look = next;
            repeater.add_round(look.runs)?;
            while repeater.new.runs() < look.runs && has_time() {
                repeater.add_round(look.runs)?;
            }
        }
    }

    pub fn run(&self, input: &SharedInput, baseline: Option<&Baseline>) -> Result<Trial, Failure> {
        let start = Instant::now();
        let created = jiff::Timestamp::now();
        let is_against_nights = baseline.is_some_and(|baseline| baseline.design == Design::History);
        let is_nightly = (self.is_kept || is_against_nights) && self.recipe.against.is_none();
        let runs = self.runs.unwrap_or(if is_nightly { 1 } else { RUNS }) as usize;
        let mut repeater = Repeater::new(&self.recipe, input, self.name.as_deref());
        while repeater.new.runs() < runs {
            repeater.add_round(runs)?;
        }
        // The noise of a history is between its nights, which more runs tonight do not lessen.
        let settings = match self.budget.filter(|_| !is_against_nights) {
            Some(budget) => self.settle(&mut repeater, baseline, || start.elapsed() < budget)?,
            None => self.rules.settings,
        };
        let comparison = self.judge(&repeater, baseline, settings);
        let follows_held = baseline.is_some_and(|baseline| baseline.held_count > 0);
        let mut measurement = repeater.new;
        measurement.about.created = Some(format!("{created:.3}"));
        measurement.about.name.clone_from(&self.name);
        measurement.about.label.clone_from(&self.label);
        if self.rules.until_accepted && baseline.is_some() {
            measurement.about.standing = comparison
                .as_ref()
                .map(|found| history::standing_of(found, follows_held));
        }
        Ok(Trial {
            measurement,
            comparison,
        })
    }
}
