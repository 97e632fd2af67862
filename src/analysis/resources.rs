//! What a launch asks of a GPU, and how many of its waves a SIMD can hold.

use crate::{
    model::{BuiltKernel, Catalogue, Kernel, Launch, Metric, MetricValue, Named, named_enum},
    symbols::{
        descriptor::{Registers, has_one_register_file},
        device_code::{Compiled, Mode},
    },
};
use serde::{Deserialize, Serialize};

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

/// How many waves of a launch a SIMD can hold.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Occupancy {
    pub waves: u32,
    pub most: u32,
    pub limit: Limit,
    /// The vector registers and the LDS that would allow one more wave.
    pub registers_for_more: u32,
    pub lds_for_more: u32,
    /// The vector registers in use. Zero in a summary that is older than this field.
    #[serde(default)]
    pub vgprs: u32,
    /// How many vector registers fewer would allow one more wave. `None` if something else limits the kernel too.
    #[serde(default)]
    pub excess_vgprs: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    /// The grid and the workgroup are in work-items.
    pub grid: u64,
    pub workgroup: u32,
    pub lds_bytes: u32,
    /// The scratch of each work-item, without what the runtime adds for a stack of unknown depth.
    pub scratch_bytes: u32,
    pub registers: Option<Registers>,
    pub compiled: Option<Compiled>,
    pub occupancy: Option<Occupancy>,
}

pub const WAVE: u32 = 64;
pub const LARGEST_WORKGROUP: u32 = 1024;
/// The size of a team, unless a clause sets it.
pub const USUAL_WORKGROUP: u32 = 256;
pub const SIMDS: u32 = 4;
/// A compute unit's barriers. Each workgroup of several waves takes one.
const BARRIERS: u32 = 16;
/// A SIMD's scalar registers. Each wave gets whole granules of them, and some more for its trap handler.
const SGPRS: u32 = 800;
const SGPR_GRANULE: u32 = 16;
const TRAP_HANDLER_SGPRS: u32 = 16;

/// What a compute unit has to give. Registers and LDS are given out in whole granules.
struct Architecture {
    /// The waves and the vector registers are those of one SIMD.
    most_waves: u32,
    register_file: u32,
    register_granule: u32,
    lds_bytes: u32,
    lds_granule: u32,
}

impl Architecture {
    const GFX908: Self = Self {
        most_waves: 10,
        register_file: 256,
        register_granule: 4,
        lds_bytes: 64 << 10,
        lds_granule: 512,
    };
    const GFX90A: Self = Self {
        most_waves: 8,
        register_file: 512,
        register_granule: 8,
        ..Self::GFX908
    };
    const GFX950: Self = Self {
        lds_bytes: 160 << 10,
        lds_granule: 1280,
        ..Self::GFX90A
    };

