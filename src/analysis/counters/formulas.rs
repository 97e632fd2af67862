//! What counters say of a launch. docs/counters.md has the formulas.

use crate::model::{Named, Roof};

const WAVE_LANES: f64 = 64.0;
/// The operations that one count of a matrix counter stands for.
const MATRIX_OPERATIONS: f64 = 512.0;

/// A share, as the two counts that it is of.
#[derive(Clone, Copy)]
pub struct Ratio {
    pub part: f64,
    pub whole: f64,
}

/// The values of one launch, or the means of several.
pub struct Values<'a> {
    /// This is empty where a file does not tell.
    pub arch: &'a str,
    pub by_name: &'a dyn Fn(&str) -> Option<f64>,
}

impl Values<'_> {
    /// A hardware counter's total, which may also be a derived counter of its own.
    pub fn total(&self, name: &str) -> Option<f64> {
        (self.by_name)(&format!("{name}_sum")).or_else(|| (self.by_name)(name))
    }

    /// A count of the requests that leave L2. The name of its interface has a number from gfx942 on.
    fn requests(&self, kind: &str) -> Option<f64> {
        // gfx906 has a second interface.
        let only_interface = || {
            self.total(&format!("TCC_EA_{kind}"))
                .filter(|_| self.arch != "gfx906")
        };
        self.total(&format!("TCC_EA0_{kind}"))
            .or_else(only_interface)
    }

    fn reads_of_128_bytes(&self) -> Option<f64> {
        if self.total("TCC_EA0_RDREQ").is_none() {
            return Some(0.0);
        }
        // gfx950 has this counter too, and it is always zero there.
        let of_gfx942 = self
            .total("TCC_BUBBLE")
            .filter(|count| *count > 0.0 || self.arch.starts_with("gfx94"));
        self.total("TCC_EA0_RDREQ_128B").or(of_gfx942)
    }

    fn kibibytes(&self, names: [&str; 2]) -> Option<f64> {
        names
            .into_iter()
            .find_map(self.by_name)
            .map(|kibibytes| kibibytes * 1024.0)
    }

    fn read_by_requests(&self) -> Option<f64> {
        Some(
            64.0 * (self.requests("RDREQ")? + self.reads_of_128_bytes()?)
                - 32.0 * self.requests("RDREQ_32B")?,
        )
    }

    pub fn read_bytes(&self) -> Option<f64> {
        // Some versions of ROCm define FETCH_SIZE so that it is half of what gfx950 reads.
        let fetch_size = || {
            self.kibibytes(["FETCH_SIZE", "FetchSize"])
                .filter(|_| self.arch != "gfx950")
        };
        self.read_by_requests().or_else(fetch_size)
    }

    /// Whether the bytes that were read would be wrong, should the GPU be a gfx950.
    pub fn may_halve_reads(&self) -> bool {
        self.arch.is_empty() && self.read_by_requests().is_none() && self.read_bytes().is_some()
    }

    /// Whether reads were counted, and their bytes are not known for want of the wide ones.
    pub fn lacks_wide_reads(&self) -> bool {
        self.reads_of_128_bytes().is_none() && self.read_bytes().is_none()
    }

    pub fn written_bytes(&self) -> Option<f64> {
        let by_requests = || Some(32.0 * (self.requests("WRREQ")? + self.requests("WRREQ_64B")?));
        by_requests().or_else(|| self.kibibytes(["WRITE_SIZE", "WriteSize"]))
    }

    /// The bytes or the operations that a roof bounds. Vector operations include those of idle lanes.
    pub fn load_of(&self, roof: Roof) -> Option<f64> {
        let vector = |width: &str| {
            let instructions = |kind: &str| self.total(&format!("SQ_INSTS_VALU_{kind}_{width}"));
            let for_each_lane = instructions("ADD")?
                + instructions("MUL")?
                + instructions("TRANS")?
                + 2.0 * instructions("FMA")?;
            Some(WAVE_LANES * for_each_lane)
        };
        let matrix = |width: &str| {
            Some(MATRIX_OPERATIONS * self.total(&format!("SQ_INSTS_VALU_MFMA_MOPS_{width}"))?)
        };
        match roof {
            Roof::Memory => Some(self.read_bytes()? + self.written_bytes()?),
            Roof::VectorFp64 => vector("F64"),
            Roof::VectorFp32 => vector("F32"),
            Roof::VectorFp16 => vector("F16"),
            Roof::MatrixFp64 => matrix("F64"),
            Roof::MatrixFp32 => matrix("F32"),
            Roof::MatrixFp16 => matrix("F16"),
            Roof::MatrixBf16 => matrix("BF16"),
            Roof::MatrixFp8 => matrix("F8"),
        }
    }

    /// `None` unless all of these are known.
    pub fn sum_of(&self, roofs: &[Roof]) -> Option<f64> {
        roofs.iter().map(|roof| self.load_of(*roof)).sum()
    }

    /// The roofs of arithmetic, from 16 bits up.
    pub fn wide_arithmetic() -> Vec<Roof> {
        let roofs = Roof::ALL.iter().copied();
        roofs
            .filter(|roof| ![Roof::Memory, Roof::MatrixFp8].contains(roof))
            .collect()
    }

    fn percent(&self, name: &str) -> Option<Ratio> {
        Some(Ratio {
            part: (self.by_name)(name)?,
            whole: 100.0,
        })
    }

    pub fn l2_hits(&self) -> Option<Ratio> {
        let counted = || {
            let hits = self.total("TCC_HIT")?;
            Some(Ratio {
                part: hits,
                whole: hits + self.total("TCC_MISS")?,
            })
        };
        counted().or_else(|| self.percent("L2CacheHit"))
    }

    pub fn lanes_in_use(&self) -> Option<Ratio> {
        let counted = || {
            Some(Ratio {
                part: self.total("SQ_THREAD_CYCLES_VALU")?,
                whole: WAVE_LANES * self.total("SQ_ACTIVE_INST_VALU")?,
            })
        };
        counted().or_else(|| self.percent("VALUUtilization"))
    }

    /// The cycles that LDS lost to conflicts, for each that it needed.
    pub fn lds_conflicts(&self) -> Option<Ratio> {
        let lost = self.total("SQ_LDS_BANK_CONFLICT")?;
        Some(Ratio {
            part: lost,
            whole: self.total("SQ_LDS_IDX_ACTIVE")? - lost,
        })
    }
}

