//! Whether the agent is on, and its messages to the user.

use crate::sys::{descriptors::FileIdentity, os, signals::without_signals};
use std::{
    fmt::Arguments,
    io,
    os::unix::fs::symlink,
    path::PathBuf,
    ptr::null_mut,
    sync::{
        LazyLock,
        atomic::{AtomicPtr, AtomicU32, Ordering},
    },
};

/// Counts how often the agent was turned off or on, so it is odd while the agent is off.
static SWITCH_COUNT: AtomicU32 = AtomicU32::new(0);

/// A number that changes each time the agent is turned on. `None` while it is off.
#[inline(always)]
pub fn current_life() -> Option<u32> {
    Some(SWITCH_COUNT.load(Ordering::Acquire)).filter(|count| count % 2 == 0)
}

#[inline(always)]
pub fn is_off() -> bool {
    current_life().is_none()
}

/// Returns whether the agent was on. This may be called between `fork` and `exec`.
pub fn turn_off_silently() -> bool {
    SWITCH_COUNT
        .fetch_or(1, Ordering::Relaxed)
        .is_multiple_of(2)
}

pub fn turn_off(reason: Arguments) {
    if turn_off_silently() {
        say(format_args!(
            "{reason}. Recording is off from here on, and the program runs as usual."
        ));
    }
}

pub fn turn_on() {
    let next_even = |count: u32| Some(count.wrapping_add(1) & !1);
    _ = SWITCH_COUNT.fetch_update(Ordering::Release, Ordering::Relaxed, next_even);
}

/// Null unless the agent was attached late. The path is leaked.
static MESSAGE_LINK: AtomicPtr<PathBuf> = AtomicPtr::new(null_mut());

/// Whether the agent was loaded into a process that was already running.
#[inline]
pub fn is_late() -> bool {
    !MESSAGE_LINK.load(Ordering::Relaxed).is_null()
}

/// From now on messages go to the hsaprof that has attached, and not into the job's log.
pub fn send_messages_to(link: PathBuf) {
    MESSAGE_LINK.store(Box::leak(Box::new(link)), Ordering::Release);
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
    // SAFETY: the pointer is null or was leaked.
    if let Some(link) = unsafe { MESSAGE_LINK.load(Ordering::Acquire).as_ref() } {
        _ = symlink(message.to_string(), link);
        return;
    }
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
