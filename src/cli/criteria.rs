//! `--min-share` and `--accept`, which choose the findings that count.

use super::{streams::say, switch::one_of};
use crate::{
    analysis::{
        Summary,
        acceptance::{Criteria, DEFAULT_LEAST_PERCENT},
        review::Review,
        target_gpu::TargetGpu,
    },
    report::accepted,
};
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct CriteriaArgs {
    /// Leave out the findings that take less of their part of the run; 0 shows all
    #[arg(long, value_name = "PERCENT", default_value_t = DEFAULT_LEAST_PERCENT, value_parser = percent)]
    min_share: f64,
    /// A file of known findings, which are not shown and fail nothing. `report --format accepted` makes one
    #[arg(long, value_name = "FILE")]
    pub accept: Option<PathBuf>,
    /// Model the offloading of host code with this GPU's published link, in place of the one that was measured
    #[arg(long, value_name = "GPU", value_parser = one_of::<TargetGpu>())]
    target_gpu: Option<TargetGpu>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|number| (0.0..=100.0).contains(number))
        .ok_or("it must be a percentage from 0 to 100, such as 0.5")
}

impl CriteriaArgs {
    pub fn read(&self) -> Result<Criteria> {
        let accepted = self.accept.as_deref().map(accepted::read).transpose()?;
        Ok(Criteria {
            least_percent: self.min_share,
            accepted: accepted.unwrap_or_default(),
            target_gpu: self.target_gpu,
        })
    }
}

/// Warns of each comment and each entry of a file that accepts nothing.
pub fn warn_of_stale_acceptances(summary: &Summary) {
    for warning in Review::of(summary).warnings {
        say(format_args!("warning: {warning}"));
    }
}
