//! Ends every process that a command has started, even those that left its process group or lost their parent.

use crate::remote::discovery;
use std::{
    ffi::c_int,
    time::{Duration, Instant},
};

/// How long a process has after SIGTERM. A launcher needs it to end its ranks on other nodes.
pub const GRACE: Duration = Duration::from_secs(3);
const POLL_PERIOD: Duration = Duration::from_millis(10);

/// From now on, a descendant whose parent ends becomes hsaprof's child, and so can still be found.
pub fn adopt_orphans() {
    // SAFETY: this only sets a flag of the process.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
}

/// Returns whether there was a descendant to send the signal to.
pub fn signal_all(signal: c_int) -> bool {
    let descendants = discovery::descendants(std::process::id());
    for pid in &descendants {
        // SAFETY: this has no preconditions.
        unsafe { libc::kill(*pid as libc::pid_t, signal) };
    }
    !descendants.is_empty()
}

/// Collects the orphans that have ended. No command may be running, since its status would be lost.
pub fn reap() {
    // SAFETY: the status is not wanted.
    while unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) } > 0 {}
}

/// Ends what is left after a command has. A process that is stuck in the kernel is given up on.
pub fn end_all() {
    let start = Instant::now();
    let mut has_more = signal_all(libc::SIGTERM);
    while has_more && start.elapsed() < 2 * GRACE {
        std::thread::sleep(POLL_PERIOD);
        has_more = signal_all(if start.elapsed() < GRACE {
            0
        } else {
            libc::SIGKILL
        });
    }
    reap();
}
