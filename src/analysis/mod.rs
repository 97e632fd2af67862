//! Folds over traces, with state that does not grow with the number of events. Nothing here reads or writes a file.

pub mod activities;
pub mod attribution;
pub mod compare;
pub mod costs;
pub mod devices;
pub mod durations;
mod faults;
pub mod finding;
pub mod findings;
mod fold;
pub mod grouping;
pub mod host;
pub mod job;
pub mod last_state;
mod marker_ranges;
pub mod measurement;
pub mod measurer;
pub mod mpi_calls;
pub mod paging;
pub mod peaks;
pub mod resources;
mod silence;
mod site_costs;
pub mod statistics;
mod summarizer;
mod summary;
mod timing_quality;
#[cfg(test)]
mod trace_builder;
mod union;

pub use {
    activities::{Activity, ActivityKind},
    costs::{Copies, Costs, Tally},
    devices::DeviceUse,
    durations::Durations,
    fold::Merge,
    summarizer::Summarizer,
    summary::{Summary, VariableUse},
};
