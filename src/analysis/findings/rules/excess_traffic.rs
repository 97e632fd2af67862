//! Kernels that move far more bytes than their arrays hold.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{counted_kernel::CountedKernel, wording::Advice},
    },
    units,
};

const MANY_PASSES: f64 = 3.0;
/// A kernel's code and arguments are read too, which counts where its arrays are small.
const LEAST_BYTES: f64 = (4 << 20) as f64;

pub fn find(kernel: &CountedKernel) -> Option<Finding> {
    let metrics = &kernel.metrics;
    let passes = metrics
        .passes_over_arrays
        .filter(|passes| *passes >= MANY_PASSES)?;
    let (verb, bytes) = match metrics.read_bytes >= metrics.written_bytes {
        true => ("reads", metrics.read_bytes?),
        false => ("writes", metrics.written_bytes?),
    };
    if bytes < LEAST_BYTES {
        return None;
    }
    let fact = format!(
        "Each launch {verb} {} of the GPU's memory, which is {passes:.1} times the {} that its arrays hold",
        units::bytes(bytes as u64),
        units::bytes(metrics.array_bytes? as u64)
    );
    let fastest_index = if kernel.is_in_fortran() {
        "first"
    } else {
        "last"
    };
    let advice = Advice::new(
        format!(
            "Let neighbouring iterations use neighbouring elements, with the parallel loop over the {fastest_index} index, and \
             work in tiles that stay in the cache"
        ),
        "the iterations may run in another order, and that the bytes are not those of spills or of a `declare target` array",
    );
    Some(kernel.finding(FindingKind::ExcessTraffic, &fact, advice))
}
