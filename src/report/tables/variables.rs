//! The copies of each variable.

use super::{
    context::{BoxedTable, Context, source_keys},
    cost_columns::copy_columns,
};
use crate::{
    analysis::VariableUse,
    report::table::{Definition, Link},
};
use serde_json::Value;
use std::collections::BTreeSet;

const MOST_PLACES: usize = 2;

fn places(context: &Context, variable: &VariableUse) -> String {
    let mut seen = BTreeSet::new();
    let mut places: Vec<_> = variable
        .sites
        .iter()
        .map(|site| site.map_or("(outside)".into(), |site| context.place(site)))
        .filter(|place| seen.insert(place.clone()))
        .collect();
    if !context.layout.is_complete() && places.len() > MOST_PLACES {
        let rest = places.split_off(MOST_PLACES);
        places.push(format!("{} more", rest.len()));
    }
    places.join(", ")
}

pub fn variables<'a>(context: &'a Context) -> BoxedTable<'a> {
    let mut table = Definition::new("Variables", context.summary.ranked_variables());
    table.is_minor = true;
    table.json("variables");
    table.link(|variable| Some(Link::Variable(variable.name.into())));
    table
        .text("Variable", |variable| context.name(variable.name))
        .key("name");
    table.count("Copies", |variable| variable.copies.total().count);
    copy_columns(&mut table, |variable| variable.copies);
    table.text("Copied at", |variable| places(context, variable));
    table.field("sites", |variable| {
        Value::from_iter(variable.sites.iter().copied().map(source_keys))
    });
    Box::new(table)
}
