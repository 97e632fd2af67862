//! Threads of the agent's own, which the program must not notice.

use crate::{
    agent::{interpose::sanitizers, status},
    sys::signals::SignalSet,
};
use std::{
    ffi::{CStr, c_void},
    fs, io,
    os::unix::fs::MetadataExt,
    panic::{self, AssertUnwindSafe},
    ptr::{null, null_mut},
};

pub const NAME: &CStr = c"hsaprof";

/// Runs `work` on a new thread that takes none of the program's signals.
///
/// # Safety
/// What `work` borrows lasts until the thread has ended.
unsafe fn start<Work: FnOnce() + Send>(work: Work) -> io::Result<libc::pthread_t> {
    /// # Safety
    /// `work` is a leaked `Box<Work>`.
    unsafe extern "C" fn run<Work: FnOnce()>(work: *mut c_void) -> *mut c_void {
        // SAFETY: `start` passed its box, and the name is a C string of at most 15 bytes.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
            let work = Box::from_raw(work.cast::<Work>());
            // A panic has turned the agent off already.
            _ = panic::catch_unwind(AssertUnwindSafe(work));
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
    let mut thread = 0;
    // The new thread inherits this mask.
    let own_mask = SignalSet::all().block();
    // SAFETY: `run` is given the box that it expects.
    let error = unsafe { pthread_create(&mut thread, null(), run::<Work>, work.cast()) };
    own_mask.set_as_mask();
    if error == 0 {
        return Ok(thread);
    }
    // SAFETY: no thread has taken the box.
    drop(unsafe { Box::from_raw(work) });
    Err(io::Error::from_raw_os_error(error))
}

/// Runs `work` on a thread of the agent's own. If there can be none, the agent turns off.
pub fn spawn(work: impl FnOnce() + Send + 'static) {
    if let Err(error) = try_spawn(work) {
        status::turn_off(format_args!("cannot start a thread: {error}"));
    }
}

pub(super) fn try_spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // SAFETY: the work borrows nothing, and the thread that is detached has just been started.
    unsafe { start(work).map(|thread| _ = libc::pthread_detach(thread)) }
}

/// Leaves the table of descriptors that the process's threads share. Where Linux refuses both ways, it stays shared.
fn take_own_descriptor_table() {
    // SAFETY: either call changes only the calling thread's table. The first needs Linux 5.9, and copies no descriptor.
    unsafe {
        if libc::syscall(
            libc::SYS_close_range,
            0,
            u32::MAX,
            libc::CLOSE_RANGE_UNSHARE,
        ) != 0
        {
            libc::unshare(libc::CLONE_FILES);
        }
    }
}

/// Runs work that opens files, and waits for it. The program counts on being given the lowest free descriptor, so the
/// work gets a thread with descriptors of its own. `None` if there can be no such thread.
pub fn with_own_descriptors<R: Send>(work: impl FnOnce() -> R + Send) -> Option<R> {
    run_apart(|| {
        take_own_descriptor_table();
        work()
    })
}

/// Runs work on a thread of its own, and waits for it. `None` if there can be no such thread.
pub fn run_apart<R: Send>(work: impl FnOnce() -> R + Send) -> Option<R> {
    let mut result = None;
    let work_apart = || result = Some(sanitizers::unchecked(work));
    // SAFETY: the thread is joined before what it borrows is used again.
    unsafe { libc::pthread_join(start(work_apart).ok()?, null_mut()) };
    result
}

/// How many threads the process has. This opens no file.
pub fn count_in_process() -> Option<u64> {
    // The folder has a link for each thread and two more.
    fs::metadata("/proc/self/task").ok()?.nlink().checked_sub(2)
}

/// A program may end by letting its last thread exit, `main` included. The agent's must not keep it alive.
pub(super) fn is_last_thread() -> bool {
    // A `main` that has exited still counts, but has no `exe`.
    count_in_process() == Some(2) && std::env::current_exe().is_err()
}
