//! A comparison for a terminal.

use super::Page;
use crate::report::{
    layout::more,
    plain_text::{printable, shortened, table},
};

const NAME_WIDTH: usize = 56;

pub fn render(page: &Page) -> String {
    let mut rows = page.rows.clone();
    rows.iter_mut()
        .for_each(|row| row[0] = shortened(&row[0], NAME_WIDTH));
    let details = page.details.iter().map(|(name, changes)| {
        printable(&format!("{}: {changes}", shortened(name, NAME_WIDTH))) + "\n"
    });
    let notes = page
        .notes
        .iter()
        .map(|note| format!("Warning: {}\n", printable(note)));
    let sections = [
        table(&rows) + &more(page.hidden, 0),
        details.collect(),
        notes.collect(),
        printable(&page.conclusion) + "\n",
    ];
    sections
        .into_iter()
        .filter(|section| !section.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}
