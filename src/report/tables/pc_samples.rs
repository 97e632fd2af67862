//! Each kernel's hottest lines and instructions, by another tool's PC samples.

use super::context::{BoxedTable, Context};
use crate::{
    analysis::pc_samples::{Spot, WaveCounts},
    model::Location,
    report::{cell::Cell, table::Definition},
    symbols::kernel_name,
    units,
};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// The most rows under one kernel, unless the layout is complete or has fewer.
const MOST_PARTS: usize = 5;

#[derive(Clone)]
struct Row {
    label: String,
    spot: Spot,
    counts: WaveCounts,
    /// The samples that the row's share is of: all for a kernel, and the kernel's for a part of it.
    whole: u64,
    parts: Vec<Row>,
}

fn line_label(spot: &Spot) -> Option<String> {
    let (file, line) = spot.source.as_ref()?;
    let location = Location {
        file: Some(file),
        line: Some(*line),
        ..Location::default()
    };
    Some(location.label())
}

fn keys(row: &Row) -> Value {
    json!({
        "samples": row.counts.samples,
        "active_lanes": row.counts.mean_lanes(),
        "stalled": row.counts.stalled(),
        "stall_reasons": row.counts.stalled().map(|_| &row.counts.stalls),
    })
}

fn keys_of_part(row: &Row) -> Value {
    let mut keys = keys(row);
    keys["file"] = json!(row.spot.source.as_ref().map(|(file, _)| file));
    keys["line"] = json!(row.spot.source.as_ref().map(|(_, line)| line));
    keys
}

/// A row for each kernel. Its parts are its samples, added up by what `coarsen` leaves of their spots.
fn table_of<'a>(
    context: &'a Context,
    title: &str,
    coarsen: fn(Spot) -> Spot,
    label: fn(&Spot) -> Option<String>,
    unknown: &str,
) -> Definition<'a, Row> {
    let samples = &context.summary.pc_samples;
    let mut parts = BTreeMap::<Option<String>, Vec<(Spot, WaveCounts)>>::new();
    for (spot, counts) in samples.ranked_by(coarsen) {
        parts
            .entry(spot.kernel.clone())
            .or_default()
            .push((spot, counts));
    }
    let total = samples.count(|_| true);
    let kernel_row = |(spot, counts): (Spot, WaveCounts)| {
        let part_row = |(spot, part): (Spot, WaveCounts)| Row {
            label: context.name(label(&spot).as_deref().unwrap_or(unknown)),
            spot,
            counts: part,
            whole: counts.samples,
            parts: Vec::new(),
        };
        Row {
            label: spot
                .kernel
                .as_ref()
                .map_or("(kernel not known)".into(), |kernel| {
                    context.name(&kernel_name::readable(kernel))
                }),
            parts: parts
                .remove(&spot.kernel)
                .into_iter()
                .flatten()
                .map(part_row)
                .collect(),
            spot,
            counts,
            whole: total,
        }
    };
    let kernels = samples.ranked_by(|spot| Spot {
        kernel: spot.kernel,
        ..Spot::default()
    });
    let mut table = Definition::new(title, kernels.into_iter().map(kernel_row));
    table.is_minor = true;
    table.json("pc_samples");
    let most_parts = if context.layout.is_complete() {
        usize::MAX
    } else {
        context.layout.top.min(MOST_PARTS)
    };
    table.parts(move |kernel| kernel.parts.iter().take(most_parts).cloned().collect());
    table.text(title, |row| row.label.clone());
    table.count("Samples", |row| row.counts.samples);
    table.share("Share", |row| row.counts.samples, |row| row.whole);
    table.figure("Active lanes", |row| {
        row.counts.mean_lanes().map(Cell::Decimal)
    });
    table
        .figure("Stalled", |row| row.counts.stalled().map(Cell::Count))
        .unknown_as("");
    table.text("Mostly for", |row| {
        row.counts
            .main_stall()
            .map(|(reason, count)| format!("{reason} ({})", units::count(*count)))
    });
    table
}

pub fn lines<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = table_of(
        context,
        "Hottest lines on the GPU",
        |spot| Spot {
            instruction: None,
            ..spot
        },
        line_label,
        "(no line)",
    );
    table.field("kernel", |kernel| kernel.spot.kernel.clone());
    table.fields(keys);
    table.field("lines", |kernel| {
        Value::from_iter(kernel.parts.iter().map(keys_of_part))
    });
    Box::new(table)
}

pub fn instructions<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = table_of(
        context,
        "Hottest instructions",
        |spot| spot,
        |spot| spot.instruction.clone(),
        "(not decoded)",
    );
    table.text("Line", |row| {
        line_label(&row.spot).map(|label| context.name(&label))
    });
    let instruction_keys = |row: &Row| {
        let mut keys = keys_of_part(row);
        keys["instruction"] = json!(row.spot.instruction);
        keys
    };
    table.field("instructions", move |kernel| {
        Value::from_iter(kernel.parts.iter().map(instruction_keys))
    });
    Box::new(table)
}
