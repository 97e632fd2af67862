//! The findings as a report gives them: each with how sure it is, tied into fixes, and held against the user's criteria.

use super::{
    acceptance::{AcceptedFinding, bare_variable},
    break_even::BreakEven,
    finding::{Basis, Finding, FindingKind},
    proof::{ClauseEdit, Verdict},
    summary::Summary,
};
use crate::{model::Named, units};
use std::collections::{BTreeMap, BTreeSet};

const UNSTATED: &str = "the advice is safe, which the older hsaprof that stored it did not check";

/// A finding in its final words.
pub struct Worded<'a> {
    pub finding: &'a Finding,
    pub message: String,
    /// What the advice rests on. `None` if it is proved.
    pub condition: Option<String>,
    pub break_even: Option<BreakEven>,
}

impl<'a> Worded<'a> {
    /// `is_whole` is whether the obstacles are those of every process of the job.
    fn new(finding: &'a Finding, summary: &Summary, is_whole: bool) -> Self {
        let mut message = finding.message.clone();
        let break_even = BreakEven::of(finding, summary);
        message.extend(
            break_even
                .as_ref()
                .map(|model| format!(" {}", model.sentences())),
        );
        let conditions = match &finding.basis {
            Basis::Unstated => vec![UNSTATED.into()],
            Basis::Condition(condition) => vec![condition.clone()],
            Basis::Removal(removal) => {
                let Verdict { advice, conditions } = summary.obstacles.judge(removal, is_whole);
                message += &format!(" {advice}.");
                conditions
            }
        };
        let condition = (!conditions.is_empty()).then(|| conditions.join(", and that "));
        message += &match &condition {
            Some(condition) => format!(" This assumes that {condition}."),
            None => " This is proved for every call in this run.".into(),
        };
        if let Some(run_ns) = finding.run_ns {
            message += &closing_sentences(finding, run_ns);
        }
        Self {
            finding,
            message,
            condition,
            break_even,
        }
    }

    pub fn is_proved(&self) -> bool {
        self.condition.is_none()
    }

    /// For a needless copy, the edit that takes it away, or why no patch has that. `None` for any other finding.
    pub fn edit(&self) -> Option<Result<&'a ClauseEdit, String>> {
        let Basis::Removal(removal) = &self.finding.basis else {
            return None;
        };
        Some(match (&removal.edit, &self.condition) {
            (Err(reason), _) => Err(reason.clone()),
            (Ok(_), Some(condition)) => {
                Err(format!("it is not proved, and assumes that {condition}"))
            }
            (Ok(edit), None) => Ok(edit),
        })
    }
}

/// The construct that a caller's finding goes through, and what the fix would save.
fn closing_sentences(finding: &Finding, run_ns: u64) -> String {
    let through = finding.place.site().and_then(|site| site.through.as_ref());
    let through = through
        .map(|construct| format!(" This goes through {construct}."))
        .unwrap_or_default();
    let of_run = |ns: u64| format!("{} of {}", units::time(ns), units::time(run_ns));
    match (finding.saving_ns, finding.affected_ns) {
        (Some(ns), _) if finding.is_at_most => format!("{through} Saves up to {}.", of_run(ns)),
        (Some(ns), _) => format!("{through} Saves about {}.", of_run(ns)),
        (None, Some(ns)) if finding.kind.is_of_machine_code() => {
            format!(" The kernels that have it take {}.", of_run(ns))
        }
        (None, Some(ns)) => format!("{through} This takes {}.", of_run(ns)),
        (None, None) => through,
    }
}

/// A finding of one kind and variable.
pub struct Entry<'a> {
    pub worded: Worded<'a>,
    /// The index of its fix.
    pub fix: usize,
    pub is_accepted: bool,
}

/// One edit, and all that it mends.
pub struct Fix<'a> {
    /// The figures are those of the process where the fix matters most.
    pub worded: Worded<'a>,
    pub kinds: Vec<FindingKind>,
    pub processes: u64,
    /// Whether each of its findings is accepted.
    pub is_accepted: bool,
}

pub struct Review<'a> {
    /// Both lists have what matters most first, and nothing that is below the threshold.
    pub entries: Vec<Entry<'a>>,
    pub fixes: Vec<Fix<'a>>,
    /// How many fixes are below the threshold.
    pub below_threshold: usize,
    /// A sentence for each comment and each entry of a file that accepts nothing.
    pub warnings: Vec<String>,
}

/// The indices of the findings that each edit mends.
fn groups(findings: &[&Finding]) -> Vec<Vec<usize>> {
    let mut groups = Vec::<Vec<usize>>::new();
    let mut by_key = BTreeMap::new();
    for (index, finding) in findings.iter().enumerate() {
        let next = groups.len();
        let group = finding
            .joint
            .as_ref()
            .map_or(next, |joint| *by_key.entry(&joint.key).or_insert(next));
        groups.resize_with(next.max(group + 1), Vec::new);
        groups[group].push(index);
    }
    groups
}

