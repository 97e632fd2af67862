//! The registers that a kernel is given, from its 64-byte descriptor. LLVM's AMDGPUUsage documents the fields.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Registers {
    pub vgpr: u32,
    pub accum_vgpr: u32,
    pub sgpr: u32,
}

/// Whether an architecture keeps vector registers and accumulators in one register file.
pub fn has_one_register_file(arch: &str) -> bool {
    arch == "gfx90a" || arch.starts_with("gfx94") || arch.starts_with("gfx95")
}

pub fn registers(descriptor: &[u32; 16], arch: &str) -> Registers {
    let resources_3 = descriptor[11];
    let resources_1 = descriptor[12];
    let properties = descriptor[14];
    let vgpr_blocks = (resources_1 & 0x3f) + 1;
    let sgpr_blocks = resources_1 >> 6 & 0xf;
    let gfx9_sgpr = (sgpr_blocks / 2 + 1) * 16;
    if has_one_register_file(arch) {
        // The accumulators start at an offset in the file.
        let vgpr = ((resources_3 & 0x3f) + 1) * 4;
        Registers {
            vgpr,
            accum_vgpr: (vgpr_blocks * 8).saturating_sub(vgpr),
            sgpr: gfx9_sgpr,
        }
    } else if arch.starts_with("gfx1") {
        let is_wave32 = properties & 1 << 10 != 0;
        Registers {
            vgpr: vgpr_blocks * if is_wave32 { 8 } else { 4 },
            accum_vgpr: 0,
            sgpr: 128,
        }
    } else {
        let vgpr = vgpr_blocks * 4;
        Registers {
            vgpr,
            accum_vgpr: if arch == "gfx908" { vgpr } else { 0 },
            sgpr: gfx9_sgpr,
        }
    }
}
