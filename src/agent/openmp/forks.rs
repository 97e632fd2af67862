//! Where a parallel region is. OMPT tells only a return address, which is in another function if the compiler made the
//! call a jump. So the agent looks at the place that the compiler passes to `__kmpc_fork_call`.

use crate::agent::{enter, imports::Redirector};
use std::sync::{
    LazyLock,
    atomic::{AtomicU64, Ordering::Relaxed},
};

static NEXT: AtomicU64 = AtomicU64::new(0);

extern "C" fn note(ident: *const super::entry_points::Ident) -> u64 {
    // SAFETY: the first argument is null or an `ident_t`.
    enter(|thread| thread.forked_at = unsafe { ident.as_ref() }.map(|ident| ident.location));
    NEXT.load(Relaxed)
}

/// It takes any number of arguments, all words, so it is handed on by a jump.
#[unsafe(naked)]
unsafe extern "C" fn fork_call() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rdi", "push rsi", "push rdx", "push rcx", "push r8", "push r9", "push rax", ".cfi_adjust_cfa_offset 56",
        "call {note}",
        "mov r11, rax",
        "pop rax", "pop r9", "pop r8", "pop rcx", "pop rdx", "pop rsi", "pop rdi", ".cfi_adjust_cfa_offset -56",
        "jmp r11",
        ".cfi_endproc",
        note = sym note,
    )
}

pub fn hook() {
    static REDIRECTOR: LazyLock<Redirector> = LazyLock::new(Redirector::default);
    REDIRECTOR.redirect(
        |name| name == b"__kmpc_fork_call",
        |_, real| Redirector::claim(&NEXT, real).then_some(fork_call as *const () as u64),
    );
}
