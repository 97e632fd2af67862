//! A device receives bytes that it was already sent.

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
        Advice::new(
            "That undoes what kernels wrote, so keep it mapped and reset it in a kernel",
            "a kernel can give it the same values for every input",
        )
    } else if account.alternates {
        Advice::new(
            "It takes a few values in turn, so keep each of them on the GPU in an array of its own",
            "it has only a few values for every input, and that no kernel writes it",
        )
    } else if variable.is_updated() {
        Advice::new(
            "Send it only when the host has changed it",
            "no kernel writes it, so that the copy resets nothing",
        )
    } else if account.sent.count == sum.count && remapping::loops(variable).is_empty() {
        Advice::new(
            "Keep it on the GPU, with one `target data` region around both",
            "for no input does the host change it or a kernel write it in between",
        )
    } else {
        return Some(remapping::finding(
            variable,
            FindingKind::DuplicateTransfer,
            sum,
            &fact,
        ));
    };
    Some(variable.finding(FindingKind::DuplicateTransfer, sum, &fact, advice))
}
