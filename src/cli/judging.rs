//! The options that `bench` and `compare` share.

use super::{streams::write_report, switch::one_of};
use crate::{
    analysis::{
        compare::{self, Design, Settings},
        measurement::Measurement,
        measurer::Filter,
    },
    pipeline::comparands::Comparand,
    report::comparison::{self, Format},
};
use anyhow::Result;
use std::{path::PathBuf, process::ExitCode};

/// A percentage, as a fraction.
pub fn threshold(text: &str) -> Result<f64, &'static str> {
    let percent = text
        .trim_end_matches('%')
        .parse::<f64>()
        .ok()
        .filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent
        .map(|percent| percent / 100.0)
        .ok_or("it must be a percentage, such as 2 or 0.5")
}

#[derive(clap::Args)]
pub struct JudgingArgs {
    /// Time only the marker ranges of this name
    #[arg(long, value_name = "NAME")]
    range: Option<String>,
    /// Leave out each construct's first N calls
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    /// The smallest change that counts
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = threshold)]
    threshold: f64,
    /// With one run a side, let the threshold alone decide
    #[arg(long)]
    judge_single_runs: bool,
    /// How many of a history's results to judge against
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    pub last: u32,
    /// The format of the comparison
    #[arg(long, value_parser = one_of::<Format>(), default_value = "text")]
    pub format: Format,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The most rows without a change; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub top: usize,
}

impl JudgingArgs {
    pub fn filter(&self) -> Filter {
        Filter {
            range: self.range.clone(),
            skip: self.skip,
        }
    }

    /// Prints the comparison.
    pub fn judge(
        &self,
        base: &Comparand,
        new: Measurement,
        is_interleaved: bool,
    ) -> Result<ExitCode> {
        let (design, new) = match base {
            Comparand::History(_) => (Design::History, new.into_median()),
            Comparand::Runs(_) => (
                if is_interleaved {
                    Design::Interleaved
                } else {
                    Design::Independent
                },
                new,
            ),
        };
        let found = compare::compare(
            base.measurement(),
            &new,
            Settings {
                threshold: self.threshold,
                design,
                judges_single_runs: self.judge_single_runs,
            },
        );
        write_report(
            self.output.as_deref(),
            &comparison::render(&found, self.format, self.top),
        )?;
        Ok(ExitCode::from(u8::from(found.is_regression())))
    }
}
