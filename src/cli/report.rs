//! `hsaprof report`

use super::{fail_on::FailOn, spare_inputs, write_report};
use crate::{
    pipeline::{self, View, inputs},
    render::{json, text},
};
use anyhow::Result;
use std::{path::PathBuf, process::ExitCode};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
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
    spare_inputs(args.output.as_deref(), inputs.iter().flat_map(|input| &input.0))?;
    let summary = pipeline::summarize(&inputs, &View::default())?;
    let report = match args.format {
        Format::Text => text::render(&summary, args.top),
        Format::Json => json::render(&summary),
    };
    write_report(args.output.as_deref(), &report)?;
    Ok(ExitCode::from(u8::from(args.fail_on.fails(&summary)?)))
}
