//! A grid, or a loop, that cannot fill the GPU.

use super::{generic_mode, launch_bound};
use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{evidence::Launched, loop_advice, wording::Advice},
        resources::{USUAL_WORKGROUP, WAVE},
    },
    units::counted,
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
    let has_a_thread_for_each = |trips: &u64| *trips <= threads.max(teams) && threads > 1;
    let in_few_teams = shape.trip_count.filter(has_a_thread_for_each);
    let is_short = in_few_teams.filter(|trips| {
        !(workgroup > USUAL_WORKGROUP && shape.is_enough_teams(trips / u64::from(USUAL_WORKGROUP)))
    });
    let fact = match is_short {
        Some(trips) => format!(
            "This loop has {}, which cannot fill {gpu}",
            counted(trips, "iteration")
        ),
        None => format!("This kernel runs as {size}, which cannot fill {gpu}"),
    };
    let is_shared_among_teams = match kernel.directive {
        Some(directive) => {
            directive.has("teams")
                && directive.shared_loop.is_some()
                && directive.serial_loop.is_none()
        }
        None => teams > 1 || shape.trip_count.is_some(),
    };
    let advice = if !kernel.is_openmp() {
        Advice::new(
            "Launch a larger grid",
            "the kernel has more work that is independent",
        )
    } else if is_short.is_some() {
        loop_advice::lengthen(kernel)
    } else if in_few_teams.is_some() && is_shared_among_teams {
        Advice::new(
            format!(
                "Its loop is long enough for teams of {USUAL_WORKGROUP} threads, so lower `thread_limit`, `num_threads` or OMP_TEAMS_THREAD_LIMIT, and set no `num_teams`"
            ),
            "nothing relies on the number of threads or teams",
        )
    } else if !is_shared_among_teams {
        loop_advice::share_out(kernel)
    } else if workgroup < WAVE && !kernel.has("num_teams") {
        Advice::new(
            "Raise whatever bounds its threads: `thread_limit`, `num_threads` or OMP_TEAMS_THREAD_LIMIT",
            "nothing relies on the number of threads",
        )
    } else if shape.trip_count.is_some() || kernel.has("num_teams") {
        loop_advice::allow_more_teams(kernel)
    } else {
        loop_advice::lengthen(kernel)
    };
    // A small grid is right for a small job. Only its time or its loop shows that the job is not small.
    let finding = kernel.flaw(FindingKind::LowParallelism, launches, &fact, advice);
    Some(Finding {
        is_certain: finding.is_certain
            && shape.trip_count.is_some_and(|trips| trips / 100 > threads),
        ..finding
    })
}
