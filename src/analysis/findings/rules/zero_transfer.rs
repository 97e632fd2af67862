//! An array is sent as nothing but zeros, which the GPU could write itself.

use crate::analysis::{
    finding::{Finding, FindingKind},
    findings::{
        evidence::Variable,
        variable_costs::Waste,
        wording::{Advice, how_much},
    },
};

/// A smaller array is sent in about the time of the launch that would clear it.
const LEAST_BYTES: u64 = 1 << 20;

pub fn find(variable: &Variable) -> Option<Finding> {
    let account = variable.account;
    let sum = Some(account.sum(&[Waste::Zeros])).filter(|sum| {
        sum.count == account.sent.count && sum.bytes / sum.count.max(1) >= LEAST_BYTES
    })?;
    let fact = format!(
        "{} is copied to GPU {} {}, and holds nothing but zeros",
        variable.name(),
        variable.subject.gpu,
        how_much(sum)
    );
    let condition = if variable.is_updated() {
        "it is all zeros here for every input"
    } else {
        "for every input it is all zeros here, and not on the GPU already"
    };
    let advice = Advice::new(
        format!(
            "{}, and set it to zero in a kernel before its first use",
            variable.without_copy_to()
        ),
        condition,
    );
    Some(Finding {
        is_at_most: true,
        ..variable.finding(FindingKind::ZeroTransfer, sum, &fact, advice)
    })
}
