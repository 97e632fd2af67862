//! Kernels whose threads wait for each other at the banks of LDS.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{counted_kernel::CountedKernel, wording::Advice},
    },
    units,
};

const MANY_CONFLICTS: f64 = 1.0;
const LEAST_TIME_SHARE: f64 = 0.1;

pub fn find(kernel: &CountedKernel) -> Option<Finding> {
    let metrics = &kernel.metrics;
    let conflicts = metrics
        .lds_conflicts_per_access
        .filter(|conflicts| *conflicts >= MANY_CONFLICTS)?;
    let share = metrics
        .lds_conflict_share
        .filter(|share| *share >= LEAST_TIME_SHARE)?;
    let fact = format!(
        "LDS loses {conflicts:.1} cycles to bank conflicts for each that it needs, which fill at least {} of this kernel's time",
        units::share(share)
    );
    let advice = Advice::new(
        "Pad each row of the arrays that a team shares by one element, or let neighbouring threads use neighbouring elements",
        "nothing depends on the layout of those arrays",
    );
    Some(kernel.finding(FindingKind::LdsConflicts, &fact, advice))
}
