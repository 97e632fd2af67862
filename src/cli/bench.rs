//! `hsaprof bench`

use super::{
    bench_args::{Args, result_text},
    judging::Ending,
    streams::{fail, say, spare_inputs, write_report},
    suite,
};
use crate::{
    analysis::measurement::Measurement,
    formats::suite::split_command,
    pipeline::{comparands::Baseline, repeat::SharedInput, trial::Case},
    report::{
        comparison::{Format, NO_JUNIT_CASES, Style},
        measurement,
    },
    sys::job,
};
use anyhow::{Context, Result, ensure};
use std::{
    ffi::OsString,
    io::{self, Seek},
    process::ExitCode,
};

/// `None` if there is no baseline, as on a case's first night.
fn baseline(args: &Args, case: &Case) -> Result<Option<Baseline>> {
    let Some(path) = &args.baseline else {
        return Ok(None);
    };
    let baseline = args
        .open_baseline(path)?
        .baseline_for(&case.identity(), case.rules)?;
    if baseline.is_none() {
        let of_case = case
            .name
            .as_ref()
            .map(|name| format!(" of {name:?}"))
            .unwrap_or_default();
        ensure!(
            args.history.is_some(),
            "{} has no result{of_case}. --name chooses a case",
            path.display()
        );
        say(format_args!(
            "{} has no result{of_case} yet, so this one is not judged",
            path.display()
        ));
    }
    Ok(baseline)
}

fn unjudged_report(new: &Measurement, style: Style) -> String {
    match style.format {
        Format::Json => result_text(new),
        Format::Html => measurement::page(new),
        Format::Text => measurement::text(new, style.top),
        Format::Markdown => {
            let text = measurement::text(new, style.top);
            let indented: String = text.lines().map(|line| format!("    {line}\n")).collect();
            format!("There is no baseline yet.\n\n{indented}")
        }
        Format::Junit => NO_JUNIT_CASES.into(),
    }
}

fn run_one(args: &Args) -> Result<ExitCode> {
    let mut case = args.case();
    if let Some(line) = &args.against {
        let words =
            split_command(line).context("--against needs a command, with its quotes closed")?;
        case.recipe.against = Some(words.into_iter().map(OsString::from).collect());
    }
    let baseline = baseline(args, &case)?;
    args.check_outputs()?;
    let trial = match case.run(&SharedInput::find()?, baseline.as_ref()) {
        Ok(trial) => trial,
        Err(failure) => {
            if let Some(mut output) = failure.output {
                _ = output
                    .rewind()
                    .and_then(|()| io::copy(&mut output, &mut io::stderr()));
            }
            fail(&failure.error);
            return Ok(args.judging.status(&[Ending::RunFailed]));
        }
    };
    for path in args.save(&trial.measurement)? {
        say(format_args!("wrote {}", path.display()));
    }
    if let Some(comparison) = &trial.comparison {
        return args.judging.report(comparison);
    }
    let report = unjudged_report(&trial.measurement, args.judging.style());
    write_report(args.judging.output.as_deref(), &report)?;
    Ok(args.judging.status(&[Ending::NoBaseline]))
}

fn bench(args: &Args) -> Result<ExitCode> {
    ensure!(
        job::rank().is_none_or(|rank| rank.size.is_none_or(|size| size == 1) || rank.index == 0),
        "each rank would judge itself. Put the launcher inside: hsaprof bench -- srun ./app"
    );
    let inputs = args.baseline.iter().chain(&args.save).chain(&args.suite);
    spare_inputs(args.judging.output.as_deref(), inputs)?;
    match &args.suite {
        Some(file) => suite::run(args, file),
        None => run_one(args),
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.judging.conclude(bench(&args))
}
