//! The tables of a run's report.

mod activities;
mod constructs;
mod context;
mod cost_columns;
mod counters;
mod devices;
mod energy;
mod host_calls;
mod hotspots;
mod last_state;
mod paging;
mod pc_samples;
mod ranks;
mod resources;
mod step_wording;
mod steps;
mod threads;
mod variables;

pub use context::{Context, source_keys};
pub use cost_columns::gpu_work_keys;
pub use resources::{add_resource_columns, resource_keys};

pub use steps::steps_json;

use super::table::{Table, TableView};
use context::BoxedTable;

/// Every table, in the order in which reports show them. A new table needs only a line here.
const TABLES: &[for<'a> fn(&'a Context) -> BoxedTable<'a>] = &[
    constructs::constructs,
    constructs::groups,
    constructs::spreads,
    ranks::rank_times,
    constructs::breakdowns,
    steps::typical_step,
    steps::slow_steps,
    activities::activities,
    activities::first_calls,
    resources::resources,
    pc_samples::lines,
    pc_samples::instructions,
    counters::roofline,
    counters::inside_kernels,
    counters::values,
    counters::keys_of_kernels,
    counters::keys_of_sites,
    paging::paging,
    devices::devices,
    devices::physical_gpus,
    energy::gpus,
    energy::spans,
    variables::variables,
    hotspots::functions,
    hotspots::lines,
    threads::regions,
    threads::locks,
    host_calls::mpi_calls,
    host_calls::hip_waits,
    host_calls::collectives,
    host_calls::host_events,
    last_state::whereabouts,
    last_state::whereabouts_by_process,
    last_state::running,
    last_state::running_by_process,
];

pub fn all<'a>(context: &'a Context) -> impl Iterator<Item = Box<dyn Table + 'a>> {
    TABLES.iter().map(move |define| define(context))
}

/// The tables that have something to show.
pub fn views(context: &Context) -> Vec<TableView> {
    let views = all(context).map(|table| table.view(context.layout));
    views
        .filter(|view| !view.rows.is_empty() || view.if_empty.is_some() || !view.lead.is_empty())
        .collect()
}
