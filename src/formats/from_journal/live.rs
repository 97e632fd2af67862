//! Builds a trace from a journal while that is written, in memory and on a disk that do not grow.

use super::{
    add_final_gap, add_signs_of_life, ahead, conclude, definitions, join, renumber::Numbering,
    translate::Translator,
};
use crate::{
    journal::{follower::Follower, raw::Record, record},
    model::{Catalogue, Event, Sink},
    units,
};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// Events are read this late, so that their threads have written them, and the clocks were measured after them.
const LAG_NS: u64 = 200_000_000;
const STEP_RECORDS: usize = 4096;
/// The most steps in one call. They take about a tenth of a second, during which hsaprof handles no signal.
const STEPS: usize = 100;

pub struct LiveTrace {
    path: PathBuf,
    follower: Follower,
    definitions: definitions::Reader,
    numbering: Numbering,
    queue: join::EventQueue,
    translator: Translator,
    batch: Vec<Event>,
}

impl LiveTrace {
    pub fn open(path: &Path) -> Result<Self> {
        let translator = Translator::new(Catalogue::default(), Default::default());
        Ok(Self {
            path: path.into(),
            follower: Follower::open(path)?,
            definitions: definitions::Reader::default(),
            numbering: Numbering::default(),
            queue: join::EventQueue::default(),
            translator,
            batch: Vec::new(),
        })
    }

    /// Whether the recorded process has ended, and hsaprof will not learn how.
    pub fn is_over(&self) -> bool {
        self.translator.catalogue.process.parent_pid != std::process::id()
            && !self.follower.journal.is_live()
            && self.translator.catalogue.process.complete
    }

    fn catch_up(&mut self) -> Result<()> {
        self.follower.look()?;
        let mut has_changed = false;
        self.follower.definitions(|raw| {
            has_changed |= ![record::Clock::KIND, record::Pause::KIND].contains(&raw.kind);
            self.definitions.define(raw);
        })?;
        for clock in self.definitions.lookups.clocks.values_mut() {
            clock.thin_out();
        }
        if has_changed {
            let (fresh, lookups) = self.definitions.resolve();
            let lookups = self
                .numbering
                .update(&mut self.translator.catalogue, fresh, lookups);
            self.translator.look_up_in(lookups);
        }
        self.translator
            .lookups
            .clocks
            .clone_from(&self.definitions.lookups.clocks);
        let end = self
            .follower
            .journal
            .heartbeat()
            .saturating_add(definitions::UNSWEPT_NS);
        self.definitions
            .pauses
            .describe(&mut self.translator.catalogue, end);
        Ok(())
    }

    fn pass(&mut self, joined: Option<&join::Joined>, sink: &mut dyn Sink) -> Result<()> {
        if self.translator.pass(joined, &mut self.batch) {
            let catalogue = &mut self.translator.catalogue;
            ahead::extend_process(catalogue, &self.batch);
            // Given a whole batch, a sink could take a second core from the program.
            for event in &self.batch {
                sink.event(catalogue, event)?;
            }
        }
        Ok(())
    }

    /// Reads one step's records, up to a time. Returns whether more are waiting.
    fn step(&mut self, until: u64, sink: &mut dyn Sink) -> Result<bool> {
        let has_more = self.follower.events(until, STEP_RECORDS, |stream, raw| {
            self.queue.add(stream, raw)
        })?;
        while let Some(joined) = self.queue.next_or_set_aside(join::WINDOW) {
            self.pass(Some(&joined), sink)?;
        }
        Ok(has_more)
    }

    /// Passes on some of what is new, and returns whether more is waiting.
    pub fn advance(&mut self, sink: &mut dyn Sink) -> Result<bool> {
        self.catch_up()?;
        for _ in 0..STEPS {
            if !self.step(
                self.follower.journal.heartbeat().saturating_sub(LAG_NS),
                sink,
            )? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn finish(mut self, sink: &mut dyn Sink) -> Result<()> {
        self.catch_up()?;
        while self.step(u64::MAX, sink)? {}
        add_signs_of_life(
            &self.follower.journal,
            &mut self.translator.catalogue.process,
        );
        let has_late = self.queue.has_set_any_aside;
        let process = &mut self.translator.catalogue.process;
        add_final_gap(&self.follower.journal, process, self.queue.last_time);
        let rest = std::mem::take(&mut self.queue).into_rest(&self.follower.breaks(), process.end);
        for joined in rest {
            self.pass(Some(&joined), sink)?;
        }
        self.pass(None, sink)?;
        let catalogue = &mut self.translator.catalogue;
        if has_late {
            catalogue.note(format!(
                "With --summary-only, a range or an operation that outlasts {} other events is counted, but what it encloses or overlaps is not known. This run had such.",
                units::count(join::WINDOW as u64),
            ));
        }
        if let Some(error) = &self.follower.refusal {
            catalogue.note(format!("The journal kept growing, since its file system cannot free a part of a file: {error}. Choose another with --journal-dir."));
        }
        conclude(&self.path, &self.follower.journal, catalogue);
        sink.end(catalogue)
    }
}
