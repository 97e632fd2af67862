//! A grid, or a loop, that cannot fill the GPU.

use super::{generic_mode, launch_bound};
use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::evidence::Launched,
        resources::WAVE,
    },
    units::{self, counted},
};

pub fn find(kernel: &Launched) -> Option<Finding> {
    let launches = kernel.account.too_small;
    let shape = launches.longest?;
    if launch_bound::applies(kernel.account) || generic_mode::is_one_thread_a_team(&shape) {
        return None;
    }
    let (teams, threads) = shape.working();
    let workgroup = shape.resources.workgroup;
    let gpu = match shape.compute_units {
        Some(count) => format!("this GPU's {}", counted(count, "compute unit")),
        None => "the compute units of any Instinct GPU".into(),
    };
    let (team, thread) = if kernel.is_openmp() {
        ("team", "thread")
    } else {
        ("workgroup", "work-item")
    };
    let size = format!(
        "{} of {}",
        counted(teams, team),
        counted(threads / teams.max(1), thread)
    );
    let is_short = shape
        .trip_count
        .filter(|trips| *trips <= threads.max(teams) && threads > 1);
    let message = match is_short {
        Some(trips) => format!(
            "This loop has {}, which cannot fill {gpu}. Add `collapse` to take in inner loops, or run several such regions at once with `nowait`.",
            counted(trips, "iteration")
        ),
        None => {
            let advice = if !kernel.is_openmp() {
                "Launch a larger grid".into()
            } else if teams == 1 {
                "Use `target teams distribute parallel for`, with no `num_teams`".into()
            } else if workgroup < WAVE && shape.trip_count.is_some() {
                "Use `teams distribute parallel for`, with no small `thread_limit`".into()
            } else if let Some(trips) = shape.trip_count {
                format!(
                    "Its loop has {}, so leave out `num_teams`, or raise it",
                    units::counted(trips, "iteration")
                )
            } else {
                "Give it more iterations with `collapse`, or raise `num_teams`".into()
            };
            format!("This kernel runs as {size}, which cannot fill {gpu}. {advice}.")
        }
    };
    // A small grid is right for a small job. Only its time or its loop shows that the job is not small.
    let finding = kernel.flaw(FindingKind::LowParallelism, launches, message);
    Some(Finding {
        is_certain: finding.is_certain
            && shape.trip_count.is_some_and(|trips| trips / 100 > threads),
        ..finding
    })
}
