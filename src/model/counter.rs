//! Hardware counters: what they said of a launch, and the rates that a GPU can reach.

use super::{
    ids::CounterId,
    named::{Named, named_enum},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counter {
    pub name: String,
    pub description: Option<String>,
    /// A hardware counter has a block, and a derived one an expression. A file may tell neither.
    pub block: Option<String>,
    pub expression: Option<String>,
}

/// What is known of a launch that was counted. It ran alone on its GPU, so its times are not those of an ordinary run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counted {
    /// Each is over all the GPU's units. The list is empty if the values were discarded.
    pub values: Vec<(CounterId, f64)>,
    /// The waves that the GPU started meanwhile, if hsaprof counted those as a check.
    pub waves: Option<u64>,
    /// The size of the arrays that the launch's construct names.
    pub array_bytes: Option<u64>,
}

named_enum! {
    /// A part of a GPU that has a greatest rate: its memory, or one kind of arithmetic.
    Roof {
        Memory = "hbm",
        VectorFp64 = "vector_fp64",
        VectorFp32 = "vector_fp32",
        VectorFp16 = "vector_fp16",
        MatrixFp64 = "matrix_fp64",
        MatrixFp32 = "matrix_fp32",
        MatrixFp16 = "matrix_fp16",
        MatrixBf16 = "matrix_bf16",
        MatrixFp8 = "matrix_fp8",
    }
}

impl Roof {
    /// The property of an agent that has this roof as it was measured, in bytes or operations a second.
    pub fn measured_property(self) -> String {
        format!("measured_{}_per_second", self.name())
    }
}
