//! The library inside the profiled program. It does nothing until an entry point is called, and always forwards.

mod address_map;
mod callers;
mod construct;
mod forward;
mod gate;
mod hsa;
mod imports;
mod kokkos;
mod loaded;
mod mpi;
mod next_library;
mod openacc;
mod openmp;
mod roctx;
mod sampler;
mod service;
mod session;
mod settings;
mod sites;
mod thread;
mod unwind;
mod window;

use std::sync::atomic::{AtomicBool, Ordering};
use thread::Thread;

static OFF: AtomicBool = AtomicBool::new(false);

/// Runs the agent's own work, which must not call anything that may come back to an entry point.
///
/// Gives nothing when the agent is off, or when a signal handler has interrupted it on this thread. A panic turns the
/// agent off, and the program's `errno` is kept.
#[inline(always)]
fn enter<R>(work: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    if OFF.load(Ordering::Acquire) {
        return None;
    }
    thread::with_current(work)
}

/// The same where the program does something that is worth a journal, which a forked child has none of until then.
#[inline(always)]
fn enter_anew<R>(work: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    if OFF.load(Ordering::Relaxed) {
        session::resume_if_forked();
    }
    enter(work)
}

fn turn_off(reason: std::fmt::Arguments) {
    if !OFF.swap(true, Ordering::Relaxed) {
        say(format_args!(
            "{reason}. Recording is off from here on, and the program runs as usual."
        ));
    }
}

/// Writes one line to stderr, past the program's buffers.
fn say(message: std::fmt::Arguments) {
    let line = format!("hsaprof: {message}\n");
    // SAFETY: the pointer and the length are those of `line`.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}
