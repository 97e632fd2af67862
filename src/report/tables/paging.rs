//! Page faults and migrations, by construct and variable.

use super::context::{BoxedTable, Context, source_keys};
use crate::report::table::Definition;
use serde_json::json;

pub fn paging<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = Definition::new("Page faults", &context.summary.paging);
    table.json("paging");
    table.rank_by(|(_, costs)| (costs.faults.ns, costs.to_host.ns));
    table.fields(|(cause, _)| source_keys(cause.site.as_ref()));
    table.field("kernel", |(cause, _)| &cause.kernel);
    table.fields(|(_, costs)| json!(costs));
    table
        .text("Page faults", |(cause, _)| match &cause.site {
            Some(site) => Some(context.label(site)),
            None => context.optional_name(&cause.kernel),
        })
        .unknown_as("(no kernel)");
    table
        .text("Variable", |(cause, _)| {
            context.optional_name(&cause.variable)
        })
        .key("variable")
        .unknown_as("?");
    table.count("Faults", |(_, costs)| costs.faults.count);
    table.time("Time", |(_, costs)| costs.faults.ns);
    table
        .bytes("Moved to GPU", |(_, costs)| costs.to_device.bytes)
        .blank_if(|(_, costs)| costs.to_device.count == 0);
    table
        .bytes("to host", |(_, costs)| costs.to_host.bytes)
        .blank_if(|(_, costs)| costs.to_host.count == 0);
    Box::new(table)
}
