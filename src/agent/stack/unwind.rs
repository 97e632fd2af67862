//! Walks a stack by the tables in `.eh_frame`, so that it needs no frame pointers. Each address's rule is worked out
//! once.

use super::spare;
use crate::{
    agent::{
        address_map::AddressMap,
        loaded::{self, LoadedFile},
    },
    sys::libraries::Owner,
};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};
use std::{
    marker::PhantomData,
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

const WORD: u64 = 8;

/// The registers that are needed to find a frame's caller.
#[derive(Clone, Copy, Default)]
pub struct FrameRegisters {
    /// An address inside the current instruction. For a caller, that is one before its return address.
    pub instruction: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
}

impl FrameRegisters {
    #[inline(always)]
    pub fn stack_pointer_here() -> u64 {
        let stack_pointer;
        // SAFETY: this only reads a register.
        unsafe {
            std::arch::asm!("mov {}, rsp", out(reg) stack_pointer, options(nomem, nostack, preserves_flags))
        };
        stack_pointer
    }

    #[inline(always)]
    pub fn here() -> Self {
        let mut here = Self::default();
        // SAFETY: this only reads registers. One output may be given rbp, so that is read first.
        unsafe {
            std::arch::asm!(
                "mov {}, rbp",
                "mov {}, rsp",
                "lea {}, [rip - 1]",
                out(reg) here.frame_pointer,
                out(reg) here.stack_pointer,
                out(reg) here.instruction,
                options(nomem, nostack),
            )
        };
        here
    }
}

#[derive(Clone, Copy)]
pub struct StackFrame {
    pub instruction: u64,
    pub owner: Owner,
    /// The load bias of the file with the instruction, which tells files apart.
    pub file_bias: u64,
    /// How far the caller's stack pointer is from this frame's, where that never changes.
    pub bytes: Option<u32>,
}

impl StackFrame {
    #[inline]
    pub fn return_address(&self) -> u64 {
        self.instruction + 1
    }
}

/// How to get from a frame to its caller's.
#[derive(Clone, Copy)]
struct Rule {
    /// The caller's stack pointer is this far from the frame pointer, or else from the stack pointer.
    offset: i64,
    uses_frame_pointer: bool,
    /// Where the caller's frame pointer was saved, from the caller's stack pointer.
    saved_frame_pointer: Option<i64>,
}

impl Rule {
    /// `None` unless the file's tables have a rule of the usual kind for the instruction.
    fn find(file: &LoadedFile, instruction: u64) -> Option<Self> {
        // gimli takes over 10 KiB of stack. A fiber that lies within its thread's stack may not have that.
        let mut rule = None;
        spare::on_new_stack(&mut || rule = Self::read_from_tables(file, instruction));
        rule
    }

    #[inline(never)]
    fn read_from_tables(file: &LoadedFile, instruction: u64) -> Option<Self> {
        let index_start = file.segments(libc::PT_GNU_EH_FRAME).next()?.start;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_start);
        let index = EhFrameHdr::new(file.bytes_from(index_start)?, NativeEndian);
        let index = index.parse(&bases, WORD as u8).ok()?;
        let tables_start = index.eh_frame_ptr().direct().ok()?;
        let tables = EhFrame::new(file.bytes_from(tables_start)?, NativeEndian);
        let bases = bases.set_eh_frame(tables_start);
        let mut context = UnwindContext::new();
        let row = index
            .table()?
            .unwind_info_for_address(
                &tables,
                &bases,
                &mut context,
                instruction,
                EhFrame::cie_from_offset,
            )
            .ok()?;
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else {
            return None;
        };
        let saved_frame_pointer = match row.register(X86_64::RBP) {
            RegisterRule::Offset(offset) => Some(offset),
            RegisterRule::Undefined | RegisterRule::SameValue => None,
            _ => return None,
        };
        let is_usual = [X86_64::RSP, X86_64::RBP].contains(&register)
            && row.register(X86_64::RA) == RegisterRule::Offset(-8);
        is_usual.then_some(Self {
            offset,
            uses_frame_pointer: register == X86_64::RBP,
            saved_frame_pointer,
        })
    }

    #[inline(always)]
    fn caller_of(
        &self,
        callee: FrameRegisters,
        read: impl Fn(u64) -> Option<u64>,
    ) -> Option<FrameRegisters> {
        let base = if self.uses_frame_pointer {
            callee.frame_pointer
        } else {
            callee.stack_pointer
        };
        let stack_pointer = base.wrapping_add_signed(self.offset);
        if stack_pointer <= callee.stack_pointer {
            return None;
        }
        let return_address = read(stack_pointer.wrapping_sub(WORD))?;
        let saved_at = self
            .saved_frame_pointer
            .map(|offset| stack_pointer.wrapping_add_signed(offset));
        let frame_pointer = match saved_at {
            // Below the stack pointer, an epilogue has popped it already.
            Some(address) if address >= callee.stack_pointer => read(address)?,
            _ => callee.frame_pointer,
        };
        Some(FrameRegisters {
            instruction: return_address.checked_sub(1)?,
            stack_pointer,
            frame_pointer,
        })
    }
}

