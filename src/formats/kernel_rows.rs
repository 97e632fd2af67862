//! rocprofv3's formats have a copy that HIP makes with a kernel as that kernel.

use super::Writer;
use crate::model::{Catalogue, Event, Sink};
use anyhow::Result;
use std::path::PathBuf;

/// Gives a writer each such copy as its kernel.
pub struct KernelRows<Inner>(pub Inner);

impl<Inner: Sink> Sink for KernelRows<Inner> {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        self.0.event(
            catalogue,
            event.as_copying_kernel().as_ref().unwrap_or(event),
        )
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.0.end(catalogue)
    }
}

impl<Inner: Writer> Writer for KernelRows<Inner> {
    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        Box::new(self.0).finish()
    }
}
