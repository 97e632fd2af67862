//! Plain columns of text that came from anywhere.

use comfy_table::{CellAlignment, Table, presets::NOTHING};

/// Shows control characters as escapes, so that a name cannot move a terminal's cursor or start a line.
pub fn printable(text: &str) -> String {
    let is_bidirectional = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let escaped = |c: char| {
        if c.is_control() || is_bidirectional(c) {
            c.escape_default().to_string()
        } else {
            c.into()
        }
    };
    text.chars().map(escaped).collect()
}

/// Cuts the middle out of a text that is too long, since a name's two ends tell most.
pub fn shortened(text: &str, width: usize) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= width {
        return text.into();
    }
    // A qualified name says less in its namespaces than at its end.
    let head = if text
        .split(['(', ' '])
        .next()
        .is_some_and(|name| name.matches("::").count() > 1)
    {
        width / 4
    } else {
        width * 2 / 3 - 2
    };
    let tail = width - head - 3;
    characters[..head]
        .iter()
        .chain(&['.'; 3])
        .chain(&characters[characters.len() - tail..])
        .collect()
}

/// The first row is the heading. A column whose heading starts with `<` is aligned left, and the others right. A
/// column with nothing under its heading is left out.
pub fn table(rows: &[Vec<String>]) -> String {
    let is_used = |column: &usize| {
        rows[1..]
            .iter()
            .any(|row| row.get(*column).is_some_and(|cell| !cell.is_empty()))
    };
    let columns: Vec<_> = (0..rows[0].len()).filter(is_used).collect();
    let mut table = Table::new();
    table.load_preset(NOTHING);
    for (index, row) in rows.iter().enumerate() {
        let cells = columns
            .iter()
            .map(|&column| row.get(column).map_or("", String::as_str));
        table.add_row(cells.map(|cell| {
            printable(if index == 0 {
                cell.trim_start_matches('<')
            } else {
                cell
            })
        }));
    }
    for (column, &source) in table.column_iter_mut().zip(&columns) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if rows[0][source].starts_with('<') {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt() + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_in_its_cell() {
        let rows = [["<Name", "Unused", "Calls"], ["a\n\x1b[2Jb", "", "7"]]
            .map(|row| row.map(String::from).to_vec());
        assert_eq!(
            table(&rows),
            "Name           Calls\na\\n\\u{1b}[2Jb      7\n"
        );
        assert_eq!(
            shortened("solver::very_long_name<double>:42", 15),
            "solver::...>:42"
        );
        assert_eq!(
            shortened("physics::spline<double>::evaluate:31", 20),
            "physi...:evaluate:31"
        );
    }
}
