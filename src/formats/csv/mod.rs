//! rocprofv3's CSV traces and statistics, the older rocprof's results, and rocprof-compute's workloads.

mod bare_quotes;
mod columns;
mod counter_writer;
mod counters;
mod file;
mod pc_samples;
mod reader;
mod stats;
mod table;
mod workload;
mod writer;

pub use pc_samples::{has_pc_samples, read_pc_samples};
pub use reader::{AGENTS_ENDING, is_trace, read, run_of};
pub use stats::write_statistics;
pub use workload::{measured_roofs, workload_of};
pub use writer::CsvWriter;

/// A spreadsheet would run a text that starts with one of these, so it is written behind an apostrophe.
fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches('\'')
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
}
