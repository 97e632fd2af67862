//! A comparison as rows and sentences, for text and Markdown.

use super::{
    conclusion::{conclusion, notes},
    wording::{Cells, details, headline, labeller},
};
use crate::{analysis::compare::Comparison, model::Named};

/// What the text and Markdown have in common.
pub struct Sheet {
    pub conclusion: String,
    /// The table's rows, of which the first is the heading.
    pub rows: Vec<Vec<String>>,
    pub hidden: usize,
    /// Each detail's construct, and its sentence.
    pub details: Vec<(String, String)>,
    pub notes: Vec<String>,
}

impl Sheet {
    pub fn of(comparison: &Comparison, top: usize) -> Self {
        let row = |name: String, time: &str, cells: Cells| {
            [vec![name, time.into()], cells.into_row()].concat()
        };
        let headings = [
            "<What",
            "<Time",
            "Base",
            "New",
            "Ratio",
            "95% interval",
            "<Verdict",
        ];
        let mut rows = vec![headings.map(String::from).to_vec()];
        for (total, change) in comparison.totals() {
            rows.push(row(
                format!("({})", total.name()),
                "",
                Cells::of_total(total, change),
            ));
        }

        let (mut shown, mut quiet): (Vec<_>, Vec<_>) = comparison
            .entries
            .iter()
            .partition(|entry| entry.has_changed());
        quiet.sort_by(|a, b| b.cost_ns[1].total_cmp(&a.cost_ns[1]));
        let hidden = if top == 0 {
            0
        } else {
            quiet.len().saturating_sub(top)
        };
        shown.extend(&quiet[..quiet.len() - hidden]);
        let mut details = Vec::new();
        let label = labeller(comparison);
        for entry in shown {
            let name = label(entry);
            let exact = self::details(entry);
            let (time, cells) = headline(entry);
            rows.push(row(name.clone(), time, cells));
            details.extend((!exact.is_empty()).then(|| (name, exact.join(", "))));
        }
        Self {
            conclusion: conclusion(comparison),
            rows,
            hidden,
            details,
            notes: notes(comparison),
        }
    }
}
