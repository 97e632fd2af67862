//! Folds over traces, with state that does not grow with the number of events. Nothing here reads or writes a file.

pub mod acceptance;
pub mod activities;
mod align;
pub mod attribution;
pub mod compare;
pub mod costs;
pub mod counters;
pub mod devices;
pub mod durations;
pub mod energy;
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
pub mod proof;
mod rare_names;
pub mod resources;
pub mod review;
mod silence;
mod site_costs;
pub mod statistics;
mod summarizer;
mod summary;
mod timing_quality;
#[cfg(test)]
mod trace_builder;
mod union;
mod working_time;

pub use activities::{Activity, ActivityKind};
pub use costs::{Copies, Costs, Tally};
pub use devices::DeviceUse;
pub use durations::Durations;
pub use fold::{Analysis, Merge};
pub use summarizer::Summarizer;
pub use summary::{Summary, VariableUse};
