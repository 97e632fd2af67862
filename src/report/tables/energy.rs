//! What the GPUs' sensors measured.

use super::context::{BoxedTable, Context, source_keys};
use crate::{
    analysis::{
        energy::{Consumption, SpanEnergy, SpanName},
        job::PhysicalGpu,
    },
    report::{cell::Cell, table::Definition},
};
use std::collections::BTreeSet;

fn consumption_columns<'a, Item: 'a>(
    table: &mut Definition<'a, Item>,
    of: fn(&Item) -> Option<Consumption>,
) {
    table
        .figure("Energy", move |item| Some(Cell::Joules(of(item)?.joules)))
        .key("energy_joules");
    table
        .time("in", move |item| Some(of(item)?.ns))
        .key("energy_ns");
    table
        .figure("Power", move |item| {
            Some(Cell::Quantity(of(item)?.watts()?, "W"))
        })
        .key("mean_watts");
}

/// This adds its keys to the rows of the job's GPUs.
pub fn gpus<'a>(context: &'a Context) -> BoxedTable<'a> {
    let gpus = context.summary.physical_gpus();
    let has_several_nodes = BTreeSet::from_iter(gpus.iter().map(|gpu| gpu.host)).len() > 1;
    let mut table = Definition::new("Energy of the GPUs", gpus);
    table.json("gpus");
    table.show_if(|gpu| gpu.sensors.is_some());
    table.text("Node", move |gpu| {
        has_several_nodes.then(|| context.name(gpu.host))
    });
    table.figure("Whole GPU", |gpu| {
        Some(Cell::Count(gpu.agent.physical_index()?.into()))
    });
    consumption_columns(&mut table, |gpu| gpu.sensors?.consumption());
    let mut quantity = |heading, key, unit, value: fn(&PhysicalGpu) -> Option<f64>| {
        let column = table.figure(heading, move |gpu| Some(Cell::Quantity(value(gpu)?, unit)));
        column.key(key).unknown_as("");
    };
    quantity("peak", "peak_watts", "W", |gpu| gpu.sensors?.peak_watts());
    quantity("Clock in kernels", "compute_mhz", "MHz", |gpu| {
        gpu.sensors?.compute_mhz.get()
    });
    quantity("of memory", "memory_mhz", "MHz", |gpu| {
        gpu.sensors?.memory_mhz.get()
    });
    quantity("Hottest", "peak_celsius", "C", |gpu| {
        Some(gpu.sensors?.peak_hotspot_celsius? as f64)
    });
    table.field("peak_memory_celsius", |gpu| {
        gpu.sensors?.peak_memory_celsius
    });
    table
        .figure("Throttled", |gpu| {
            gpu.sensors?.throttled_share.get().map(Cell::Fraction)
        })
        .key("throttled_share")
        .unknown_as("");
    table.field("energy_includes", |gpu| gpu.sensors?.companion);
    Box::new(table)
}

pub fn spans<'a>(context: &'a Context) -> BoxedTable<'a> {
    let energy = &context.summary.energy;
    let mut spans: Vec<(&SpanName, SpanEnergy)> = energy
        .spans
        .keys()
        .filter_map(|name| Some((name, energy.of_span(name)?)))
        .collect();
    spans.sort_by(|(_, one), (_, other)| {
        other.consumption.joules.total_cmp(&one.consumption.joules)
    });
    let mut table = Definition::new("Energy of long calls", spans);
    table.json("long_calls");
    table.text("Calls of 1 s or more", |(name, _)| match name {
        SpanName::Range(message) => context.name(message),
        SpanName::Construct(site) => {
            context.name(&format!("{} {}", site.place(), site.directive()))
        }
    });
    table.field("range", |(name, _)| name.range().cloned());
    table.fields(|(name, _)| source_keys(name.site()));
    table.count("Calls", |(_, span)| span.calls).key("calls");
    consumption_columns(&mut table, |(_, span)| Some(span.consumption));
    Box::new(table)
}
