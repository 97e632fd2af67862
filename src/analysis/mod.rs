//! Folds over traces, with state that does not grow with the number of events. Nothing here reads or writes.

pub mod compare;
mod durations;
mod enclosing;
pub mod findings;
pub mod grouping;
pub mod host;
pub mod job;
pub mod last_state;
pub mod measurement;
pub mod measurer;
pub mod paging;
pub mod path;
pub mod peaks;
pub mod resources;
#[cfg(test)]
mod script;
mod silence;
pub mod statistics;
mod summarizer;
mod summary;
mod union;

pub use {durations::Durations, summarizer::Summarizer, summary::*};
