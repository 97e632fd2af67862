//! `hsaprof history`

use super::{
    judging::threshold,
    report::Destination,
    streams::{spare_inputs, write_report},
};
use crate::{
    analysis::compare::trend,
    pipeline::comparands::{self, History},
    report::measurement,
};
use anyhow::{Context, Result};
use std::{path::PathBuf, process::ExitCode};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

#[derive(clap::Args)]
pub struct Args {
    /// The folder that `bench --history` adds to
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The smallest shift that counts
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = threshold)]
    threshold: f64,
    /// How many of the latest results to show
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    last: u32,
    #[command(flatten)]
    to: Destination<Format>,
    /// The most constructs without a shift; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let History {
        measurement,
        results,
    } = comparands::history(&args.folder, args.last as usize)?.with_context(|| {
        format!(
            "{} holds no result. `hsaprof bench --history` adds them",
            args.folder.display()
        )
    })?;
    spare_inputs(
        args.to.output.as_deref(),
        results.iter().map(|(path, _)| path),
    )?;
    let trends = trend::trends(&measurement, args.threshold);
    let report = match args.to.format {
        Format::Text => measurement::history_text(&trends, &results, args.top),
        Format::Html => measurement::history_page(&trends, &results),
        Format::Json => measurement::history_json(&trends, &results),
    };
    write_report(args.to.output.as_deref(), &report).map(|()| ExitCode::SUCCESS)
}
