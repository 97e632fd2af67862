//! Kernels of which a SIMD holds too few waves to hide the latency of memory.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::{evidence::Launched, wording::Advice},
        resources::Limit,
    },
    units,
};

const FEW_WAVES: u32 = 3;

pub fn find(kernel: &Launched) -> Option<Finding> {
    let launches = kernel.account.held_back;
    let shape = launches.longest?;
    let resources = shape.resources;
    let occupancy = resources
        .occupancy
        .filter(|occupancy| occupancy.waves <= FEW_WAVES)?;
    let (limit, advice) = match occupancy.limit {
        Limit::VectorRegisters => (
            format!(
                "its {} vector registers (VGPRs)",
                resources.vector_registers(&kernel.catalogue[shape.agent].name)?
            ),
            format!(
                "With {} or fewer, another wave fits: split the kernel, or keep fewer values alive",
                occupancy.registers_for_more
            ),
        ),
        Limit::Lds => (
            format!(
                "its {} of LDS for {} threads",
                units::bytes(resources.lds_bytes.into()),
                resources.workgroup
            ),
            format!(
                "With {} or less, another {} fits: keep less in shared memory, or share it among more threads",
                units::bytes(occupancy.lds_for_more.into()),
                if kernel.is_openmp() {
                    "team"
                } else {
                    "workgroup"
                }
            ),
        ),
        Limit::None | Limit::ScalarRegisters | Limit::Workgroup => return None,
    };
    let fact = format!(
        "A SIMD holds {} of this kernel, of a possible {}. The limit is {limit}",
        units::counted(occupancy.waves.into(), "wave"),
        occupancy.most
    );
    let advice = Advice::new(
        advice,
        "the kernel waits for memory, which more waves would hide",
    );
    Some(kernel.flaw(FindingKind::LowOccupancy, launches, &fact, advice))
}
