//! Device memory lives and dies with no kernel to use it.

use crate::analysis::{
    finding::{Finding, FindingKind},
    findings::{evidence::Variable, variable_costs::Waste, wording::how_much},
};

/// This much memory matters, however little time it took.
const LARGE_BYTES: u64 = 1 << 20;

pub fn find(variable: &Variable) -> Option<Finding> {
    let sum = Some(variable.account.sum(&[Waste::UnusedAllocation])).filter(|sum| sum.count > 0)?;
    let message = format!(
        "{} is allocated on GPU {} {}, and no kernel runs before it is freed. {} it only where a kernel needs it.",
        variable.name(),
        variable.subject.gpu,
        how_much(sum),
        if variable.site().construct.is_routine() {
            "Allocate"
        } else {
            "Map"
        }
    );
    Some(Finding {
        is_certain: sum.bytes / sum.count >= LARGE_BYTES,
        ..variable.finding(FindingKind::UnusedAllocation, sum, message)
    })
}
