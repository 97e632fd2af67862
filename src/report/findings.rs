//! The findings that a report shows, and their text.

use super::{
    layout::{Layout, more},
    plain_text::{printable, shortened},
};
use crate::{
    analysis::{
        Summary,
        finding::{Finding, FindingKind},
    },
    model::Named,
    units,
};
use std::collections::BTreeSet;

const WIDTH: usize = 110;
const PLACE_WIDTH: usize = 32;
/// How many are shown of the grave findings, of those of placement, of those with a saving, and of those with none.
const SHOWN_OF_EACH: usize = 3;

/// Breaks between words, and neither inside backquotes nor after a number.
fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    let mut is_quoted = false;
    let mut last = ' ';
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

pub struct ShownFinding {
    pub place: String,
    /// The message, and then the finding's kind in brackets.
    pub message: String,
}

pub struct ShownFindings {
    pub shown: Vec<ShownFinding>,
    pub left_out: usize,
}

fn describe(finding: &Finding, processes: usize, layout: Layout) -> ShownFinding {
    let width = if layout.is_complete() {
        usize::MAX
    } else {
        PLACE_WIDTH
    };
    let place = if finding.is_of_placement() {
        "(placement)".into()
    } else {
        shortened(&finding.place.name(), width)
    };
    let mut tag = finding.kind.name().to_owned();
    if processes > 1 && finding.kind != FindingKind::RankImbalance {
        tag += &format!(
            ", in {} of {} processes",
            units::count(finding.processes),
            units::count(processes as u64)
        );
    }
    ShownFinding {
        place,
        message: format!("{} [{tag}]", finding.message),
    }
}

/// A few findings of each group, unless the layout is complete.
pub fn choose(summary: &Summary, layout: Layout) -> ShownFindings {
    let mut findings = summary.findings.ranked();
    let total = findings.len();
    if !layout.is_complete() {
        // One cause may have a finding for each GPU.
        let mut seen = BTreeSet::new();
        findings.retain(|finding| seen.insert((finding.kind, &finding.place, &finding.variable)));
        let group = |finding: &Finding| {
            (
                finding.is_grave(),
                finding.is_of_placement(),
                finding.saving_ns.is_some(),
            )
        };
        let groups = findings.chunk_by(|one, next| group(one) == group(next));
        findings = groups
            .flat_map(|group| group.iter().take(SHOWN_OF_EACH))
            .copied()
            .collect();
    }
    let shown = findings
        .iter()
        .map(|finding| describe(finding, summary.processes.len(), layout));
    ShownFindings {
        shown: shown.collect(),
        left_out: total - findings.len(),
    }
}

pub fn text(summary: &Summary, layout: Layout) -> String {
    let ShownFindings { shown, left_out } = choose(summary, layout);
    let place_widths = shown
        .iter()
        .map(|finding| printable(&finding.place).chars().count());
    let Some(widest) = place_widths.max() else {
        return String::new();
    };
    let indent = widest.min(PLACE_WIDTH) + 2;
    let mut text = String::from("What to fix\n");
    for finding in shown {
        let mut lead = printable(&finding.place) + "  ";
        for line in wrapped(&printable(&finding.message), WIDTH - indent) {
            text += &format!("{:indent$}{line}\n", std::mem::take(&mut lead));
        }
    }
    text + &more(left_out, 0)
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