fn whole(finding: &Finding) -> &Finding {
    finding.joint.as_ref().map_or(finding, |joint| &joint.whole)
}

/// Which findings are accepted, and which acceptances are of no use.
#[derive(Default)]
struct Accepted {
    /// Where ranks are missing, an acceptance may be for one of those.
    has_every_rank: bool,
    indices: BTreeSet<usize>,
    warnings: Vec<String>,
}

impl Accepted {
    fn add_comments(&mut self, summary: &Summary, findings: &[&Finding]) {
        for comment in &summary.comments {
            let kind = &comment.acceptance.kind;
            let matches: Vec<_> = (0..findings.len())
                .filter(|index| comment.accepts(findings[*index]))
                .collect();
            if FindingKind::from_name(kind).is_none() {
                self.warnings.push(format!(
                    "the comment at {} accepts `{kind}`, which is no kind of finding",
                    comment.label()
                ));
            } else if matches.is_empty() && self.has_every_rank {
                self.warnings.push(format!(
                    "the comment at {} accepts {kind}, and this run has no such finding there",
                    comment.label()
                ));
            }
            self.indices.extend(matches);
        }
    }

    /// An entry with a fingerprint accepts the findings of one line, so that a copy of its directive is new.
    fn add_entries(&mut self, summary: &Summary, findings: &[&Finding]) {
        let own_entries: Vec<_> = findings
            .iter()
            .map(|finding| AcceptedFinding::of(finding))
            .collect();
        let line = |index: &usize| findings[*index].place.site().and_then(|site| site.line);
        let mut taken = BTreeSet::new();
        for entry in &summary.criteria.accepted {
            let mut matches: Vec<_> = (0..findings.len())
                .filter(|index| entry.covers(&own_entries[*index]))
                .collect();
            if entry.fingerprint.is_some() {
                let first_free = matches
                    .iter()
                    .filter(|index| !taken.contains(*index))
                    .map(line)
                    .min();
                matches.retain(|index| Some(line(index)) == first_free);
                taken.extend(matches.iter().copied());
            }
            if matches.is_empty() && self.has_every_rank {
                self.warnings.push(format!(
                    "the accepted {} matches no finding of this run",
                    entry.describe()
                ));
            }
            self.indices.extend(matches);
        }
    }

    /// What is accepted of a variable at a line holds for all that the same edit mends of it there.
    fn spread(&mut self, findings: &[&Finding], group: &[usize]) {
        let subject = |index: &usize| (&findings[*index].place, bare_variable(findings[*index]));
        let accepted: BTreeSet<_> = group
            .iter()
            .filter(|index| self.indices.contains(index))
            .map(subject)
            .collect();
        self.indices.extend(
            group
                .iter()
                .filter(|index| accepted.contains(&subject(index))),
        );
    }
}

impl<'a> Review<'a> {
    pub fn of(summary: &'a Summary) -> Self {
        let findings = summary.findings.ranked();
        let has_every_rank = summary.has_every_rank();
        let is_whole = has_every_rank && summary.obstacles.processes == summary.processes.len();
        let worded = |finding| Worded::new(finding, summary, is_whole);
        let mut accepted = Accepted {
            has_every_rank,
            ..Accepted::default()
        };
        accepted.add_comments(summary, &findings);
        accepted.add_entries(summary, &findings);

        let largest = |group: &[usize]| {
            group
                .iter()
                .map(|index| whole(findings[*index]))
                .min_by_key(|whole| whole.rank())
        };
        let reaches = |index: &usize| {
            findings[*index]
                .share
                .is_none_or(|share| share >= summary.criteria.least_percent)
        };
        let (mut groups, below): (Vec<_>, Vec<_>) = groups(&findings)
            .into_iter()
            .partition(|group| group.iter().any(reaches));
        groups.sort_by_cached_key(|group| largest(group).map(Finding::rank));

        let mut fixes = Vec::new();
        let mut fix_indices = BTreeMap::new();
        for group in &groups {
            let Some(largest) = largest(group) else {
                continue;
            };
            accepted.spread(&findings, group);
            let mut kinds = Vec::new();
            for &index in group {
                fix_indices.insert(index, fixes.len());
                if !kinds.contains(&findings[index].kind) {
                    kinds.push(findings[index].kind);
                }
            }
            fixes.push(Fix {
                worded: worded(largest),
                kinds,
                processes: group
                    .iter()
                    .map(|index| findings[*index].processes)
                    .fold(0, u64::max),
                is_accepted: group.iter().all(|index| accepted.indices.contains(index)),
            });
        }
        let entry = |(index, fix): (usize, usize)| Entry {
            worded: worded(findings[index]),
            fix,
            is_accepted: accepted.indices.contains(&index),
        };
        Self {
            entries: fix_indices.into_iter().map(entry).collect(),
            fixes,
            below_threshold: below.len(),
            warnings: accepted.warnings,
        }
    }

    /// The findings that have not been accepted.
    pub fn new_entries(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(|entry| !entry.is_accepted)
    }
}
