//! Decodes the x86 loop around a sample, and counts its arithmetic by the width of its vectors.

use super::{
    loops::{Flow, Loops, Step},
    optimisation_records::Records,
};
use crate::{
    model::{Frame, HostLoop, VECTOR_WIDTHS},
    symbols::debug_info::DebugInfo,
};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction};
use regex::Regex;
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::SystemTime,
};

/// Matches the mnemonics of arithmetic, as iced-x86 names them. The group `packed` matches in those on vectors.
static ARITHMETIC: LazyLock<Regex> = LazyLock::new(|| {
    let floating = r"v?(h?add|h?sub|addsub|mul|div|r?sqrt|rcp|min|max|fn?m(add|sub)+)\d*(s[hsd]|(?<packed>p[hsd]))";
    let integer = r"(?<integers>v?p(add|sub|mul|madd|min|max).*)";
    let x87 = r"fi?(add|sub|mul|div)r?p?|fsqrt";
    Regex::new(&format!("(?i)^({floating}|{integer}|{x87})$")).expect("the pattern is valid")
});

/// An index into [`VECTOR_WIDTHS`]. `None` for what is no arithmetic.
fn width_of(instruction: &Instruction) -> Option<usize> {
    let mnemonic = format!("{:?}", instruction.mnemonic());
    let parts = ARITHMETIC.captures(&mnemonic)?;
    if parts.name("packed").or(parts.name("integers")).is_none() {
        return Some(0);
    }
    Some(match instruction.op0_register().size() {
        64 => 3,
        32 => 2,
        _ => 1,
    })
}

fn step_of(instruction: &Instruction) -> Step {
    let flow = match instruction.flow_control() {
        FlowControl::ConditionalBranch => Flow::Branch(instruction.near_branch_target()),
        FlowControl::UnconditionalBranch => Flow::Jump(instruction.near_branch_target()),
        FlowControl::Return | FlowControl::IndirectBranch | FlowControl::Exception => Flow::End,
        _ => Flow::Next,
    };
    Step {
        address: instruction.ip(),
        flow,
    }
}

struct Function {
    end: u64,
    instructions: Vec<Instruction>,
    loops: Loops,
    /// The loops that have been described, by their first instructions and their depths.
    described: BTreeMap<(usize, u32), Option<HostLoop>>,
}

impl Function {
    fn decode(start: u64, code: &[u8]) -> Self {
        let instructions: Vec<_> = Decoder::with_ip(64, code, start, DecoderOptions::NONE)
            .into_iter()
            .collect();
        Self {
            end: start.saturating_add(code.len() as u64),
            loops: Loops::of(&Vec::from_iter(instructions.iter().map(step_of))),
            instructions,
            described: BTreeMap::new(),
        }
    }
}

/// The loops of one executable or library.
pub struct HostLoops {
    /// By their starts.
    functions: BTreeMap<u64, Function>,
    records: Records,
}

impl HostLoops {
    pub fn of(binary: &Path, built: SystemTime) -> Self {
        Self {
            functions: BTreeMap::new(),
            records: Records::beside(PathBuf::from(binary), built),
        }
    }

    /// The innermost loop around the instruction that starts at an address, if that loop does arithmetic. `line_at`
    /// gives an address's line.
    pub fn around(
        &mut self,
        info: &DebugInfo,
        address: u64,
        mut line_at: impl FnMut(u64) -> Frame,
    ) -> Option<HostLoop> {
        let known = self.functions.range(..=address).next_back();
        if known.is_none_or(|(_, function)| function.end <= address) {
            let (start, code) = info.function_code(address)?;
            self.functions.insert(start, Function::decode(start, code));
        }
        let (_, function) = self.functions.range_mut(..=address).next_back()?;
        let instructions = &function.instructions;
        let found = function.loops.around(
            instructions
                .binary_search_by_key(&address, Instruction::ip)
                .ok()?,
        )?;
        let describe = || {
            // The arithmetic of a loop inside this one is that loop's.
            let is_own = |member: &&usize| {
                function
                    .loops
                    .around(**member)
                    .is_some_and(|inner| inner.depth == found.depth)
            };
            let own: Vec<_> = found
                .members
                .iter()
                .filter(is_own)
                .map(|member| &instructions[*member])
                .collect();
            let mut arithmetic = [0; VECTOR_WIDTHS.len()];
            own.iter()
                .filter_map(|instruction| width_of(instruction))
                .for_each(|width| arithmetic[width] += 1);
            let mut described = HostLoop {
                head: line_at(instructions[found.closing].ip()),
                arithmetic,
                reason: None,
            };
            if described.is_scalar() {
                let lines: Vec<_> = own
                    .iter()
                    .map(|instruction| line_at(instruction.ip()))
                    .collect();
                described.reason = self.records.reason(&described.head, &lines);
            }
            Some(described).filter(|_| arithmetic.iter().any(|count| *count > 0))
        };
        function
            .described
            .entry((found.members[0], found.depth))
            .or_insert_with(describe)
            .clone()
    }
}

/// The width of this CPU's widest vectors.
pub fn vector_bits() -> u32 {
    if is_x86_feature_detected!("avx512f") {
        512
    } else if is_x86_feature_detected!("avx") {
        256
    } else {
        128
    }
}

#[cfg(test)]
mod tests {
    use super::{Decoder, DecoderOptions, width_of};

    #[test]
    fn arithmetic_has_the_width_of_its_vectors() {
        for (text, bytes, width) in [
            ("addsd xmm0, xmm1", &[0xf2, 0x0f, 0x58, 0xc1][..], Some(0)),
            (
                "vfmadd231ss xmm0, xmm1, xmm2",
                &[0xc4, 0xe2, 0x71, 0xb9, 0xc2],
                Some(0),
            ),
            ("fmulp", &[0xde, 0xc9], Some(0)),
            ("mulps xmm0, xmm1", &[0x0f, 0x59, 0xc1], Some(1)),
            (
                "vpaddd ymm0, ymm1, ymm2",
                &[0xc5, 0xf5, 0xfe, 0xc2],
                Some(2),
            ),
            (
                "vaddpd zmm0, zmm1, zmm2",
                &[0x62, 0xf1, 0xf5, 0x48, 0x58, 0xc2],
                Some(3),
            ),
            ("movaps xmm0, xmm1", &[0x0f, 0x28, 0xc1], None),
            ("xorps xmm0, xmm0", &[0x0f, 0x57, 0xc0], None),
            ("add rax, 8", &[0x48, 0x83, 0xc0, 0x08], None),
        ] {
            assert_eq!(
                width_of(&Decoder::new(64, bytes, DecoderOptions::NONE).decode()),
                width,
                "{text}"
            );
        }
    }
}
