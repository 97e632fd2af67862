//! A variable is allocated and freed again and again.

use crate::analysis::{
    finding::{Finding, FindingKind},
    findings::{
        evidence::{MANY, Variable},
        remapping,
        variable_costs::Waste,
        wording::{Advice, times},
    },
};

pub fn find(variable: &Variable) -> Option<Finding> {
    let account = variable.account;
    let sum = Some(account.sum(&[Waste::Reallocated])).filter(|sum| sum.count + 1 >= MANY)?;
    let fact = format!(
        "{} is allocated on GPU {} and freed {}",
        variable.name(),
        variable.subject.gpu,
        times(account.allocations)
    );
    if !variable.site().construct.is_routine() {
        return Some(remapping::finding(
            variable,
            FindingKind::RepeatedAllocation,
            sum,
            &fact,
        ));
    }
    let the_loop = remapping::loops(variable)
        .first()
        .map_or("the loop".into(), |first| {
            format!("the loop at {}", first.label())
        });
    let advice = Advice::new(
        format!("Allocate it once, outside {the_loop}"),
        "one size will do for every pass",
    );
    Some(variable.finding(FindingKind::RepeatedAllocation, sum, &fact, advice))
}
