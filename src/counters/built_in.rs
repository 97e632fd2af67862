//! The counters that hsaprof's own metrics need. These are known without ROCm's definitions.

/// Each counter has its events in this order.
pub const ARCHS: [&str; 4] = ["gfx908", "gfx90a", "gfx942", "gfx950"];
/// The architecture lacks the counter.
const NONE: u32 = u32::MAX;

pub struct BuiltIn {
    /// This starts with the counter's block.
    pub name: &'static str,
    events: [u32; 4],
    /// The set of `--roofline` that has the counter, if any does.
    pub set: Option<usize>,
    pub description: &'static str,
}

const fn counter(
    name: &'static str,
    events: [u32; 4],
    set: usize,
    description: &'static str,
) -> BuiltIn {
    BuiltIn {
        name,
        events,
        set: Some(set),
        description,
    }
}

const fn extra(name: &'static str, events: [u32; 4], description: &'static str) -> BuiltIn {
    BuiltIn {
        name,
        events,
        set: None,
        description,
    }
}

/// A set has room for seven counters of SQ beside `SQ_WAVES`, and for four of TCC.
#[rustfmt::skip]
const COUNTERS: &[BuiltIn] = &[
    extra("SQ_WAVES", [4, 4, 4, 4], "Waves that were started"),
    extra("GRBM_COUNT", [0, 0, 0, 0], "Cycles"),
    extra("GRBM_GUI_ACTIVE", [2, 2, 2, 2], "Cycles in which the GPU was at work"),

    counter("SQ_INSTS_VALU_ADD_F64", [NONE, 35, 35, 35], 0, "FP64 vector additions, for each wave"),
    counter("SQ_INSTS_VALU_MUL_F64", [NONE, 36, 36, 36], 0, "FP64 vector multiplications, for each wave"),
    counter("SQ_INSTS_VALU_FMA_F64", [NONE, 37, 37, 37], 0, "FP64 vector multiply-adds, for each wave"),
    counter("SQ_INSTS_VALU_TRANS_F64", [NONE, 38, 38, 38], 0, "FP64 transcendental instructions, for each wave"),
    counter("SQ_INSTS_VALU_MFMA_MOPS_F64", [NONE, 51, 53, 54], 0, "FP64 matrix operations, in units of 512"),
    counter("SQ_ACTIVE_INST_VALU", [72, 99, 104, 120], 0, "Time spent on vector instructions, in units of four cycles"),
    counter("SQ_THREAD_CYCLES_VALU", [86, 113, 118, 134], 0, "The same time, once for each lane in use"),
    counter("TCC_EA_RDREQ", [38, 38, NONE, NONE], 0, "Reads that leave L2"),
    counter("TCC_EA_RDREQ_32B", [39, 39, NONE, NONE], 0, "Reads of 32 bytes that leave L2"),
    counter("TCC_EA0_RDREQ", [NONE, NONE, 38, 42], 0, "Reads that leave L2"),
    counter("TCC_EA0_RDREQ_32B", [NONE, NONE, 39, 43], 0, "Reads of 32 bytes that leave L2"),
    counter("TCC_BUBBLE", [NONE, NONE, 56, NONE], 0, "Reads of 128 bytes that leave L2"),
    counter("TCC_EA0_RDREQ_128B", [NONE, NONE, NONE, 45], 0, "Reads of 128 bytes that leave L2"),

    counter("SQ_INSTS_VALU_ADD_F32", [NONE, 31, 31, 31], 1, "FP32 vector additions, for each wave"),
    counter("SQ_INSTS_VALU_MUL_F32", [NONE, 32, 32, 32], 1, "FP32 vector multiplications, for each wave"),
    counter("SQ_INSTS_VALU_FMA_F32", [NONE, 33, 33, 33], 1, "FP32 vector multiply-adds, for each wave"),
    counter("SQ_INSTS_VALU_TRANS_F32", [NONE, 34, 34, 34], 1, "FP32 transcendental instructions, for each wave"),
    counter("SQ_INSTS_VALU_MFMA_MOPS_F32", [NONE, 50, 52, 53], 1, "FP32 matrix operations, in units of 512"),
    counter("SQ_LDS_BANK_CONFLICT", [94, 121, 126, 142], 1, "Cycles that LDS lost to bank conflicts"),
    counter("SQ_LDS_IDX_ACTIVE", [99, 126, 131, 147], 1, "Cycles that LDS spent on accesses, with those that it lost"),
    counter("TCC_EA_WRREQ", [26, 26, NONE, NONE], 1, "Writes that leave L2"),
    counter("TCC_EA_WRREQ_64B", [27, 27, NONE, NONE], 1, "Writes of 64 bytes that leave L2"),
    counter("TCC_EA0_WRREQ", [NONE, NONE, 26, 30], 1, "Writes that leave L2"),
    counter("TCC_EA0_WRREQ_64B", [NONE, NONE, 27, 31], 1, "Writes of 64 bytes that leave L2"),
    counter("TCC_HIT", [17, 17, 17, 21], 1, "Hits in L2"),
    counter("TCC_MISS", [19, 19, 19, 23], 1, "Misses in L2"),

    counter("SQ_INSTS_VALU_ADD_F16", [NONE, 27, 27, 27], 2, "FP16 vector additions, for each wave"),
    counter("SQ_INSTS_VALU_MUL_F16", [NONE, 28, 28, 28], 2, "FP16 vector multiplications, for each wave"),
    counter("SQ_INSTS_VALU_FMA_F16", [NONE, 29, 29, 29], 2, "FP16 vector multiply-adds, for each wave"),
    counter("SQ_INSTS_VALU_TRANS_F16", [NONE, 30, 30, 30], 2, "FP16 transcendental instructions, for each wave"),
    counter("SQ_INSTS_VALU_MFMA_MOPS_F16", [NONE, 48, 50, 51], 2, "FP16 matrix operations, in units of 512"),
    counter("SQ_INSTS_VALU_MFMA_MOPS_BF16", [NONE, 49, 51, 52], 2, "BF16 matrix operations, in units of 512"),
    counter("SQ_INSTS_VALU_MFMA_MOPS_F8", [NONE, NONE, 55, 56], 2, "FP8 matrix operations, in units of 512"),
];

impl BuiltIn {
    pub fn block(&self) -> &'static str {
        self.name.split('_').next().unwrap_or_default()
    }
}

/// Each counter that an architecture has, with its event there.
pub fn of_arch(arch: &str) -> impl Iterator<Item = (&'static BuiltIn, u32)> {
    let column = ARCHS.iter().position(|known| *known == arch);
    let events = COUNTERS
        .iter()
        .filter_map(move |counter| Some((counter, counter.events[column?])));
    events.filter(|(_, event)| *event != NONE)
}
