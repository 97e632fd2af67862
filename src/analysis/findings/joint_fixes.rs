//! Ties together the findings of a process that one edit mends.

use super::{
    evidence::Variable,
    remapping,
    variable_costs::Sum,
    wording::{CHECK_DATA_TELLS, how_much, some_of, times},
};
use crate::{
    analysis::finding::{Basis, Finding, FindingKind, JointFix},
    units,
};
use std::collections::{BTreeMap, BTreeSet};

const MOST_NAMED: usize = 6;

/// The findings about one variable.
pub struct Judged<'a> {
    pub variable: Variable<'a>,
    pub findings: Vec<Finding>,
}

#[derive(Default)]
struct Group<'a, 'b> {
    /// The variables that are mapped again and again. There are none where the edit takes a copy away.
    remapped: Vec<&'b Variable<'a>>,
    findings: Vec<Finding>,
}

impl Judged<'_> {
    fn has(&self, is_it: impl Fn(&Finding) -> bool) -> bool {
        self.findings.iter().any(is_it)
    }

    /// What is equal for the findings that one edit mends. `None` for a finding that shares its edit with none.
    fn key(&self, finding: &Finding) -> Option<String> {
        let variable = &self.variable;
        let location = variable.site().location();
        // A variable that is mapped once also comes back only once.
        let is_remapped = self.has(|other| other.is_of_remapping) && !variable.is_updated();
        if finding.is_of_remapping || (is_remapped && finding.kind == FindingKind::RoundTrip) {
            return Some(match remapping::loops(variable).first() {
                Some(innermost) => format!("loop at {}:{}", innermost.file, innermost.line),
                None => format!("mappings at {location:?}"),
            });
        }
        if let Basis::Removal(removal) = &finding.basis {
            let item = removal.key.variable.as_ref()?;
            return Some(format!(
                "{item} at {:?}",
                variable.construct.location().without_function()
            ));
        }
        // An array of their own serves the small pieces too.
        let is_of_layout =
            [FindingKind::AttachmentTransfer, FindingKind::SmallTransfers].contains(&finding.kind);
        let has_pointers = self.has(|other| other.kind == FindingKind::AttachmentTransfer);
        (is_of_layout && has_pointers)
            .then(|| format!("layout of {} at {location:?}", variable.name()))
    }
}

fn remapping_fact(variables: &[&Variable]) -> String {
    let mut copies = Sum::default();
    let mut allocations = 0;
    for variable in variables {
        copies += variable.account.sent;
        copies += variable.account.returned;
        allocations += variable.account.allocations;
    }
    let gpus: BTreeSet<_> = variables
        .iter()
        .map(|variable| variable.subject.gpu)
        .collect();
    let gpus = match gpus.first() {
        Some(gpu) if gpus.len() == 1 => format!("GPU {gpu}"),
        _ => units::counted(gpus.len() as u64, "GPU"),
    };
    let mut what = Vec::new();
    what.extend((allocations > 0).then(|| format!("allocated on {gpus} {}", times(allocations))));
    what.extend((copies.count > 0).then(|| format!("copied {}", how_much(copies))));
    let names = remapping::names(variables, |_| true);
    let verb = if names.len() > 1 { "are" } else { "is" };
    let in_all = if names.len() > 1 { " in all" } else { "" };
    let names = some_of(names, MOST_NAMED);
    let names = names
        .strip_prefix("the ")
        .map_or(names.clone(), |rest| format!("The {rest}"));
    format!("{names} {verb} {}{in_all}", units::listed(&what))
}

impl Group<'_, '_> {
    /// One finding with the figures of all. It has the kind and the place of the largest.
    fn whole(&self) -> Option<Finding> {
        let largest = self
            .findings
            .iter()
            .min_by_key(|finding| finding.rank())
            .filter(|_| self.findings.len() > 1)?;
        let total = |figure: fn(&Finding) -> Option<u64>| {
            self.findings
                .iter()
                .filter_map(figure)
                .reduce(u64::saturating_add)
        };
        let of_pointers = self
            .findings
            .iter()
            .find(|finding| finding.kind == FindingKind::AttachmentTransfer);
        // One variable's own message says more than a sum can.
        let of_remapping = self
            .findings
            .iter()
            .filter(|finding| finding.is_of_remapping);
        let of_one_variable = of_remapping
            .min_by_key(|finding| finding.kind)
            .filter(|_| self.remapped.len() == 1);
        let mut whole = if let Some(leading) = of_pointers.or(of_one_variable) {
            leading.clone()
        } else if self.remapped.is_empty() {
            let others = units::counted(self.findings.len() as u64 - 1, "more finding");
            let message = format!(
                "{} The same item has {others}, for other calls or GPUs.",
                largest.message
            );
            Finding {
                message,
                ..largest.clone()
            }
        } else {
            let fact = remapping_fact(&self.remapped);
            let mut whole = remapping::advice(&self.remapped).finding(
                largest.kind,
                largest.place.clone(),
                0,
                &fact,
            );
            if self
                .findings
                .iter()
                .any(|finding| finding.message.ends_with(CHECK_DATA_TELLS))
            {
                whole.message += CHECK_DATA_TELLS;
            }
            whole
        };
        whole.count = total(|finding| Some(finding.count))?;
        whole.saving_ns = total(|finding| finding.saving_ns);
        whole.affected_ns = total(|finding| finding.affected_ns);
        whole.is_at_most = self.findings.iter().any(|finding| finding.is_at_most);
        whole.loop_to_wrap = self
            .findings
            .iter()
            .find_map(|finding| finding.loop_to_wrap.clone());
        Some(whole)
    }
}

/// Returns all the findings, each with its joint fix if it has one.
pub fn tie(judged: &[Judged]) -> Vec<Finding> {
    let mut tied = Vec::new();
    let mut groups = BTreeMap::<String, Group>::new();
    for one in judged {
        let variable = &one.variable;
        for finding in &one.findings {
            let Some(key) = one.key(finding) else {
                tied.push(finding.clone());
                continue;
            };
            let group = groups.entry(key).or_default();
            group.findings.push(finding.clone());
            let is_known = group
                .remapped
                .last()
                .is_some_and(|last| last.subject == variable.subject);
            if finding.is_of_remapping && !is_known {
                group.remapped.push(variable);
            }
        }
    }
    for (key, group) in groups {
        let whole = group.whole();
        for finding in group.findings {
            // A finding that is alone in this process may share its edit with others in the next.
            let whole = whole.clone().unwrap_or_else(|| finding.clone());
            tied.push(Finding {
                joint: Some(Box::new(JointFix {
                    key: key.clone(),
                    whole,
                })),
                ..finding
            });
        }
    }
    tied
}
