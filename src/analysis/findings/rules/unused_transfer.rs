//! Data is sent, and no kernel can have read it.

use crate::analysis::{
    finding::{Finding, FindingKind},
    findings::{evidence::Variable, variable_costs::Waste, wording::how_much},
};

fn find(variable: &Variable, waste: Waste, fate: &str) -> Option<Finding> {
    let sum = Some(variable.account.sum(&[waste])).filter(|sum| sum.count > 0)?;
    let advice = match waste {
        _ if variable.is_updated() => &format!("Drop this {}", variable.update()),
        Waste::Overwritten => "Map it with `alloc` and not `to`",
        _ => "Leave it out of the clause",
    };
    let message = format!(
        "{} is copied to GPU {} {}, {fate}. {advice}.",
        variable.name(),
        variable.subject.gpu,
        how_much(sum)
    );
    let finding = variable.finding(FindingKind::UnusedTransfer, sum, message);
    Some(Finding {
        detail: format!("{fate} {}", finding.detail),
        ..finding
    })
}

pub fn overwritten(variable: &Variable) -> Option<Finding> {
    find(
        variable,
        Waste::Overwritten,
        "and is overwritten before any kernel runs",
    )
}

pub fn unread(variable: &Variable) -> Option<Finding> {
    find(
        variable,
        Waste::Unread,
        "and no kernel runs before it is freed",
    )
}
