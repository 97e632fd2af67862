//! What a comparison says first, and its warnings.

use super::wording::{Cells, some_of};
use crate::{
    analysis::compare::{
        Comparison, Design, Entry, Outcome, StateChange, StateFigure, Total, Verdict,
    },
    model::Named,
    units,
};

pub fn outcome_words(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Slower => "Slower",
        Outcome::Faster => "Faster",
        Outcome::Same => "The same",
        Outcome::Unjudged => "Could not be judged",
    }
}

fn describe_state_change(change: &StateChange) -> String {
    let [base, new] = change.medians;
    match change.figure {
        StateFigure::ComputeMhz => format!("clock {base:.0} -> {new:.0} MHz"),
        StateFigure::MemoryMhz => format!("memory clock {base:.0} -> {new:.0} MHz"),
        StateFigure::ThrottledShare => format!(
            "throttled {:.0}% -> {:.0}% of the time",
            100.0 * base,
            100.0 * new
        ),
    }
}

fn gpu_state(comparison: &Comparison) -> Option<String> {
    let changes: Vec<_> = comparison
        .state_changes
        .iter()
        .map(describe_state_change)
        .collect();
    (!changes.is_empty()).then(|| {
        format!(
            "The GPU's state differs ({}), which may explain a change",
            changes.join(", ")
        )
    })
}

fn lacks_verdicts(comparison: &Comparison) -> bool {
    comparison.runs == [1, 1] && !comparison.settings.judges_single_runs
}

fn what_happened(comparison: &Comparison) -> String {
    let outcome = outcome_words(comparison.outcome());
    let Some((total, change)) = comparison.deciding_total() else {
        let why = if lacks_verdicts(comparison) {
            "there is one run a side"
        } else {
            "the program's totals are too noisy"
        };
        return format!("{outcome}: {why}");
    };
    let Cells { base, new, .. } = Cells::of_total(total, change);
    let is_wall_noisy = total != Total::Wall && comparison.wall.is_some();
    let reservation = if is_wall_noisy {
        ", though wall time is too noisy to tell"
    } else {
        ""
    };
    format!("{outcome}: {} {base} -> {new}{reservation}", total.name())
}

fn names_of(comparison: &Comparison, is_meant: impl Fn(&Entry) -> bool) -> Vec<String> {
    let entries = comparison.entries.iter().filter(|entry| is_meant(entry));
    some_of(entries.map(|entry| entry.place.name()))
}

/// `None` where nothing failed because nothing could be judged.
fn regressions(comparison: &Comparison) -> Option<String> {
    let mut failed = names_of(comparison, Entry::is_regression);
    let totals = comparison
        .totals()
        .filter(|(_, change)| change.is_regression());
    failed.extend(totals.map(|(total, _)| total.name().into()));
    match () {
        _ if comparison.lost_all_kernels => {
            Some("Regression: no kernel runs on a GPU any more".into())
        }
        _ if !failed.is_empty() => Some(format!("Regression in {}", units::listed(&failed))),
        _ if comparison.outcome() == Outcome::Unjudged => None,
        _ => Some("No regression found".into()),
    }
}

fn moved_work(comparison: &Comparison) -> Option<String> {
    let names = names_of(comparison, |entry| !entry.moves.is_empty());
    (!names.is_empty()).then(|| format!("Work moved to {}", units::listed(&names)))
}

pub fn small_slowdowns(comparison: &Comparison) -> usize {
    let entries = comparison
        .entries
        .iter()
        .filter(|entry| entry.is_small_slowdown());
    let totals = comparison.totals().filter(|(total, change)| {
        *total != Total::Energy && change.verdict == Verdict::Slower && !change.matters
    });
    entries.count() + totals.count()
}

fn what_was_compared(comparison: &Comparison) -> String {
    let [base, new] = comparison.runs.map(|runs| runs as u64);
    let runs = match comparison.settings.design {
        Design::History => format!(
            "{} against {}",
            units::counted(new, "result"),
            units::counted(base, "earlier result")
        ),
        Design::Interleaved => format!("{} of runs", units::counted(new, "interleaved pair")),
        Design::Independent => format!("{} against {base}", units::counted(new, "run")),
    };
    let part = comparison
        .part
        .as_ref()
        .map(|part| format!("only {part}, "))
        .unwrap_or_default();
    format!(
        "{part}{runs}, threshold {}%",
        (comparison.settings.threshold * 1e8).round() / 1e6
    )
}

/// Names the slowdown that is largest by its ratio, and counts the others.
fn describe_small_slowdowns(comparison: &Comparison) -> Option<String> {
    let entries = comparison
        .entries
        .iter()
        .filter(|entry| entry.is_small_slowdown());
    let ratios = entries.flat_map(|entry| {
        let slower = entry
            .times
            .iter()
            .filter(|time| time.change.verdict == Verdict::Slower && !time.is_moved);
        slower.map(move |time| (entry, time.change.medians[1] / time.change.medians[0]))
    });
    let largest = ratios.max_by(|(_, one), (_, other)| one.total_cmp(other));
    let example = largest
        .map(|(entry, ratio)| format!(": {} takes {ratio:.2} times as long", entry.place.name()));
    let example = example.unwrap_or_default();
    match small_slowdowns(comparison) {
        0 => None,
        1 => Some(format!("1 slowdown is too small to fail{example}")),
        count => Some(format!("{count} slowdowns are too small to fail{example}")),
    }
}

pub fn conclusion(comparison: &Comparison) -> String {
    let sentences = [
        gpu_state(comparison),
        Some(what_happened(comparison)),
        regressions(comparison),
        moved_work(comparison),
        describe_small_slowdowns(comparison),
    ];
    let sentences: Vec<_> = sentences.into_iter().flatten().collect();
    format!(
        "{} ({}).",
        sentences.join(". "),
        what_was_compared(comparison)
    )
}

/// The constructs and totals whose higher level a history has just taken as the usual one.
pub fn new_levels(comparison: &Comparison) -> Vec<String> {
    let mut names = names_of(comparison, |entry| entry.has_new_level);
    let totals = comparison
        .totals()
        .filter(|(_, change)| change.matters && change.has_new_level);
    names.extend(totals.map(|(total, _)| total.name().into()));
    names
}

pub fn notes(comparison: &Comparison) -> Vec<String> {
    let mut notes = Vec::new();
    if lacks_verdicts(comparison) {
        notes.push(
            "With one run a side, nothing tells a change from noise, so times have no verdict. Repeat the runs with \
             `hsaprof bench`, or pass --judge-single-runs."
                .into(),
        );
    }
    let risen = new_levels(comparison);
    if !risen.is_empty() {
        notes.push(format!(
            "A new level was taken over for {}, since it has lasted. With --until-accepted a regression keeps failing.",
            units::listed(&risen)
        ));
    }
    notes.extend(comparison.warnings.iter().cloned());
    notes
}
