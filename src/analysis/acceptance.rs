//! Which findings the user wants to hear of: those over a threshold that no comment and no file has accepted.

use super::{
    finding::{Finding, FindingKind},
    target_gpu::TargetGpu,
};
use crate::{
    model::{Acceptance, Location, Named, Place, SourceFacts, without_origin, without_subscripts},
    symbols::kernel_name,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, path::Path};
use twox_hash::XxHash3_64;

/// A finding with a smaller share, in percent, is not reported unless the user asks for that.
pub const DEFAULT_LEAST_PERCENT: f64 = 2.0;

#[derive(Clone)]
pub struct Criteria {
    pub least_percent: f64,
    pub accepted: Vec<AcceptedFinding>,
    /// The GPU that the user would offload to.
    pub target_gpu: Option<TargetGpu>,
}

impl Default for Criteria {
    fn default() -> Self {
        Self {
            least_percent: DEFAULT_LEAST_PERCENT,
            accepted: Vec::new(),
            target_gpu: None,
        }
    }
}

/// A finding's variable without its subscripts, and without the line that a wrapper's argument is named after.
pub fn bare_variable(finding: &Finding) -> Option<String> {
    finding
        .variable
        .as_deref()
        .map(without_origin)
        .map(without_subscripts)
}

/// A comment in the source that accepts one kind of finding.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AcceptingComment {
    pub file: String,
    /// The line of the directive or the call that the comment is at.
    pub line: u32,
    pub acceptance: Acceptance,
}

impl AcceptingComment {
    pub fn all_in(source: &SourceFacts) -> BTreeSet<Self> {
        let mut comments = BTreeSet::new();
        for (file, facts) in &source.0 {
            for (&line, facts) in &facts.lines {
                comments.extend(facts.acceptances.iter().map(|acceptance| Self {
                    file: file.clone(),
                    line,
                    acceptance: acceptance.clone(),
                }));
            }
        }
        comments
    }

    pub fn label(&self) -> String {
        Location::of_line(&self.file, self.line).label()
    }

    /// A finding at a caller is accepted by a comment there, and by one at its directive.
    pub fn accepts(&self, finding: &Finding) -> bool {
        let Acceptance { kind, variable } = &self.acceptance;
        let Some(site) = finding.place.site().filter(|_| kind == finding.kind.name()) else {
            return false;
        };
        let is_here = site.file.as_ref() == Some(&self.file) && site.line == Some(self.line);
        let is_its_variable = variable
            .as_ref()
            .is_none_or(|variable| Some(without_subscripts(variable)) == bare_variable(finding));
        is_its_variable && (is_here || site.through == Some(self.label()))
    }
}

/// An entry of a file of accepted findings. It has no line, so that it survives edits elsewhere. A key that is left out
/// matches anything.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AcceptedFinding {
    pub kind: FindingKind,
    /// The end of the source file's path.
    pub file: Option<String>,
    pub function: Option<String>,
    /// The name of a kernel that has no construct.
    pub kernel: Option<String>,
    pub variable: Option<String>,
    /// A hash of the directive and of the first lines under it, which tells it from others in its function.
    pub fingerprint: Option<String>,
    /// For people.
    pub reason: Option<String>,
}

impl AcceptedFinding {
    /// The entry that accepts just this finding. Its file has the whole path.
    pub fn of(finding: &Finding) -> Self {
        let site = finding.place.site();
        let fingerprint = site.and_then(|site| {
            let hashes = [site.directive_hash?, site.body_hash.unwrap_or(0)].map(u64::to_le_bytes);
            Some(format!(
                "{:016x}",
                XxHash3_64::oneshot(hashes.as_flattened())
            ))
        });
        Self {
            kind: finding.kind,
            file: site.and_then(|site| site.file.clone()),
            function: site.and_then(|site| site.function.clone()),
            kernel: match &finding.place {
                Place::Kernel(symbol) => Some(kernel_name::display_name(symbol)),
                _ => None,
            },
            variable: bare_variable(finding),
            fingerprint,
            reason: None,
        }
    }

    /// `own` is a finding's own entry. It has no fingerprint if its source could not be read.
    pub fn covers(&self, own: &Self) -> bool {
        let agrees =
            |wanted: &Option<String>, found: &Option<String>| wanted.is_none() || wanted == found;
        let is_its_file = |file: &String| {
            own.file
                .as_ref()
                .is_some_and(|path| Path::new(path).ends_with(file.trim_start_matches("./")))
        };
        self.kind == own.kind
            && self.file.as_ref().is_none_or(is_its_file)
            && agrees(&self.function, &own.function)
            && agrees(&self.kernel, &own.kernel)
            && agrees(
                &self.variable.as_deref().map(without_subscripts),
                &own.variable,
            )
            && (own.fingerprint.is_none() || agrees(&self.fingerprint, &own.fingerprint))
    }

    /// Such as ``repeated-transfer of `a` in `sweep` in src/jacobi.c``.
    pub fn describe(&self) -> String {
        let mut text = self.kind.name().to_owned();
        text.extend(
            self.variable
                .as_ref()
                .map(|variable| format!(" of `{variable}`")),
        );
        text.extend(
            self.function
                .as_ref()
                .or(self.kernel.as_ref())
                .map(|function| format!(" in `{function}`")),
        );
        text.extend(self.file.as_ref().map(|file| format!(" in {file}")));
        text
    }
}
