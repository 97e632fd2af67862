//! `hsaprof compare`

use super::{judging::JudgingArgs, part::PartArgs, streams::spare_inputs, switch::is_on};
use crate::{
    analysis::{measurement::About, measurer::Filter},
    formats::baseline,
    pipeline::comparands::{self, Comparand},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

#[derive(clap::Args)]
pub struct Args {
    /// A result of `bench`, a history of them, a trace, or a folder with a trace for each run
    base: PathBuf,
    /// A result of `bench`, a trace, or a folder with a trace for each run, to judge against BASE
    new: PathBuf,
    #[command(flatten)]
    judging: JudgingArgs,
    #[command(flatten)]
    part: PartArgs,
}

/// A result was filtered as it was measured, so it must have been with the filter that is asked for.
fn check_filter(path: &Path, about: &About, filter: &Filter) -> Result<()> {
    ensure!(
        !filter.part.has_steps_or_times() || about.part.is_some(),
        "{} is a stored result, which has no parts, since it has no events. Compare traces",
        path.display()
    );
    let is_as_asked = (filter.part.range.is_none() || filter.part.range == about.range)
        && [0, about.skip].contains(&filter.skip);
    ensure!(
        is_as_asked,
        "{} was measured without that --range or --skip. Give them to `hsaprof bench`",
        path.display()
    );
    Ok(())
}

fn compare(
    Args {
        base,
        new,
        judging,
        part,
    }: &Args,
) -> Result<ExitCode> {
    spare_inputs(judging.output.as_deref(), [base, new])?;
    let mut filter = judging.filter();
    filter.part = part.choice(filter.part.range.take())?;
    let base_side = comparands::open(base, &filter)?;
    let mut measured = match comparands::open(new, &filter)? {
        Comparand::Runs(measured) => *measured,
        Comparand::History(history) => {
            let cases = judging.name.as_ref().map_or_else(
                || history.cases(),
                |name| Vec::from_iter(history.named(name)),
            );
            let results: Vec<_> = cases.iter().flat_map(|case| &case.results).collect();
            let [only] = results[..] else {
                bail!(
                    "{} is a history, which can only be the base. Name one of its results",
                    new.display()
                );
            };
            baseline::read(&only.path)?
        }
    };
    measured.about.name = judging.name.clone().or(measured.about.name);
    let rules = judging.rule_args.rules(is_on(judging.until_accepted));
    let baseline = base_side
        .baseline_for(&measured.about, rules)?
        .with_context(|| {
            let case = measured
                .about
                .name
                .as_ref()
                .unwrap_or(&measured.about.command);
            format!(
                "{} has no result of {case:?}. --name chooses a case",
                base.display()
            )
        })?;
    check_filter(base, &baseline.measurement.about, &filter)?;
    check_filter(new, &measured.about, &filter)?;
    judging.report(&baseline.judge(&measured, rules.settings))
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.judging.conclude(compare(&args))
}
