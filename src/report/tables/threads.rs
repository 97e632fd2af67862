//! How the threads of parallel regions worked and waited.

use super::context::{BoxedTable, Context, source_keys};
use crate::{
    analysis::host::{RegionCosts, ThreadTimes},
    model::Site,
    report::{cell::Cell, table::Definition},
    units,
};
use serde_json::json;

type RegionRow<'a> = (&'a Site, &'a RegionCosts);

fn wait_columns<'a>(table: &mut Definition<'a, RegionRow<'a>>) {
    let whole = |(_, region): &RegionRow| {
        region.total(|thread| {
            thread
                .work_ns
                .saturating_add(thread.barrier_ns)
                .saturating_add(thread.lock_ns)
        })
    };
    let mut part = |heading: &str, part: fn(&ThreadTimes) -> u64| {
        let ns = move |(_, region): &RegionRow| region.total(part);
        table
            .share(heading, ns, whole)
            .blank_if(move |row| ns(row) == 0);
    };
    part("Work", |thread| thread.work_ns);
    part("Barriers", |thread| thread.barrier_ns);
    part("Locks", |thread| thread.lock_ns);
    let work_range = |(_, region): &RegionRow| {
        let works = || region.threads.iter().map(|thread| thread.work_ns);
        let least = units::time(works().min()?);
        let most = units::time(works().max()?);
        Some(Cell::Text(format!("{least} to {most}")))
    };
    table.figure("Work of a thread", work_range).unknown_as("");
}

pub fn regions<'a>(context: &'a Context) -> BoxedTable<'a> {
    let summary = context.summary;
    let mut table = Definition::new("Parallel regions", &summary.host.regions);
    table.json("parallel_regions");
    table.rank_by(|(_, region)| region.ns);
    table.fields(|(site, _)| source_keys(Some(site)));
    table.text("Parallel region", |(site, _)| context.place(site));
    table
        .count("Calls", |(_, region)| region.calls)
        .key("calls");
    table.time("Time", |(_, region)| region.ns).key("ns");
    table.count("Threads", |(_, region)| region.threads.len() as u64);
    table.fields(|(_, region)| json!({ "gpu_idle_ns": region.gpu_idle_ns, "imbalance_ns": region.imbalance_ns, "threads": region.threads }));
    if summary
        .processes
        .iter()
        .all(|process| process.setup.traces_barriers)
    {
        wait_columns(&mut table);
    }
    Box::new(table)
}

pub fn locks<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = Definition::new("Locks", &context.summary.host.locks);
    table.is_minor = true;
    table.json("locks");
    table.rank_by(|(_, lock)| lock.wait_ns);
    table.fields(|(site, _)| source_keys(Some(site)));
    table.text("Lock", |(site, _)| context.place(site));
    table.count("Taken", |(_, lock)| lock.count).key("count");
    table
        .count("Threads", |(_, lock)| lock.threads)
        .key("threads");
    table
        .time("Waiting", |(_, lock)| lock.wait_ns)
        .key("wait_ns");
    Box::new(table)
}
