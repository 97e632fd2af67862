//! A stack of the agent's own, for its work on a thread or a fiber whose stack may have no room for that.

use std::{ffi::c_void, ptr::null_mut};

/// A handler of the program's may run here too, so this is far more than the agent needs. Only used pages cost memory.
const BYTES: usize = 512 << 10;
const GUARD_BYTES: usize = 4096;

pub struct SpareStack {
    lowest: *mut c_void,
}

/// Calls `function(argument)` with its stack pointer at `top`. Debuggers can unwind through this.
#[unsafe(naked)]
unsafe extern "C" fn call_on(
    argument: *mut c_void,
    function: unsafe extern "C" fn(*mut c_void),
    top: *mut c_void,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

impl SpareStack {
    /// `None` if the process can have no more memory.
    pub fn new() -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: this is a new mapping at an address of the kernel's choice.
        unsafe {
            let lowest = libc::mmap(
                null_mut(),
                BYTES,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            );
            if lowest == libc::MAP_FAILED {
                return None;
            }
            libc::mprotect(lowest, GUARD_BYTES, libc::PROT_NONE);
            Some(Self { lowest })
        }
    }

    /// A panic that leaves `work` aborts the process.
    pub fn run(&mut self, mut work: &mut dyn FnMut()) {
        unsafe extern "C" fn call(work: *mut c_void) {
            // SAFETY: `run` passes the address of its `work`.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() }
        }
        // SAFETY: the stack's top is aligned, and nothing else runs on it, since it is borrowed.
        unsafe { call_on((&raw mut work).cast(), call, self.lowest.byte_add(BYTES)) };
    }
}

impl Drop for SpareStack {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and nothing runs on it.
        unsafe { libc::munmap(self.lowest, BYTES) };
    }
}

/// Runs rare work on a stack that is made for it, or on the current one if there can be none.
pub fn on_new_stack(work: &mut dyn FnMut()) {
    match SpareStack::new() {
        Some(mut stack) => stack.run(work),
        None => work(),
    }
}
