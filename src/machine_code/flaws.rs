//! Finds the flaws in a kernel's instructions. docs/kernels.md says what each rests on.

use super::{
    code_object::CodeObject,
    instruction::{Callee, Instruction},
    lines::{Authorship, Lines, is_outlined},
    walk::{Part, function_symbol, is_librarys},
};
use crate::{
    model::{AtomicRemedy, Defect, Flaw, Frame},
    symbols::{demangle, descriptor::has_one_register_file},
};
use regex::Regex;
use std::{collections::BTreeMap, rc::Rc, sync::LazyLock};

/// The longest loop that is taken for one atomic update.
const ATOMIC_LOOP_INSTRUCTIONS: usize = 32;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The allocators, and the variables that show one where it has been inlined.
static HEAP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(malloc|calloc|realloc|omp_alloc|_Zn[wa]m|__ockl_dm_alloc|__kmpc_alloc|_FortranA(Allocatable|Pointer)Allocate|_ZN4ompx9allocator5alloc.*|__omp_rtl_device_memory_pool|BumpAllocator)(\..*)?$",
    )
});
static HOST_SERVICE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(puts|_*(llvm_omp_|rpc_)?v?f?printf.*|__ockl_(f?printf|hostcall|call_host).*|__llvm_(libc_)?rpc_client|hostexec.*|hostrpc.*|_*emissary_exec.*|_FortranAio.*)(\..*)?$",
    )
});
static FLOATING_POINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^v_(?<operation>[a-z0-9_]+?)_f(?<bits>32|64)(_e32|_e64|_dpp|_sdwa)?$")
});
/// What shows that a line's author asked for double precision.
static WIDENING: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(double|dble)\b|\breal\s*\(.*,"));

/// What the remedies depend on.
pub struct Build<'a> {
    pub arch: &'a str,
    /// How the compiler names itself.
    pub compiler: &'a str,
    /// The line of the kernel's target region. `None` for a kernel that is not OpenMP's.
    pub region_line: Option<u32>,
    pub is_fortran: bool,
    pub vgpr_spills: u32,
}

#[derive(Default)]
pub struct Found {
    pub flaws: Vec<Flaw>,
    /// Whether some code would have been a flaw, had its line been known to be the program's and not the runtime's.
    pub has_doubts: bool,
}

/// What the instructions of one line do.
#[derive(Default)]
struct LineUse {
    defects: BTreeMap<Defect, u64>,
    widenings: u64,
    narrowings: u64,
    double_operations: u64,
    /// The runtime's shared stack keeps each thread's use in a byte of LDS.
    reads_lds_byte: bool,
}

impl Build<'_> {
    fn has_atomic_addition(&self, bits: u32) -> bool {
        has_one_register_file(self.arch) || (self.arch == "gfx908" && bits == 32)
    }

    /// These are what LLVM 19 and 22 do. AMD's own compilers take the flag in each language.
    fn atomic_remedy(&self, subtracts: bool) -> AtomicRemedy {
        let is_llvms_openmp = self.region_line.is_some() && !self.compiler.contains("AMD");
        let version = self
            .compiler
            .split("version ")
            .nth(1)
            .and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
        let needs_no_flag = has_one_register_file(self.arch) && self.arch != "gfx90a";
        let ignores_flag =
            is_llvms_openmp && version.is_some_and(|version| version <= 19) && !needs_no_flag;
        match () {
            _ if is_llvms_openmp && self.is_fortran => AtomicRemedy::None,
            _ if ignores_flag && self.arch == "gfx908" => AtomicRemedy::None,
            _ if ignores_flag => AtomicRemedy::Builtin,
            _ if subtracts => AtomicRemedy::Negation,
            _ if needs_no_flag => AtomicRemedy::PlainAtomic,
            _ => AtomicRemedy::Flag,
        }
    }
}

