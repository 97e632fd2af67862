//! Walks a stack by the tables in `.eh_frame`, so that it needs no frame pointers. Each address's rule is worked out once.

use super::{
    address_map::AddressMap,
    loaded::{self, Loaded},
};
use crate::sys::libraries::Owner;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};
use std::{
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

#[derive(Clone, Copy)]
pub struct Registers {
    /// An address inside the instruction, which for a caller is one before its return address.
    pub at: u64,
    pub stack: u64,
    pub frame: u64,
}

impl Registers {
    #[inline(always)]
    pub fn here() -> Self {
        let (at, stack, frame);
        // SAFETY: this only reads registers. One output may be given rbp, so that is read first.
        unsafe {
            std::arch::asm!("mov {}, rbp", "mov {}, rsp", "lea {}, [rip - 1]", out(reg) frame, out(reg) stack, out(reg) at, options(nomem, nostack))
        };
        Self { at, stack, frame }
    }
}

/// How to get from a frame to its caller's.
#[derive(Clone, Copy)]
struct Rule {
    /// The caller's stack pointer is this far from the frame pointer, or else from the stack pointer.
    offset: i64,
    uses_frame: bool,
    /// Where the caller's frame pointer was saved, from there.
    saved_frame: Option<i64>,
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub at: u64,
    pub owner: Owner,
    /// The load bias of its file.
    pub file: u64,
}

#[derive(Default)]
pub struct Unwinder {
    known: AddressMap<(Frame, Option<Rule>)>,
    /// The load biases of the libraries that have target regions.
    offloading: Mutex<Vec<u64>>,
    /// Part of every key, since it changes whose code an address is.
    generation: AtomicU64,
}

fn rule(file: &Loaded, at: u64) -> Option<Rule> {
    let index = file.spans(libc::PT_GNU_EH_FRAME).next()?.start;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index);
    let index = EhFrameHdr::new(file.bytes_from(index)?, NativeEndian)
        .parse(&bases, 8)
        .ok()?;
    let start = index.eh_frame_ptr().direct().ok()?;
    let (tables, mut context) = (
        EhFrame::new(file.bytes_from(start)?, NativeEndian),
        UnwindContext::new(),
    );
    let row = index
        .table()?
        .unwind_info_for_address(
            &tables,
            &bases.set_eh_frame(start),
            &mut context,
            at,
            EhFrame::cie_from_offset,
        )
        .ok()?;
    let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else {
        return None;
    };
    let saved_frame = match row.register(X86_64::RBP) {
        RegisterRule::Offset(offset) => Some(offset),
        RegisterRule::Undefined | RegisterRule::SameValue => None,
        _ => return None,
    };
    let is_plain = [X86_64::RSP, X86_64::RBP].contains(&register)
        && row.register(X86_64::RA) == RegisterRule::Offset(-8);
    is_plain.then_some(Rule {
        offset,
        uses_frame: register == X86_64::RBP,
        saved_frame,
    })
}

/// The calling thread's stack, or nothing.
pub fn own_stack() -> Range<u64> {
    let (mut start, mut bytes) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are filled in before they are read, and are then destroyed.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut bytes);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start as u64..start as u64 + bytes as u64
}

/// Reads the part of the calling thread's `stack` that is in use from `lowest` up. A fiber's stack is not read.
#[inline]
pub fn stack_reader(stack: &Range<u64>, lowest: u64) -> impl Fn(u64) -> Option<u64> + use<> {
    let readable = if stack.contains(&lowest) {
        lowest..stack.end - 7
    } else {
        0..0
    };
    move |address| {
        readable
            .contains(&address)
            // SAFETY: a stack is mapped from its pointer to its end.
            .then(|| unsafe { (address as *const u64).read_unaligned() })
    }
}

impl Unwinder {
    /// A library with target regions was loaded, which holds this address, or one was closed.
    pub fn libraries_changed(&self, offloading: Option<u64>) {
        self.offloading
            .lock()
            .unwrap()
            .extend(offloading.and_then(|address| loaded::at(address, |file| file.bias)));
        self.generation.fetch_add(1, Relaxed);
    }

