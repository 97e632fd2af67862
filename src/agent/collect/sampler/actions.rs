//! Puts the agent's handler on a signal and takes it off, without ever replacing one of the program's.
//!
//! The program may set a handler between the agent's look and its change, by a way that is not hooked. So each change is
//! a swap, which is undone if it has displaced something else than was expected.

use super::handler;
use std::{ffi::c_int, ptr::null};

pub fn agents_handler() -> libc::sighandler_t {
    handler::on_signal as *const () as usize
}

/// The action of a signal that nobody has touched.
pub fn default_action() -> libc::sigaction {
    // SAFETY: all zeros is the default action.
    unsafe { std::mem::zeroed() }
}

/// Returns the action from before. Without a new one, nothing is changed.
fn swap(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    let mut before = default_action();
    // SAFETY: a new action is the agent's own, the default, or one that the signal has had.
    unsafe { libc::sigaction(signal, new.map_or(null(), std::ptr::from_ref), &mut before) };
    before
}

pub fn current_handler(signal: c_int) -> libc::sighandler_t {
    swap(signal, None).sa_sigaction
}

/// Returns whether the signal had the expected handler, and so has the new action.
fn replace(signal: c_int, expected: libc::sighandler_t, new: libc::sigaction) -> bool {
    if current_handler(signal) != expected {
        return false;
    }
    let mut displaced = swap(signal, Some(&new));
    if displaced.sa_sigaction == expected {
        return true;
    }
    // The program's latest action is the one that must stay.
    let mut installed = new.sa_sigaction;
    loop {
        let found = swap(signal, Some(&displaced));
        if found.sa_sigaction == installed {
            return false;
        }
        installed = std::mem::replace(&mut displaced, found).sa_sigaction;
    }
}

/// Returns whether the signal has the agent's handler now. A forked child has inherited it.
pub fn install(signal: c_int) -> bool {
    // Without `SA_ONSTACK`, since the program's alternate stack may be too small for the kernel's frame.
    let action = libc::sigaction {
        sa_sigaction: agents_handler(),
        sa_flags: libc::SA_SIGINFO | libc::SA_RESTART,
        ..default_action()
    };
    current_handler(signal) == agents_handler() || replace(signal, libc::SIG_DFL, action)
}

pub fn remove(signal: c_int) {
    replace(signal, agents_handler(), default_action());
}
