//! Kernels that keep values in scratch memory.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::evidence::Launched,
    },
    units,
};

/// With no spill, less scratch than this for each thread is an ordinary stack.
const LARGE_STACK_BYTES: u32 = 512;

/// With one wave on each SIMD, a thread may have all the registers.
const SMALL_TEAM: u32 = 256;

pub fn find(kernel: &Launched) -> Option<Finding> {
    let launches = kernel.account.all;
    let shape = launches.longest?;
    let resources = shape.resources;
    let scratch = format!(
        "{} of scratch memory for each thread",
        units::bytes(resources.scratch_bytes.into())
    );
    let registers = resources.vector_registers(&kernel.catalogue[shape.agent].name);
    let limit = registers
        .map(|count| format!(", at its limit of {count} VGPRs"))
        .unwrap_or_default();
    let advice = match resources.compiled.map_or(0, |compiled| compiled.workgroup) {
        ..=SMALL_TEAM => "Split it, or unroll less".into(),
        threads if kernel.is_openmp() => format!(
            "It was compiled for teams of {threads} threads, and `thread_limit({SMALL_TEAM})` allows it more. Clang 19 loses that bound \
             under `-g`, and keeps it under `-gline-tables-only`"
        ),
        threads => {
            format!(
                "It was compiled for workgroups of {threads}, and `__launch_bounds__({SMALL_TEAM})` allows it more"
            )
        }
    };
    // Each thread has a few copies of what is reduced.
    let reduced = resources
        .compiled
        .map_or(0, |compiled| compiled.reduction_bytes.saturating_mul(4));
    // Scalar registers spill into vector registers, which costs little.
    let message = match resources.compiled.map(|compiled| compiled.vgpr_spills) {
        _ if resources.scratch_bytes == 0 => return None,
        Some(0) if shape.is_unrecognized() => return None,
        Some(0) if resources.scratch_bytes < LARGE_STACK_BYTES.saturating_add(reduced) => {
            return None;
        }
        Some(0) => format!(
            "This kernel needs {scratch}, for private arrays or calls. Make the arrays smaller, or index them with constants."
        ),
        Some(spills) => format!(
            "This kernel spills {} to {scratch}{limit}. {advice}.",
            units::counted(spills.into(), "vector register")
        ),
        None => format!(
            "This kernel needs {scratch}, for spilled registers or private arrays. `-Rpass-analysis=kernel-resource-usage` tells which."
        ),
    };
    Some(kernel.flaw(FindingKind::RegisterSpill, launches, message))
}
