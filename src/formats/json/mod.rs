//! rocprofv3's JSON: a list of processes, each with its agents, kernels, names, and a list of records for each domain.
//!
//! A record's `kind` indexes `strings.buffer_records`, and its `operation` that entry's `operations`.

mod reader;
mod writer;

pub use reader::read;
pub use writer::JsonWriter;

use crate::model::{Domain, Named};

const ROOT: &str = "rocprofiler-sdk-tool";

fn list_name(domain: Domain) -> String {
    domain.name().to_lowercase()
}
