//! Threads of the agent's own, which the program must not notice.

use crate::agent::status;
use std::{
    ffi::{CStr, c_void},
    fs, io,
    os::unix::fs::MetadataExt,
    ptr::{null, null_mut},
};

pub const NAME: &CStr = c"hsaprof";

/// Runs `work` on a new thread that takes none of the program's signals. If there can be none, the agent turns off.
pub fn spawn<Work: FnOnce() + Send + 'static>(work: Work) {
    /// # Safety
    /// `work` is a leaked `Box<Work>`.
    unsafe extern "C" fn run<Work: FnOnce()>(work: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` passed its box, and the name is a C string of at most 15 bytes.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
            Box::from_raw(work.cast::<Work>())();
        }
        null_mut()
    }

    // libc's declaration takes only a safe function.
    unsafe extern "C" {
        fn pthread_create(
            thread: *mut libc::pthread_t,
            attributes: *const libc::pthread_attr_t,
            run: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
            argument: *mut c_void,
        ) -> libc::c_int;
    }

    let work = Box::into_raw(Box::new(work));
    // SAFETY: both signal sets are filled in before they are read, and `run` is given the box that it expects.
    let error = unsafe {
        let mut all_signals = std::mem::zeroed();
        let mut own_mask = std::mem::zeroed();
        let mut thread = 0;
        libc::sigfillset(&mut all_signals);
        // The new thread inherits this mask.
        libc::pthread_sigmask(libc::SIG_SETMASK, &all_signals, &mut own_mask);
        let error = pthread_create(&mut thread, null(), run::<Work>, work.cast());
        libc::pthread_sigmask(libc::SIG_SETMASK, &own_mask, null_mut());
        if error == 0 {
            libc::pthread_detach(thread)
        } else {
            error
        }
    };
    if error != 0 {
        let error = io::Error::from_raw_os_error(error);
        status::turn_off(format_args!("cannot start a thread: {error}"));
    }
}

/// A program may end by letting its last thread exit, `main` included. The agent's must not keep it alive.
pub(super) fn is_last_thread() -> bool {
    // The folder has a link for each thread and two more. A `main` that has exited still counts, but has no `exe`.
    fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() == 4)
        && std::env::current_exe().is_err()
}