    #[cold]
    fn learn(&self, at: u64, key: u64) -> &(Frame, Option<Rule>) {
        let offloading = self.offloading.lock().unwrap().clone();
        let found = loaded::at(at, |file| {
            let owner = if file.is_executable() || offloading.contains(&file.bias) {
                Owner::Program
            } else {
                Owner::of_library(file.path)
            };
            (
                Frame {
                    at,
                    owner,
                    file: file.bias,
                },
                rule(file, at),
            )
        });
        // The loader's lock is not taken while a cell of the map is being filled, which another thread may wait for.
        self.known.get_or_insert(key, || {
            found.unwrap_or((
                Frame {
                    at,
                    owner: Owner::System,
                    file: 0,
                },
                None,
            ))
        })
    }

    #[inline]
    pub fn owner(&self, at: u64) -> Owner {
        self.walk(
            Registers {
                at,
                stack: 0,
                frame: 0,
            },
            |_| None,
        )
        .next()
        .map_or(Owner::System, |frame| frame.owner)
    }

    /// From the innermost frame outwards, as far as the tables and `read` reach.
    #[inline]
    pub fn walk(
        &self,
        start: Registers,
        read: impl Fn(u64) -> Option<u64>,
    ) -> impl Iterator<Item = Frame> {
        Walk {
            unwinder: self,
            generation: self.generation.load(Relaxed) << 48,
            next: Some(start),
            read,
        }
    }
}

struct Walk<'a, Read> {
    unwinder: &'a Unwinder,
    generation: u64,
    next: Option<Registers>,
    read: Read,
}

impl<Read: Fn(u64) -> Option<u64>> Iterator for Walk<'_, Read> {
    type Item = Frame;

    #[inline(always)]
    fn next(&mut self) -> Option<Frame> {
        let registers = self.next?;
        let key = registers.at ^ self.generation;
        let (frame, rule) = match self.unwinder.known.get(key) {
            Some(known) => known,
            None => self.unwinder.learn(registers.at, key),
        };
        self.next = rule
            .as_ref()
            .and_then(|rule| rule.apply(registers, &self.read));
        Some(*frame)
    }
}

impl Rule {
    #[inline(always)]
    fn apply(
        &self,
        Registers { stack, frame, .. }: Registers,
        read: impl Fn(u64) -> Option<u64>,
    ) -> Option<Registers> {
        let above =
            Some(if self.uses_frame { frame } else { stack }.wrapping_add_signed(self.offset))
                .filter(|above| *above > stack)?;
        // An epilogue has popped it already.
        let saved = self
            .saved_frame
            .map(|offset| above.wrapping_add_signed(offset))
            .filter(|saved| *saved >= stack);
        Some(Registers {
            at: read(above - 8)?.checked_sub(1)?,
            stack: above,
            frame: saved.map_or(Some(frame), read)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ffi::c_void;

    #[inline(never)]
    fn descend(depth: usize, unwinder: &Unwinder) -> (Vec<u64>, Vec<u64>) {
        if depth > 0 {
            // A frame that is aligned beyond the usual needs its frame pointer.
            #[repr(align(256))]
            struct Aligned(#[allow(dead_code)] u8);
            let aligned = std::hint::black_box(Aligned(1));
            return std::hint::black_box((descend(depth - 1, unwinder), &aligned)).0;
        }
        let (here, mut theirs) = (Registers::here(), [std::ptr::null_mut::<c_void>(); 10]);
        let ours = unwinder
            .walk(here, stack_reader(&own_stack(), here.stack))
            .map(|frame| frame.at + 1)
            .take(10)
            .skip(1)
            .collect();
        // SAFETY: there is room for ten.
        unsafe { libc::backtrace(theirs.as_mut_ptr(), 10) };
        (
            ours,
            theirs[1..].iter().map(|address| *address as u64).collect(),
        )
    }

    #[test]
    fn it_finds_the_callers_that_glibc_does() {
        let unwinder = Unwinder::default();
        for depth in [0, 4, 4] {
            let (ours, theirs) = descend(depth, &unwinder);
            assert_eq!(ours, theirs);
        }
    }
}
