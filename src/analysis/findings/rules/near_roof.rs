//! Kernels that the GPU could hardly run faster.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{counted_kernel::CountedKernel, wording::Advice},
    },
    units,
};

const NEAR: f64 = 0.75;

pub fn find(kernel: &CountedKernel) -> Option<Finding> {
    let metrics = &kernel.metrics;
    let (rate, share, work) = if metrics.bandwidth_share >= metrics.compute_share {
        (
            units::rate(metrics.bytes_per_second?),
            metrics.bandwidth_share?,
            "bytes that it moves",
        )
    } else {
        (
            units::flop_rate(metrics.flops_per_second?),
            metrics.compute_share?,
            "operations that it does",
        )
    };
    let fact = format!(
        "This kernel reaches {rate}, which is {} of {}",
        units::share(share),
        kernel.roof()
    );
    let advice = Advice::new(
        "Tuning can gain little, so leave it alone",
        format!("it needs all the {work}"),
    );
    (share >= NEAR).then(|| kernel.finding(FindingKind::NearRoof, &fact, advice))
}
