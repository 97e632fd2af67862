//! Whether a stopped thread may call `pthread_create`, which takes the locks of the loader, the allocator and libc.

use super::{
    files::{AddressSpace, CodeMapping},
    process::PAGE_BYTES,
    unwind::{Backtrace, Frame},
};
use gimli::X86_64;
use procfs::process::{MMPermissions, MMapPath};

/// How the names of libc's files start. Before glibc 2.34 threads and `dlopen` have files of their own.
pub const LIBC: &str = "libc.so libc-2. libpthread.so libpthread-2. libdl.so libdl-2.";
pub const LOADER: &str = "ld-linux ld-2.";
/// libc's functions that hold none of its locks.
const WAITS: &str = "ioctl syscall poll ppoll select pselect epoll_wait nanosleep clock_nanosleep usleep sleep \
    sched_yield clock_gettime read pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait";
/// `clone` and `start_thread`, or the two functions that call `main`.
const MOST_STARTING_FRAMES: usize = 2;
const NEEDED_STACK_BYTES: u64 = 64 << 10;
/// How far below a stack pointer a guard is looked for. A thread's stack has 8 MiB by default.
const LARGEST_STACK_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Code {
    /// libc, in one of [`WAITS`].
    Wait,
    /// Any other part of libc, or the vDSO.
    Libc,
    /// The loader, the agent, an allocator other than libc's, or code that is not known.
    Forbidden,
    Other,
}

fn classify(code: Option<&CodeMapping>, frame: &Frame) -> Code {
    let Some((code, image)) = code.and_then(|code| Some((code, code.image()?))) else {
        return Code::Forbidden;
    };
    if code.is_named(LIBC) || code.is_named("linux-vdso") {
        let names = image.exported_names_at(frame.instruction);
        let is_wait = WAITS.split(' ').any(|wait| names.contains(&wait));
        if is_wait { Code::Wait } else { Code::Libc }
    } else if code.is_named(LOADER)
        || code.is_named("libhsaprof")
        || image.exported("malloc").is_some()
    {
        Code::Forbidden
    } else {
        Code::Other
    }
}

/// `frames` go from the innermost to the thread's first. Between libc's start of the thread and a wait of libc's there
/// must be only other code. A signal handler, a constructor and an exit handler each have libc or the loader above them.
fn holds_no_lock(frames: &[Code]) -> bool {
    let is_libc = |code: &&Code| matches!(code, Code::Wait | Code::Libc);
    // The main thread begins in the executable's `_start`.
    let frames = frames.strip_suffix(&[Code::Other]).unwrap_or(frames);
    let starting = frames.iter().rev().take_while(is_libc).count();
    let frames = &frames[..frames.len() - starting];
    let (call, callers) = frames.split_at(frames.iter().take_while(is_libc).count());
    (1..=MOST_STARTING_FRAMES).contains(&starting)
        && call.last().is_none_or(|called| *called == Code::Wait)
        && !callers.is_empty()
        && callers.iter().all(|code| *code == Code::Other)
}

/// A stack with no guard below it may be a part of a block that holds other data too.
fn has_room(space: &AddressSpace, stack_pointer: u64) -> bool {
    let Some(index) = space.mapping_index(stack_pointer) else {
        return false;
    };
    let stack = &space.mappings[index];
    let has_guard_mapping = space.mappings[..index].last().is_some_and(|below| {
        below.address.1 == stack.address.0 && !below.perms.contains(MMPermissions::READ)
    });
    let is_bounded = has_guard_mapping || stack.pathname == MMapPath::Stack;
    // From Linux 6.13 on, glibc's guard may be a page within the mapping, which shows only in that it cannot be read.
    let searched_bytes = if is_bounded {
        NEEDED_STACK_BYTES
    } else {
        LARGEST_STACK_BYTES
    };
    let lowest = stack
        .address
        .0
        .max(stack_pointer.saturating_sub(searched_bytes));
    let mut pages = (lowest / PAGE_BYTES..stack_pointer / PAGE_BYTES).rev();
    let guard_page = pages.find(|page| space.target.value::<u8>(page * PAGE_BYTES).is_none());
    let stack_start = guard_page
        .map(|page| (page + 1) * PAGE_BYTES)
        .or(is_bounded.then_some(stack.address.0));
    stack_start.is_some_and(|start| stack_pointer - start >= NEEDED_STACK_BYTES)
}

pub fn is_safe(space: &AddressSpace, backtrace: &Backtrace) -> bool {
    let frames = backtrace.frames.iter();
    let frames: Vec<_> = frames
        .map(|frame| classify(space.code_at(frame.instruction), frame))
        .collect();
    let stack_pointer = backtrace.frames[0].register(X86_64::RSP);
    backtrace.is_complete
        && holds_no_lock(&frames)
        && stack_pointer.is_some_and(|address| has_room(space, address))
}

#[cfg(test)]
mod tests {
    use super::{
        Code::{Forbidden, Libc, Other, Wait},
        holds_no_lock,
    };

    #[test]
    fn only_the_programs_own_code_and_plain_waits_are_safe() {
        let computing = [Other, Other, Libc, Libc, Other];
        let waiting = [Libc, Wait, Other, Libc, Libc];
        assert!(holds_no_lock(&computing) && holds_no_lock(&waiting));

        let in_malloc = [Libc, Libc, Other, Libc, Libc];
        let reading_in_stdio = [Wait, Libc, Other, Libc, Libc];
        let in_signal_handler = [Wait, Other, Libc, Other, Libc, Libc];
        let in_constructor = [Wait, Other, Forbidden, Libc, Other, Libc, Libc];
        let in_exit_handler = [Other, Libc, Libc, Libc, Libc, Other];
        let ending = [Wait, Libc];
        let unsafe_stacks: [&[_]; 6] = [
            &in_malloc,
            &reading_in_stdio,
            &in_signal_handler,
            &in_constructor,
            &in_exit_handler,
            &ending,
        ];
        for stack in unsafe_stacks {
            assert!(!holds_no_lock(stack), "{stack:?}");
        }
    }
}
