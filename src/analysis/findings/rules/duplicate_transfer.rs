//! A device receives bytes that it was already sent.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{evidence::Variable, variable_costs::Waste, wording::how_much},
    },
    units,
};

pub fn find(variable: &Variable) -> Option<Finding> {
    let account = variable.account;
    let name = variable.name();
    let gpu = variable.subject.gpu;
    let sum = Some(account.sum(&[Waste::Duplicate])).filter(|sum| sum.count > 0)?;
    let fact = if account.sent.count == sum.count {
        format!(
            "{name} is copied to GPU {gpu} {}, with the bytes that an earlier construct had sent",
            how_much(sum)
        )
    } else if account.sent.count == sum.count + account.ranges.max(1) {
        format!(
            "{name} is copied to GPU {gpu} {} and never changes",
            how_much(account.sent)
        )
    } else {
        format!(
            "{name} is copied to GPU {gpu} {}, and {} of those repeat bytes that it was already sent",
            how_much(account.sent),
            units::count(sum.count)
        )
    };
    let advice = if account.is_reset {
        "That undoes what kernels wrote, so keep it mapped and reset it in a kernel"
    } else if variable.is_updated() {
        "Send it only when the host has changed it. If this resets what a kernel wrote, do that in a kernel"
    } else if account.sent.count == sum.count {
        "Keep it on the GPU, with one `target data` region around both"
    } else {
        variable.map_once()
    };
    Some(variable.finding(
        FindingKind::DuplicateTransfer,
        sum,
        format!("{fact}. {advice}."),
    ))
}
