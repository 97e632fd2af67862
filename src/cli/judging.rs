//! The options that `bench` and `compare` share, and their exit status.

use super::{
    streams::{fail, write_report},
    switch::{Switch, one_of},
};
use crate::{
    analysis::{
        compare::{Comparison, Outcome, Settings},
        measurer::Filter,
        survey::PartChoice,
    },
    launch::child,
    pipeline::history::Rules,
    report::comparison::{self, Format, Style},
    units,
};
use anyhow::Result;
use std::{path::PathBuf, process::ExitCode, time::Duration};

/// To `git bisect run`, the first means a build to skip, and the second ends the bisection.
const BISECT_SKIP: u8 = 125;
const BISECT_ABORT: u8 = 128;

/// The options that decide which results of a history are usual.
#[derive(clap::Args)]
pub struct RuleArgs {
    /// The smallest change that counts
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = units::parse_percentage)]
    threshold: f64,
    /// Let no change of less than this time fail, such as 5ms
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    min_change: Option<Duration>,
    /// Count more energy as a regression
    #[arg(long)]
    gate_energy: bool,
    /// With one run a side, let the threshold alone decide
    #[arg(long)]
    judge_single_runs: bool,
    /// How many of a history's results to judge against
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    last: u32,
}

impl RuleArgs {
    pub fn rules(&self, until_accepted: bool) -> Rules {
        Rules {
            most_results: self.last as usize,
            until_accepted,
            settings: Settings {
                threshold: self.threshold,
                judges_single_runs: self.judge_single_runs,
                least_change_ns: self.min_change.map_or(0, |time| time.as_nanos() as u64),
                gates_energy: self.gate_energy,
                ..Settings::default()
            },
        }
    }
}

#[derive(clap::Args)]
pub struct JudgingArgs {
    /// The name of the case, which keeps it apart from others in a history
    #[arg(long, value_name = "CASE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub name: Option<String>,
    /// Time only the marker ranges of this name or glob
    #[arg(long, value_name = "NAME")]
    range: Option<String>,
    /// Leave out each construct's first N calls
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
    #[command(flatten)]
    pub rule_args: RuleArgs,
    /// Let a regression fail every night, until it is mended or `hsaprof accept` takes it [default: in a suite]
    #[arg(long, switch(), require_equals = true)]
    pub until_accepted: Option<bool>,
    /// Exit with 1 if the program could not be judged
    #[arg(long, conflicts_with = "bisect")]
    fail_unjudged: bool,
    /// For `git bisect run`: exit with 125 if the program fails or cannot be judged
    #[arg(long)]
    bisect: bool,
    /// The format of the comparison
    #[arg(long, value_parser = one_of::<Format>(), default_value = "text")]
    format: Format,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The most rows without a change; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

/// How a case ended, for the exit status.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    RunFailed,
    Regression,
    Unjudged,
    NoBaseline,
    Passed,
}

impl Ending {
    pub fn of(comparison: Option<&Comparison>) -> Self {
        match comparison {
            None => Self::NoBaseline,
            Some(found) if found.is_regression() => Self::Regression,
            Some(found) if found.outcome() == Outcome::Unjudged => Self::Unjudged,
            Some(_) => Self::Passed,
        }
    }
}

impl JudgingArgs {
    pub fn filter(&self) -> Filter {
        Filter {
            part: PartChoice {
                range: self.range.clone(),
                ..PartChoice::default()
            },
            skip: self.skip,
        }
    }

    pub fn style(&self) -> Style {
        Style {
            format: self.format,
            top: self.top,
            fails_unjudged: self.fail_unjudged,
        }
    }

    /// The exit status for the cases that have run.
    pub fn status(&self, endings: &[Ending]) -> ExitCode {
        let has = |ending| endings.contains(&ending);
        ExitCode::from(match () {
            _ if self.bisect && child::was_interrupted() => BISECT_ABORT,
            _ if self.bisect && has(Ending::Regression) => 1,
            _ if self.bisect && endings.iter().any(|ending| *ending != Ending::Passed) => {
                BISECT_SKIP
            }
            _ if has(Ending::RunFailed) => 2,
            _ if has(Ending::Regression) || (self.fail_unjudged && has(Ending::Unjudged)) => 1,
            _ => 0,
        })
    }

    /// hsaprof's own errors would make `git bisect run` call every build bad.
    pub fn conclude(&self, outcome: Result<ExitCode>) -> Result<ExitCode> {
        match outcome {
            Err(error) if self.bisect => {
                fail(&error);
                Ok(BISECT_ABORT.into())
            }
            other => other,
        }
    }

    pub fn report(&self, comparison: &Comparison) -> Result<ExitCode> {
        write_report(
            self.output.as_deref(),
            &comparison::render(comparison, self.style()),
        )?;
        Ok(self.status(&[Ending::of(Some(comparison))]))
    }
}
