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
    model::{Process, Sink},
};
use anyhow::{Result, ensure};
use inputs::Input;
use std::{
    panic::resume_unwind,
    path::{Path, PathBuf},
    thread,
};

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

/// The inputs are added up in at most so many groups, whatever the machine, so that the result is always the same.
const MOST_GROUPS: usize = 256;
const MOST_THREADS: usize = 8;

/// The summary of some inputs, and a view that leaves their processes out.
struct Subtotal {
    summary: Summary,
    rest: View,
}

impl Subtotal {
    fn new(view: &View) -> Self {
        Self {
            summary: Summary::default(),
            rest: view.clone(),
        }
    }

    fn known_count(&self, part: &Summary) -> usize {
        let is_known = |process: &&Process| !self.rest.excerpt.has(process);
        part.processes.iter().filter(is_known).count()
    }

    fn merge(&mut self, part: Summary) {
        for process in &part.processes {
            self.rest.excerpt.leave_out(process);
        }
        self.summary.merge(part);
    }

    /// A process that is in several inputs, as in a rank's file and a merged one, counts once.
    fn add(&mut self, inputs: &[Input], view: &View) -> Result<()> {
        for input in inputs {
            let part = summarize_one(input, view)?;
            let known_count = self.known_count(&part);
            if known_count == 0 {
                self.merge(part);
                continue;
            }
            self.summary.note(
                "Some processes are in more than one of the files, and were counted once.".into(),
            );
            if known_count < part.processes.len() {
                self.merge(summarize_one(input, &self.rest)?);
            }
        }
        Ok(())
    }
}

/// Adds up each group on a thread of its own. The first stays on this thread, which alone shows its progress.
fn summarize_groups(groups: &[&[Input]], view: &View) -> Vec<Result<Summary>> {
    let summarize_group = |group: &[Input]| {
        let mut subtotal = Subtotal::new(view);
        subtotal.add(group, view).map(|()| subtotal.summary)
    };
    thread::scope(|scope| {
        let others = groups[1..]
            .iter()
            .map(|group| scope.spawn(|| summarize_group(group)));
        let others: Vec<_> = others.collect();
        let mut summaries = vec![summarize_group(groups[0])];
        let joined = others.into_iter().map(|other| other.join());
        summaries
            .extend(joined.map(|summary| summary.unwrap_or_else(|panic| resume_unwind(panic))));
        summaries
    })
}

/// Reads the inputs in parallel, and merges their summaries as a tree of two levels.
pub fn summarize(inputs: &[Input], view: &View) -> Result<Summary> {
    let groups: Vec<_> = inputs
        .chunks(inputs.len().div_ceil(MOST_GROUPS).max(1))
        .collect();
    let thread_count = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(MOST_THREADS);
    let mut total = Subtotal::new(view);
    for wave in groups.chunks(thread_count) {
        for (group, part) in wave.iter().zip(summarize_groups(wave, view)) {
            let part = part?;
            // Passes of counters are matched with each other one input at a time.
            let has_passes = group.len() > 1
                && part
                    .processes
                    .iter()
                    .any(|process| !process.setup.counters.is_empty());
            if total.known_count(&part) == 0 && !has_passes {
                total.merge(part);
            } else {
                total.add(group, view)?;
            }
        }
    }
    let mut total = total.summary;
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
