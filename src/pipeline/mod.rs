//! Opens any input, runs the folds, and feeds the sinks.

#[cfg(test)]
mod fuzz;
pub mod inputs;
pub mod live;
pub mod page;
pub mod repeat;
pub mod sides;

use crate::{
    analysis::{Summarizer, Summary},
    formats::{
        Format, Writer, csv::CsvWriter, json::JsonWriter, otf2::Otf2Writer,
        perfetto::PerfettoWriter, rocpd::DatabaseWriter,
    },
    model::{Aligner, Catalogue, Event, Excerpt, Excerpter, Naming, Renamer, Sink},
};
use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use inputs::Input;
use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

#[derive(Clone, Copy, PartialEq)]
enum Task {
    Reading,
    /// Nodes are moved to one clock.
    Writing,
}

/// How traces are presented.
#[derive(Clone, Default)]
pub struct View {
    pub naming: Naming,
    /// Kernels are named after the marker ranges around them.
    pub renames: bool,
    pub excerpt: Excerpt,
    /// A page has no text of the program.
    pub hides_source: bool,
}

/// Feeds several sinks. It shows a bar on a terminal, once the work has taken long enough to wonder.
struct Feeder<'a> {
    sinks: Vec<&'a mut dyn Sink>,
    task: Task,
    began: Instant,
    bar: Option<ProgressBar>,
}

impl Sink for Feeder<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        self.sinks
            .iter_mut()
            .try_for_each(|sink| sink.event(catalogue, event))
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.sinks
            .iter_mut()
            .try_for_each(|sink| sink.end(catalogue))
    }

    fn progress(&mut self, share: f64) {
        if self.began.elapsed() > Duration::from_millis(500) {
            let style = || {
                ProgressStyle::with_template("hsaprof: {msg} {wide_bar} {percent}%")
                    .expect("the template is valid")
            };
            let task = if self.task == Task::Writing {
                "writing"
            } else {
                "reading"
            };
            let new = || {
                ProgressBar::new(1000)
                    .with_style(style())
                    .with_message(task)
                    .with_finish(ProgressFinish::AndClear)
            };
            self.bar
                .get_or_insert_with(new)
                .set_position((share * 1000.0) as u64);
        }
    }
}

/// One input is open at a time, since a job may have thousands.
fn replay(inputs: &[Input], view: &View, task: Task, sinks: Vec<&mut dyn Sink>) -> Result<()> {
    let mut feeder = Feeder {
        sinks,
        task,
        began: Instant::now(),
        bar: None,
    };
    let mut ranges = Default::default();
    let sink: &mut dyn Sink = if view.renames {
        &mut Renamer::new(&mut feeder, &mut ranges)
    } else {
        &mut feeder
    };
    let sink: &mut dyn Sink = if task == Task::Writing {
        &mut Aligner::new(sink)
    } else {
        sink
    };
    let sink: &mut dyn Sink = if view.excerpt.is_all() {
        sink
    } else {
        &mut Excerpter(&view.excerpt, sink)
    };
    let is_wanted = |input: &&Input| {
        let stored = view
            .excerpt
            .ranks
            .as_ref()
            .and_then(|_| input.stored_summary().ok()?);
        stored.is_none_or(|stored| {
            stored
                .processes
                .iter()
                .any(|process| view.excerpt.has(process))
        })
    };
    inputs
        .iter()
        .filter(is_wanted)
        .try_for_each(|input| input.open()?.replay(sink))
}

/// It is not concluded, so that others can be added to it.
pub fn summarize_one(input: &Input, view: &View) -> Result<Summary> {
    let is_whole = |stored: &Summary| {
        view.excerpt.time.is_none()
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
    let (mut total, mut rest) = (Summary::default(), view.clone());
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
        part.processes
            .iter()
            .for_each(|process| rest.excerpt.leave_out(process));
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

fn writer(format: Format, name: &str, view: &View) -> Result<Box<dyn Writer>> {
    let naming = view.naming.clone();
    let path = |extension: &str| PathBuf::from(format!("{name}_results.{extension}"));
    Ok(match format {
        Format::Rocpd => Box::new(DatabaseWriter::create(&path("db"), naming)?),
        Format::Csv => Box::new(CsvWriter::new(name, naming)),
        Format::Json => Box::new(JsonWriter::create(&path("json"), naming)?),
        Format::Perfetto => Box::new(PerfettoWriter::create(&path("pftrace"), naming)?),
        Format::Otf2 => Box::new(Otf2Writer::create(&path("otf2"), naming)?),
        Format::Html => Box::new(page::PageWriter::create(&path("html"), view)?),
    })
}

/// Writes every format in one pass. `name` is the path without the ending that each file adds. The inputs' summary is
/// worked out on the way, unless it is `known`.
pub fn write(
    inputs: &[Input],
    view: &View,
    formats: &[Format],
    name: &str,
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
