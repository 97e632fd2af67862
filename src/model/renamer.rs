//! `--kernel-rename`: names each kernel after the innermost marker range that its thread was in.

use super::{Catalogue, Detail, Event, Launch, PROCESS_RANGE, RangeKind, Sink};
use anyhow::Result;
use rustc_hash::FxHashMap;

struct OpenRange {
    end: u64,
    message: String,
}

/// By thread, the marker ranges that may still be open, with the innermost last.
#[derive(Default)]
pub struct OpenRanges(FxHashMap<u32, Vec<OpenRange>>);

impl OpenRanges {
    fn around(&mut self, event: &Event) -> &mut Vec<OpenRange> {
        let ranges = self.0.entry(event.thread).or_default();
        while ranges.pop_if(|range| range.end < event.time).is_some() {}
        ranges
    }
}

/// Passes a trace on, with its kernels renamed. Its state is kept outside it, so that it can be made anew for each
/// part of a live trace.
pub struct Renamer<'a> {
    sink: &'a mut dyn Sink,
    ranges: &'a mut OpenRanges,
}

impl<'a> Renamer<'a> {
    pub fn new(sink: &'a mut dyn Sink, ranges: &'a mut OpenRanges) -> Self {
        Self { sink, ranges }
    }
}

impl Sink for Renamer<'_> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        if let Some(RangeKind::Labelled(label)) = event.range_kind()
            && let Some(message) = &label.message
            && label.name != PROCESS_RANGE
        {
            self.ranges.around(event).push(OpenRange {
                end: event.end(),
                message: message.clone(),
            });
        } else if let Detail::Launch(launch) = &event.detail
            && let Some(innermost) = self.ranges.around(event).last()
        {
            let detail = Detail::Launch(Launch {
                region: Some(innermost.message.clone()),
                ..launch.clone()
            });
            return self.sink.event(catalogue, &Event { detail, ..*event });
        }
        self.sink.event(catalogue, event)
    }

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        self.sink.event_outside_part(catalogue, event);
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.ranges.0.clear();
        self.sink.end(catalogue)
    }

    fn progress(&mut self, share: f64) {
        self.sink.progress(share);
    }
}