    fn named(arch: &str) -> Self {
        if arch.starts_with("gfx95") {
            Self::GFX950
        } else if has_one_register_file(arch) {
            Self::GFX90A
        } else {
            Self::GFX908
        }
    }
}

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

    /// What a kernel would ask of a GPU. Its workgroups have `workgroup` threads if that is given and within the kernel's
    /// bound. Otherwise they have a bound that the program has set, or else the usual size.
    pub fn of_built(built: &BuiltKernel, workgroup: Option<u32>) -> Self {
        let kernel = &built.kernel;
        let bound = kernel
            .compiled
            .map(|compiled| compiled.workgroup)
            .filter(|bound| *bound > 0);
        let usual = bound
            .filter(|bound| *bound < LARGEST_WORKGROUP)
            .unwrap_or(USUAL_WORKGROUP);
        let resources = Self {
            grid: 0,
            workgroup: workgroup
                .unwrap_or(usual)
                .min(bound.unwrap_or(LARGEST_WORKGROUP)),
            lds_bytes: kernel.lds_bytes,
            scratch_bytes: kernel.scratch_bytes,
            registers: kernel.registers,
            compiled: kernel.compiled,
            occupancy: None,
        };
        Self {
            occupancy: resources.occupancy(built.arch()),
            ..resources
        }
    }

    /// The vector registers that the code uses, or else those that it is given.
    pub fn vgprs_in_use(&self) -> Option<u32> {
        let counts = [
            self.compiled.map(|compiled| compiled.vgprs),
            self.occupancy.map(|occupancy| occupancy.vgprs),
            self.registers.map(|registers| registers.vgpr),
        ];
        counts.into_iter().flatten().find(|count| *count > 0)
    }

    /// The dispatch's values, under the names that the JSON report has for them.
    pub fn metrics(&self) -> [Metric; 12] {
        let count = |name, count: Option<u32>| Metric {
            name,
            value: count.map(|count| MetricValue::Count(count.into())),
        };
        let word = |name, word: Option<&'static str>| Metric {
            name,
            value: word.map(MetricValue::Word),
        };
        let Self {
            registers,
            compiled,
            occupancy,
            ..
        } = *self;
        [
            Metric {
                name: "grid",
                value: Some(MetricValue::Count(self.grid)),
            },
            count("workgroup", Some(self.workgroup)),
            count("vgprs", registers.map(|registers| registers.vgpr)),
            count(
                "accum_vgprs",
                registers.map(|registers| registers.accum_vgpr),
            ),
            count("sgprs", registers.map(|registers| registers.sgpr)),
            count("vgpr_spills", compiled.map(|compiled| compiled.vgpr_spills)),
            count("sgpr_spills", compiled.map(|compiled| compiled.sgpr_spills)),
            count("lds_bytes", Some(self.lds_bytes)),
            count("scratch_bytes", Some(self.scratch_bytes)),
            word(
                "mode",
                compiled.and_then(|compiled| compiled.mode).map(Mode::name),
            ),
            count("occupancy", occupancy.map(|occupancy| occupancy.waves)),
            word(
                "occupancy_limit",
                occupancy.map(|occupancy| occupancy.limit.name()),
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

    /// The occupancy on an Instinct architecture, by LLVM's rules. `None` on any other.
    fn occupancy(&self, arch: &str) -> Option<Occupancy> {
        let Architecture {
            most_waves: most,
            register_file: file,
            register_granule: granule,
            lds_bytes: lds,
            lds_granule,
        } = Architecture::named(arch);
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
        let vgprs = in_use.unwrap_or(registers);
        let has_only_this_limit = limits
            .iter()
            .all(|&(allowed, limit)| allowed > waves || limit == Limit::VectorRegisters);
        Some(Occupancy {
            vgprs,
            excess_vgprs: Some(vgprs.saturating_sub(registers_for_more))
                .filter(|excess| has_only_this_limit && *excess > 0),
            waves,
            most,
            limit,
            registers_for_more,
            lds_for_more,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Compiled, Registers, Resources};

    #[test]
    fn just_the_excess_of_registers_adds_a_wave() {
        for (arch, lds_bytes) in [("gfx908", 0), ("gfx942", 0), ("gfx90a", 16 << 10)] {
            let occupancy = |vgprs: u32| {
                let resources = Resources {
                    grid: 0,
                    workgroup: 256,
                    lds_bytes,
                    scratch_bytes: 0,
                    registers: Some(Registers {
                        vgpr: vgprs.next_multiple_of(4),
                        accum_vgpr: 0,
                        sgpr: 16,
                    }),
                    compiled: Some(Compiled {
                        vgprs,
                        ..Compiled::default()
                    }),
                    occupancy: None,
                };
                resources.occupancy(arch).unwrap()
            };
            for vgprs in 1..=256 {
                let adds_a_wave =
                    |fewer: &u32| occupancy(vgprs - fewer).waves > occupancy(vgprs).waves;
                assert_eq!(
                    occupancy(vgprs).excess_vgprs,
                    (1..vgprs).find(adds_a_wave),
                    "{vgprs} on {arch}"
                );
            }
        }
    }
}