/// A compare-and-swap in a short loop whose only arithmetic is one addition of its width.
fn slow_atomic(part: &Part, index: usize, build: &Build) -> Option<Defect> {
    let instructions = &part.function.instructions;
    let swap = &instructions[index];
    let is_in_memory = swap.starts_with_any(&["global_atomic_cmpswap", "flat_atomic_cmpswap"]);
    let retry = part
        .function
        .loops
        .around(index)
        .filter(|retry| is_in_memory && retry.members.len() <= ATOMIC_LOOP_INSTRUCTIONS)?;
    let members = retry.members.iter().map(|member| &instructions[*member]);
    let mut arithmetic =
        members.filter_map(|member| Some((member, FLOATING_POINT.captures(member.mnemonic())?)));
    let (addition, parts) = arithmetic.next()?;
    let bits = if swap.mnemonic().ends_with("x2") {
        64
    } else {
        32
    };
    let is_addition = ["add", "sub", "subrev"].contains(&&parts["operation"])
        && parts["bits"] == bits.to_string();
    let subtracts = &parts["operation"] != "add"
        || addition
            .operands()
            .any(|operand| operand.starts_with("-v") || operand.starts_with("-s"));
    (is_addition && arithmetic.next().is_none() && build.has_atomic_addition(bits)).then(|| {
        Defect::SlowAtomic {
            bits,
            remedy: build.atomic_remedy(subtracts),
        }
    })
}

/// The line with most of the spills in the deepest loop that has any, with the count of those in all loops.
fn spill_in_loop(kernel: &Part) -> Option<Flaw> {
    let function = &kernel.function;
    let depth = |index: &usize| function.loops.around(*index).map_or(0, |found| found.depth);
    let accesses = (0..function.instructions.len())
        .filter(|index| function.instructions[*index].is_fixed_scratch_access());
    let deepest = accesses
        .clone()
        .map(|index| depth(&index))
        .max()
        .filter(|depth| *depth > 0)?;
    let mut by_line = BTreeMap::<Option<&Frame>, u64>::new();
    for index in accesses.clone().filter(|index| depth(index) == deepest) {
        *by_line.entry(kernel.lines[index].as_deref()).or_default() += 1;
    }
    let (line, _) = by_line
        .iter()
        .max_by_key(|(line, count)| (line.is_some(), **count))?;
    Some(Flaw {
        defect: Defect::SpillInLoop,
        at: line.cloned(),
        instructions: accesses.filter(|index| depth(index) > 0).count() as u64,
    })
}

struct Search<'a, 'code, 'lines> {
    code: &'a CodeObject<'code>,
    lines: &'a mut Lines<'lines>,
    parts: &'a [Part],
    build: &'a Build<'a>,
}

