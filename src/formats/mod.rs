//! One module for each file format. Readers are sources of traces, and writers are sinks.

mod agent_properties;
pub mod baseline;
pub mod csv;
pub mod draft;
pub mod from_journal;
mod import;
pub mod json;
pub mod kernel_rows;
pub mod new_level;
pub mod numbers;
pub mod otf2;
pub mod packed;
pub mod perfetto;
pub mod rocpd;
pub mod run_name;
mod spool;
pub mod suite;
pub mod summary;
pub mod text_file;
mod timeline;

use crate::{
    analysis::Summary,
    model::{Sink, named_enum},
};
use anyhow::Result;
use std::path::PathBuf;

named_enum! {
    Format {
        Rocpd = "rocpd",
        Csv = "csv",
        Json = "json",
        Perfetto = "pftrace",
        Otf2 = "otf2",
        Html = "html",
    }
}

pub trait Writer: Sink {
    /// Stores the summary of all the traces that the writer was given, if the format has a place for one.
    fn keep_summary(&mut self, _: &Summary) -> Result<()> {
        Ok(())
    }
    /// Puts the files under their final names, and returns those names.
    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>>;
}
