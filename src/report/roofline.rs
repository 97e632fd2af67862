//! How a run without counters can get them.

use crate::{
    analysis::{ActivityKind, Summary},
    symbols::kernel_name,
};

/// Sentences of which the last ends in a command. There are none if the run has counters.
pub fn hint(summary: &Summary) -> Vec<String> {
    let Some(command) = command(summary).filter(|_| summary.counters.kernels.is_empty()) else {
        return Vec::new();
    };
    vec![
        "--roofline gives each kernel's bytes, operations and bound.".into(),
        format!("For more on the costliest: {command}"),
    ]
}

/// The rocprof-compute command for the kernel that costs most. `None` where the program's command is not known, or the
/// GPU has no roofline.
pub fn command(summary: &Summary) -> Option<String> {
    let activities = summary.ranked_activities();
    let symbol = activities.iter().find_map(|(kind, activity)| match kind {
        ActivityKind::Kernel(symbol) if activity.tally.ns > 0 => Some(symbol),
        _ => None,
    })?;
    let device = summary
        .devices
        .iter()
        .max_by_key(|device| device.kernel_busy_ns)
        .filter(|device| !["gfx906", "gfx908"].contains(&&*device.agent.name))?;
    let arguments = Some(&summary.processes[device.process].setup.arguments)
        .filter(|arguments| !arguments.is_empty())?;
    // The two numbers in a target region's name change with every checkout.
    let name = symbol
        .strip_prefix("__omp_offloading_")
        .and_then(|rest| rest.splitn(3, '_').nth(2))
        .map_or_else(|| kernel_name::truncated(symbol), String::from);
    // rocprof-compute may take the name for a regular expression, in which a lambda's `$` would match nothing.
    let name = name.rsplit('$').next()?;
    let words = [
        "rocprof-compute",
        "profile",
        "-n",
        "roofline",
        "--roof-only",
        "-k",
        name,
        "--",
    ];
    shlex::try_join(
        words
            .into_iter()
            .chain(arguments.iter().map(String::as_str)),
    )
    .ok()
}
