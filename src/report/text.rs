//! The summary as text that fits a screen.

use super::{
    findings,
    layout::{Layout, more},
    notes,
    plain_text::{self, printable},
    roofline,
    table::TableView,
    tables,
};
use crate::analysis::Summary;

/// A line for each text, after a lead such as `Note: `.
pub(super) fn lines(lead: &str, texts: impl IntoIterator<Item = String>) -> String {
    texts
        .into_iter()
        .map(|text| format!("{lead}{}\n", printable(&text)))
        .collect()
}

pub(super) fn table(view: TableView) -> String {
    let lead = lines("", view.lead);
    if view.rows.is_empty() {
        return lead + &lines("", view.if_empty.map(String::from));
    }
    let headings = view.columns.into_iter().map(|column| {
        if column.is_numeric {
            column.heading
        } else {
            format!("<{}", column.heading)
        }
    });
    let mut rows = vec![headings.collect()];
    for mut row in view.rows {
        if row.is_part {
            row.texts[0].insert_str(0, "  ");
        }
        rows.push(row.texts);
    }
    lead + &plain_text::table(&rows) + &more(view.left_out, 0)
}

fn notes_section(summary: &Summary, layout: Layout) -> String {
    let notes = notes::notes(summary);
    let rest = more(notes.len(), layout.most_notes());
    lines("Note: ", notes.into_iter().take(layout.most_notes())) + &rest
}

pub fn render(summary: &Summary, layout: Layout) -> String {
    let mut sections = vec![
        lines("Warning: ", notes::warnings(summary)),
        lines("hsaprof: ", notes::headline(summary))
            + &lines("Memory: ", notes::memory_modes(summary)),
    ];
    let views = tables::views(&tables::Context::new(summary, layout)).into_iter();
    sections.extend(views.filter(|view| !view.is_for_page_only).map(table));
    sections.push(notes_section(summary, layout));
    sections.push(findings::text(summary, layout));
    sections.push(lines("", roofline::hint(summary)));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}
