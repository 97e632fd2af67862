//! Kernels whose waves run with most of their lanes switched off.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{counted_kernel::CountedKernel, wording::Advice},
    },
    units,
};

const FEW_LANES: f64 = 0.5;
/// Idle lanes cost nothing in a kernel whose vector units are mostly idle too.
const LEAST_BUSY_SHARE: f64 = 0.1;

pub fn find(kernel: &CountedKernel) -> Option<Finding> {
    let lanes = kernel
        .metrics
        .lanes_in_use
        .filter(|lanes| *lanes <= FEW_LANES)?;
    if kernel
        .metrics
        .vector_busy_share
        .is_some_and(|share| share < LEAST_BUSY_SHARE)
    {
        return None;
    }
    let fact = format!(
        "Only {} of a wave's lanes are in use in this kernel's vector instructions",
        units::share(lanes)
    );
    let advice = Advice::new(
        "Let neighbouring iterations take the same branches and run their inner loops equally long, and give each team a \
         multiple of 64 threads that all have work",
        "the iterations may be grouped in another way",
    );
    Some(kernel.finding(FindingKind::IdleLanes, &fact, advice))
}
