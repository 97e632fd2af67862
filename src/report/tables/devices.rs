//! How much each GPU was used. People see one process's devices, or else the physical GPUs of a job.

use super::context::{BoxedTable, Context};
use crate::{
    analysis::DeviceUse,
    model::Agent,
    report::{cell::Cell, table::Definition},
    sys::numbers::Numbers,
};
use serde_json::json;

fn physical_column<'a, Item: 'a>(table: &mut Definition<'a, Item>, agent: fn(&Item) -> &Agent) {
    table
        .figure("Physical", move |item| {
            Some(Cell::Count(agent(item).physical_index()?.into()))
        })
        .key("physical_index")
        .unknown_as("");
}

fn identity_columns<'a, Item: 'a>(
    context: &'a Context,
    table: &mut Definition<'a, Item>,
    agent: fn(&Item) -> &Agent,
) {
    table.text("Model", move |item| {
        let Agent { name, product, .. } = agent(item);
        context.name(format!("{name} {product}").trim())
    });
    table.fields(move |item| json!({ "arch": agent(item).name, "model": agent(item).product }));
    table
        .text("UUID", move |item| agent(item).uuid.clone())
        .key("uuid");
    table
        .text("PCI", move |item| agent(item).pci_address.clone())
        .key("pci_address");
}

pub fn devices<'a>(context: &'a Context) -> BoxedTable<'a> {
    let summary = context.summary;
    let recorded_ns = |device: &&DeviceUse| summary.processes[device.process].recorded_ns();
    let mut table = Definition::new("GPUs", &summary.devices);
    table.json("devices");
    table.show_if(|_| summary.processes.len() == 1 && !summary.activities.is_empty());
    table.field("process", |device| device.process);
    table.figure("GPU", |device| {
        Some(match device.agent.visible_index {
            Some(number) => Cell::Count(number.into()),
            None => Cell::Text(format!("agent {}", device.agent.logical_index)),
        })
    });
    table.field("visible_index", |device| device.agent.visible_index);
    physical_column(&mut table, |device| &device.agent);
    table.share("Busy", |device| device.busy_ns, recorded_ns);
    table.time("Time", |device| device.busy_ns).key("busy_ns");
    table.share("In kernels", |device| device.kernel_busy_ns, recorded_ns);
    table.field("kernel_busy_ns", |device| device.kernel_busy_ns);
    table
        .bytes("Peak memory", |device| device.peak_bytes)
        .key("peak_bytes")
        .unknown_as("");
    table
        .bytes("mapped", |device| device.peak_mapped_bytes)
        .key("peak_mapped_bytes")
        .unknown_as("");
    identity_columns(context, &mut table, |device| &device.agent);
    Box::new(table)
}

pub fn physical_gpus<'a>(context: &'a Context) -> BoxedTable<'a> {
    let summary = context.summary;
    let mut table = Definition::new("GPUs of the job", summary.physical_gpus());
    table.json("gpus");
    table.show_if(|_| summary.processes.len() > 1 && !summary.activities.is_empty());
    table.text("Node", |gpu| context.name(gpu.host)).key("host");
    physical_column(&mut table, |gpu| gpu.agent);
    table.text("Used by", |gpu| {
        match (&gpu.launchers[..], &gpu.users[..]) {
            ([], []) => "none".into(),
            ([], users) | (users, _) => summary.name_processes(users),
        }
    });
    table.field("processes", |gpu| gpu.launchers.clone());
    table.figure("As GPU", |gpu| {
        let numbers: Numbers = gpu.numbers.iter().copied().collect();
        Some(Cell::Text(numbers.to_string()))
    });
    table.time("Busy, summed", |gpu| gpu.busy_ns).key("busy_ns");
    table.bytes("Memory", |gpu| gpu.peak_bytes).unknown_as("");
    identity_columns(context, &mut table, |gpu| gpu.agent);
    Box::new(table)
}
