//! `hsaprof history`

use super::{
    report::Destination,
    streams::{spare_inputs, write_report},
};
use crate::{
    analysis::compare::trend,
    pipeline::history::{self, History, Nights},
    report::history::{self as report, CaseHistory, Night},
    units,
};
use anyhow::{Context, Result, ensure};
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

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
    /// Show only this case
    #[arg(long, value_name = "CASE")]
    name: Option<String>,
    /// The smallest shift that counts
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = units::parse_percentage)]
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

/// The case of this name, or all cases. There is at least one.
pub fn chosen_cases<'a>(
    history: &'a History,
    folder: &Path,
    name: Option<&str>,
) -> Result<Vec<Nights<'a>>> {
    let folder = folder.display();
    ensure!(
        !history.is_empty(),
        "{folder} holds no result. `hsaprof bench --history` adds them"
    );
    let Some(name) = name else {
        return Ok(history.cases());
    };
    let case = history.named(name).with_context(|| {
        let titles: Vec<_> = history
            .cases()
            .iter()
            .map(|case| format!("{:?}", case.title()))
            .collect();
        format!(
            "{folder} has no case {name:?}. It has {}",
            units::listed(&titles)
        )
    })?;
    Ok(vec![case])
}

fn course_of<'a>(case: &Nights<'a>, threshold: f64) -> Result<CaseHistory<'a>> {
    let measurement = history::read_as_runs(&case.results)?;
    let mut nights = Vec::new();
    for (result, gpu_state) in case.results.iter().zip(&measurement.gpu_states) {
        nights.push(Night {
            path: &result.path,
            about: &result.about,
            gpu_state: *gpu_state,
            reason: None,
        });
    }
    for (first, level) in &case.new_levels {
        nights[*first].reason = Some(&level.reason);
    }
    Ok(CaseHistory {
        title: case.title(),
        nights,
        trends: trend::trends(&measurement, threshold),
    })
}

pub fn run(args: Args) -> Result<ExitCode> {
    let history = History::open(&args.folder)?;
    let mut courses = Vec::new();
    for mut case in chosen_cases(&history, &args.folder, args.name.as_deref())? {
        spare_inputs(
            args.to.output.as_deref(),
            case.results.iter().map(|result| &result.path),
        )?;
        case.keep_last(args.last as usize);
        courses.push(course_of(&case, args.threshold)?);
    }
    let text = match args.to.format {
        Format::Text => report::text(&courses, args.top),
        Format::Html => report::page(&courses),
        Format::Json => report::json(&courses),
    };
    write_report(args.to.output.as_deref(), &text).map(|()| ExitCode::SUCCESS)
}
