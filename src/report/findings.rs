//! The findings that a report shows, and their text.

use super::{
    layout::{Layout, more},
    plain_text::{printable, shortened},
};
use crate::{
    analysis::{
        Summary,
        finding::FindingKind,
        review::{Fix, Review},
    },
    model::{Named, Place},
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
    /// The message, and then the kinds of finding in brackets.
    pub message: String,
}

pub struct ShownFindings {
    pub shown: Vec<ShownFinding>,
    /// The kernels that need nothing done.
    pub praised: Vec<ShownFinding>,
    pub left_out: usize,
    /// A sentence about the findings that are below the threshold or accepted, if there are any.
    pub withheld: Option<String>,
}

fn describe(fix: &Fix, summary: &Summary, layout: Layout) -> ShownFinding {
    let processes = summary.processes.len();
    let finding = fix.worded.finding;
    let width = if layout.is_complete() {
        usize::MAX
    } else {
        PLACE_WIDTH
    };
    let place = if finding.is_of_placement() {
        "(placement)".into()
    } else if finding.kind == FindingKind::RankImbalance && finding.place == Place::Outside {
        "(host code)".into()
    } else {
        shortened(&finding.place.name(), width)
    };
    let mut tag = Vec::from_iter(fix.kinds.iter().map(|kind| kind.name())).join(", ");
    if processes > 1 && finding.kind != FindingKind::RankImbalance {
        tag += &format!(
            ", in {} of {} processes",
            units::count(fix.processes),
            units::count(processes as u64)
        );
        if let Some(process) = finding
            .process
            .and_then(|index| summary.processes.get(index))
        {
            tag += if fix.processes == 1 {
                ": "
            } else {
                ", most in "
            };
            tag += &process.name();
        }
    }
    ShownFinding {
        place,
        message: format!("{} [{tag}]", fix.worded.message),
    }
}

fn withheld(review: &Review, least_percent: f64) -> Option<String> {
    let findings = |count: usize| {
        format!(
            "{} {}",
            units::counted(count as u64, "finding"),
            if count == 1 { "is" } else { "are" }
        )
    };
    let accepted = review.fixes.iter().filter(|fix| fix.is_accepted).count();
    let mut parts = Vec::new();
    if review.below_threshold > 0 {
        parts.push(format!(
            "{} below the threshold of {least_percent}% (--min-share 0 shows all).",
            findings(review.below_threshold)
        ));
    }
    parts.extend((accepted > 0).then(|| format!("{} accepted.", findings(accepted))));
    (!parts.is_empty()).then(|| parts.join(" "))
}

/// A few findings of each group, unless the layout is complete.
pub fn choose(summary: &Summary, layout: Layout) -> ShownFindings {
    let review = Review::of(summary);
    let new_fixes = review.fixes.iter().filter(|fix| !fix.is_accepted);
    let (praised, mut fixes): (Vec<_>, Vec<_>) =
        new_fixes.partition(|fix| fix.worded.finding.kind.is_praise());
    let most_praised = if layout.is_complete() {
        usize::MAX
    } else {
        SHOWN_OF_EACH
    };
    let total = fixes.len();
    if !layout.is_complete() {
        // One cause may have a finding for each GPU.
        let mut seen = BTreeSet::new();
        fixes.retain(|fix| {
            seen.insert((
                &fix.kinds,
                &fix.worded.finding.place,
                &fix.worded.finding.variable,
            ))
        });
        let group = |fix: &Fix| {
            let finding = fix.worded.finding;
            (
                finding.is_grave(),
                finding.is_of_placement(),
                finding.saving_ns.is_some(),
            )
        };
        let groups = fixes.chunk_by(|one, next| group(one) == group(next));
        fixes = groups
            .flat_map(|group| group.iter().take(SHOWN_OF_EACH))
            .copied()
            .collect();
    }
    let described = |fix: &&Fix| describe(fix, summary, layout);
    ShownFindings {
        shown: fixes.iter().map(described).collect(),
        praised: praised.iter().take(most_praised).map(described).collect(),
        left_out: total - fixes.len(),
        withheld: withheld(&review, summary.criteria.least_percent),
    }
}

/// Empty if there are no findings.
fn section(title: &str, findings: &[ShownFinding]) -> String {
    let place_widths = findings
        .iter()
        .map(|finding| printable(&finding.place).chars().count());
    let Some(widest) = place_widths.max() else {
        return String::new();
    };
    let indent = widest.min(PLACE_WIDTH) + 2;
    let mut text = format!("{title}\n");
    for finding in findings {
        let mut lead = printable(&finding.place) + "  ";
        for line in wrapped(&printable(&finding.message), WIDTH - indent) {
            text += &format!("{:indent$}{line}\n", std::mem::take(&mut lead));
        }
    }
    text
}

pub fn text(summary: &Summary, layout: Layout) -> String {
    let chosen = choose(summary, layout);
    let withheld = chosen
        .withheld
        .map(|sentence| sentence + "\n")
        .unwrap_or_default();
    let mut sections = vec![
        section("What to fix", &chosen.shown) + &more(chosen.left_out, 0) + &withheld,
        section("What to leave alone", &chosen.praised),
    ];
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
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
