//! A variable is allocated and freed again and again.

use crate::analysis::{
    finding::{Finding, FindingKind},
    findings::{
        evidence::{MANY, Variable},
        variable_costs::Waste,
        wording::times,
    },
};

pub fn find(variable: &Variable) -> Option<Finding> {
    let account = variable.account;
    let sum = Some(account.sum(&[Waste::Reallocated])).filter(|sum| sum.count + 1 >= MANY)?;
    let updates = if account.copies() > 0 {
        ", and use `target update` for what must be copied"
    } else {
        ""
    };
    let message = format!(
        "{} is allocated on GPU {} and freed {}. {}{updates}.",
        variable.name(),
        variable.subject.gpu,
        times(account.allocations),
        variable.map_once()
    );
    Some(variable.finding(FindingKind::RepeatedAllocation, sum, message))
}