/// The waves of a launch. Workgroups at the far edges of the grid may be smaller than the others.
pub fn waves_of(grid: [u32; 3], workgroup: [u32; 3], wave_size: u64) -> Option<u64> {
    // For each axis: how many groups are whole and their size, and the same for the one that is left over.
    let mut axes = [[(0u64, 0u64); 2]; 3];
    for (axis, (items, size)) in axes.iter_mut().zip(grid.into_iter().zip(workgroup)) {
        let rest = items.checked_rem(size).filter(|_| items > 0)?;
        *axis = [
            ((items / size).into(), size.into()),
            ((rest > 0).into(), rest.into()),
        ];
    }
    let waves_at_corner = |corner: usize| {
        let parts = [0, 1, 2].map(|axis| axes[axis][corner >> axis & 1]);
        let groups = parts
            .iter()
            .map(|(count, _)| *count)
            .fold(1, u64::saturating_mul);
        let items = parts
            .iter()
            .map(|(_, size)| *size)
            .fold(1, u64::saturating_mul);
        groups.saturating_mul(items.div_ceil(wave_size))
    };
    Some((0..8).map(waves_at_corner).fold(0, u64::saturating_add))
}

#[cfg(test)]
mod tests {
    use super::{Values, waves_of};

    fn read_bytes(arch: &str, counters: &[(&str, f64)]) -> Option<f64> {
        let by_name = |name: &str| {
            counters
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, value)| *value)
        };
        Values {
            arch,
            by_name: &by_name,
        }
        .read_bytes()
    }

    #[test]
    fn each_architecture_tells_its_wide_reads_in_its_own_way() {
        let of_mi200 = [
            ("TCC_EA_RDREQ_sum", 10.0),
            ("TCC_EA_RDREQ_32B_sum", 2.0),
            ("TCC_BUBBLE_sum", 5.0),
        ];
        assert_eq!(
            ["gfx908", "gfx90a", "gfx906"].map(|arch| read_bytes(arch, &of_mi200)),
            [Some(576.0), Some(576.0), None]
        );
        let later =
            |wide: (&'static str, f64)| [("TCC_EA0_RDREQ", 10.0), ("TCC_EA0_RDREQ_32B", 2.0), wide];
        assert_eq!(
            read_bytes("gfx942", &later(("TCC_BUBBLE", 0.0))),
            Some(576.0)
        );
        assert_eq!(read_bytes("", &later(("TCC_BUBBLE", 8.0))), Some(1088.0));
        assert_eq!(
            read_bytes("gfx950", &later(("TCC_EA0_RDREQ_128B", 8.0))),
            Some(1088.0)
        );
        for arch in ["gfx950", ""] {
            assert_eq!(read_bytes(arch, &later(("TCC_BUBBLE", 0.0))), None);
        }
        assert_eq!(
            ["gfx942", "gfx950"].map(|arch| read_bytes(arch, &[("FETCH_SIZE", 1.5)])),
            [Some(1536.0), None]
        );
    }

    #[test]
    fn groups_at_the_edges_have_fewer_waves() {
        assert_eq!(waves_of([1 << 20, 1, 1], [256, 1, 1], 64), Some(16_384));
        assert_eq!(waves_of([257 * 3, 1, 1], [257, 1, 1], 64), Some(15));
        assert_eq!(waves_of([300, 1, 1], [256, 1, 1], 64), Some(5));
        assert_eq!(waves_of([20, 20, 1], [16, 16, 1], 64), Some(7));
        assert_eq!(waves_of([0, 1, 1], [0, 1, 1], 64), None);
    }
}
