//! What hsaprof's process was started with, and every command must get as it was.

use crate::sys::signals::SignalSet;
use std::{ffi::c_int, os::unix::process::CommandExt, process::Command, sync::OnceLock};

/// Rust's runtime ignores SIGPIPE, and hsaprof must not ignore SIGCHLD.
const CHANGED_SIGNALS: [c_int; 2] = [libc::SIGPIPE, libc::SIGCHLD];

struct Signals {
    mask: SignalSet,
    /// The handlers of [`CHANGED_SIGNALS`]. After `exec`, each is the default or is ignored.
    handlers: [libc::sighandler_t; 2],
}

static SIGNALS: OnceLock<Signals> = OnceLock::new();

fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and nothing is changed.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    }
}

/// Rust's runtime would open /dev/null in the place of a standard descriptor that is closed, and commands would
/// inherit that. These stand-ins close at `exec`.
fn fill_closed_descriptors() {
    for descriptor in libc::STDIN_FILENO..=libc::STDERR_FILENO {
        // SAFETY: the path is a C string. All lower descriptors are open, so the new one is this one.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == -1 {
                libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
            }
        }
    }
}

extern "C" fn before_main() {
    SIGNALS.get_or_init(|| Signals {
        mask: SignalSet::of([]).block(),
        handlers: CHANGED_SIGNALS.map(handler_of),
    });
    fill_closed_descriptors();
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

pub fn pass_on_to(command: &mut Command) {
    let signals = SIGNALS.get().expect("this was noted before `main`");
    // SAFETY: both calls are allowed between `fork` and `exec`.
    unsafe {
        command.pre_exec(move || {
            for (signal, handler) in CHANGED_SIGNALS.into_iter().zip(signals.handlers) {
                libc::signal(signal, handler);
            }
            signals.mask.set_as_mask();
            Ok(())
        });
    }
}
