//! The summary as Markdown, for a pull request or a CI job's page.

use super::{
    findings,
    layout::{Layout, more},
    notes,
    plain_text::printable,
    roofline,
    table::TableView,
    tables,
};
use crate::analysis::Summary;

/// Escapes a text, so that nothing in it is markup, a link or a mention.
pub fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '@' | '#' => format!("\\{c}&#8203;"),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => format!("\\{c}"),
        _ => c.into(),
    };
    printable(text)
        .chars()
        .map(escape)
        .collect::<String>()
        .replace("://", ":&#8203;//")
        .replace("www.", "www&#8203;.")
}

/// A paragraph for each text, after a lead such as `**Warning:** `.
pub(super) fn paragraphs(lead: &str, texts: impl IntoIterator<Item = String>) -> String {
    texts
        .into_iter()
        .map(|text| format!("{lead}{}\n\n", escaped(&text)))
        .collect()
}

/// A heading, its lines, and how many further lines there are. Nothing if there are no lines.
fn section(title: &str, lines: &str, left_out: usize) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let rest = more(left_out, 0);
    let rest = if rest.is_empty() { rest } else { rest + "\n" };
    format!("### {}\n\n{lines}\n{rest}", escaped(title))
}

fn table_row(cells: impl Iterator<Item = String>) -> String {
    format!("| {} |\n", Vec::from_iter(cells).join(" | "))
}

pub(super) fn table(view: TableView) -> String {
    let lead = paragraphs("", view.lead);
    if view.rows.is_empty() {
        return lead + &paragraphs("", view.if_empty.map(String::from));
    }
    let columns = || view.columns.iter();
    let mut lines = table_row(columns().map(|column| escaped(&column.heading)));
    lines +=
        &table_row(columns().map(|column| if column.is_numeric { "--:" } else { "---" }.into()));
    for row in &view.rows {
        let mut cells: Vec<_> = row.texts.iter().map(|text| escaped(text)).collect();
        if row.is_part {
            cells[0].insert_str(0, "&emsp;");
        }
        lines += &table_row(cells.into_iter());
    }
    section(&view.title, &(lead + &lines), view.left_out)
}

fn notes_section(summary: &Summary, layout: Layout) -> String {
    let notes = notes::notes(summary);
    let shown = notes.iter().take(layout.most_notes());
    let items: String = shown.map(|note| format!("- {}\n", escaped(note))).collect();
    section(
        "Notes",
        &items,
        notes.len().saturating_sub(layout.most_notes()),
    )
}

pub(super) fn findings_section(summary: &Summary, layout: Layout) -> String {
    let chosen = findings::choose(summary, layout);
    let items = |shown: &[findings::ShownFinding]| -> String {
        shown
            .iter()
            .map(|finding| {
                format!(
                    "- **{}** {}\n",
                    escaped(&finding.place),
                    escaped(&finding.message)
                )
            })
            .collect()
    };
    section("What to fix", &items(&chosen.shown), chosen.left_out)
        + &paragraphs("", chosen.withheld)
        + &section("What to leave alone", &items(&chosen.praised), 0)
}

pub fn render(summary: &Summary, layout: Layout) -> String {
    let mut text = paragraphs("**Warning:** ", notes::warnings(summary));
    text += &paragraphs("## hsaprof: ", notes::headline(summary));
    text += &paragraphs("Memory: ", notes::memory_modes(summary));
    let views = tables::views(&tables::Context::new(summary, layout)).into_iter();
    text.extend(views.filter(|view| !view.is_for_page_only).map(table));
    text += &notes_section(summary, layout);
    text += &findings_section(summary, layout);
    text += &paragraphs("", roofline::hint(summary));
    format!("{}\n", text.trim_end())
}
