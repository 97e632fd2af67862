//! The times of each kernel, and of the copies in each direction.

use super::{
    context::{BoxedTable, Context},
    resources::resource_keys,
};
use crate::{
    analysis::{Activity, ActivityKind},
    model::Named,
    report::{
        cell::Cell,
        plain_text::shortened,
        table::{Definition, Link},
    },
    symbols::kernel_name,
};
use serde_json::{Value, json};

/// The width of a kernel's name, where its caller follows.
const BRIEF_NAME_WIDTH: usize = 24;

fn name(kind: &ActivityKind) -> String {
    match kind {
        ActivityKind::Kernel(symbol) => kernel_name::readable(symbol),
        ActivityKind::Transfer(direction) => format!("[{}]", direction.words()),
    }
}

fn symbol(kind: &ActivityKind) -> Option<&String> {
    match kind {
        ActivityKind::Kernel(symbol) => Some(symbol),
        ActivityKind::Transfer(_) => None,
    }
}

/// A template's kernel is named after its one caller, since the name of a lambda says nothing.
fn label(context: &Context, kind: &ActivityKind) -> String {
    let mut sites = context.callers.keys();
    if !context.layout.is_complete()
        && let Some(symbol) = symbol(kind)
        && let Some(site) = sites.find(|site| site.kernel_symbol.as_ref() == Some(symbol))
        && let [(caller, _)] = context.shared_callers(site)
    {
        let name = shortened(&name(kind), BRIEF_NAME_WIDTH);
        return format!("{name} from {}", context.name(&caller.place()));
    }
    context.name(&name(kind))
}

/// The JSON keys in which a kernel and a direction of copies differ.
fn own_keys(kind: &ActivityKind, activity: &Activity) -> Value {
    match kind {
        ActivityKind::Kernel(symbol) => {
            let resources = activity.resources.as_ref().map(resource_keys);
            json!({ "name": name(kind), "symbol": symbol, "resources": resources })
        }
        ActivityKind::Transfer(direction) => json!({
            "name": direction.name(),
            "bytes": activity.tally.bytes,
            "bytes_per_second": activity.bytes_per_second().map(|rate| rate as u64),
        }),
    }
}

pub fn activities<'a>(context: &'a Context) -> BoxedTable<'a> {
    let activities = context.summary.ranked_activities();
    let total_ns = activities
        .iter()
        .map(|(_, activity)| activity.tally.ns)
        .fold(0, u64::saturating_add);
    let mut table = Definition::new("Kernels and copies", activities);
    table.if_empty = Some("The trace has no kernel and no copy.")
        .filter(|_| !context.summary.processes.is_empty());
    table.json_if("kernels", |(kind, _)| symbol(kind).is_some());
    table.json_if("copies", |(kind, _)| symbol(kind).is_none());
    table.link(|(kind, _)| symbol(kind).cloned().map(Link::Kernel));
    table.fields(|(kind, activity)| own_keys(kind, activity));
    table.share(
        "Time%",
        |(_, activity)| activity.tally.ns,
        move |_| total_ns,
    );
    table
        .time("Time", |(_, activity)| activity.tally.ns)
        .key("ns")
        .dash_if(|(_, activity)| activity.durations.count() == 0);
    table
        .count("Calls", |(_, activity)| activity.tally.count)
        .key("count");
    table.field("timed", |(_, activity)| activity.durations.count());
    let ran_alone = |kind: &ActivityKind| -> u64 {
        let kernels = context.summary.counters.kernels.iter();
        kernels
            .filter(|(kernel, _)| Some(&kernel.name) == symbol(kind))
            .map(|(_, counts)| counts.ran_alone)
            .sum()
    };
    table
        .count("Ran alone", move |(kind, _)| ran_alone(kind))
        .key("ran_alone")
        .blank_if(move |(kind, _)| ran_alone(kind) == 0);
    table.time("Avg", |(_, activity)| activity.mean_ns());
    table
        .time("Min", |(_, activity)| activity.durations.min())
        .key("min_ns");
    table
        .time("Max", |(_, activity)| activity.durations.max())
        .key("max_ns");
    table
        .time("p50", |(_, activity)| activity.durations.quantile(0.5))
        .key("p50_ns");
    table
        .time("p99", |(_, activity)| activity.durations.quantile(0.99))
        .key("p99_ns");
    table
        .figure("Bandwidth", |(_, activity)| {
            activity.bytes_per_second().map(Cell::Rate)
        })
        .unknown_as("");
    table.text("GPU activity", |(kind, _)| label(context, kind));
    Box::new(table)
}

/// Where memory is shared, a kernel's first call takes the page faults.
pub fn first_calls<'a>(context: &'a Context) -> BoxedTable<'a> {
    let summary = context.summary;
    let shares_memory = summary
        .processes
        .iter()
        .any(|process| process.setup.shares_memory());
    let mut table = Definition::new("First and later calls", summary.ranked_activities());
    table.is_minor = true;
    table.json_if("kernels", |(kind, _)| symbol(kind).is_some());
    table.show_if(move |(_, activity)| shares_memory && activity.first.count > 0);
    table.link(|(kind, _)| symbol(kind).cloned().map(Link::Kernel));
    table
        .time("First call", |(_, activity)| activity.first_ns())
        .key("first_ns");
    table
        .time("Later calls", |(_, activity)| activity.steady_ns())
        .key("steady_ns");
    table
        .figure("For each iteration", |(_, activity)| {
            activity.ns_per_iteration().map(Cell::FineTime)
        })
        .key("ns_per_iteration")
        .unknown_as("");
    table.text("Kernel", |(kind, _)| context.name(&name(kind)));
    Box::new(table)
}
