//! Sets of signals, and ways to keep signals from the calling thread.

use std::{ffi::c_int, io, ptr::null_mut};

#[derive(Clone, Copy)]
pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    pub fn of(signals: impl IntoIterator<Item = c_int>) -> Self {
        // SAFETY: all zeros is the empty set.
        unsafe {
            let mut set = std::mem::zeroed();
            for signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            Self(set)
        }
    }

    pub fn all() -> Self {
        let mut all = Self::of([]);
        // SAFETY: the set is valid for writing.
        unsafe { libc::sigfillset(&mut all.0) };
        all
    }

    /// The signals that wait for the calling thread or its process.
    fn pending() -> Self {
        let mut pending = Self::of([]);
        // SAFETY: the set is valid for writing.
        unsafe { libc::sigpending(&mut pending.0) };
        pending
    }

    pub fn contains(&self, signal: c_int) -> bool {
        // SAFETY: the set is valid.
        unsafe { libc::sigismember(&self.0, signal) == 1 }
    }

    /// Returns the calling thread's mask from before.
    fn change_mask(&self, how: c_int) -> Self {
        let mut before = Self::of([]);
        // SAFETY: both sets are valid.
        unsafe { libc::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    /// Returns the calling thread's mask from before.
    pub fn block(&self) -> Self {
        self.change_mask(libc::SIG_BLOCK)
    }

    pub fn unblock(&self) {
        self.change_mask(libc::SIG_UNBLOCK);
    }

    /// This may be called between `fork` and `exec`.
    pub fn set_as_mask(&self) {
        self.change_mask(libc::SIG_SETMASK);
    }

    /// Takes one of these signals, which must be blocked. Without a `timeout` it waits until one comes.
    pub fn take(&self, timeout: Option<std::time::Duration>) -> Option<libc::siginfo_t> {
        let mut timeout = timeout.map(|timeout| libc::timespec {
            tv_sec: timeout.as_secs() as i64,
            tv_nsec: timeout.subsec_nanos().into(),
        });
        let timeout = timeout.as_mut().map_or(null_mut(), std::ptr::from_mut);
        // SAFETY: all zeros is a valid `siginfo_t`, and the timeout is null or valid.
        unsafe {
            let mut info = std::mem::zeroed();
            (libc::sigtimedwait(&self.0, &mut info, timeout) > 0).then_some(info)
        }
    }

    /// Takes one of these signals if it is pending.
    pub fn take_pending(&self) -> Option<libc::siginfo_t> {
        self.take(Some(std::time::Duration::ZERO))
    }
}

/// Runs a write so that its failure is only an error. Otherwise a pipe with no reader would raise SIGPIPE, and a file
/// at the process's size limit SIGXFSZ, which end a program.
pub fn without_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let own_mask = SignalSet::of([libc::SIGPIPE, libc::SIGXFSZ]).block();
    let pending_before = SignalSet::pending();
    let result = write();
    let raised = match result.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(libc::EPIPE)) => Some(libc::SIGPIPE),
        Err(Some(libc::EFBIG)) => Some(libc::SIGXFSZ),
        _ => None,
    };
    if let Some(signal) = raised.filter(|signal| !pending_before.contains(*signal)) {
        SignalSet::of([signal]).take_pending();
    }
    own_mask.set_as_mask();
    result
}
