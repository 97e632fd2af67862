//! The advice for variables that are mapped again and again: map them once, around the loop.

use super::{
    clause_text::map_type,
    evidence::Variable,
    placement::Loop,
    variable_costs::Sum,
    wording::{Advice, some_of},
};
use crate::{
    analysis::finding::{Finding, FindingKind},
    model::{Construct, without_origin, without_subscripts},
    units,
};
use std::collections::{BTreeMap, BTreeSet};

/// With more variables than this, the advice names some and spells no directive.
const MOST_NAMED: usize = 8;

pub fn loops<'a>(variable: &Variable<'a>) -> &'a [Loop] {
    variable
        .observer
        .placement
        .loops
        .get(&variable.subject.site)
        .map_or(&[], Vec::as_slice)
}

/// The distinct names of the variables that `is_wanted` picks, without subscripts. Empty if there is none.
pub fn names(variables: &[&Variable], is_wanted: impl Fn(&Variable) -> bool) -> Vec<String> {
    let name = |variable: &&Variable| match variable.written() {
        Some(name) => format!("`{}`", without_subscripts(without_origin(name))),
        None => variable.name().replacen("A ", "the ", 1),
    };
    let wanted = variables.iter().filter(|variable| is_wanted(variable));
    Vec::from_iter(BTreeSet::from_iter(wanted.map(name)))
}

/// Whether any construct brings the variable's memory back, under whatever name.
fn comes_back(variable: &Variable) -> bool {
    let host_ranges = &variable.observer.mappings.host_ranges;
    let anywhere = variable
        .account
        .host_range()
        .map(|range| host_ranges.was_returned(variable.subject.gpu, range));
    variable.account.returned.count > 0 || variable.account.is_passed_on || anywhere == Some(true)
}

fn is_sent(variable: &Variable) -> bool {
    let host_ranges = &variable.observer.mappings.host_ranges;
    let anywhere = variable
        .account
        .host_range()
        .map(|range| host_ranges.was_sent(variable.subject.gpu, range));
    variable.account.sent.count > 0 || anywhere == Some(true)
}

/// Whether the recording shows that the host's copy changes between mappings.
fn is_changed(variable: &Variable) -> bool {
    variable.account.is_changed_on_host || variable.account.alternates
}

/// The directive to put around the loop, if each item can be written there as it is at its construct.
fn directive(variables: &[&Variable]) -> Option<String> {
    let mut types = BTreeMap::<&str, (bool, bool)>::new();
    for variable in variables {
        let host_ranges = &variable.observer.mappings.host_ranges;
        let is_steady = host_ranges.is_mapped_evenly(variable.account.host_range()?);
        let directive = variable
            .directive()
            .filter(|_| is_steady && loops(variable).first().is_some_and(|first| first.is_near))?;
        let clause = variable
            .clause()
            .filter(|clause| clause.written.is_some() || clause.clause.is_implicit())?;
        if directive.has("device") || directive.has("if") {
            return None;
        }
        let (copies_to, copies_from) = types.entry(clause.item()).or_default();
        *copies_to |= is_sent(variable);
        *copies_from |= comes_back(variable);
    }
    let mut text = String::from("target data");
    for wanted in [(true, false), (true, true), (false, true), (false, false)] {
        let items: Vec<_> = types
            .iter()
            .filter(|(_, ways)| **ways == wanted)
            .map(|(item, _)| *item)
            .collect();
        if !items.is_empty() {
            text += &format!(
                " map({}: {})",
                map_type(wanted.0, wanted.1),
                items.join(", ")
            );
        }
    }
    (types.len() <= MOST_NAMED).then_some(text)
}

fn conditions(variables: &[&Variable]) -> String {
    let listed = |is_wanted: &dyn Fn(&Variable) -> bool| {
        Some(names(variables, is_wanted))
            .filter(|names| !names.is_empty())
            .map(|names| some_of(names, MOST_NAMED).replace(" and ", " or "))
    };
    let unchanged = listed(&|variable| is_sent(variable) && !is_changed(variable));
    let unread = listed(&|variable| comes_back(variable) && !variable.account.is_passed_on);
    let only_sent = listed(&|variable| is_sent(variable) && !comes_back(variable));
    let mut of_host = Vec::new();
    of_host.extend(unchanged.map(|names| format!("does not change {names}")));
    of_host.extend(unread.map(|names| format!("does not read {names}")));
    of_host.push("keeps the memory allocated".into());
    let kernels = only_sent.map(|names| format!(", and that no kernel writes {names}"));
    format!(
        "in that loop the host {}{}",
        units::listed(&of_host),
        kernels.unwrap_or_default()
    )
}

/// The variables are of one loop, or of one construct whose loop is not known.
pub fn advice(variables: &[&Variable]) -> Advice {
    let loops = loops(variables[0]);
    let the_loop = loops.first().map_or("the loop".into(), |first| {
        format!("the loop at {}", first.label())
    });
    let them = if names(variables, |_| true).len() > 1 {
        "them"
    } else {
        "it"
    };
    let is_unstructured = |variable: &&Variable| {
        matches!(
            variable.construct.construct,
            Construct::EnterData
                | Construct::ExitData
                | Construct::AccEnterData
                | Construct::AccExitData
        )
    };
    let mut text = match directive(variables) {
        _ if variables.iter().any(is_unstructured) => {
            format!("Map {them} once before {the_loop}, and unmap {them} once after it")
        }
        Some(directive) => format!("Put `{directive}` around {the_loop}"),
        None => format!("Map {them} once, in a `target data` region around {the_loop}"),
    };
    let with_always = names(variables, |variable| {
        variable
            .account
            .clause()
            .is_some_and(|clause| clause.is_always())
    });
    if !with_always.is_empty() {
        text += &format!(
            ", and take `always` off {}",
            some_of(with_always, MOST_NAMED)
        );
    }
    if variables.iter().any(|variable| variable.construct.nowait) {
        text += ". Wait for the `nowait` constructs before that mapping ends";
    }
    let changed = names(variables, is_changed);
    if !changed.is_empty() {
        text += &format!(
            ". Add a `target update to` wherever the host changes {}",
            some_of(changed, MOST_NAMED)
        );
    }
    let passed_on = names(variables, |variable| variable.account.is_passed_on);
    if !passed_on.is_empty() {
        text += &format!(
            ". Add a `target update from` wherever another GPU needs {}",
            some_of(passed_on, MOST_NAMED)
        );
    }
    if let [_, .., outermost] = loops {
        text += &format!(
            ". The whole saving needs that done further out, as far as the loop at {}",
            outermost.label()
        );
    }
    Advice::new(text, conditions(variables))
}

/// A finding that mapping the variable once would mend.
pub fn finding(variable: &Variable, kind: FindingKind, sum: Sum, fact: &str) -> Finding {
    let loops = loops(variable);
    Finding {
        is_of_remapping: true,
        is_at_most: loops.len() > 1,
        loop_to_wrap: loops.first().map(|first| (first.file.clone(), first.line)),
        ..variable.finding(kind, sum, fact, advice(&[variable]))
    }
}
