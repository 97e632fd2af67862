//! What machine code tells of a line of source: the flaws of a kernel, and the arithmetic of a loop on the host.

use super::Frame;
use serde::{Deserialize, Serialize};

/// What makes a compiler use the GPU's own atomic addition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AtomicRemedy {
    /// `-munsafe-fp-atomics`.
    Flag,
    /// The compiler takes the instruction only by its builtin.
    Builtin,
    /// The line subtracts, and the GPU can only add.
    Negation,
    /// The compiler takes the instruction by itself, unless the loop is written by hand or a flag forbids it.
    PlainAtomic,
    /// Nothing does.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Defect {
    /// A compare-and-swap loop adds floating-point numbers of this width, for which the GPU has an instruction.
    SlowAtomic {
        bits: u32,
        remedy: AtomicRemedy,
    },
    SpillInLoop,
    HeapAllocation,
    /// A local variable lives in the runtime's shared stack, or on the heap once that is full.
    Globalised,
    Call {
        /// `None` for a function whose name the code object lacks.
        callee: Option<String>,
    },
    IndirectCall,
    /// Single-precision values are widened, and the result is narrowed again.
    DoublePrecision,
    HostCall,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Flaw {
    pub defect: Defect,
    /// The innermost line that is the program's own. `None` without line tables.
    pub at: Option<Frame>,
    /// How many instructions show the defect.
    pub instructions: u64,
}

/// The widths in which [`HostLoop::arithmetic`] counts.
pub const VECTOR_WIDTHS: [&str; 4] = ["scalar", "128", "256", "512"];

/// The innermost loop around a sample.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct HostLoop {
    /// The line of the branch that closes the loop.
    pub head: Frame,
    /// The loop's floating-point and packed integer instructions, by width. Scalar integer ones mostly work out addresses.
    pub arithmetic: [u32; VECTOR_WIDTHS.len()],
    /// For a scalar loop: why clang did not vectorize it, by its optimisation records.
    pub reason: Option<String>,
}

impl HostLoop {
    pub fn is_scalar(&self) -> bool {
        matches!(self.arithmetic, [(1..), 0, 0, 0])
    }
}
