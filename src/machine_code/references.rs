//! Works out where calls go, and which variables the code uses.
//!
//! A GPU has no instruction with an address in it. The code adds a distance to the program counter, and may keep the sum
//! in registers for long. So this follows the low half of each address, in the order of the instructions.

use super::{
    instruction::{Callee, Instruction, operands_of},
    loops::Flow,
};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;

#[derive(Clone, Copy)]
enum Held {
    ProgramCounter(u64),
    Address(u64),
    /// A value that was read from memory, or from a thread.
    Loaded,
}

#[derive(Default)]
pub struct Registers {
    scalar: FxHashMap<u32, Held>,
    /// Scalar registers that were spilled, by the vector register and the lane.
    lanes: FxHashMap<(String, String), Held>,
}

/// The registers of an operand such as `s4` or `s[4:5]`.
fn scalar_registers(operand: &str) -> Option<RangeInclusive<u32>> {
    let numbers = operand.strip_prefix('s')?.trim_matches(['[', ']']);
    let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
    Some(first.parse::<u8>().ok()?.into()..=last.parse::<u8>().ok()?.into())
}

fn constant(operand: &str) -> Option<i64> {
    let number = operand.trim_start_matches("lit(").trim_end_matches(')');
    match number.strip_prefix("0x") {
        Some(digits) => Some((u32::from_str_radix(digits, 16).ok()? as i32).into()),
        None => number.parse().ok(),
    }
}

impl Registers {
    fn held(&self, operand: &str) -> Option<Held> {
        self.scalar.get(scalar_registers(operand)?.start()).copied()
    }

    /// What an instruction leaves in its first operand. `table` is the global offset table.
    fn result(
        &self,
        instruction: &Instruction,
        operands: &[&str],
        table: &FxHashMap<u64, u64>,
    ) -> Option<Held> {
        match (instruction.mnemonic(), operands) {
            ("s_getpc_b64", _) => Some(Held::ProgramCounter(instruction.address.wrapping_add(4))),
            ("s_add_u32" | "s_add_co_u32", [_, base, distance]) => match self.held(base)? {
                Held::ProgramCounter(counter) => Some(Held::Address(
                    counter.wrapping_add_signed(constant(distance)?),
                )),
                _ => None,
            },
            ("s_mov_b32" | "s_mov_b64", [_, source]) => self.held(source),
            ("v_readlane_b32", [_, vector, lane]) => self
                .lanes
                .get(&(vector.to_string(), lane.to_string()))
                .copied(),
            ("v_readfirstlane_b32", _) => Some(Held::Loaded),
            (mnemonic, [_, base, offset, ..]) if mnemonic.starts_with("s_load_") => {
                let entry = match (self.held(base), constant(offset)) {
                    (Some(Held::Address(address)), Some(offset)) => {
                        table.get(&address.wrapping_add_signed(offset))
                    }
                    _ => None,
                };
                Some(entry.map_or(Held::Loaded, |address| Held::Address(*address)))
            }
            _ => None,
        }
    }

    /// Notes what an instruction does to the registers, and fills in its callee and its reference.
    pub fn follow(&mut self, instruction: &mut Instruction, table: &FxHashMap<u64, u64>) {
        let text = instruction.text.clone();
        let operands: Vec<_> = operands_of(&text).collect();
        match (instruction.mnemonic(), &operands[..]) {
            ("s_swappc_b64", [_, target]) => {
                instruction.callee = Some(match self.held(target) {
                    Some(Held::Address(address)) => Callee::At(address),
                    Some(Held::Loaded) => Callee::Indirect,
                    _ => Callee::Unknown,
                });
            }
            // This is a long jump or a tail call, unless it returns.
            ("s_setpc_b64", [target]) => {
                if let Some(Held::Address(address)) = self.held(target) {
                    instruction.flow = Flow::Jump(address);
                }
            }
            ("v_writelane_b32", [vector, source, lane]) => {
                let lane = (vector.to_string(), lane.to_string());
                match self.held(source) {
                    Some(held) => self.lanes.insert(lane, held),
                    None => self.lanes.remove(&lane),
                };
            }
            (mnemonic, [first, ..]) if !mnemonic.starts_with("s_cmp") => {
                let Some(written) = scalar_registers(first) else {
                    return;
                };
                let adds = mnemonic.starts_with("s_add_");
                let result = self.result(instruction, &operands, table);
                if let Some(Held::Address(address)) = result.filter(|_| adds) {
                    instruction.reference = Some(*table.get(&address).unwrap_or(&address));
                }
                for register in written.clone() {
                    match result
                        .filter(|held| register == *written.start() || matches!(held, Held::Loaded))
                    {
                        Some(held) => self.scalar.insert(register, held),
                        None => self.scalar.remove(&register),
                    };
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Callee, Instruction, Registers};

    /// The instructions lie 16 bytes apart from 0x1000, and the table's entry at 0x2004 leads to 0x500.
    fn callee(texts: &[&str]) -> Option<Callee> {
        let mut registers = Registers::default();
        let mut last = None;
        for (index, text) in texts
            .iter()
            .chain(&["s_swappc_b64 s[30:31], s[8:9]"])
            .enumerate()
        {
            let mut instruction =
                Instruction::parse(&format!("\t{text} // {:X}: 0", 0x1000 + 16 * index)).unwrap();
            registers.follow(&mut instruction, &[(0x2004, 0x500)].into_iter().collect());
            last = instruction.callee;
        }
        last
    }

    #[test]
    fn a_call_is_indirect_only_if_its_address_is_read_as_the_kernel_runs() {
        let start = "s_getpc_b64 s[4:5]";
        let back = "s_add_u32 s4, s4, 0xfffffffc";
        let load = "s_load_dwordx2 s[8:9], s[4:5], 0x0";
        assert_eq!(
            callee(&[start, back, "s_mov_b64 s[8:9], s[4:5]"]),
            Some(Callee::At(0x1000))
        );
        let spilled = [
            start,
            back,
            "v_writelane_b32 v40, s4, 2",
            "s_mov_b32 s4, 0",
            "v_readlane_b32 s8, v40, 2",
        ];
        assert_eq!(callee(&spilled), Some(Callee::At(0x1000)));
        assert_eq!(
            callee(&[start, "s_add_u32 s4, s4, 0x1000", load]),
            Some(Callee::At(0x500))
        );
        assert_eq!(callee(&[start, back, load]), Some(Callee::Indirect));
        assert_eq!(
            callee(&["v_readfirstlane_b32 s8, v0"]),
            Some(Callee::Indirect)
        );
        assert_eq!(
            callee(&["s_mov_b64 s[8:9], s[20:21]"]),
            Some(Callee::Unknown)
        );
    }
}
