//! A comparison for a terminal.

use super::sheet::Sheet;
use crate::report::{
    layout::more,
    plain_text::{printable, table},
    short_names::ShortNames,
};

const NAME_WIDTH: usize = 56;

pub fn render(sheet: &Sheet) -> String {
    let mut rows = sheet.rows.clone();
    let names = ShortNames::new(rows.iter().map(|row| row[0].clone()), NAME_WIDTH);
    for row in rows.iter_mut() {
        row[0] = names.get(&row[0]);
    }
    let details = sheet
        .details
        .iter()
        .map(|(name, changes)| printable(&format!("{}: {changes}", names.get(name))) + "\n");
    let notes = sheet
        .notes
        .iter()
        .map(|note| format!("Warning: {}\n", printable(note)));
    let sections = [
        printable(&sheet.conclusion) + "\n",
        table(&rows) + &more(sheet.hidden, 0),
        details.collect(),
        notes.collect(),
    ];
    sections
        .into_iter()
        .filter(|section| !section.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}
