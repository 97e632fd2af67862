//! Passes on a part of the traces: a window of time, or some processes.

use super::{Catalogue, Event, Process, Sink};
use crate::sys::numbers::Numbers;
use anyhow::Result;
use std::ops::RangeInclusive;

/// What is wanted of the traces.
#[derive(Clone, Default)]
pub struct Excerpt {
    pub ranks: Option<Numbers>,
    /// The times at which wanted events begin.
    pub time: Option<RangeInclusive<u64>>,
    /// The processes that are not wanted, each by its pid and the wall time at which it started.
    pub left_out: rustc_hash::FxHashSet<(u32, u64)>,
}

impl Excerpt {
    pub fn is_all(&self) -> bool {
        self.ranks.is_none() && self.time.is_none() && self.left_out.is_empty()
    }

    pub fn leave_out(&mut self, process: &Process) {
        self.left_out
            .extend(process.wall_start.map(|start| (process.pid, start)));
    }

    pub fn has(&self, process: &Process) -> bool {
        self.ranks
            .as_ref()
            .is_none_or(|ranks| process.rank.is_some_and(|rank| ranks.contains(rank)))
            && process
                .wall_start
                .is_none_or(|start| !self.left_out.contains(&(process.pid, start)))
    }
}

/// Passes on only what an excerpt has.
pub struct Excerpter<'a> {
    pub excerpt: &'a Excerpt,
    pub sink: &'a mut dyn Sink,
}

impl Sink for Excerpter<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        let is_wanted = self.excerpt.has(&catalogue.process)
            && self
                .excerpt
                .time
                .as_ref()
                .is_none_or(|time| time.contains(&event.time));
        if is_wanted {
            self.sink.event(catalogue, event)
        } else {
            Ok(())
        }
    }

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        if self.excerpt.has(&catalogue.process) {
            self.sink.event_outside_part(catalogue, event);
        }
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        if !self.excerpt.has(&catalogue.process) {
            return Ok(());
        }
        let Some(time) = &self.excerpt.time else {
            return self.sink.end(catalogue);
        };
        let mut cut = catalogue.clone();
        let process = &mut cut.process;
        let [start, end] =
            [process.start, process.end].map(|own| own.clamp(*time.start(), *time.end()));
        process.wall_start = process
            .wall_start
            .map(|wall| wall.wrapping_add(start.wrapping_sub(process.start)));
        process.start = start;
        process.end = end;
        process.gaps = process.gaps.clipped_to(start..end);
        process.setup.is_partial = true;
        self.sink.end(&cut)
    }

    fn progress(&mut self, share: f64) {
        self.sink.progress(share);
    }
}
