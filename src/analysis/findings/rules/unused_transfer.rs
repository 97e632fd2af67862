//! Data is sent, and no kernel can have read it.

use super::{Finding, Kind, Variable, how_much};
use crate::analysis::findings::accounts::Fault;

fn find(variable: &Variable, fault: Fault, fate: &str) -> Option<Finding> {
    let sum = Some(variable.account.sum(&[fault])).filter(|sum| sum.count > 0)?;
    let advice = match fault {
        _ if variable.is_updated() => &format!("Drop this {}", variable.update()),
        Fault::Overwritten => "Map it with `alloc` and not `to`",
        _ => "Leave it out of the clause",
    };
    let message = format!(
        "{} is copied to GPU {} {}, {fate}. {advice}.",
        variable.name(),
        variable.subject.gpu,
        how_much(sum)
    );
    let finding = variable.finding(Kind::UnusedTransfer, sum, message);
    Some(Finding {
        detail: format!("{fate} {}", finding.detail),
        ..finding
    })
}

pub fn overwritten(variable: &Variable) -> Option<Finding> {
    find(
        variable,
        Fault::Overwritten,
        "and is overwritten before any kernel runs",
    )
}

pub fn unread(variable: &Variable) -> Option<Finding> {
    find(
        variable,
        Fault::Unread,
        "and no kernel runs before it is freed",
    )
}
