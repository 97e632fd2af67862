//! The host's time in MPI, in other traced functions and in marker ranges.

use super::context::{BoxedTable, Context, source_keys};
use crate::{
    analysis::statistics::NamedMoments,
    model::{Domain, Named},
    report::table::Definition,
};

pub fn mpi_calls<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = Definition::new("MPI calls", &context.summary.mpi_calls);
    table.is_minor = true;
    table.json("mpi_calls");
    table.rank_by(|(_, moments)| moments.total);
    table.time("Time", |(_, moments)| moments.total).key("ns");
    table
        .count("Calls", |(_, moments)| moments.count)
        .key("count");
    table.time("Avg", |(_, moments)| moments.mean() as u64);
    table.time("Max", |(_, moments)| moments.max).key("max_ns");
    table
        .text("Waiting in", |(call, _)| context.name(&call.function))
        .key("name");
    table.text("At", |(call, _)| {
        call.site.as_ref().map(|site| context.place(site))
    });
    table.fields(|(call, _)| source_keys(call.site.as_ref()));
    Box::new(table)
}

pub fn host_events<'a>(context: &'a Context) -> BoxedTable<'a> {
    let summary = context.summary;
    let mut table = Definition::new("Host events", summary.host_events());
    table.json("host_events");
    // People are not shown what another table has: MPI, parallel regions, and the allocations within constructs.
    table.show_if(|row| match row.domain {
        Domain::Mpi => false,
        Domain::Ompt => summary.host.regions.is_empty() || context.layout.is_complete(),
        Domain::Allocation => summary.activities.is_empty(),
        _ => true,
    });
    let is_instant = |row: &NamedMoments| row.moments.total == 0;
    table
        .time("Time", |row| row.moments.total)
        .key("ns")
        .dash_if(is_instant);
    table.count("Calls", |row| row.moments.count).key("count");
    table
        .time("Avg", |row| row.moments.mean() as u64)
        .dash_if(is_instant);
    table
        .time("Min", |row| row.moments.min)
        .key("min_ns")
        .dash_if(is_instant);
    table
        .time("Max", |row| row.moments.max)
        .key("max_ns")
        .dash_if(is_instant);
    table
        .text("Domain", |row| row.domain.name().to_owned())
        .key("domain");
    table
        .text("Host event", |row| context.name(row.name))
        .key("name");
    Box::new(table)
}
