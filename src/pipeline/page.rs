//! Feeds the HTML page, which needs both the events and their summary.

use super::{
    inputs::Input,
    replay::{Task, View, replay},
};
use crate::{
    analysis::{Summary, acceptance::Criteria},
    formats::{Writer, draft::Draft},
    model::{Aligner, Catalogue, Event, Excerpt, Sink},
    report::html::{self, lanes::Lanes},
    units,
};
use anyhow::{Context, Result, ensure};
use std::{
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

pub struct PageWriter {
    draft: Draft,
    lanes: Lanes,
    with_source: bool,
    criteria: Criteria,
}

impl PageWriter {
    pub fn create(path: &Path, view: &View) -> Result<Self> {
        Ok(Self {
            draft: Draft::new(path)?,
            lanes: Lanes::default(),
            with_source: !view.hides_source,
            criteria: view.criteria.clone(),
        })
    }
}

impl Sink for PageWriter {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        self.lanes.event(catalogue, event)
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.lanes.end(catalogue)
    }
}

impl Writer for PageWriter {
    fn keep_summary(&mut self, summary: &Summary) -> Result<()> {
        let mut summary = summary.clone();
        summary.criteria = self.criteria.clone();
        summary.conclude_excerpt();
        fs::write(
            self.draft.path(),
            html::report(&summary, &self.lanes, self.with_source),
        )
        .with_context(|| self.draft.failure())
    }

    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        Ok(vec![self.draft.publish()?])
    }
}

/// `window` is what the timeline shows, in nanoseconds from the start of the first process.
pub fn render(
    inputs: &[Input],
    view: &View,
    summary: &Summary,
    window: Option<RangeInclusive<u64>>,
) -> Result<String> {
    let traces = Vec::from_iter(inputs.iter().filter(|input| !input.lacks_events()).cloned());
    let mut summary = summary.clone();
    let mut lanes = Lanes::default();
    if let Some(window) = window {
        // Their times on the axis that the events will have.
        let mut bare = Lanes::default();
        let mut with_events = Excerpt::default();
        for input in inputs.iter().filter(|input| input.is_summary()) {
            for process in input
                .stored_summary()?
                .iter()
                .flat_map(|kept| &kept.processes)
            {
                with_events.leave_out(process);
            }
        }
        let mut aligner = Aligner::new(&mut bare);
        for process in summary
            .processes
            .iter()
            .filter(|process| with_events.has(process))
        {
            aligner.end(&Catalogue {
                process: process.clone(),
                ..Catalogue::default()
            })?;
        }
        let [start, end] = bare.run();
        let length = end.saturating_sub(start);
        ensure!(
            *window.start() < length,
            "--from is past the end of the run, which took {}",
            units::time(length)
        );
        lanes.window = Some(start + window.start()..=start.saturating_add(*window.end()));
        summary.note(
            "The timeline has only the time from --from to --to. The tables are of the whole run."
                .into(),
        );
    }
    if inputs.iter().any(Input::is_summary) {
        summary.note(
            "Processes that kept only a summary are in the tables, and not in the timeline.".into(),
        );
    }
    replay(&traces, view, Task::Writing, vec![&mut lanes])?;
    Ok(html::report(&summary, &lanes, !view.hides_source))
}
