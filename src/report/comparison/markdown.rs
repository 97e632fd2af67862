//! A comparison for a pull request.

use super::sheet::Sheet;
use crate::report::markdown::escaped;

/// The first row is the headings, of which those that start with `<` are of text.
pub fn table(rows: &[Vec<String>]) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let alignment = |heading: &String| {
        if heading.starts_with('<') {
            "---"
        } else {
            "--:"
        }
        .into()
    };
    let mut text = line(
        rows[0]
            .iter()
            .map(|heading| heading.trim_start_matches('<').into())
            .collect(),
    );
    text += &line(rows[0].iter().map(alignment).collect());
    text.extend(
        rows[1..]
            .iter()
            .map(|row| line(row.iter().map(|cell| escaped(cell)).collect())),
    );
    text
}

pub fn render(sheet: &Sheet) -> String {
    let mut text = format!(
        "**{}**\n\n{}",
        escaped(&sheet.conclusion),
        table(&sheet.rows)
    );
    if sheet.hidden > 0 {
        text += &format!("\nAnd {} more, with no change found.\n", sheet.hidden);
    }
    if !sheet.details.is_empty() {
        text.push('\n');
        text.extend(
            sheet
                .details
                .iter()
                .map(|(name, changes)| format!("- {}: {}\n", escaped(name), escaped(changes))),
        );
    }
    text.extend(
        sheet
            .notes
            .iter()
            .map(|note| format!("\n> Warning: {}\n", escaped(note))),
    );
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_no_markup() {
        assert_eq!(super::escaped("a|b\n<i>@all"), r"a\|b\\n\<i\>\@&#8203;all");
    }
}
