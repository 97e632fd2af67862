//! `hsaprof compare`

use super::{judging::JudgingArgs, streams::spare_inputs};
use crate::pipeline::comparands::{self, Comparand};
use anyhow::{Result, bail, ensure};
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Args {
    /// A result of `bench`, a history of them, a trace, or a folder with a trace for each run
    base: PathBuf,
    /// A result of `bench`, a trace, or a folder with a trace for each run, to judge against BASE
    new: PathBuf,
    #[command(flatten)]
    judging: JudgingArgs,
}

pub fn run(Args { base, new, judging }: Args) -> Result<ExitCode> {
    spare_inputs(judging.output.as_deref(), [&base, &new])?;
    let filter = judging.filter();
    let open = |path: &PathBuf| {
        let side = comparands::open(path, &filter, judging.last as usize)?;
        let about = &side.measurement().about;
        let is_as_asked = (filter.range.is_none() || filter.range == about.range)
            && [0, about.skip].contains(&filter.skip);
        ensure!(
            is_as_asked,
            "{} was measured without that --range or --skip. Give them to `hsaprof bench`",
            path.display()
        );
        Ok(side)
    };
    let (base, Comparand::Runs(measured)) = (open(&base)?, open(&new)?) else {
        bail!(
            "{} is a history, which can only be the base. Name one of its results",
            new.display()
        );
    };
    judging.judge(&base, measured, false)
}
