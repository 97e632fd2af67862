//! Advice that spreads a kernel's loop over more of the GPU. It never takes a loop's iterations for independent, and
//! never proposes what the directive has.

use super::{evidence::Launched, wording::Advice};

fn combined(kernel: &Launched) -> &'static str {
    if kernel.is_fortran {
        "`target teams distribute parallel do`"
    } else {
        "`target teams distribute parallel for`"
    }
}

fn independent(line: u32) -> String {
    format!("the iterations of the loop at line {line} are independent")
}

/// For a kernel that has too few teams, or too few threads that work.
pub fn share_out(kernel: &Launched) -> Advice {
    let combined = combined(kernel);
    let loops = kernel
        .directive
        .map(|directive| (directive.serial_loop, directive.shared_loop));
    match loops {
        Some((Some(serial), Some(shared))) => Advice::new(
            format!(
                "Move the loop at line {serial} out of the region, so that its passes stay in order, and share the loop at line {shared} among teams, with {combined}"
            ),
            format!(
                "{}, and that the data stays mapped around the outer loop",
                independent(shared)
            ),
        ),
        Some((None, Some(shared))) if kernel.has("distribute") && kernel.has("parallel") => {
            let collapse = if kernel.has("collapse") {
                ""
            } else {
                ", and `collapse` for the loop in it"
            };
            Advice::new(
                format!(
                    "Give the loop at line {shared} one combined directive, {combined}{collapse}"
                ),
                "the iterations of the loops that it takes in are all independent, and that no code must stay between them",
            )
        }
        Some((None, Some(shared))) => Advice::new(
            format!(
                "Share the loop at line {shared} among teams and their threads, with {combined}"
            ),
            format!("{}, and need no barrier or lock", independent(shared)),
        ),
        _ => Advice::new(
            format!(
                "Share a loop among teams and their threads with {combined}, and keep any loop over steps outside the region"
            ),
            "the region has a loop whose iterations are independent",
        ),
    }
}

/// For a loop that has too few iterations.
pub fn lengthen(kernel: &Launched) -> Advice {
    let inner_loop = "the iterations of the inner loop are independent too, and that no code must stay between the two loops";
    let is_nowait = kernel.place.site().is_some_and(|site| site.nowait);
    match kernel.directive {
        Some(directive) if directive.has_uncollapsed_loop && directive.has("collapse") => {
            Advice::new(
                "Take one more of its inner loops into the directive",
                inner_loop,
            )
        }
        Some(directive) if directive.has_uncollapsed_loop => {
            Advice::new("Add `collapse` to take in its inner loop", inner_loop)
        }
        None => Advice::new(
            "Share out its inner loops too, if it has any that are not shared yet, or give each launch more of the problem",
            inner_loop,
        ),
        Some(_) if !is_nowait => Advice::new(
            "Give each launch more of the problem, or run several such regions at once with `nowait`",
            "the work that then runs at once is independent",
        ),
        Some(_) => Advice::new(
            "Give each launch more of the problem",
            "there is more work that is independent of this",
        ),
    }
}

/// For a kernel whose teams are bounded by something other than its loop.
pub fn allow_more_teams(kernel: &Launched) -> Advice {
    let text = match kernel.directive {
        Some(directive) if directive.has("num_teams") => "Leave out `num_teams`, or raise it",
        Some(_) => "Its directive sets no bound, so look for OMP_NUM_TEAMS or `omp_set_num_teams`",
        None => {
            "Raise whatever bounds its teams: `num_teams`, OMP_NUM_TEAMS or `omp_set_num_teams`"
        }
    };
    Advice::new(text, "nothing relies on the number of teams")
}
