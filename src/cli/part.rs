//! The options that choose a part of a run. `report`, `convert` and `compare` share them.

use crate::analysis::survey::{PartChoice, StepSpan};
use anyhow::{Result, ensure};

#[derive(clap::Args)]
pub struct PartArgs {
    /// Only these steps, counted from 0, such as 412, 400..420 or 1..
    #[arg(long, value_name = "A..B", help_heading = HEADING)]
    steps: Option<StepSpan>,
    /// Take the marker ranges of this name or glob as the steps
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    step_range: Option<String>,
    /// Only from this many seconds into the run
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = HEADING)]
    from: Option<u64>,
    /// Only up to this many seconds into the run
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = HEADING)]
    to: Option<u64>,
}

/// `compare` has its `--range` among the options that it shares with `bench`.
#[derive(clap::Args)]
pub struct RangeArgs {
    /// Only the marker ranges of this name or glob
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pub range: Option<String>,
}

const HEADING: &str = "A part of the run";

/// Reads seconds, and gives nanoseconds.
fn seconds(text: &str) -> Result<u64, &'static str> {
    let seconds = text
        .parse::<f64>()
        .ok()
        .filter(|seconds| seconds.is_finite() && *seconds >= 0.0);
    seconds
        .map(|seconds| (seconds * 1e9).round() as u64)
        .ok_or("it must be a number of seconds, such as 12.5")
}

impl PartArgs {
    pub fn choice(&self, range: Option<String>) -> Result<PartChoice> {
        ensure!(
            self.to.is_none_or(|to| to > self.from.unwrap_or(0)),
            "--to must be later than --from"
        );
        Ok(PartChoice {
            range,
            steps: self.steps.clone(),
            from: self.from,
            to: self.to,
            step_range: self.step_range.clone(),
        })
    }
}
