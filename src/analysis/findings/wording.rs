//! Phrases that several rules use.

use super::variable_costs::Sum;
use crate::{
    analysis::finding::{Finding, FindingKind},
    model::Place,
    units,
};

/// The warning for any advice that may give a kernel more registers.
pub const OCCUPANCY_MAY_FALL: &str = "With more registers its occupancy may fall, so time both";

pub const CHECK_DATA_TELLS: &str = " --check-data tells whether what is sent changes.";

/// What to do, and what must be true for that to be right. Neither has a final full stop.
pub struct Advice {
    pub text: String,
    /// This follows "This assumes that".
    pub condition: String,
}

impl Advice {
    pub fn new(text: impl Into<String>, condition: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            condition: condition.into(),
        }
    }

    /// `fact` says what was seen, and has no final full stop.
    pub fn finding(&self, kind: FindingKind, place: Place, count: u64, fact: &str) -> Finding {
        let mut message = format!("{fact}. {}.", self.text);
        if place.site().is_some_and(|site| site.construct.is_openacc()) {
            message = message
                .replace("`target ", "`acc ")
                .replace("`nowait`", "`async`");
        }
        Finding::new(kind, place, count, message, &self.condition)
    }
}

/// How a kernel that was compiled for workgroups of `threads` can keep its values in registers.
pub fn against_spills(threads: u32, is_openmp: bool, has_thread_limit: bool) -> Advice {
    /// With one wave on each SIMD, a thread may have all the registers.
    const SMALL_TEAM: u32 = 256;

    let bound_is_lost =
        "Clang 19 loses that bound under `-g`, and keeps it under `-gline-tables-only`";
    let any_size = "the kernel works with any number of threads";
    match threads {
        ..=SMALL_TEAM => Advice::new("Split it, or unroll less", "its parts share few values"),
        _ if has_thread_limit => Advice::new(
            format!(
                "It was compiled for teams of {threads} threads. Its bound allows it more registers only if that is a constant of {SMALL_TEAM} or less. {bound_is_lost}. {OCCUPANCY_MAY_FALL}"
            ),
            any_size,
        ),
        _ if is_openmp => Advice::new(
            format!(
                "It was compiled for teams of {threads} threads, and `thread_limit({SMALL_TEAM})` allows it more. {bound_is_lost}. {OCCUPANCY_MAY_FALL}"
            ),
            any_size,
        ),
        _ => Advice::new(
            format!(
                "It was compiled for workgroups of {threads}, and `__launch_bounds__({SMALL_TEAM})` allows it more. {OCCUPANCY_MAY_FALL}"
            ),
            format!("it is never launched with more than {SMALL_TEAM} threads in a workgroup"),
        ),
    }
}

/// Such as `` `a`, `b` and 3 more ``, for a list of names that may be long.
pub fn some_of(mut names: Vec<String>, most: usize) -> String {
    if names.len() > most {
        let more = names.split_off(most - 1).len();
        names.push(format!("{more} more"));
    }
    units::listed(&names)
}

/// Such as `once` or `1,000 times`.
pub fn times(count: u64) -> String {
    match count {
        1 => "once".into(),
        2 => "twice".into(),
        _ => format!("{} times", units::count(count)),
    }
}

/// Such as `1,000 times (7.81 GiB)`.
pub fn how_much(sum: Sum) -> String {
    format!("{} ({})", times(sum.count), units::bytes(sum.bytes))
}
