//! Opens any input, runs the folds, and feeds the sinks.

pub mod comparands;
#[cfg(test)]
mod fuzz;
pub mod history;
pub mod inputs;
pub mod live;
pub mod page;
pub mod parts;
pub mod repeat;
pub mod repeats;
mod replay;
mod totals;
pub mod trial;

pub use replay::View;
use replay::{Task, replay};
use totals::check_found;
pub use totals::{summarize, summarize_one};

use crate::{
    analysis::{Summarizer, Summary},
    formats::{
        Format, Writer, csv::CsvWriter, json::JsonWriter, kernel_rows::KernelRows,
        otf2::Otf2Writer, perfetto::PerfettoWriter, rocpd::DatabaseWriter, run_name::with_ending,
    },
    model::Sink,
};
use anyhow::Result;
use inputs::Input;
use std::path::{Path, PathBuf};

fn writer(format: Format, name: &Path, view: &View) -> Result<Box<dyn Writer>> {
    let naming = view.naming.clone();
    let path = |extension: &str| with_ending(name, format!("_results.{extension}"));
    Ok(match format {
        Format::Rocpd => Box::new(DatabaseWriter::create(&path("db"), naming)?),
        Format::Csv => Box::new(KernelRows(CsvWriter::new(name, naming))),
        Format::Json => Box::new(KernelRows(JsonWriter::create(&path("json"), naming)?)),
        Format::Perfetto => Box::new(KernelRows(PerfettoWriter::create(
            &path("pftrace"),
            naming,
        )?)),
        Format::Otf2 => Box::new(KernelRows(Otf2Writer::create(&path("otf2"), naming)?)),
        Format::Html => Box::new(page::PageWriter::create(&path("html"), view)?),
    })
}

/// Writes every format in one pass. `name` is the path without the ending that each file adds. The inputs' summary is
/// worked out on the way, unless it is `known`.
pub fn write(
    inputs: &[Input],
    view: &View,
    formats: &[Format],
    name: &Path,
    known: Option<Summary>,
) -> Result<(Summary, Vec<PathBuf>)> {
    let mut writers: Vec<_> = formats
        .iter()
        .map(|&format| writer(format, name, view))
        .collect::<Result<_>>()?;
    let mut summarizer = Summarizer::new(
        view.naming.clone(),
        formats.contains(&Format::Rocpd) || formats.contains(&Format::Html),
    );
    let sinks = writers
        .iter_mut()
        .map(|writer| writer.as_mut() as &mut dyn Sink)
        .chain(known.is_none().then_some(&mut summarizer as &mut dyn Sink));
    replay(inputs, view, Task::Writing, sinks.collect())?;
    let summary = known.unwrap_or(summarizer.total);
    check_found(&summary, view)?;
    writers
        .iter_mut()
        .try_for_each(|writer| writer.keep_summary(&summary))?;
    let written: Vec<_> = writers
        .into_iter()
        .map(Writer::finish)
        .collect::<Result<_>>()?;
    Ok((summary, written.concat()))
}
