//! `hsaprof report`

use super::{fail_on::FailOn, to_stdout};
use crate::{
    formats::draft,
    pipeline::{self, View, inputs},
    render::{json, text},
};
use anyhow::{Result, ensure};
use std::{fs, path::PathBuf, process::ExitCode};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// Databases, journals, JSON or CSV traces, or folders of them. Their processes are added up
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    #[arg(long, value_enum, default_value = "text")]
    format: Format,

    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The most rows in each table of the text; 0 shows all, and every finding
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    fail_on: FailOn,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let inputs = inputs::find(&args.paths)?;
    if let Some(output) = args.output.as_ref().and_then(|output| fs::canonicalize(output).ok()) {
        let is_input = inputs
            .iter()
            .flat_map(|input| &input.0)
            .any(|file| fs::canonicalize(file).is_ok_and(|file| file == output));
        ensure!(!is_input, "{} is an input, and would be overwritten. Choose another file with -o", output.display());
    }
    let summary = pipeline::summarize(&inputs, &View::default())?;
    let report = match args.format {
        Format::Text => text::render(&summary, args.top),
        Format::Json => json::render(&summary),
    };
    match args.output {
        Some(path) => _ = draft::write(&path, &report)?,
        None => to_stdout(&report)?,
    }
    Ok(ExitCode::from(u8::from(args.fail_on.fails(&summary)?)))
}
