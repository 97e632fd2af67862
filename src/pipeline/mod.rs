//! Opens any input, runs the folds, and feeds the sinks.

pub mod inputs;
pub mod repeat;
pub mod sides;

use crate::{
    analysis::{Summarizer, Summary},
    formats::{
        Format, Writer, csv::CsvWriter, json::JsonWriter, otf2::Otf2Writer, perfetto::PerfettoWriter,
        rocpd::DatabaseWriter,
    },
    trace::{Catalogue, Event, Naming, Renamer, Sink},
};
use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use inputs::Input;
use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

/// How traces are presented.
#[derive(Default)]
pub struct View {
    pub naming: Naming,
    /// Kernels are named after the marker ranges around them.
    pub renames: bool,
}

/// Feeds several sinks. It shows a bar on a terminal, once the work has taken long enough to wonder.
struct Feeder<'a> {
    sinks: Vec<&'a mut dyn Sink>,
    task: &'static str,
    began: Instant,
    bar: Option<ProgressBar>,
}

impl Sink for Feeder<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        self.sinks.iter_mut().try_for_each(|sink| sink.event(catalogue, event))
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.sinks.iter_mut().try_for_each(|sink| sink.end(catalogue))
    }

    fn progress(&mut self, share: f64) {
        if self.began.elapsed() > Duration::from_millis(500) {
            let style =
                || ProgressStyle::with_template("hsaprof: {msg} {wide_bar} {percent}%").expect("the template is valid");
            let new = || {
                ProgressBar::new(1000).with_style(style()).with_message(self.task).with_finish(ProgressFinish::AndClear)
            };
            self.bar.get_or_insert_with(new).set_position((share * 1000.0) as u64);
        }
    }
}

/// One input is open at a time, since a job may have thousands.
fn replay(inputs: &[Input], view: &View, task: &'static str, sinks: Vec<&mut dyn Sink>) -> Result<()> {
    let mut feeder = Feeder { sinks, task, began: Instant::now(), bar: None };
    let sink: &mut dyn Sink = if view.renames { &mut Renamer::new(&mut feeder) } else { &mut feeder };
    inputs.iter().try_for_each(|input| input.open()?.replay(sink))
}

pub fn summarize(inputs: &[Input], view: &View) -> Result<Summary> {
    write(inputs, view, &[], "").map(|(summary, _)| summary)
}

fn writer(format: Format, name: &str, naming: Naming) -> Result<Box<dyn Writer>> {
    let path = |extension: &str| PathBuf::from(format!("{name}_results.{extension}"));
    Ok(match format {
        Format::Rocpd => Box::new(DatabaseWriter::create(&path("db"), naming)?),
        Format::Csv => Box::new(CsvWriter::new(name, naming)),
        Format::Json => Box::new(JsonWriter::create(&path("json"), naming)?),
        Format::Perfetto => Box::new(PerfettoWriter::create(&path("pftrace"), naming)?),
        Format::Otf2 => Box::new(Otf2Writer::create(&path("otf2"), naming)?),
    })
}

/// Writes every format in one pass. `name` is the path without the ending that each file adds.
pub fn write(inputs: &[Input], view: &View, formats: &[Format], name: &str) -> Result<(Summary, Vec<PathBuf>)> {
    let mut writers: Vec<_> =
        formats.iter().map(|&format| writer(format, name, view.naming.clone())).collect::<Result<_>>()?;
    let mut summarizer = Summarizer::new(view.naming.clone(), formats.is_empty());
    let sinks =
        writers.iter_mut().map(|writer| writer.as_mut() as &mut dyn Sink).chain([&mut summarizer as &mut dyn Sink]);
    replay(inputs, view, if formats.is_empty() { "reading" } else { "writing" }, sinks.collect())?;
    let written: Vec<_> = writers.into_iter().map(Writer::finish).collect::<Result<_>>()?;
    Ok((summarizer.summary, written.concat()))
}
