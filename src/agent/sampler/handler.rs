//! The agent's only signal handler. It copies the registers and the top of the stack to a slot, and touches nothing else.

use crate::{agent::unwind::Registers, sys::os};
use std::{
    cell::UnsafeCell,
    ffi::{c_int, c_void},
    sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::*},
};

const PAGE: usize = 4096;
const STACK_PAGES: usize = 3;
/// Enough for 200 busy threads between two sweeps. The first free one is taken, so the rest are never touched.
const SLOTS: usize = 1024;
const FREE: u8 = 0;
const FILLING: u8 = 1;
const FULL: u8 = 2;

pub struct Sample {
    pub time: u64,
    /// That the thread had used so far.
    pub cpu_ns: u64,
    pub tid: u32,
    pub registers: Registers,
    copied: usize,
    stack: [u8; STACK_PAGES * PAGE],
}

struct Samples(UnsafeCell<[Sample; SLOTS]>);
// SAFETY: a sample belongs to whoever has set its state to `FILLING`, or has seen it `FULL`.
unsafe impl Sync for Samples {}

// SAFETY: all zeros is a valid `Sample`.
static SAMPLES: Samples = Samples(UnsafeCell::new(unsafe { std::mem::zeroed() }));
static STATES: [AtomicU8; SLOTS] = [const { AtomicU8::new(FREE) }; SLOTS];
static USED: AtomicUsize = AtomicUsize::new(0);
pub static LOST: AtomicU64 = AtomicU64::new(0);

impl Sample {
    pub fn read(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.registers.stack)? as usize;
        self.stack[..self.copied]
            .get(offset..)?
            .first_chunk()
            .map(|word| u64::from_ne_bytes(*word))
    }

    /// The kernel copies page by page, and stops where the stack ends. If it will not, only the first page is safe.
    unsafe fn copy_stack(&mut self) {
        let (from, first) = (
            self.registers.stack as usize,
            PAGE - self.registers.stack as usize % PAGE,
        );
        let page = |index: usize| libc::iovec {
            iov_base: (if index == 0 {
                from
            } else {
                from + first + (index - 1) * PAGE
            }) as *mut c_void,
            iov_len: if index == 0 { first } else { PAGE },
        };
        let (pages, to) = (
            std::array::from_fn::<_, STACK_PAGES, _>(page),
            libc::iovec {
                iov_base: self.stack.as_mut_ptr().cast(),
                iov_len: self.stack.len(),
            },
        );
        // SAFETY: there is room for all of the pages, and the signal's frame is on the first unless it has its own stack.
        unsafe {
            self.copied = libc::process_vm_readv(
                self.tid as i32,
                &to,
                1,
                pages.as_ptr(),
                STACK_PAGES as u64,
                0,
            )
            .try_into()
            .unwrap_or_else(|_| {
                self.stack
                    .as_mut_ptr()
                    .copy_from_nonoverlapping(from as *const u8, first);
                first
            });
        }
    }
}

pub unsafe extern "C" fn on_signal(
    _: c_int,
    info: *const libc::siginfo_t,
    context: *const libc::ucontext_t,
) {
    // SAFETY: the kernel passes both structures, the slot is claimed before it is written, and each call is safe in a handler.
    unsafe {
        if (*info).si_code != libc::SI_TIMER {
            return;
        }
        let claims = |state: &AtomicU8| {
            state.load(Relaxed) == FREE
                && state
                    .compare_exchange(FREE, FILLING, Acquire, Relaxed)
                    .is_ok()
        };
        let Some(index) = STATES.iter().position(claims) else {
            LOST.fetch_add(1, Relaxed);
            return;
        };
        let (errno, sample) = (
            *libc::__errno_location(),
            &mut *SAMPLES.0.get().cast::<Sample>().add(index),
        );
        let [at, stack, frame] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP]
            .map(|register| (*context).uc_mcontext.gregs[register as usize] as u64);
        (sample.time, sample.cpu_ns) = (os::now(), os::read_clock(libc::CLOCK_THREAD_CPUTIME_ID));
        (sample.tid, sample.registers) = (
            (*info).si_value().sival_ptr as u32,
            Registers { at, stack, frame },
        );
        sample.copy_stack();
        USED.fetch_max(index + 1, Relaxed);
        STATES[index].store(FULL, Release);
        *libc::__errno_location() = errno;
    }
}

/// In order of time. One thread at a time may call this.
pub fn take(mut look: impl FnMut(&Sample)) {
    // SAFETY: a full slot is left alone until it is free again.
    let sample = |index: usize| unsafe { &*SAMPLES.0.get().cast::<Sample>().add(index) };
    let mut full: Vec<_> = (0..USED.load(Relaxed))
        .filter(|index| STATES[*index].load(Acquire) == FULL)
        .collect();
    full.sort_by_key(|index| sample(*index).time);
    for index in full {
        look(sample(index));
        STATES[index].store(FREE, Release);
    }
}
