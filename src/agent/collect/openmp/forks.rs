//! Where a parallel region is. OMPT tells only a return address, which is in another function if the compiler made the
//! call a jump. So the agent looks at the place that the compiler passes to `__kmpc_fork_call`.

use super::abi::{self, Ident};
use crate::agent::{
    core::{process::enter, thread::Thread},
    interpose::imports::{Original, Redirector},
    stack::compiler_text::CompilerText,
};

static ORIGINAL: Original = Original::unknown();

/// The place of the parallel region that the thread is about to begin.
#[derive(Default)]
struct NextRegion(Option<CompilerText>);

pub fn take_location(thread: &mut Thread) -> CompilerText {
    let NextRegion(location) = thread.states.get();
    location.take().unwrap_or(CompilerText::NONE)
}

/// Returns the address of the runtime's function.
unsafe extern "C" fn note_location(ident: *const Ident) -> u64 {
    // SAFETY: this is the first argument of `__kmpc_fork_call`.
    let location = unsafe { abi::location_of(ident) };
    enter(|thread| *thread.states.get() = NextRegion(Some(location)));
    ORIGINAL.address()
}

/// The function takes any number of arguments, all words, so the call is handed on by a jump.
#[unsafe(naked)]
unsafe extern "C" fn fork_call() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rdi", "push rsi", "push rdx", "push rcx", "push r8", "push r9", "push rax", ".cfi_adjust_cfa_offset 56",
        "call {note_location}",
        "mov r11, rax",
        "pop rax", "pop r9", "pop r8", "pop rcx", "pop rdx", "pop rsi", "pop rdi", ".cfi_adjust_cfa_offset -56",
        "jmp r11",
        ".cfi_endproc",
        note_location = sym note_location,
    )
}

pub fn hook_new_libraries() {
    static REDIRECTOR: Redirector = Redirector::new();
    let replace = |_: &[u8], address| {
        ORIGINAL
            .claim(address)
            .then_some(fork_call as *const () as u64)
    };
    // SAFETY: the replacement jumps to the function that it was claimed for, with all arguments in place.
    unsafe { REDIRECTOR.redirect(|name| name == b"__kmpc_fork_call", replace) };
}
