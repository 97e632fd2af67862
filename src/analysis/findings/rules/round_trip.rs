//! Data that goes one way, and then the other way unchanged.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{
            evidence::Variable,
            remapping,
            variable_costs::Waste,
            wording::{Advice, how_much},
        },
    },
    model::Construct,
};

/// One copy back of this size is worth a finding.
const LARGE_BYTES: u64 = 1 << 20;

pub fn sent_back(variable: &Variable) -> Option<Finding> {
    let sum = Some(variable.account.sum(&[Waste::SentBack])).filter(|sum| sum.count > 0)?;
    let fact = format!(
        "{} comes back from GPU {} and is sent again unchanged, {}",
        variable.name(),
        variable.subject.gpu,
        how_much(sum)
    );
    let advice = if variable.is_updated()
        && sum.count
            < variable
                .account
                .sent
                .count
                .saturating_sub(variable.account.ranges)
    {
        Advice::new(
            "Send it only when the host has changed it",
            "no kernel writes it between the two copies",
        )
    } else if variable.is_updated() {
        Advice::new(
            "Send it only if the GPU has not had it yet, and bring it back only if the host reads it",
            "for no input does the host change it or a kernel write it between the two copies",
        )
    } else if remapping::loops(variable).is_empty() && sum.count == 1 {
        Advice::new(
            "Keep it on the GPU, with one `target data` region around both constructs",
            "for no input does the host read or change it in between",
        )
    } else {
        return Some(remapping::finding(
            variable,
            FindingKind::RoundTrip,
            sum,
            &fact,
        ));
    };
    Some(variable.finding(FindingKind::RoundTrip, sum, &fact, advice))
}

/// What a kernel changes only at times must still come back. One small copy says little where no kernel changed
/// anything.
pub fn unchanged(variable: &Variable) -> Option<Finding> {
    let is_telling =
        |count: u64, bytes: u64| count > u64::from(!variable.kernels_write) || bytes >= LARGE_BYTES;
    let sum = Some(variable.account.sum(&[Waste::Unchanged])).filter(|sum| {
        is_telling(sum.count, sum.bytes) && sum.count == variable.account.returned.count
    })?;
    let fact = format!(
        "{} comes back from GPU {} just as it was sent, {}",
        variable.name(),
        variable.subject.gpu,
        how_much(sum)
    );
    let mut text = variable.without_copy_from();
    if variable.site().construct == Construct::ExitData {
        text += ", or to `delete` if nothing else keeps it mapped";
    }
    let advice = Advice::new(
        text,
        "no kernel writes it for any input, and that the host does not change it while it is mapped",
    );
    let finding = variable.finding(FindingKind::RoundTrip, sum, &fact, advice);
    Some(Finding {
        detail: format!("unchanged {}", finding.detail),
        ..finding
    })
}
