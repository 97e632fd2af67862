//! The findings as text, after the tables.

use super::table::{printable, shortened};
use crate::{
    analysis::findings::{Finding, Kind},
    trace::Named,
    units,
};

use std::collections::BTreeSet;

const WIDTH: usize = 110;
const PLACE_WIDTH: usize = 32;
/// Of the grave findings, of those with a saving, and of those with none.
const SHOWN_OF_EACH: usize = 3;

/// Breaks between words, and neither inside backquotes nor after a number.
fn wrapped(text: &str, width: usize) -> Vec<String> {
    let (mut lines, mut is_quoted, mut last) = (Vec::<String>::new(), false, ' ');
    let words = text.split(|c| {
        is_quoted ^= c == '`';
        !std::mem::replace(&mut last, c).is_ascii_digit() && c == ' ' && !is_quoted
    });
    for word in words {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < width => {
                *line += &format!(" {word}")
            }
            _ => lines.push(word.into()),
        }
    }
    lines
}

/// Unless `all` are wanted, a few of each group are shown.
pub fn render(findings: &[&Finding], processes: usize, all: bool) -> String {
    let group = |finding: &Finding| {
        (
            finding.is_grave(),
            finding.is_of_placement(),
            finding.saving_ns.is_some(),
        )
    };
    // One fault may have a finding for each GPU.
    let mut seen = BTreeSet::new();
    let distinct: Vec<_> = findings
        .iter()
        .filter(|finding| all || seen.insert((finding.kind, &finding.place, &finding.variable)))
        .collect();
    let groups = distinct.chunk_by(|a, b| group(a) == group(b));
    let shown: Vec<_> = groups
        .flat_map(|group| {
            group
                .iter()
                .take(if all { usize::MAX } else { SHOWN_OF_EACH })
        })
        .collect();
    let place = |finding: &Finding| {
        if finding.is_of_placement() {
            "(placement)".into()
        } else {
            printable(&shortened(
                &finding.place.name(),
                if all { usize::MAX } else { PLACE_WIDTH },
            ))
        }
    };
    let Some(indent) = shown
        .iter()
        .map(|finding| place(finding).chars().count().min(PLACE_WIDTH) + 2)
        .max()
    else {
        return String::new();
    };
    let mut text = String::from("What to fix\n");
    for finding in &shown {
        let reach = if processes > 1 && finding.kind != Kind::RankImbalance {
            format!(
                ", in {} of {} processes",
                units::count(finding.processes),
                units::count(processes as u64)
            )
        } else {
            String::new()
        };
        let message = format!(
            "{} [{}{reach}]",
            printable(&finding.message),
            finding.kind.name()
        );
        let mut lead = place(finding) + "  ";
        for line in wrapped(&message, WIDTH - indent) {
            text += &format!("{:indent$}{line}\n", std::mem::take(&mut lead));
        }
    }
    text + &super::text::more(findings.len(), shown.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_clause_stays_on_one_line() {
        assert_eq!(
            super::wrapped("Use a `target data` region for it.", 14),
            ["Use a", "`target data`", "region for it."]
        );
    }
}
