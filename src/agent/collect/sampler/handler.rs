//! The agent's only signal handler. It copies the registers and the top of the stack to a slot, and touches nothing
//! else.

use crate::{agent::stack::unwind::FrameRegisters, sys::os};
use std::{
    cell::UnsafeCell,
    ffi::{c_int, c_void},
    sync::atomic::{
        AtomicU8, AtomicU64, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

const PAGE_BYTES: usize = 4096;
const STACK_PAGES: usize = 3;
/// Enough for 200 busy threads between two sweeps. The first free slot is taken, so the rest are never touched.
const SLOT_COUNT: usize = 1024;

// The states of a slot.
const FREE: u8 = 0;
/// One thread is filling the slot, or reading it.
const CLAIMED: u8 = 1;
const FULL: u8 = 2;

/// A thread as the signal found it.
pub struct ThreadSnapshot {
    pub time: u64,
    /// The CPU time that the thread had used so far.
    pub cpu_ns: u64,
    pub tid: u32,
    pub registers: FrameRegisters,
    stack_bytes: usize,
    /// From the stack pointer up.
    stack: [u8; STACK_PAGES * PAGE_BYTES],
}

struct Slots([UnsafeCell<ThreadSnapshot>; SLOT_COUNT]);
// SAFETY: a slot belongs to the one thread that has set its state to `CLAIMED`.
unsafe impl Sync for Slots {}

// SAFETY: all zeros is a valid snapshot.
static SLOTS: Slots = unsafe { std::mem::zeroed() };
static STATES: [AtomicU8; SLOT_COUNT] = [const { AtomicU8::new(FREE) }; SLOT_COUNT];
/// No slot from this one on has ever been used.
static USED_COUNT: AtomicUsize = AtomicUsize::new(0);
static LOST_COUNT: AtomicU64 = AtomicU64::new(0);

fn claim(state: &AtomicU8, expected: u8) -> bool {
    state.load(Relaxed) == expected
        && state
            .compare_exchange(expected, CLAIMED, Acquire, Relaxed)
            .is_ok()
}

impl ThreadSnapshot {
    /// The word that the thread's stack had at this address.
    pub fn stack_word(&self, address: u64) -> Option<u64> {
        let offset = address.checked_sub(self.registers.stack_pointer)? as usize;
        let bytes = self.stack[..self.stack_bytes]
            .get(offset..)?
            .first_chunk()?;
        Some(u64::from_ne_bytes(*bytes))
    }

    /// The kernel copies page by page, and stops where the stack ends. If it refuses, only the first page is safe.
    ///
    /// # Safety
    /// The registers are those of the calling thread, from before its signal.
    unsafe fn copy_stack(&mut self) {
        let lowest = self.registers.stack_pointer as usize;
        let first_page = lowest - lowest % PAGE_BYTES;
        let pages: [libc::iovec; STACK_PAGES] = std::array::from_fn(|index| {
            let start = lowest.max(first_page + index * PAGE_BYTES);
            libc::iovec {
                iov_base: start as *mut c_void,
                iov_len: PAGE_BYTES - start % PAGE_BYTES,
            }
        });
        let copy = libc::iovec {
            iov_base: self.stack.as_mut_ptr().cast(),
            iov_len: self.stack.len(),
        };
        // SAFETY: there is room for all of the pages, and the page of a thread's stack pointer is mapped.
        unsafe {
            let copied = libc::process_vm_readv(
                self.tid as i32,
                &copy,
                1,
                pages.as_ptr(),
                STACK_PAGES as u64,
                0,
            );
            self.stack_bytes = usize::try_from(copied).unwrap_or_else(|_| {
                copy.iov_base
                    .copy_from_nonoverlapping(pages[0].iov_base, pages[0].iov_len);
                pages[0].iov_len
            });
        }
    }
}

/// # Safety
/// Only the kernel calls this, as a handler with `SA_SIGINFO`.
pub unsafe extern "C" fn on_signal(
    _: c_int,
    info: *const libc::siginfo_t,
    context: *const libc::ucontext_t,
) {
    // SAFETY: the kernel passes both structures. The slot is claimed before it is written, and each call is allowed in
    // a handler.
    unsafe {
        if (*info).si_code != libc::SI_TIMER {
            return;
        }
        let Some(index) = STATES.iter().position(|state| claim(state, FREE)) else {
            LOST_COUNT.fetch_add(1, Relaxed);
            return;
        };
        let errno = *libc::__errno_location();
        let register = |number: c_int| (*context).uc_mcontext.gregs[number as usize] as u64;
        let snapshot = &mut *SLOTS.0[index].get();
        snapshot.time = os::now();
        snapshot.cpu_ns = os::read_clock(libc::CLOCK_THREAD_CPUTIME_ID);
        snapshot.tid = (*info).si_value().sival_ptr as u32;
        snapshot.registers = FrameRegisters {
            instruction: register(libc::REG_RIP),
            stack_pointer: register(libc::REG_RSP),
            frame_pointer: register(libc::REG_RBP),
        };
        snapshot.copy_stack();
        USED_COUNT.fetch_max(index + 1, Relaxed);
        STATES[index].store(FULL, Release);
        *libc::__errno_location() = errno;
    }
}

/// Passes on each snapshot so far, in order of time, and frees its slot.
pub fn take_snapshots(mut look: impl FnMut(&ThreadSnapshot)) {
    let used = 0..USED_COUNT.load(Relaxed);
    let mut claimed: Vec<_> = used.filter(|index| claim(&STATES[*index], FULL)).collect();
    // SAFETY: only the slots that this thread has claimed are read, each until it is freed.
    let snapshot = |index: usize| unsafe { &*SLOTS.0[index].get() };
    claimed.sort_by_key(|index| snapshot(*index).time);
    for index in claimed {
        look(snapshot(index));
        STATES[index].store(FREE, Release);
    }
}

/// How many samples have found no free slot since the last call.
pub fn take_lost_count() -> u64 {
    LOST_COUNT.swap(0, Relaxed)
}
