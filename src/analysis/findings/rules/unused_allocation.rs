//! Device memory lives and dies with no kernel to use it.

use crate::analysis::{
    finding::{Finding, FindingKind},
    findings::{
        evidence::Variable,
        variable_costs::Waste,
        wording::{Advice, how_much},
    },
};

/// This much memory matters, however little time it took.
const LARGE_BYTES: u64 = 1 << 20;

pub fn find(variable: &Variable) -> Option<Finding> {
    let sum = Some(variable.account.sum(&[Waste::UnusedAllocation])).filter(|sum| sum.count > 0)?;
    let fact = format!(
        "{} is allocated on GPU {} {}, and no kernel runs before it is freed",
        variable.name(),
        variable.subject.gpu,
        how_much(sum)
    );
    let advice = if variable.site().construct.is_routine() {
        Advice::new(
            "Allocate it only where a kernel needs it",
            "nothing else uses its address",
        )
    } else {
        Advice::new(
            "Map it only where a kernel needs it",
            "no other construct relies on finding it mapped, and that no copy back is meant to undo what the host wrote",
        )
    };
    Some(Finding {
        is_certain: sum.bytes / sum.count >= LARGE_BYTES,
        ..variable.finding(FindingKind::UnusedAllocation, sum, &fact, advice)
    })
}
