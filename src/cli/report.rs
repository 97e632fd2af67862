//! `hsaprof report`

use crate::{
    formats::draft::Draft,
    pipeline,
    render::{json, text},
};
use anyhow::{Context, Result, ensure};
use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// Databases, journals, or folders of them. Their processes are added up
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    #[arg(long, value_enum, default_value = "text")]
    format: Format,

    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The most rows in each table of the text; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let files = pipeline::input_files(&args.paths)?;
    if let Some(output) = args.output.as_ref().and_then(|output| fs::canonicalize(output).ok()) {
        let is_input = files.iter().any(|file| fs::canonicalize(file).is_ok_and(|file| file == output));
        ensure!(!is_input, "{} is an input, and would be overwritten. Choose another file with -o", output.display());
    }
    let summary = pipeline::summarize(&files)?;
    let report = match args.format {
        Format::Text => text::render(&summary, args.top),
        Format::Json => json::render(&summary),
    };
    match args.output {
        Some(path) => write_file(&path, &report)?,
        None => match io::stdout().write_all(report.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                return Err(error).context("cannot write the report");
            }
            _ => {}
        },
    }
    Ok(ExitCode::SUCCESS)
}

/// A link, a pipe or a device such as /dev/stdout is written to, not replaced.
pub fn write_file(path: &Path, text: &str) -> Result<()> {
    let unwritable = || format!("cannot write {}", path.display());
    if fs::symlink_metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(path, text).with_context(unwritable);
    }
    let draft = Draft::new(path)?;
    draft.file().write_all(text.as_bytes()).with_context(unwritable)?;
    draft.publish().map(drop)
}
