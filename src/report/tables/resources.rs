//! What each kernel asks of a GPU. A run's report and `hsaprof kernels` share these columns.

use super::context::{BoxedTable, Context};
use crate::{
    analysis::{
        ActivityKind,
        resources::{Limit, Resources},
    },
    model::Named,
    report::{
        cell::Cell,
        table::{Definition, Link},
    },
    symbols::kernel_name,
};
use serde_json::{Map, Value, json};

/// The JSON's `resources`.
pub fn resource_keys(resources: &Resources) -> Value {
    let mut keys = Map::from_iter(
        resources
            .metrics()
            .map(|metric| (metric.name.into(), json!(metric.value))),
    );
    keys.insert("vgprs_in_use".into(), json!(resources.vgprs_in_use()));
    keys.insert(
        "excess_vgprs".into(),
        json!(
            resources
                .occupancy
                .and_then(|occupancy| occupancy.excess_vgprs)
        ),
    );
    keys.into()
}

pub fn add_resource_columns<'a, Item: 'a>(
    table: &mut Definition<'a, Item>,
    of: fn(&Item) -> Resources,
) {
    let mut count = |heading: &str, count: fn(Resources) -> Option<u32>, unknown: &'static str| {
        table
            .figure(heading, move |item| {
                count(of(item)).map(|count| Cell::Count(count.into()))
            })
            .unknown_as(unknown);
    };
    count("VGPRs", |resources| resources.vgprs_in_use(), "-");
    count(
        "SGPRs",
        |resources| {
            resources
                .compiled
                .map(|compiled| compiled.sgprs)
                .or(resources.registers.map(|registers| registers.sgpr))
        },
        "-",
    );
    count(
        "Spills",
        |resources| Some(resources.compiled?.vgpr_spills),
        "-",
    );
    table.bytes("Scratch", move |item| u64::from(of(item).scratch_bytes));
    table.bytes("LDS", move |item| u64::from(of(item).lds_bytes));
    table.count("Threads", move |item| of(item).workgroup.into());
    table.text("Mode", move |item| {
        Some(of(item).compiled?.mode?.name().to_owned())
    });
    table.figure("Waves/SIMD", move |item| {
        let occupancy = of(item).occupancy?;
        Some(Cell::Text(format!(
            "{} of {}",
            occupancy.waves, occupancy.most
        )))
    });
    table.text("Limit", move |item| {
        let occupancy = of(item)
            .occupancy
            .filter(|occupancy| occupancy.limit != Limit::None)?;
        let remedy = occupancy
            .excess_vgprs
            .map(|excess| format!(": {excess} fewer add a wave"));
        Some(occupancy.limit.name().to_owned() + &remedy.unwrap_or_default())
    });
}

/// Each kernel's longest launch. Some files tell nothing of its registers.
pub fn resources<'a>(context: &'a Context) -> BoxedTable<'a> {
    let activities = context.summary.ranked_activities().into_iter();
    let kernels = activities.filter_map(|(kind, activity)| match kind {
        ActivityKind::Kernel(symbol) => Some((
            symbol,
            activity
                .resources
                .filter(|resources| resources.registers.is_some())?,
        )),
        ActivityKind::Transfer(_) => None,
    });
    let mut table = Definition::new("Kernels' resources", kernels);
    table.is_minor = true;
    table.link(|(symbol, _)| Some(Link::Kernel(symbol.to_string())));
    table.text("Kernel", |(symbol, _)| {
        context.name(&kernel_name::readable(symbol))
    });
    add_resource_columns(&mut table, |(_, resources)| *resources);
    Box::new(table)
}
