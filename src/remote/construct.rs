//! The OpenMP construct that a thread is in, from its stack alone.

use super::{
    files::AddressSpace,
    unwind::{Frame, StackCopy},
};
use crate::symbols::compiler_strings;
use gimli::X86_64;
use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, OpKind, Register};
use serde::{Deserialize, Serialize};

/// How the names of the runtime's entry points start, and the constructs that call them.
const KINDS: [(&str, &str); 5] = [
    (
        "__tgt_target_data_begin",
        "target data, or target enter data",
    ),
    (
        "__tgt_target_data_end",
        "the end of target data, or target exit data",
    ),
    ("__tgt_target_data_update", "target update"),
    (
        "__tgt_target_nowait_query",
        "the wait for a nowait construct",
    ),
    ("__tgt_target", "target"),
];
/// An `ident_t` has four numbers, and then the address of its text.
const TEXT_IN_IDENT: u64 = 16;
const LONGEST_FUNCTION_BYTES: u64 = 1 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OpenConstruct {
    /// The kind of directive, or the name of a routine such as `omp_target_memcpy`.
    pub kind: String,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// A register that a call keeps, by DWARF's number.
fn kept_register(register: Register) -> Option<gimli::Register> {
    Some(match register.full_register() {
        Register::RBX => X86_64::RBX,
        Register::RBP => X86_64::RBP,
        Register::RSP => X86_64::RSP,
        Register::R12 => X86_64::R12,
        Register::R13 => X86_64::R13,
        Register::R14 => X86_64::R14,
        Register::R15 => X86_64::R15,
        _ => return None,
    })
}

/// The first argument of the call that a frame is making, from the instruction that set it.
fn first_argument(space: &AddressSpace, stack: &StackCopy, caller: &Frame) -> Option<u64> {
    let start = caller.function_start?;
    let length =
        Some(caller.instruction + 1 - start).filter(|bytes| *bytes <= LONGEST_FUNCTION_BYTES)?;
    let code = space.target.bytes(start, length as usize);
    let instructions: Vec<Instruction> = Decoder::with_ip(64, &code, start, DecoderOptions::NONE)
        .into_iter()
        .collect();
    let (_call, before) = instructions.split_last()?;
    let setter = before
        .iter()
        .rev()
        .take_while(|instruction| instruction.flow_control() == FlowControl::Next)
        .find(|instruction| instruction.op0_register().full_register() == Register::RDI)?;
    match (setter.code(), setter.op1_kind()) {
        (Code::Lea_r64_m, _) if setter.is_ip_rel_memory_operand() => {
            Some(setter.ip_rel_memory_address())
        }
        (Code::Mov_r32_imm32 | Code::Mov_r64_imm64, _) => Some(setter.immediate(1)),
        (Code::Mov_rm64_r64 | Code::Mov_r64_rm64, OpKind::Register) => {
            caller.register(kept_register(setter.op1_register())?)
        }
        (Code::Mov_r64_rm64, _) if setter.memory_index() == Register::None => {
            let base = caller.register(kept_register(setter.memory_base())?)?;
            stack.word(space, base.wrapping_add(setter.memory_displacement64()))
        }
        _ => None,
    }
}

/// The innermost call that the program has made of libomptarget. Only the compiler's own text gives its place, since
/// clang gives a launch no line in DWARF.
pub fn find(space: &AddressSpace, stack: &StackCopy, frames: &[Frame]) -> Option<OpenConstruct> {
    let is_in = |frame: &Frame, names| {
        space
            .code_at(frame.instruction)
            .is_some_and(|code| code.is_named(names))
    };
    let entered = frames
        .iter()
        .rposition(|frame| is_in(frame, "libomptarget"))?;
    let image = space.code_at(frames[entered].instruction)?.image()?;
    let entry_point = *image
        .exported_names_at(frames[entered].instruction)
        .first()?;
    let directive = KINDS
        .iter()
        .find(|(start, _)| entry_point.starts_with(start));
    let text = frames[entered + 1..]
        .iter()
        .find(|frame| directive.is_some() && !is_in(frame, "libhsaprof"))
        .and_then(|caller| first_argument(space, stack, caller))
        .and_then(|ident| space.target.value(ident.checked_add(TEXT_IN_IDENT)?))
        .map(|address| space.target.text(address))
        .unwrap_or_default();
    let place = compiler_strings::construct(&text);
    Some(OpenConstruct {
        kind: directive.map_or(entry_point, |(_, kind)| kind).into(),
        function: place.function.map(String::from),
        file: place.file.map(String::from),
        line: place.line,
    })
}
