//! Kernels whose grid looks full, while most threads idle.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{evidence::Launched, kernels::LaunchShape, loop_advice},
    },
    symbols::device_code::Mode,
    units::counted,
};

/// Whether one thread of each team does the work. With only one team, the lack of teams matters more.
pub fn is_one_thread_a_team(shape: &LaunchShape) -> bool {
    shape.mode() == Some(Mode::OneThread) && shape.resources.teams() > 1
}

pub fn find(kernel: &Launched) -> Option<Finding> {
    let launches = kernel.account.all;
    let shape = launches.longest?;
    let teams = counted(shape.resources.teams(), "team");
    let threads = shape.resources.workgroup;
    let mut advice = loop_advice::share_out(kernel);
    let fact = if is_one_thread_a_team(&shape) {
        format!(
            "This kernel has {teams} of {threads} threads, but no `parallel`, so one thread of each works"
        )
    } else if shape.mode() == Some(Mode::Generic) && shape.resources.teams() > 1 {
        advice.text += ". `-Rpass-analysis=openmp-opt` says what kept it from SPMD";
        format!(
            "This kernel is in generic mode: in each of its {teams}, one thread runs the region, and the others idle until a `parallel` wakes them"
        )
    } else {
        return None;
    };
    Some(kernel.flaw(FindingKind::GenericMode, launches, &fact, advice))
}