/// The addresses of the stack of the thread that made this.
pub struct OwnStack {
    addresses: Range<u64>,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl OwnStack {
    /// The range is empty if libc cannot tell it.
    pub fn find() -> Self {
        let mut start = std::ptr::null_mut();
        let mut bytes = 0;
        // SAFETY: the attributes are filled in before they are read, and are then destroyed.
        unsafe {
            let mut attributes = std::mem::zeroed();
            if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
                libc::pthread_attr_getstack(&attributes, &mut start, &mut bytes);
                libc::pthread_attr_destroy(&mut attributes);
            }
        }
        Self {
            addresses: start as u64..start as u64 + bytes as u64,
            stays_on_its_thread: PhantomData,
        }
    }

    /// The stack pointers that leave at least this much of the stack free.
    pub fn with_room(&self, bytes: u64) -> Range<u64> {
        self.addresses.start + bytes..self.addresses.end
    }

    /// Reads words from the stack pointer `lowest` up. If that is on a fiber's stack, it reads nothing.
    ///
    /// # Safety
    /// The thread has had this stack pointer.
    #[inline(always)]
    pub unsafe fn reader(&self, lowest: u64) -> impl Fn(u64) -> Option<u64> + use<> {
        let readable = if self.addresses.contains(&lowest) {
            lowest..self.addresses.end - (WORD - 1)
        } else {
            0..0
        };
        let stays_on_its_thread = self.stays_on_its_thread;
        move |address| {
            let _ = &stays_on_its_thread;
            // SAFETY: a thread's stack stays mapped from any pointer that it has had to its end.
            let read = || unsafe { (address as *const u64).read_unaligned() };
            readable.contains(&address).then(read)
        }
    }
}

struct KnownInstruction {
    frame: StackFrame,
    rule: Option<Rule>,
}

#[derive(Default)]
pub struct Unwinder {
    known: AddressMap<KnownInstruction>,
    /// The load biases of the libraries that have target regions.
    offloading_files: Mutex<Vec<u64>>,
    /// Counts the changes of libraries. It is a part of every key, since they change whose code an address is.
    generation: AtomicU64,
}

impl Unwinder {
    /// The library that holds this address has target regions, so its code counts as the program's.
    pub fn add_offloading_library(&self, address: u64) {
        let bias = loaded::at(address, |file| file.bias());
        self.offloading_files.lock().unwrap().extend(bias);
        self.forget_addresses();
    }

