//! Kernels that are over sooner than they are launched.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{evidence::Launched, kernels::KernelAccount},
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
    let advice = if kernel.is_openmp() {
        "Give it more work: move the loop around it into the region, or fuse it with its neighbours"
    } else {
        "Give each launch more work, or fuse it with its neighbours"
    };
    let message = format!(
        "This kernel runs for {}, and each of its {} launches costs {} more. {advice}.",
        units::time(durations.quantile(0.5)?),
        units::count(all.count),
        units::time(overheads.quantile(0.5)?)
    );
    Some(Finding {
        is_at_most: true,
        ..kernel
            .finding(FindingKind::LaunchBound, all.count, message)
            .saving(*launching)
    })
}
