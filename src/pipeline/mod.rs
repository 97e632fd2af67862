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
pub mod trial;

pub use replay::View;
use replay::{Task, replay};

use crate::{
    analysis::{Summarizer, Summary},
    formats::{
        Format, Writer, csv::CsvWriter, json::JsonWriter, kernel_rows::KernelRows,
        otf2::Otf2Writer, perfetto::PerfettoWriter, rocpd::DatabaseWriter, run_name::with_ending,
    },
    model::Sink,
};
use anyhow::{Result, ensure};
use inputs::Input;
use std::path::{Path, PathBuf};

/// Summarizes one input. The summary is not concluded, so that others can be added to it.
pub fn summarize_one(input: &Input, view: &View) -> Result<Summary> {
    let is_whole = |stored: &Summary| {
        !view.changes_events()
            && stored
                .processes
                .iter()
                .all(|process| view.excerpt.has(process))
    };
    if let Some(stored) = input.stored_summary()?.filter(is_whole) {
        return Ok(stored);
    }
    let mut summarizer = Summarizer::new(view.naming.clone(), true);
    replay(
        std::slice::from_ref(input),
        view,
        Task::Reading,
        vec![&mut summarizer],
    )?;
    Ok(summarizer.total)
}

fn check_found(summary: &Summary, view: &View) -> Result<()> {
    let ranks = view
        .excerpt
        .ranks
        .as_ref()
        .filter(|_| summary.processes.is_empty());
    ensure!(
        ranks.is_none(),
        "the traces have none of the ranks {}",
        ranks.cloned().unwrap_or_default()
    );
    Ok(())
}

/// A process that is in several inputs, as in a rank's file and a merged one, counts once.
pub fn summarize(inputs: &[Input], view: &View) -> Result<Summary> {
    let mut total = Summary::default();
    let mut rest = view.clone();
    for input in inputs {
        let mut part = summarize_one(input, view)?;
        let known = part
            .processes
            .iter()
            .filter(|process| !rest.excerpt.has(process))
            .count();
        if known > 0 {
            total.note(
                "Some processes are in more than one of the files, and were counted once.".into(),
            );
            part = if known == part.processes.len() {
                Summary::default()
            } else {
                summarize_one(input, &rest)?
            };
        }
        for process in &part.processes {
            rest.excerpt.leave_out(process);
        }
        total.merge(part);
    }
    check_found(&total, view)?;
    if view.excerpt.ranks.is_some() {
        total.conclude_excerpt()
    } else {
        total.conclude_job()
    }
    Ok(total)
}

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
