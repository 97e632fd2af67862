//! The agent's own thread. It sweeps for finished operations and keeps the journal supplied.

use super::{OFF, enter, hsa, say, session::Session, thread, window::Watcher};
use crate::sys::{control::Switches, os};
use std::{ffi::c_void, fs, os::unix::fs::MetadataExt, sync::atomic::Ordering, time::Duration};

const PERIOD: Duration = Duration::from_millis(20);

/// Runs `work` on a thread of the agent's own.
pub fn spawn<F: FnOnce() + Send + 'static>(work: F) {
    extern "C" fn begin<F: FnOnce()>(work: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` passed its box, and the name is a C string of at most 15 bytes.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, thread::SERVICE_NAME.as_ptr());
            Box::from_raw(work.cast::<F>())();
        }
        std::ptr::null_mut()
    }
    // SAFETY: both signal sets are initialised before they are read, and `begin` is given what it expects.
    let error = unsafe {
        // The new thread inherits the mask, and so takes none of the program's signals.
        let (mut all, mut before, mut thread) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let error = libc::pthread_create(
            &mut thread,
            std::ptr::null(),
            begin::<F>,
            Box::into_raw(Box::new(work)).cast(),
        );
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        if error == 0 {
            libc::pthread_detach(thread)
        } else {
            error
        }
    };
    if error != 0 {
        super::turn_off(format_args!(
            "cannot start a thread: {}",
            std::io::Error::from_raw_os_error(error)
        ));
    }
}

pub fn start(session: &'static Session) {
    spawn(move || run(session));
}

/// A program may end by letting its last thread exit, `main` included. Ours must not keep it alive.
fn is_last_thread() -> bool {
    // The folder has a link for each thread and two more. A `main` that has exited still counts, but has no `exe`.
    fs::metadata("/proc/self/task").is_ok_and(|tasks| tasks.nlink() == 4)
        && fs::read_link("/proc/self/exe").is_err()
}

fn run(session: &Session) {
    let mut told = false;
    let mut watcher = session
        .gate
        .plan
        .switches
        .contains(Switches::AWAITS_ATTACH)
        .then(|| Watcher::new(&session.path));
    // A thousand ranks may be asking one file server.
    let rounds_between_reads = if session.journal.is_buffered() { 25 } else { 5 };
    for round in 1u64.. {
        enter(|thread| {
            if let Some(watcher) = &mut watcher {
                watcher.poll(session, round % rounds_between_reads == 0);
            }
            hsa::sweep(thread);
            session.sampler.maintain(thread);
            session.journal.beat(os::now());
            session.journal.maintain();
            if let Some(error) = session.journal.failure().filter(|_| !told) {
                say(format_args!(
                    "recording has stopped, and the program runs on: cannot write the journal: {error}"
                ));
                told = true;
            }
        });
        if OFF.load(Ordering::Relaxed) || (round % 16 == 0 && is_last_thread()) {
            break;
        }
        enter(|_| session.journal.supply_for(PERIOD));
    }
}
