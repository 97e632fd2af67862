//! Walks a copy of another process's stack, by the tables in `.eh_frame`.

use super::{
    files::{AddressSpace, Image},
    stop::Registers,
};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule,
    UnwindContext, UnwindSection, X86_64,
};

const MOST_FRAMES: usize = 256;
/// How much of a stack is copied at once. Deeper words are read as they are needed.
const COPIED_BYTES: u64 = 64 << 10;
/// Code may use so many bytes below its stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;
const CALLEE_SAVED: [Register; 6] = [
    X86_64::RBX,
    X86_64::RBP,
    X86_64::R12,
    X86_64::R13,
    X86_64::R14,
    X86_64::R15,
];

#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// An address inside the current instruction. For a caller, that is one before its return address.
    pub instruction: u64,
    /// Where the frame's function starts, if a table covers it.
    pub function_start: Option<u64>,
    /// The general registers that are known, by DWARF's numbers.
    registers: [Option<u64>; 16],
}

impl Frame {
    pub fn of_registers(all: &Registers) -> Self {
        let general = [
            all.rax, all.rdx, all.rcx, all.rbx, all.rsi, all.rdi, all.rbp, all.rsp, all.r8, all.r9,
            all.r10, all.r11, all.r12, all.r13, all.r14, all.r15,
        ];
        Self {
            instruction: all.rip,
            function_start: None,
            registers: general.map(Some),
        }
    }

    pub fn at(instruction: u64, stack_pointer: u64) -> Self {
        let mut frame = Self {
            instruction,
            ..Self::default()
        };
        frame.set(X86_64::RSP, Some(stack_pointer));
        frame
    }

    pub fn register(&self, register: Register) -> Option<u64> {
        *self.registers.get(usize::from(register.0))?
    }

    fn set(&mut self, register: Register, value: Option<u64>) {
        self.registers[usize::from(register.0)] = value;
    }
}

/// The top of a thread's stack at one moment.
pub struct StackCopy {
    innermost: Frame,
    start: u64,
    bytes: Vec<u8>,
}

pub struct Backtrace {
    /// From the innermost outwards.
    pub frames: Vec<Frame>,
    /// Whether the last frame is the one with which the thread began.
    pub is_complete: bool,
}

enum Caller {
    Frame(Box<Frame>),
    None,
}

impl StackCopy {
    pub fn take(space: &AddressSpace, innermost: Frame) -> Self {
        let stack_pointer = innermost.register(X86_64::RSP).unwrap_or(0);
        let start = stack_pointer.saturating_sub(RED_ZONE_BYTES);
        let end = space
            .mapping_index(stack_pointer)
            .map_or(start, |index| space.mappings[index].address.1);
        Self {
            innermost,
            start,
            bytes: space
                .target
                .bytes(start, (end - start).min(COPIED_BYTES) as usize),
        }
    }

    pub fn word(&self, space: &AddressSpace, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.start)? as usize;
        let copied = self.bytes.get(offset..).and_then(<[u8]>::first_chunk);
        copied
            .map(|word| u64::from_ne_bytes(*word))
            .or_else(|| space.target.value(address))
    }

    pub fn walk(&self, space: &AddressSpace) -> Backtrace {
        let mut frames = Vec::new();
        let mut frame = self.innermost;
        loop {
            let image = space
                .code_at(frame.instruction)
                .and_then(|code| code.image());
            let caller = image.and_then(|image| self.caller_of(space, image, &mut frame));
            frames.push(frame);
            match caller {
                Some(Caller::Frame(caller)) if frames.len() < MOST_FRAMES => frame = *caller,
                last => {
                    return Backtrace {
                        frames,
                        is_complete: matches!(last, Some(Caller::None)),
                    };
                }
            }
        }
    }

    /// `None` unless the tables have a rule of the usual kind. This also fills in where the callee's function starts.
    fn caller_of(&self, space: &AddressSpace, image: &Image, callee: &mut Frame) -> Option<Caller> {
        let (index_address, index) = image.section(".eh_frame_hdr")?;
        let (tables_address, tables) = image.section(".eh_frame")?;
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(index_address)
            .set_eh_frame(tables_address);
        let index = EhFrameHdr::new(index, NativeEndian).parse(&bases, 8).ok()?;
        let tables = EhFrame::new(tables, NativeEndian);
        let function = index
            .table()?
            .fde_for_address(
                &tables,
                &bases,
                callee.instruction,
                EhFrame::cie_from_offset,
            )
            .ok()?;
        callee.function_start = Some(function.initial_address());
        let mut context = UnwindContext::new();
        let row = function
            .unwind_info_for_address(&tables, &bases, &mut context, callee.instruction)
            .ok()?;

        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else {
            return None;
        };
        let stack_pointer = callee.register(register)?.wrapping_add_signed(offset);
        let saved_at = |offset| self.word(space, stack_pointer.wrapping_add_signed(offset));
        let return_address = match row.register(X86_64::RA) {
            RegisterRule::Undefined => return Some(Caller::None),
            RegisterRule::Offset(offset) => saved_at(offset)?,
            _ => return None,
        };
        let mut caller = Frame::at(return_address.checked_sub(1)?, stack_pointer);
        for register in CALLEE_SAVED {
            let value = match row.register(register) {
                RegisterRule::Offset(offset) => saved_at(offset),
                RegisterRule::Undefined | RegisterRule::SameValue => callee.register(register),
                _ => None,
            };
            caller.set(register, value);
        }
        Some(Caller::Frame(caller.into()))
    }
}
