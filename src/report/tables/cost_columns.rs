//! The columns that the tables of constructs, groups and variables share.

use crate::{
    analysis::{Copies, Costs, Tally},
    report::table::Definition,
};
use serde_json::{Value, json};

/// The time and the bytes of the copies in each direction.
pub fn copy_columns<'a, Item: 'a>(
    table: &mut Definition<'a, Item>,
    copies: impl Fn(&Item) -> Copies + Copy + 'a,
) {
    let mut direction = |heading: &str, key: &str, part: fn(Copies) -> Tally| {
        let tally = move |item: &Item| part(copies(item));
        let is_unused = move |item: &Item| tally(item).count == 0;
        table.field(format!("{key}.count"), move |item| tally(item).count);
        table
            .time(heading, move |item| tally(item).ns)
            .key(format!("{key}.ns"))
            .blank_if(is_unused);
        // Some tools' files do not tell a copy's size.
        table
            .bytes("bytes", move |item| tally(item).bytes)
            .key(format!("{key}.bytes"))
            .blank_if(is_unused)
            .dash_if(move |item| tally(item).bytes == 0);
    };
    direction("To GPU", "to_device", |copies| copies.to_device);
    direction("From GPU", "from_device", |copies| copies.from_device);
    direction("GPU to GPU", "between_devices", |copies| {
        copies.between_devices
    });
    table.field("other_copies", move |item| copies(item).other);
}

fn gpu_work_columns<'a, Item: 'a>(table: &mut Definition<'a, Item>, costs: fn(&Item) -> &Costs) {
    table.field("kernels.count", move |item| costs(item).kernels.count);
    table
        .time("Kernels", move |item| costs(item).kernels.ns)
        .key("kernels.ns")
        .blank_if(move |item| costs(item).kernels.count == 0);
    copy_columns(table, move |item| costs(item).copies);
}

/// Calls, host time, kernels and copies.
pub fn cost_columns<'a, Item: 'a>(table: &mut Definition<'a, Item>, costs: fn(&Item) -> &Costs) {
    table
        .count("Calls", move |item| costs(item).calls)
        .key("calls")
        .blank_if(move |item| costs(item).calls == 0);
    table
        .time("Host", move |item| costs(item).host_ns)
        .key("host_ns")
        .blank_if(move |item| costs(item).host_ns == 0);
    gpu_work_columns(table, costs);
}

/// The JSON keys of kernels and copies, for costs that are no row of a list.
pub fn gpu_work_keys(costs: &Costs) -> Value {
    let mut table = Definition::new("", [costs]);
    gpu_work_columns(&mut table, |costs| costs);
    json!(table.json_rows()[0])
}
