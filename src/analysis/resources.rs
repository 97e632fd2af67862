//! What a launch asks of a GPU, and how many of its waves a SIMD can hold.

use crate::{
    symbols::{
        descriptor::{Registers, has_one_register_file},
        device_code::Compiled,
    },
    trace::*,
};
use serde::{Deserialize, Serialize};

use serde_json::{Value, json};

named_enum! {
    /// What keeps further waves off a SIMD.
    Limit {
        /// Nothing that the kernel uses.
        None = "none",
        VectorRegisters = "vgpr",
        ScalarRegisters = "sgpr",
        Lds = "lds",
        Workgroup = "workgroup",
    }
}

/// In waves for each SIMD.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Occupancy {
    pub waves: u32,
    pub most: u32,
    pub limit: Limit,
    /// The vector registers and the LDS that would allow one more.
    pub registers_for_more: u32,
    pub lds_for_more: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    /// In work-items.
    pub grid: u64,
    pub workgroup: u32,
    pub lds_bytes: u32,
    /// For each work-item, without what the runtime adds for a stack of unknown depth.
    pub scratch_bytes: u32,
    pub registers: Option<Registers>,
    pub compiled: Option<Compiled>,
    pub occupancy: Option<Occupancy>,
}

pub const WAVE: u32 = 64;
pub const SIMDS: u32 = 4;
/// A compute unit has one for each workgroup of several waves.
const BARRIERS: u32 = 16;
/// A SIMD's scalar registers. Each wave gets whole granules of them, and some more for its trap handler.
const SGPRS: u32 = 800;
const SGPR_GRANULE: u32 = 16;
const TRAP_HANDLER_SGPRS: u32 = 16;

fn product(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().fold(1, |product: u64, size| {
        product.saturating_mul(size.max(1).into())
    })
}

impl Resources {
    pub fn of(catalogue: &Catalogue, launch: &Launch) -> Self {
        let Kernel {
            registers,
            compiled,
            scratch_bytes,
            lds_bytes,
            ..
        } = catalogue[launch.kernel];
        let resources = Self {
            grid: product(launch.grid),
            workgroup: product(launch.workgroup).try_into().unwrap_or(u32::MAX),
            lds_bytes: launch.lds_bytes.max(lds_bytes),
            scratch_bytes: if compiled.is_some() {
                scratch_bytes
            } else {
                launch.scratch_bytes.max(scratch_bytes)
            },
            registers,
            compiled,
            occupancy: None,
        };
        Self {
            occupancy: resources.occupancy(&catalogue[launch.agent].name),
            ..resources
        }
    }

    /// Under the names of the JSON report.
    pub fn described(&self) -> [(&'static str, Value); 12] {
        let Self {
            grid,
            workgroup,
            lds_bytes,
            scratch_bytes,
            registers,
            compiled,
            occupancy,
        } = self;
        [
            ("grid", json!(grid)),
            ("workgroup", json!(workgroup)),
            ("vgprs", json!(registers.map(|registers| registers.vgpr))),
            (
                "accum_vgprs",
                json!(registers.map(|registers| registers.accum_vgpr)),
            ),
            ("sgprs", json!(registers.map(|registers| registers.sgpr))),
            (
                "vgpr_spills",
                json!(compiled.map(|compiled| compiled.vgpr_spills)),
            ),
            (
                "sgpr_spills",
                json!(compiled.map(|compiled| compiled.sgpr_spills)),
            ),
            ("lds_bytes", json!(lds_bytes)),
            ("scratch_bytes", json!(scratch_bytes)),
            ("mode", json!(compiled.and_then(|compiled| compiled.mode))),
            (
                "occupancy",
                json!(occupancy.map(|occupancy| occupancy.waves)),
            ),
            (
                "occupancy_limit",
                json!(occupancy.map(|occupancy| occupancy.limit.name())),
            ),
        ]
    }

    pub fn teams(&self) -> u64 {
        self.grid.div_ceil(self.workgroup.into())
    }

    /// On gfx90a and later, one file holds the accumulators too.
    pub fn vector_registers(&self, arch: &str) -> Option<u32> {
        let Registers {
            vgpr, accum_vgpr, ..
        } = self.registers?;
        Some(if has_one_register_file(arch) {
            vgpr.saturating_add(accum_vgpr)
        } else {
            vgpr.max(accum_vgpr)
        })
    }

    /// For the Instinct architectures, by the rules that LLVM has for them.
    fn occupancy(&self, arch: &str) -> Option<Occupancy> {
        let (most, file, granule) = if has_one_register_file(arch) {
            (8, 512, 8)
        } else {
            (10, 256, 4)
        };
        let (lds, lds_granule) = if arch.starts_with("gfx95") {
            (160 << 10, 1280)
        } else {
            (64 << 10, 512)
        };
        let registers = self
            .vector_registers(arch)
            .filter(|count| (1..=file).contains(count) && arch.starts_with("gfx9"))?;
        let group_waves = self.workgroup.div_ceil(WAVE).min(most * SIMDS);
        let groups =
            (most * SIMDS / group_waves).min(if group_waves > 1 { BARRIERS } else { u32::MAX });
        let waves_of = |groups: u32| (groups * group_waves).div_ceil(SIMDS).max(1);
        let sgprs = self
            .compiled
            .map_or(0, |compiled| compiled.sgprs.min(SGPRS / 2));
        let by_sgprs = SGPRS / (sgprs.next_multiple_of(SGPR_GRANULE) + TRAP_HANDLER_SGPRS);
        // LLVM 23 gives a kernel as many vector registers as its other limits allow, whether it uses them or not.
        let in_use = self
            .compiled
            .map(|compiled| compiled.vgprs)
            .filter(|count| (1..registers).contains(count));
        let limits = [
            (most, Limit::None),
            (waves_of(groups), Limit::Workgroup),
            (
                file / in_use.unwrap_or(registers).next_multiple_of(granule),
                Limit::VectorRegisters,
            ),
            (
                waves_of(
                    groups.min(lds / self.lds_bytes.clamp(1, lds).next_multiple_of(lds_granule)),
                ),
                Limit::Lds,
            ),
            (by_sgprs, Limit::ScalarRegisters),
            (
                file / registers.next_multiple_of(granule),
                Limit::VectorRegisters,
            ),
        ];
        let (waves, limit) = limits.into_iter().min_by_key(|(waves, _)| *waves)?;
        let registers_for_more = file / (waves + 1) / granule * granule;
        let lds_for_more = lds / (waves * SIMDS / group_waves + 1) / lds_granule * lds_granule;
        Some(Occupancy {
            waves,
            most,
            limit,
            registers_for_more,
            lds_for_more,
        })
    }
}
