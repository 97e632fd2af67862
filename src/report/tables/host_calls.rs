//! The host's time in MPI, HIP and RCCL, in other traced functions and in marker ranges.

use super::context::{BoxedTable, Context, source_keys};
use crate::{
    analysis::{
        statistics::{Moments, NamedMoments},
        waits::WaitingCall,
    },
    model::{Domain, Named},
    report::{cell::Cell, table::Definition},
};
use std::collections::BTreeMap;

pub fn mpi_calls<'a>(context: &'a Context) -> BoxedTable<'a> {
    waits(
        context,
        "MPI calls",
        "mpi_calls",
        &context.summary.mpi_calls,
    )
}

pub fn hip_waits<'a>(context: &'a Context) -> BoxedTable<'a> {
    waits(
        context,
        "Waiting for GPUs",
        "hip_waits",
        &context.summary.hip_waits,
    )
}

pub fn collectives<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = Definition::new("RCCL's collectives", &context.summary.collectives);
    table.json("collectives");
    table.rank_by(|(_, costs)| (costs.gpu_ns, costs.bytes));
    table
        .text("Collective", |(collective, _)| {
            context.name(&collective.name)
        })
        .key("name");
    table.count("Calls", |(_, costs)| costs.calls).key("count");
    table
        .count("Ranks", |(collective, _)| collective.ranks)
        .key("ranks");
    table.bytes("Bytes", |(_, costs)| costs.bytes).key("bytes");
    table
        .time("GPU time", |(_, costs)| {
            Some(costs.gpu_ns).filter(|ns| *ns > 0)
        })
        .key("ns");
    table
        .figure("Bandwidth", |(_, costs)| {
            costs.bytes_per_second().map(Cell::Rate)
        })
        .key("bytes_per_second");
    table.text("At", |(collective, _)| {
        collective.place.as_ref().map(|site| context.place(site))
    });
    table.fields(|(collective, _)| source_keys(collective.place.as_ref()));
    Box::new(table)
}

fn waits<'a>(
    context: &'a Context,
    title: &str,
    key: &'static str,
    calls: &'a BTreeMap<WaitingCall, Moments>,
) -> BoxedTable<'a> {
    let mut table = Definition::new(title, calls);
    table.is_minor = true;
    table.json(key);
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
