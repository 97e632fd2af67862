//! A comparison for a pull request.

use super::Page;
use crate::report::markdown::escaped;

pub fn render(page: &Page) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut text = format!("**{}**\n\n", escaped(&page.conclusion));
    text += &line(
        page.rows[0]
            .iter()
            .map(|heading| heading.trim_start_matches('<').into())
            .collect(),
    );
    text += &line(
        page.rows[0]
            .iter()
            .map(|heading| {
                if heading.starts_with('<') {
                    "---"
                } else {
                    "--:"
                }
                .into()
            })
            .collect(),
    );
    text.extend(
        page.rows[1..]
            .iter()
            .map(|row| line(row.iter().map(|cell| escaped(cell)).collect())),
    );
    if page.hidden > 0 {
        text += &format!("\nAnd {} more, with no change found.\n", page.hidden);
    }
    if !page.details.is_empty() {
        text.push('\n');
        text.extend(
            page.details
                .iter()
                .map(|(name, changes)| format!("- {}: {}\n", escaped(name), escaped(changes))),
        );
    }
    text.extend(
        page.notes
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
