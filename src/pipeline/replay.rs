//! Replays inputs into sinks, as a view asks.

use super::inputs::Input;
use crate::analysis::acceptance::Criteria;
use crate::model::{
    Aligner, Catalogue, Cutter, Event, Excerpt, Excerpter, Naming, Renamer, RunPart, Sink, Windows,
};
use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustc_hash::FxHashMap;
use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Reading,
    /// Files are written, so all nodes' times are moved to one clock.
    Writing,
}

/// The part of the inputs that the user chose.
pub struct Cuts {
    pub description: String,
    /// By an input's first file, the windows of each of its traces.
    pub windows: FxHashMap<PathBuf, Vec<Windows>>,
}

/// How traces are presented.
#[derive(Clone, Default)]
pub struct View {
    pub naming: Naming,
    /// Whether kernels are named after the marker ranges around them.
    pub renames: bool,
    pub excerpt: Excerpt,
    /// Whether a page leaves the text of the program out.
    pub hides_source: bool,
    /// Which findings a page has, if it is written beside other files.
    pub criteria: Criteria,
    pub cuts: Option<Arc<Cuts>>,
    /// The marker ranges to take as steps, in place of what the traces say.
    pub step_range: Option<String>,
    /// Whether no bar is shown, since another thread may be showing one.
    pub hides_progress: bool,
}

impl View {
    /// Whether the events are seen otherwise than they were when a summary of them was stored.
    pub fn changes_events(&self) -> bool {
        self.excerpt.time.is_some() || self.cuts.is_some() || self.step_range.is_some()
    }

    fn part_of(&self, input: &Input) -> Option<RunPart<'_>> {
        let cuts = self.cuts.as_ref()?;
        Some(RunPart {
            description: &cuts.description,
            windows: cuts.windows.get(&input.0[0]).map_or(&[], Vec::as_slice),
        })
    }
}

/// Feeds several sinks. It shows a bar on a terminal, once the work has taken long enough to wonder.
struct Feeder<'a> {
    sinks: Vec<&'a mut dyn Sink>,
    task: Task,
    hides_progress: bool,
    began: Instant,
    bar: Option<ProgressBar>,
}

impl Sink for Feeder<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        self.sinks
            .iter_mut()
            .try_for_each(|sink| sink.event(catalogue, event))
    }

    fn events(&mut self, catalogue: &Catalogue, events: &[Event]) -> Result<()> {
        self.sinks
            .iter_mut()
            .try_for_each(|sink| sink.events(catalogue, events))
    }

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        for sink in &mut self.sinks {
            sink.event_outside_part(catalogue, event);
        }
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.sinks
            .iter_mut()
            .try_for_each(|sink| sink.end(catalogue))
    }

    fn progress(&mut self, share: f64) {
        if !self.hides_progress && self.began.elapsed() > Duration::from_millis(500) {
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

/// Replays the inputs in turn. One is open at a time, since a job may have thousands.
pub fn replay(inputs: &[Input], view: &View, task: Task, sinks: Vec<&mut dyn Sink>) -> Result<()> {
    let mut feeder = Feeder {
        sinks,
        task,
        hides_progress: view.hides_progress,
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
        &mut Excerpter {
            excerpt: &view.excerpt,
            sink,
        }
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
    for input in inputs.iter().filter(is_wanted) {
        let source = input.open()?;
        match (view.part_of(input), view.step_range.as_deref()) {
            (None, None) => source.replay(sink)?,
            (part, step_range) => source.replay(&mut Cutter::new(sink, part, step_range))?,
        }
    }
    Ok(())
}
