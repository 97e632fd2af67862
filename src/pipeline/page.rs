//! Feeds the HTML page, which needs both the events and their summary.

use super::{
    inputs::Input,
    replay::{Task, View, replay},
};
use crate::{
    analysis::{Summary, acceptance::Criteria},
    formats::{Writer, draft::Draft},
    model::{Catalogue, Event, Sink},
    report::html::{self, lanes::Lanes},
};
use anyhow::{Context, Result};
use std::{
    fs,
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

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        self.lanes.event_outside_part(catalogue, event);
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

pub fn render(inputs: &[Input], view: &View, summary: &Summary) -> Result<String> {
    let traces = Vec::from_iter(inputs.iter().filter(|input| !input.lacks_events()).cloned());
    let mut summary = summary.clone();
    let mut lanes = Lanes::default();
    if inputs.iter().any(Input::is_summary) {
        summary.note(
            "Processes that kept only a summary are in the tables, and not in the timeline.".into(),
        );
    }
    replay(&traces, view, Task::Writing, vec![&mut lanes])?;
    Ok(html::report(&summary, &lanes, !view.hides_source))
}
