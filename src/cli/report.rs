//! `hsaprof report`

use super::{fail_on::FailOn, spare_inputs, switch::one_of, write_report};
use crate::{
    analysis::{Summary, grouping::GroupBy},
    pipeline::{self, View, inputs},
    render::{json, text},
    sys::numbers::Numbers,
    trace::Excerpt,
};
use anyhow::Result;
use std::{path::PathBuf, process::ExitCode};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// How a summary is shown.
#[derive(clap::Args)]
pub struct Presentation {
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    layout: LayoutArgs,
}

#[derive(clap::Args)]
pub struct LayoutArgs {
    /// The most rows in each table of the summary; 0 shows all, and every finding
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// What the first table's rows are: constructs, their callers, marker ranges or kernels
    #[arg(long, value_parser = one_of::<GroupBy>(), default_value = "site", value_name = "KIND")]
    group_by: GroupBy,
}

impl LayoutArgs {
    pub fn layout(&self) -> text::Layout {
        text::Layout { top: self.top, group_by: self.group_by }
    }
}

impl Presentation {
    pub fn write(&self, summary: &Summary) -> Result<()> {
        let report = match self.format {
            Format::Text => text::render(summary, self.layout.layout()),
            Format::Json => json::render(summary, self.layout.group_by),
        };
        write_report(self.output.as_deref(), &report)
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// Databases, journals, summaries, JSON or CSV traces, or folders of them. Their processes are added up
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only these ranks, such as 0-3,8
    #[arg(long, value_name = "RANKS")]
    ranks: Option<Numbers>,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    fail_on: FailOn,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let inputs = inputs::find(&args.paths)?;
    spare_inputs(args.presentation.output.as_deref(), inputs.iter().flat_map(|input| &input.0))?;
    let view = View { excerpt: Excerpt { ranks: args.ranks, ..Excerpt::default() }, ..View::default() };
    let summary = pipeline::summarize(&inputs, &view)?;
    args.presentation.write(&summary)?;
    Ok(ExitCode::from(u8::from(args.fail_on.fails(&summary)?)))
}
