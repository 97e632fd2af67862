//! What is said of each defect of a kernel's machine code.

use super::wording::{Advice, against_spills};
use crate::{
    analysis::finding::FindingKind,
    model::{AtomicRemedy, Defect, Flaw, Kernel},
    symbols::{compiler_strings::is_fortran_file, kernel_name},
    units,
};

/// What the advice on a flaw depends on, beside the flaw.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub kernel: &'a Kernel,
    pub arch: &'a str,
    pub has_thread_limit: bool,
    /// Whether the kernel is known to have run on the host's memory.
    pub shares_memory: bool,
}

pub fn kind_of(defect: &Defect) -> FindingKind {
    match defect {
        Defect::SlowAtomic { .. } => FindingKind::SlowAtomic,
        Defect::SpillInLoop => FindingKind::SpillInLoop,
        Defect::HeapAllocation => FindingKind::DeviceHeap,
        Defect::Globalised => FindingKind::GlobalisedVariable,
        Defect::Call { .. } => FindingKind::UninlinedCall,
        Defect::IndirectCall => FindingKind::IndirectCall,
        Defect::DoublePrecision => FindingKind::DoublePrecision,
        Defect::HostCall => FindingKind::HostCall,
    }
}

fn against_slow_atomic(bits: u32, remedy: AtomicRemedy, setting: Setting) -> Advice {
    let reduction = "Where all iterations add to one variable, a `reduction` needs no atomic";
    // Before gfx942, the instruction does nothing to fine-grained memory.
    let is_unsafe = ["gfx908", "gfx90a"].contains(&setting.arch);
    let own_memory = "the GPU's own coarse-grained memory, as mapped ones are without unified memory, since additions to any other \
        are lost, and that denormal values may become zero";
    let negation = "The instruction only adds, so write `x += -y`";
    let (text, condition) = match remedy {
        _ if is_unsafe && setting.shares_memory => {
            let text = format!("The instruction would lose additions here, since this run's GPU uses the host's memory. {reduction}");
            return Advice::new(text, "no iteration reads the sum");
        }
        AtomicRemedy::None => {
            return Advice::new(format!("No flag makes this compiler use it. {reduction}"), "no iteration reads the sum");
        }
        AtomicRemedy::Flag => (
            "Build this file with `-munsafe-fp-atomics`, and add with `omp atomic` or `atomicAdd`".into(),
            format!("all variables that the file adds to atomically lie in {own_memory}"),
        ),
        AtomicRemedy::Builtin => (
            format!("This clang ignores `-munsafe-fp-atomics` here. Call `__builtin_amdgcn_global_atomic_fadd_f{bits}` under `#ifdef __AMDGPU__`"),
            format!("the variable lies in {own_memory}"),
        ),
        AtomicRemedy::Negation if is_unsafe => (
            format!("{negation}, and build this file with `-munsafe-fp-atomics`"),
            format!("all variables that the file adds to atomically lie in {own_memory}"),
        ),
        AtomicRemedy::Negation => (negation.into(), PLAIN_ATOMIC_CONDITION.into()),
        AtomicRemedy::PlainAtomic => (
            "`omp atomic` with `+=` and `atomicAdd` use it, unless the build allows for fine-grained or remote memory".into(),
            PLAIN_ATOMIC_CONDITION.into(),
        ),
    };
    Advice::new(format!("{text}. {reduction}"), condition)
}

const PLAIN_ATOMIC_CONDITION: &str = "the variable is not in memory that the GPU reaches over PCIe";

/// What was seen, with no final full stop, and what to do.
pub fn describe(flaw: &Flaw, setting: Setting) -> (String, Advice) {
    let is_openmp = kernel_name::region(&setting.kernel.symbol).is_some();
    let is_fortran = flaw
        .at
        .as_ref()
        .and_then(|at| at.file.as_deref())
        .is_some_and(is_fortran_file);
    let subject = if flaw.at.is_some() {
        "This line"
    } else {
        "This kernel"
    };
    let compiled = setting.kernel.compiled.unwrap_or_default();
    match &flaw.defect {
        &Defect::SlowAtomic { bits, remedy } => (
            format!(
                "{subject} adds FP{bits} atomically by a compare-and-swap loop, which threads repeat whenever they collide, though {} has an instruction for it",
                setting.arch
            ),
            against_slow_atomic(bits, remedy, setting),
        ),
        Defect::SpillInLoop => (
            format!(
                "This kernel spills {}, and has {} at fixed places in its loops{}",
                units::counted(compiled.vgpr_spills.into(), "vector register"),
                units::counted(flaw.instructions, "scratch instruction"),
                if flaw.at.is_some() {
                    ", as for this line"
                } else {
                    ""
                }
            ),
            against_spills(compiled.workgroup, is_openmp, setting.has_thread_limit),
        ),
        Defect::HeapAllocation => (
            format!("{subject} allocates from the GPU's heap, which all threads contend for"),
            Advice::new(
                if is_fortran {
                    "Use an array of constant size, and write an array expression that needs a temporary as a loop"
                } else {
                    "Use an array of constant size, or allocate a slice for each thread before the kernel"
                },
                if is_fortran {
                    "a bound on the size is known, and that such a loop reads no element that it has written"
                } else {
                    "a bound on the size is known before the kernel"
                },
            ),
        ),
        Defect::Globalised => (
            format!(
                "{subject} has a variable that other threads may use, so the runtime allocates it, and from the GPU's heap once its small shared stack is full"
            ),
            Advice::new(
                "Give it a constant size, and let its address reach no function that is not inlined. `-Rpass-missed=openmp-opt` names such variables",
                "a bound on its size is known, and fits in LDS",
            ),
        ),
        Defect::Call { callee } => (
            format!(
                "{subject} calls {} that was not inlined, so no value is optimized across the call",
                callee
                    .as_ref()
                    .map_or("a function".into(), |name| format!("a function, `{name}`,"))
            ),
            Advice::new(
                if is_fortran {
                    "Build with `-O2`, and give its local arrays constant sizes"
                } else {
                    "Build with `-O2`, take away any `noinline`, and else mark it `__attribute__((always_inline))`"
                },
                "the call is made often, and that the kernel has registers to spare",
            ),
        ),
        Defect::IndirectCall => (
            format!(
                "{subject} calls through a pointer or a virtual function, so the kernel reserves registers and a stack for any callee"
            ),
            Advice::new(
                "Call the function by its name, with a branch or a template to choose it",
                "the possible callees are known when the program is built",
            ),
        ),
        Defect::DoublePrecision => (
            format!(
                "{subject} widens single-precision values, works in double precision, and narrows the result again"
            ),
            Advice::new(
                if is_fortran {
                    "Give its constants and variables one kind, as in `0.1` for `0.1d0`"
                } else {
                    "Write its constants as in `0.1f`, and use `float` variables and functions such as `sqrtf`"
                },
                "single precision is accurate enough there, since the results change",
            ),
        ),
        Defect::HostCall => (
            format!(
                "{subject} prints, asserts or otherwise calls the host, which costs registers even when it is not reached"
            ),
            Advice::new(
                "Store the value, and print it after the kernel. `-DNDEBUG` takes an `assert` away",
                "the output is not needed while the kernel runs",
            ),
        ),
    }
}
