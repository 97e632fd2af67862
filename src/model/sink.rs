//! Every reader is a [`Source`] of traces, and every summarizer and writer is a [`Sink`].

use super::{Catalogue, Event};
use anyhow::Result;

/// Consumes traces, one after the other.
pub trait Sink {
    /// Events come in order of [`Event::time`]. The catalogue has all that they refer to, and may still grow.
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()>;

    /// [`Self::event`] for each of several, which lets a sink share them out among threads.
    fn events(&mut self, catalogue: &Catalogue, events: &[Event]) -> Result<()> {
        events
            .iter()
            .try_for_each(|event| self.event(catalogue, event))
    }

    /// An event outside the part of the run that was chosen, in its turn. It counts for nothing, but may tell what
    /// holds inside the part, such as how much memory is in use.
    fn event_outside_part(&mut self, _catalogue: &Catalogue, _event: &Event) {}

    /// Ends a trace, with its finished catalogue.
    fn end(&mut self, catalogue: &Catalogue) -> Result<()>;

    /// This is told, now and then, the share of the trace that has been read.
    fn progress(&mut self, _share: f64) {}
}

/// Holds traces, and can replay them any number of times.
pub trait Source {
    fn replay(&self, sink: &mut dyn Sink) -> Result<()>;
}