    pub fn forget_addresses(&self) {
        self.generation.fetch_add(1, Relaxed);
    }

    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    #[cold]
    fn learn(&self, instruction: u64, key: u64) -> &KnownInstruction {
        let offloading_files = self.offloading_files.lock().unwrap().clone();
        let in_no_file = KnownInstruction {
            frame: StackFrame {
                instruction,
                owner: Owner::System,
                file_bias: 0,
                bytes: None,
            },
            rule: None,
        };
        let in_file = loaded::at(instruction, |file| {
            let owner = if file.is_executable() || offloading_files.contains(&file.bias()) {
                Owner::Program
            } else {
                Owner::of_library(file.path())
            };
            let rule = Rule::find(file, instruction);
            let fixed = rule.filter(|rule| !rule.uses_frame_pointer);
            KnownInstruction {
                frame: StackFrame {
                    instruction,
                    owner,
                    file_bias: file.bias(),
                    bytes: fixed.and_then(|rule| rule.offset.try_into().ok()),
                },
                rule,
            }
        });
        // The loader's lock is not taken while a cell of the map is being filled, which another thread may wait for.
        self.known
            .get_or_insert(key, || in_file.unwrap_or(in_no_file))
    }

    /// Whose code an instruction is.
    #[inline]
    pub fn owner(&self, instruction: u64) -> Owner {
        let registers = FrameRegisters {
            instruction,
            ..FrameRegisters::default()
        };
        let frame = self.walk(registers, |_| None).next();
        frame.map_or(Owner::System, |frame| frame.owner)
    }

    /// The frames from the innermost outwards, as far as the tables reach and `read` gives words of the stack.
    #[inline]
    pub fn walk(
        &self,
        innermost: FrameRegisters,
        read: impl Fn(u64) -> Option<u64>,
    ) -> impl Iterator<Item = StackFrame> {
        Walk {
            unwinder: self,
            key_mask: self.generation() << 48,
            next: Some(innermost),
            read,
        }
    }
}

struct Walk<'a, Read> {
    unwinder: &'a Unwinder,
    /// The unwinder's generation, in the bits that addresses leave free.
    key_mask: u64,
    next: Option<FrameRegisters>,
    read: Read,
}

impl<Read: Fn(u64) -> Option<u64>> Iterator for Walk<'_, Read> {
    type Item = StackFrame;

    #[inline(always)]
    fn next(&mut self) -> Option<StackFrame> {
        let registers = self.next?;
        let key = registers.instruction ^ self.key_mask;
        let known = match self.unwinder.known.get(key) {
            Some(known) => known,
            None => self.unwinder.learn(registers.instruction, key),
        };
        self.next = known
            .rule
            .as_ref()
            .and_then(|rule| rule.caller_of(registers, &self.read));
        Some(known.frame)
    }
}

#[cfg(test)]
mod tests {
    use super::{FrameRegisters, OwnStack, Unwinder};
    use std::hint::black_box;

    /// More than a test's stack has. How many it has depends on what the compiler inlines.
    const MOST_FRAMES: usize = 64;

    #[inline(never)]
    fn compare_below(depth: usize, unwinder: &Unwinder) {
        if depth > 0 {
            // A frame that is aligned beyond the usual needs its frame pointer.
            #[repr(align(256))]
            struct Aligned(#[allow(dead_code)] u8);
            let aligned = black_box(Aligned(1));
            compare_below(depth - 1, unwinder);
            black_box(&aligned);
            return;
        }
        let here = FrameRegisters::here();
        // SAFETY: this is the thread's stack pointer.
        let frames = unwinder.walk(here, unsafe { OwnStack::find().reader(here.stack_pointer) });
        let ours: Vec<_> = frames.map(|frame| frame.return_address()).collect();
        let mut addresses = [std::ptr::null_mut(); MOST_FRAMES];
        // SAFETY: there is room for that many addresses.
        let count = unsafe { libc::backtrace(addresses.as_mut_ptr(), MOST_FRAMES as i32) };
        let glibcs = &addresses.map(|address| address as u64)[..count as usize];
        assert!(glibcs.len() > 2, "{glibcs:x?}");
        // The two walks start at different instructions of this function.
        assert_eq!(ours[1..], glibcs[1..]);
    }

    #[test]
    fn it_finds_the_callers_that_glibc_does() {
        let unwinder = Unwinder::default();
        for depth in [0, 4, 4] {
            compare_below(depth, &unwinder);
        }
    }
}
