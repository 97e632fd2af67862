//! One window in a process that hsaprof did not start, from the loading of the agent until its hooks are out again.

use super::{
    collector::{self, COLLECTORS},
    config::Config,
    own_thread,
    process::{self, enter},
    service::{SWEEP_PERIOD, Service},
    session::Session,
};
use crate::{
    agent::{interpose::imports, status},
    journal::writer::StorageMode,
    sys::{
        control::{ANOTHER_WINDOW_IS_OPEN, LATE_WINDOW_ID, LateRequest},
        os,
    },
};
use std::{
    ffi::{CStr, c_char},
    fs::File,
    os::unix::fs::symlink,
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

/// How long the operations of a window that has closed get to finish. docs/attaching.md states the time.
const MOST_SETTLING_NS: u64 = 1_000_000_000;
const LEASE_CHECK_PERIOD_NS: u64 = 100_000_000;

/// The process that has a window open, or zero. A forked child finds its parent here.
static WINDOW_OWNER: AtomicU32 = AtomicU32::new(0);

/// The thread that hsaprof has started in the process calls this. It must return soon, since that thread runs on code
/// which the next attach writes over.
///
/// # Safety
/// `request` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsaprof_attach(request: *const c_char) {
    // SAFETY: the caller promises a C string.
    let text = unsafe { CStr::from_ptr(request) }.to_bytes();
    let Ok(request) = serde_json::from_slice::<LateRequest>(text) else {
        return;
    };
    let pid = std::process::id();
    if WINDOW_OWNER.swap(pid, Ordering::AcqRel) == pid {
        _ = symlink(ANOTHER_WINDOW_IS_OPEN, &request.message);
        return;
    }
    status::send_messages_to(request.message.clone());
    status::turn_off_silently();
    if let Err(error) = own_thread::try_spawn(move || serve(&request)) {
        WINDOW_OWNER.store(0, Ordering::Release);
        status::say(format_args!("it cannot start a thread: {error}"));
    }
}

fn serve(request: &LateRequest) {
    let config = Config {
        journal_folder: request.journal_folder.clone(),
        // A mapped file would keep its blocks, and could raise SIGBUS, for as long as the process lives.
        journal_mode: Some(StorageMode::Buffered),
        asks_for_copy_times: false,
        plan: request.plan.clone(),
    };
    let outcome = process::start_late(config).and_then(|session| {
        // A panic has left its own message.
        let recorded = panic::catch_unwind(AssertUnwindSafe(|| record_window(session, request)));
        for collector in COLLECTORS {
            _ = panic::catch_unwind(AssertUnwindSafe(|| collector.detach()));
        }
        imports::restore_all();
        if let Ok(Ok(end)) = recorded {
            session.define_exit(end);
        }
        recorded.unwrap_or(Ok(0))
    });
    if let Err(reason) = outcome {
        status::say(format_args!("{reason}"));
    }
    process::retire_late();
    WINDOW_OWNER.store(0, Ordering::Release);
}

/// Whether hsaprof still holds its lock.
fn is_leased(request: &LateRequest) -> bool {
    let is_locked = || File::open(&request.lease).is_ok_and(|file| file.try_lock_shared().is_err());
    own_thread::with_own_descriptors(is_locked).unwrap_or(false)
}

/// Returns when the window closed.
fn record_window(session: &'static Session, request: &LateRequest) -> Result<u64, String> {
    // This thread's first entry makes the lookups that a thread of the program must not wait for.
    enter(|_| ());
    for collector in COLLECTORS {
        collector.attach(session, request)?;
    }
    collector::hook_new_libraries(session);
    let mut service = Service::new(session);
    let mut pause_and_sweep = |pause: Duration| {
        enter(|_| session.journal.supply_for(pause));
        enter(|thread| service.sweep(thread)).is_some()
    };
    // Meanwhile the calls that had passed the hooks by come to an end.
    pause_and_sweep(SWEEP_PERIOD);

    let opened = session
        .gate
        .turn_window(&session.journal, LATE_WINDOW_ID, true);
    session.journal.flush();
    let until = opened.saturating_add(request.duration_ns);
    let time_left = || Duration::from_nanos(until.saturating_sub(os::now()));
    let mut last_check = opened;
    while !time_left().is_zero() && pause_and_sweep(time_left().min(SWEEP_PERIOD)) {
        if os::now() - last_check >= LEASE_CHECK_PERIOD_NS {
            last_check = os::now();
            if !is_leased(request) || own_thread::is_last_thread() {
                break;
            }
        }
    }
    enter(|thread| {
        COLLECTORS
            .iter()
            .for_each(|collector| collector.close_window(thread))
    });
    let closed = session
        .gate
        .turn_window(&session.journal, LATE_WINDOW_ID, false);

    let has_unfinished_work = || {
        COLLECTORS
            .iter()
            .any(|collector| collector.has_unfinished_work())
    };
    let mut has_settled = false;
    while pause_and_sweep(SWEEP_PERIOD) && !has_settled {
        // One more sweep follows, in which the constructs that waited for the work end.
        has_settled = !has_unfinished_work() || os::now() - closed >= MOST_SETTLING_NS;
    }
    Ok(closed)
}
