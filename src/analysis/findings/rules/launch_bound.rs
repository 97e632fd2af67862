//! Kernels that are over sooner than they are launched.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{
            evidence::Launched,
            kernels::KernelAccount,
            wording::{Advice, OCCUPANCY_MAY_FALL},
        },
    },
    units,
};

const MANY_LAUNCHES: u64 = 100;
/// What a launch costs beyond this is a reduction's buffers or a busy node, which no larger kernel would mend.
const DEAREST_LAUNCH_NS: u64 = 25_000;

/// A busy node or a full queue makes launches slow too, so only the fastest tenth tell their cost.
pub fn applies(account: &KernelAccount) -> bool {
    account.overheads.count() >= MANY_LAUNCHES.max(account.all.count - account.all.count / 4)
        && account.durations.quantile(0.5)
            < account.overheads.quantile(0.1).min(Some(DEAREST_LAUNCH_NS))
}

pub fn find(kernel: &Launched) -> Option<Finding> {
    let KernelAccount {
        all,
        durations,
        overheads,
        launching,
        ..
    } = applies(kernel.account).then_some(kernel.account)?;
    let advice = Advice::new(
        format!(
            "Let one launch do the work of several, or fuse it with its neighbours. {OCCUPANCY_MAY_FALL}"
        ),
        "in the work that is joined, no iteration needs what another has written",
    );
    let fact = format!(
        "This kernel runs for {}, and each of its {} launches costs {} more",
        units::time(durations.quantile(0.5)?),
        units::count(all.count),
        units::time(overheads.quantile(0.5)?)
    );
    Some(Finding {
        is_at_most: true,
        ..kernel
            .finding(FindingKind::LaunchBound, all.count, &fact, advice)
            .saving(*launching)
    })
}
