//! A comparison as a page, with both distributions of each construct.

use super::wording::{cells, conclusion, details, headline, labeller, notes};
use crate::analysis::compare::{Change, Comparison, Entry};
use serde_json::{Value, json};

pub fn render(comparison: &Comparison) -> String {
    let label = labeller(comparison);
    let row = |entry: &Entry| {
        let (clock, cells) = headline(entry);
        json!({
            "label": label(entry),
            "clock": clock,
            "cells": cells,
            "regression": entry.is_regression(),
            "details": details(entry),
            "histograms": entry.histograms,
        })
    };
    let total = |(name, change): (&str, &Change)| {
        json!([vec![name.to_owned()], cells(change, true).into()].concat())
    };
    let data = json!({
        "page": "comparison",
        "conclusion": conclusion(comparison),
        "regression": comparison.is_regression(),
        "totals": comparison.totals().map(total).collect::<Value>(),
        "rows": comparison.entries.iter().map(row).collect::<Value>(),
        "notes": notes(comparison),
    });
    crate::report::html::document("Comparison", &data, &[])
}
