//! The GPUs that host code might be offloaded to.

use crate::model::named_enum;

named_enum! {
    /// A GPU whose published link stands in for one that the run did not measure.
    TargetGpu {
        Mi210 = "MI210",
        Mi250x = "MI250X",
        Mi300a = "MI300A",
        Mi300x = "MI300X",
        Mi355x = "MI355X",
    }
}

impl TargetGpu {
    /// The bytes a second in one direction: of 16 lanes of PCIe 4 or 5, or of one die's Infinity Fabric. `None` where
    /// the CPU and the GPU share their memory.
    pub fn link(self) -> Option<f64> {
        match self {
            Self::Mi210 => Some(32e9),
            Self::Mi250x => Some(36e9),
            Self::Mi300a => None,
            Self::Mi300x | Self::Mi355x => Some(64e9),
        }
    }
}
