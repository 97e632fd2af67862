//! Whether the agent is on, and its messages to the user.

use std::{
    fmt::Arguments,
    sync::atomic::{AtomicBool, Ordering},
};

static IS_OFF: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub fn is_off() -> bool {
    IS_OFF.load(Ordering::Acquire)
}

/// Returns whether the agent was on. This may be called between `fork` and `exec`.
pub fn turn_off_silently() -> bool {
    !IS_OFF.swap(true, Ordering::Relaxed)
}

pub fn turn_off(reason: Arguments) {
    if turn_off_silently() {
        say(format_args!(
            "{reason}. Recording is off from here on, and the program runs as usual."
        ));
    }
}

pub fn turn_on() {
    IS_OFF.store(false, Ordering::Release);
}

/// Writes one line to stderr, past the program's buffers.
pub fn say(message: Arguments) {
    let line = format!("hsaprof: {message}\n");
    // SAFETY: the pointer and the length are those of `line`.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}