impl Search<'_, '_, '_> {
    /// Whether a function can come to call itself, so that it cannot be inlined.
    fn is_recursive(&self, entry: u64) -> bool {
        let mut pending = vec![entry];
        let mut reached = Vec::new();
        while let Some(caller) = pending.pop() {
            let parts = self.parts.iter().filter(|part| part.entry == caller);
            for instruction in parts.flat_map(|part| &part.function.instructions) {
                if let Some(Callee::At(callee)) = instruction.callee
                    && !reached.contains(&callee)
                {
                    reached.push(callee);
                    pending.push(callee);
                }
            }
        }
        reached.contains(&entry)
    }

    /// What a call, or the address of a runtime's variable, shows.
    fn of_reference(&self, instruction: &Instruction) -> Option<Defect> {
        let (address, is_call) = match (instruction.callee, instruction.reference) {
            (Some(Callee::Indirect), _) => return Some(Defect::IndirectCall),
            (Some(Callee::At(callee)), _) => (callee, true),
            (_, Some(variable)) if !self.code.is_code(variable) => (variable, false),
            // The last step of a call of the host wakes that with an interrupt.
            _ => {
                return instruction
                    .text
                    .contains("MSG_INTERRUPT")
                    .then_some(Defect::HostCall);
            }
        };
        // With `-gline-tables-only`, a private function has lines and no name.
        let symbol = function_symbol(self.code, self.lines, address).unwrap_or_default();
        if symbol.starts_with("__kmpc_alloc_shared") {
            return Some(Defect::Globalised);
        } else if HEAP.is_match(&symbol) {
            return Some(Defect::HeapAllocation);
        } else if HOST_SERVICE.is_match(&symbol) {
            return Some(Defect::HostCall);
        }
        let is_programs = match self.lines.function_at(self.parts[0].entry) {
            Some(_) => self.lines.is_programs_function(address),
            None => !symbol.is_empty(),
        };
        let could_be_inlined =
            || !(is_librarys(&symbol) || is_outlined(&symbol) || self.is_recursive(address));
        (is_call && is_programs && could_be_inlined()).then(|| Defect::Call {
            callee: Some(demangle::function(&symbol)).filter(|name| !name.is_empty()),
        })
    }

    fn uses_by_line(&self) -> BTreeMap<Option<Rc<Frame>>, LineUse> {
        let mut uses = BTreeMap::<_, LineUse>::new();
        for part in self.parts {
            for (index, instruction) in part.function.instructions.iter().enumerate() {
                let line = uses.entry(part.lines[index].clone()).or_default();
                if let Some(defect) =
                    slow_atomic(part, index, self.build).or_else(|| self.of_reference(instruction))
                {
                    *line.defects.entry(defect).or_default() += 1;
                }
                match instruction.mnemonic() {
                    mnemonic if mnemonic.starts_with("v_cvt_f64_f32") => line.widenings += 1,
                    mnemonic if mnemonic.starts_with("v_cvt_f32_f64") => line.narrowings += 1,
                    "ds_read_u8" => line.reads_lds_byte = true,
                    mnemonic if mnemonic.contains("_f64") && !mnemonic.starts_with("v_cvt") => {
                        line.double_operations += 1
                    }
                    _ => {}
                }
            }
        }
        uses
    }

    /// The OpenMP runtime itself allocates, prints and calls indirectly, on paths that are hardly ever taken.
    fn authorship(&mut self, line: Option<&Frame>) -> Authorship {
        match (self.build.region_line, line) {
            (None, _) => Authorship::Program,
            (Some(region), Some(line)) if line.line == Some(region) => Authorship::Construct,
            (Some(_), Some(line)) => self.lines.authorship(line),
            (Some(_), None) if self.lines.function_at(self.parts[0].entry).is_some() => {
                Authorship::Construct
            }
            (Some(_), None) => Authorship::Unknown,
        }
    }

    fn add_line(&mut self, at: Option<&Frame>, mut line: LineUse, found: &mut Found) {
        if let Some(count) = line.defects.remove(&Defect::HeapAllocation) {
            let is_globalised =
                self.build.region_line.is_some() && line.reads_lds_byte && at.is_some();
            let defect = if is_globalised {
                Defect::Globalised
            } else {
                Defect::HeapAllocation
            };
            *line.defects.entry(defect).or_default() += count;
            // An allocator asks the host for more memory.
            line.defects.remove(&Defect::HostCall);
        }
        if let Some(at) = at
            && line
                .widenings
                .min(line.narrowings)
                .min(line.double_operations)
                > 0
            && !self
                .lines
                .text(at)
                .is_some_and(|text| WIDENING.is_match(&text))
        {
            line.defects
                .insert(Defect::DoublePrecision, line.double_operations);
        }
        for (defect, instructions) in line.defects {
            let may_be_runtimes = matches!(
                defect,
                Defect::Call { callee: None }
                    | Defect::HeapAllocation
                    | Defect::Globalised
                    | Defect::IndirectCall
                    | Defect::HostCall
            );
            match if may_be_runtimes {
                self.authorship(at)
            } else {
                Authorship::Program
            } {
                Authorship::Program => found.flaws.push(Flaw {
                    defect,
                    at: at.cloned(),
                    instructions,
                }),
                Authorship::Construct => {}
                Authorship::Unknown => found.has_doubts = true,
            }
        }
    }
}

/// The first of `parts` is the kernel's own function.
pub fn find(code: &CodeObject, lines: &mut Lines, parts: &[Part], build: &Build) -> Found {
    let mut search = Search {
        code,
        lines,
        parts,
        build,
    };
    let mut found = Found::default();
    for (at, line) in search.uses_by_line() {
        search.add_line(at.as_deref(), line, &mut found);
    }
    if build.vgpr_spills > 0 {
        found.flaws.extend(spill_in_loop(&parts[0]));
    }
    found
}
