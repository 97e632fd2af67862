//! A comparison as a page, with both distributions of each construct.

use super::{
    conclusion::{conclusion, notes},
    wording::{Cells, details, headline, labeller},
};
use crate::{
    analysis::compare::{Change, Comparison, Entry, Total},
    model::Named,
};
use serde_json::{Value, json};

pub fn data(comparison: &Comparison) -> Value {
    let label = labeller(comparison);
    let row = |entry: &Entry| {
        let (clock, cells) = headline(entry);
        json!({
            "label": label(entry),
            "clock": clock,
            "cells": cells.into_row(),
            "regression": entry.is_regression(),
            "details": details(entry),
            "histograms": entry.histograms,
        })
    };
    let total = |(total, change): (Total, &Change)| {
        json!(
            [
                vec![total.name().to_owned()],
                Cells::of_total(total, change).into_row()
            ]
            .concat()
        )
    };
    json!({
        "page": "comparison",
        "conclusion": conclusion(comparison),
        "regression": comparison.is_regression(),
        "totals": comparison.totals().map(total).collect::<Value>(),
        "rows": comparison.entries.iter().map(row).collect::<Value>(),
        "notes": notes(comparison),
    })
}
