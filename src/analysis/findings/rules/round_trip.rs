//! Data that goes one way, and then the other way unchanged.

use crate::analysis::{
    finding::{Finding, FindingKind},
    findings::{evidence::Variable, variable_costs::Waste, wording::how_much},
};

pub fn sent_back(variable: &Variable) -> Option<Finding> {
    let sum = Some(variable.account.sum(&[Waste::SentBack])).filter(|sum| sum.count > 0)?;
    let advice = if variable.is_updated() {
        "The GPU has these bytes already, so drop this copy, and the one from the GPU unless the host reads it"
    } else {
        "Keep it on the GPU, in a `target data` region around these constructs, with a `target update from` where the host reads it"
    };
    let message = format!(
        "{} comes back from GPU {} and is sent again unchanged, {}. {advice}.",
        variable.name(),
        variable.subject.gpu,
        how_much(sum)
    );
    Some(variable.finding(FindingKind::RoundTrip, sum, message))
}

/// What a kernel changes only at times must still come back. One copy says little where no kernel changed anything.
pub fn unchanged(variable: &Variable) -> Option<Finding> {
    let sum = Some(variable.account.sum(&[Waste::Unchanged])).filter(|sum| {
        sum.count > u64::from(!variable.kernels_write)
            && sum.count == variable.account.returned.count
    })?;
    let advice = if variable.is_updated() {
        "drop this copy"
    } else {
        "map it with `to` and not `tofrom`, or leave with `release` and not `from`"
    };
    let message = format!(
        "{} comes back from GPU {} just as it was sent, {}. If no kernel writes it, {advice}.",
        variable.name(),
        variable.subject.gpu,
        how_much(sum)
    );
    let finding = variable.finding(FindingKind::RoundTrip, sum, message);
    Some(Finding {
        detail: format!("unchanged {}", finding.detail),
        ..finding
    })
}
