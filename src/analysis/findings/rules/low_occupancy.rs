//! Kernels of which a SIMD holds too few waves to hide the latency of memory.

use crate::{
    analysis::{
        finding::{Finding, FindingKind},
        findings::evidence::Launched,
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
    let limit = match occupancy.limit {
        Limit::VectorRegisters => format!(
            "its {} vector registers (VGPRs). With {} or fewer, another wave fits: split the kernel, or keep fewer values alive",
            resources.vector_registers(&kernel.catalogue[shape.agent].name)?,
            occupancy.registers_for_more
        ),
        Limit::Lds => format!(
            "its {} of LDS for {} threads. With {} or less, another {} fits: keep less in shared memory, or share it among more threads",
            units::bytes(resources.lds_bytes.into()),
            resources.workgroup,
            units::bytes(occupancy.lds_for_more.into()),
            if kernel.is_openmp() {
                "team"
            } else {
                "workgroup"
            }
        ),
        Limit::None | Limit::ScalarRegisters | Limit::Workgroup => return None,
    };
    let message = format!(
        "A SIMD holds {} of this kernel, of a possible {}. The limit is {limit}.",
        units::counted(occupancy.waves.into(), "wave"),
        occupancy.most
    );
    Some(kernel.flaw(FindingKind::LowOccupancy, launches, message))
}
