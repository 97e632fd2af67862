//! Whether the agent is on, and its messages to the user.

use crate::sys::{descriptors::FileIdentity, os, signals::without_signals};
use std::{
    fmt::Arguments,
    io,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering},
    },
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

/// The file that was stderr when the agent was loaded.
static FIRST_STDERR: LazyLock<Option<FileIdentity>> =
    LazyLock::new(|| FileIdentity::of(libc::STDERR_FILENO).ok());

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_STDERR: extern "C" fn() = {
    extern "C" fn note() {
        os::keeping_errno(|| LazyLock::force(&FIRST_STDERR));
    }
    note
};

/// Writes one line to stderr, past the program's buffers. If the program has put another file in the place of stderr,
/// that may hold its data, so nothing is written.
pub fn say(message: Arguments) {
    if FIRST_STDERR.is_none() || FileIdentity::of(libc::STDERR_FILENO).ok() != *FIRST_STDERR {
        return;
    }
    let line = format!("hsaprof: {message}\n");
    _ = without_signals(|| {
        // SAFETY: the pointer and the length are those of `line`.
        match unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    });
}
