//! A timer for each thread, on the time that the thread spends in user mode.
//!
//! Such a timer expires only in a tick that finds the thread running its own code, so its signal never interrupts a
//! system call.

use crate::{
    agent::core::own_thread,
    sys::{os, signals::SignalSet},
};
use procfs_core::{FromRead, process::Status};
use rustc_hash::FxHashMap;
use std::{ffi::c_int, fs};

// The low bits of the id of a thread's clock.
const USER_TIME: i32 = 5;
const USER_AND_SYSTEM_TIME: i32 = 6;
/// A thread that blocks the signal before it has run this long may still be starting up.
const STARTUP_NS: u64 = 1_000_000;

fn thread_clock(tid: u32, kind: i32) -> libc::clockid_t {
    !(tid as i32) << 3 | kind
}

fn cpu_time(tid: u32, kind: i32) -> u64 {
    os::read_clock(thread_clock(tid, kind))
}

struct Timer {
    id: c_int,
    /// The thread's CPU time at its last sample.
    sampled_cpu_ns: u64,
}

impl Timer {
    fn start(tid: u32, signal: c_int, period_ns: u64) -> Option<Self> {
        let period = libc::timespec {
            tv_sec: (period_ns / 1_000_000_000) as i64,
            tv_nsec: (period_ns % 1_000_000_000) as i64,
        };
        let schedule = libc::itimerspec {
            it_interval: period,
            it_value: period,
        };
        // SAFETY: all zeros is a valid `sigevent`, and each pointer is valid. The raw calls spare the agent librt.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signal;
            event.sigev_notify_thread_id = tid as i32;
            event.sigev_value.sival_ptr = tid as usize as *mut _;
            let mut id: c_int = 0;
            if libc::syscall(
                libc::SYS_timer_create,
                thread_clock(tid, USER_TIME),
                &event,
                &mut id,
            ) != 0
            {
                return None;
            }
            let timer = Self {
                id,
                sampled_cpu_ns: cpu_time(tid, USER_AND_SYSTEM_TIME),
            };
            (libc::syscall(libc::SYS_timer_settime, id, 0, &schedule, 0usize) == 0).then_some(timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is this value's own.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.id) };
    }
}

enum Eligibility {
    TakesSignal,
    /// Such a thread gets no timer, since it might take the signal with `sigwait`.
    BlocksSignal,
    /// The thread is the agent's own, or has gone.
    Irrelevant,
}

fn eligibility(tid: u32, signal: c_int) -> Eligibility {
    match Status::from_file(format!("/proc/self/task/{tid}/status")) {
        Ok(status) if status.name.as_bytes() == own_thread::NAME.to_bytes() => {
            Eligibility::Irrelevant
        }
        Ok(status) if status.sigblk >> (signal - 1) & 1 != 0 => Eligibility::BlocksSignal,
        Ok(_) => Eligibility::TakesSignal,
        Err(_) => Eligibility::Irrelevant,
    }
}

/// Only the folder's names are read, since a program may have hundreds of threads.
fn other_threads() -> Option<impl Iterator<Item = u32>> {
    let own_tid = os::thread_id();
    let tasks = fs::read_dir("/proc/self/task").ok()?.flatten();
    let tids = tasks.filter_map(|task| task.file_name().to_str()?.parse().ok());
    Some(tids.filter(move |tid| *tid != own_tid))
}

pub struct Timers {
    signal: c_int,
    period_ns: u64,
    /// A thread that cannot be sampled has `None`.
    by_thread: FxHashMap<u32, Option<Timer>>,
}

impl Timers {
    /// Only the calling thread gets its timer at once.
    pub fn start(signal: c_int, period_ns: u64) -> Self {
        let mut by_thread = FxHashMap::default();
        let own_mask = SignalSet::of([]).block();
        if !own_mask.contains(signal) {
            let tid = os::thread_id();
            by_thread.insert(tid, Timer::start(tid, signal, period_ns));
        }
        Self {
            signal,
            period_ns,
            by_thread,
        }
    }

    /// Whether a thread may have come or gone. This opens no file.
    fn have_threads_changed(&self) -> bool {
        let has_gone = |tid: &u32| cpu_time(*tid, USER_AND_SYSTEM_TIME) == 0;
        own_thread::count_in_process() != Some(self.by_thread.len() as u64)
            || self.by_thread.keys().any(has_gone)
    }

    /// How much CPU time a sample stands for. A timer is no finer than the kernel's tick, so that is all that the
    /// thread has used since its last sample. `None` if the thread has no timer any more.
    pub fn take_time_since_sample(&mut self, tid: u32, cpu_ns: u64) -> Option<u64> {
        let timer = self.by_thread.get_mut(&tid)?.as_mut()?;
        let before = std::mem::replace(&mut timer.sampled_cpu_ns, cpu_ns);
        Some(cpu_ns.saturating_sub(before))
    }

    /// Follows the threads that have come and gone. With `rechecks_all`, each known thread's signal mask is read again.
    /// Returns the CPU time of the busiest thread that cannot be sampled.
    pub fn update(&mut self, rechecks_all: bool) -> u64 {
        if !(rechecks_all || self.have_threads_changed()) {
            return 0;
        }
        own_thread::with_own_descriptors(|| self.look_at_threads(rechecks_all)).unwrap_or(0)
    }

    fn look_at_threads(&mut self, rechecks_all: bool) -> u64 {
        let Some(tids) = other_threads() else {
            return 0;
        };
        let mut before = std::mem::take(&mut self.by_thread);
        let mut unsampled_ns = 0;
        for tid in tids {
            let known = before.remove(&tid);
            let was_known = known.is_some();
            if was_known && !rechecks_all {
                self.by_thread.insert(tid, known.flatten());
                continue;
            }
            let timer = match eligibility(tid, self.signal) {
                Eligibility::TakesSignal => known
                    .flatten()
                    .or_else(|| Timer::start(tid, self.signal, self.period_ns)),
                Eligibility::BlocksSignal => None,
                Eligibility::Irrelevant => {
                    self.by_thread.insert(tid, None);
                    continue;
                }
            };
            if timer.is_none() && was_known {
                unsampled_ns = unsampled_ns.max(cpu_time(tid, USER_TIME));
            }
            // A new thread starts with every signal blocked. It stays unknown, so that the next update looks again.
            let may_be_starting =
                || !was_known && !rechecks_all && cpu_time(tid, USER_AND_SYSTEM_TIME) <= STARTUP_NS;
            if timer.is_some() || !may_be_starting() {
                self.by_thread.insert(tid, timer);
            }
        }
        unsampled_ns
    }
}
