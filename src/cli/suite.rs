//! `hsaprof bench --suite`

use super::{
    bench_args::Args,
    judging::Ending,
    streams::{say, write_report},
};
use crate::{
    analysis::measurement::median,
    formats::suite::{self, SuiteCase},
    launch::child,
    pipeline::{
        comparands::Comparand,
        repeat::{Failure, SharedInput},
        trial::Case,
    },
    report::comparison::suite::{self as report, CaseOutcome, CaseReport},
    units,
};
use anyhow::{Result, ensure};
use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
    process::ExitCode,
};

/// The report has so much of the end of a failed run's output.
const OUTPUT_BYTES: u64 = 16 << 10;

/// What the file says of a case takes the place of what the command line says.
fn case_of(written: SuiteCase, mut case: Case) -> Case {
    let words = |words: Vec<String>| Vec::from_iter(words.into_iter().map(OsString::from));
    case.name = Some(written.name);
    case.runs = written.runs.or(case.runs);
    case.budget = written.budget.or(case.budget);

    let recipe = &mut case.recipe;
    recipe.command = words(written.command);
    recipe.against = written.against.map(words);
    recipe.directory = written.directory;
    recipe.environment = written.environment;
    recipe.warmup = written.warmup.unwrap_or(recipe.warmup);
    recipe.timeout = written.timeout.or(recipe.timeout);
    recipe.filter.part.range = written.range.or(recipe.filter.part.range.take());
    recipe.filter.skip = written.skip.unwrap_or(recipe.filter.skip);
    if let Some(statuses) = written.expect_status {
        recipe.expected_statuses = statuses;
    }

    let settings = &mut case.rules.settings;
    settings.threshold = written.threshold.unwrap_or(settings.threshold);
    settings.gates_energy = written.gate_energy.unwrap_or(settings.gates_energy);
    if let Some(time) = written.min_change {
        settings.least_change_ns = time.as_nanos() as u64;
    }
    case
}

fn chosen_cases(args: &Args, file: &Path) -> Result<Vec<Case>> {
    let mut written = suite::read(file)?;
    if let Some(name) = &args.judging.name {
        let names: Vec<_> = written
            .iter()
            .map(|case| format!("{:?}", case.name))
            .collect();
        written.retain(|case| [&case.name, &case.family].contains(&name));
        ensure!(
            !written.is_empty(),
            "{} has no case {name:?}. It has {}",
            file.display(),
            units::listed(&names)
        );
    }
    Ok(written
        .into_iter()
        .map(|written| case_of(written, args.case()))
        .collect())
}

fn end_of(mut output: File) -> io::Result<String> {
    let skipped = output.metadata()?.len().saturating_sub(OUTPUT_BYTES);
    output.seek(SeekFrom::Start(skipped))?;
    let mut bytes = Vec::new();
    output.take(OUTPUT_BYTES).read_to_end(&mut bytes)?;
    let mark = if skipped > 0 {
        format!("[{} before this are left out]\n", units::bytes(skipped))
    } else {
        String::new()
    };
    Ok(mark + &String::from_utf8_lossy(&bytes))
}

fn run_case(
    args: &Args,
    case: &Case,
    input: &SharedInput,
    base: Option<&Comparand>,
) -> Result<CaseOutcome, Failure> {
    let base = base.filter(|_| case.recipe.against.is_none());
    let baseline = base
        .map(|base| base.baseline_for(&case.identity(), case.rules))
        .transpose()?
        .flatten();
    let trial = case.run(input, baseline.as_ref())?;
    args.save(&trial.measurement)?;
    let wall_ns: Vec<_> = trial
        .measurement
        .wall_ns
        .iter()
        .map(|ns| *ns as f64)
        .collect();
    Ok(match trial.comparison {
        Some(comparison) => CaseOutcome::Compared(Box::new(comparison)),
        None => CaseOutcome::Measured {
            wall_ns: median(&wall_ns) as u64,
        },
    })
}

pub fn run(args: &Args, file: &Path) -> Result<ExitCode> {
    let cases = chosen_cases(args, file)?;
    let base_path = args.baseline.as_ref().or(args.history.as_ref());
    let base = base_path.map(|path| args.open_baseline(path)).transpose()?;
    ensure!(
        !matches!(base, Some(Comparand::Runs(_))),
        "the baseline of a suite is a folder that `--history` has filled"
    );
    args.check_outputs()?;
    let input = SharedInput::find()?;

    let mut reports = Vec::new();
    let mut endings = Vec::new();
    for case in &cases {
        let outcome = run_case(args, case, &input, base.as_ref()).unwrap_or_else(|failure| {
            CaseOutcome::Failed {
                is_timeout: failure.is_timeout,
                cause: format!("{:#}", failure.error),
                output: failure
                    .output
                    .and_then(|output| end_of(output).ok())
                    .unwrap_or_default(),
            }
        });
        endings.push(match &outcome {
            CaseOutcome::Compared(comparison) => Ending::of(Some(comparison)),
            CaseOutcome::Measured { .. } => Ending::NoBaseline,
            CaseOutcome::Failed { .. } => Ending::RunFailed,
        });
        reports.push(CaseReport {
            name: case.name.clone().unwrap_or_default(),
            outcome,
        });
        if child::was_interrupted() {
            say(format_args!(
                "interrupted after {} of {} cases",
                reports.len(),
                cases.len()
            ));
            endings.push(Ending::RunFailed);
            break;
        }
    }
    write_report(
        args.judging.output.as_deref(),
        &report::render(&reports, args.judging.style()),
    )?;
    Ok(args.judging.status(&endings))
}
