//! How each rank's time divides into offload, waits in MPI and its own host code.

use super::context::{BoxedTable, Context};
use crate::report::table::Definition;

pub fn rank_times<'a>(context: &'a Context) -> BoxedTable<'a> {
    let summary = context.summary;
    let is_job = summary.is_job();
    let mut table = Definition::new(
        "Ranks, from their first offload to their last",
        &summary.rank_times,
    );
    table.json("process_times");
    table.is_minor = true;
    table.show_if(move |_| is_job);
    table.rank_by(|time| time.host_ns.saturating_add(time.offload_ns));
    table.field("process", |time| time.process);
    table.text("Busiest ranks", |time| {
        summary.processes[time.process].name()
    });
    table.time("Host code", |time| time.host_ns).key("host_ns");
    table
        .time("Offload", |time| time.offload_ns)
        .key("offload_ns");
    table
        .time("Waiting in MPI", |time| time.mpi_ns)
        .key("mpi_ns")
        .blank_if(|_| summary.mpi_calls.is_empty());
    Box::new(table)
}
