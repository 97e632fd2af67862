//! Kernels that keep values in scratch memory.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{
            evidence::Launched,
            wording::{Advice, OCCUPANCY_MAY_FALL, against_spills},
        },
    },
    units,
};

/// With no spill, less scratch than this for each thread is an ordinary stack.
const LARGE_STACK_BYTES: u32 = 512;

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
    let workgroup = resources.compiled.map_or(0, |compiled| compiled.workgroup);
    let against_spills = against_spills(workgroup, kernel.is_openmp(), kernel.has("thread_limit"));
    // Each thread has a few copies of what is reduced.
    let reduced = resources
        .compiled
        .map_or(0, |compiled| compiled.reduction_bytes.saturating_mul(4));
    // Scalar registers spill into vector registers, which costs little.
    let (fact, advice) = match resources.compiled.map(|compiled| compiled.vgpr_spills) {
        _ if resources.scratch_bytes == 0 => return None,
        Some(0) if shape.is_unrecognized() => return None,
        Some(0) if resources.scratch_bytes < LARGE_STACK_BYTES.saturating_add(reduced) => {
            return None;
        }
        Some(0) => (
            format!("This kernel needs {scratch}, for private arrays or calls"),
            Advice::new(
                format!(
                    "Make the arrays smaller, or index them with constants, so that they fit in registers. {OCCUPANCY_MAY_FALL}"
                ),
                "arrays take that memory, and not calls",
            ),
        ),
        Some(spills) => (
            format!(
                "This kernel spills {} to {scratch}{limit}",
                units::counted(spills.into(), "vector register")
            ),
            against_spills,
        ),
        None => (
            format!("This kernel needs {scratch}, for spilled registers or private arrays"),
            Advice::new(
                "`-Rpass-analysis=kernel-resource-usage` tells which",
                "the kernel uses that memory in its loops",
            ),
        ),
    };
    Some(kernel.flaw(FindingKind::RegisterSpill, launches, &fact, advice))
}
