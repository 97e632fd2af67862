//! A timer for each thread, on the time that it spends in user mode.
//!
//! Such a timer expires only in a tick that finds the thread running its own code, so its signal never interrupts a system call.

use crate::{agent::thread::SERVICE_NAME, sys::os};
use rustc_hash::FxHashMap;
use std::{ffi::c_int, fs};

/// The low bits of the id of a thread's clock: for the user's time alone, and for all of it.
const USER_TIME: i32 = 5;
const ALL_TIME: i32 = 6;

fn clock(tid: u32, kind: i32) -> libc::clockid_t {
    !(tid as i32) << 3 | kind
}

pub struct Timer {
    id: c_int,
    /// The thread's CPU time at its last sample.
    pub cpu_ns: u64,
}

impl Timer {
    fn start(tid: u32, signal: c_int, period_ns: u64) -> Option<Self> {
        let period = libc::timespec {
            tv_sec: (period_ns / 1_000_000_000) as i64,
            tv_nsec: (period_ns % 1_000_000_000) as i64,
        };
        // SAFETY: all zeros is a valid `sigevent`, and each pointer is valid. The raw calls spare the agent librt.
        unsafe {
            let (mut event, mut id): (libc::sigevent, c_int) = (std::mem::zeroed(), 0);
            (
                event.sigev_notify,
                event.sigev_signo,
                event.sigev_notify_thread_id,
            ) = (libc::SIGEV_THREAD_ID, signal, tid as i32);
            event.sigev_value.sival_ptr = tid as usize as *mut _;
            let timer = (libc::syscall(
                libc::SYS_timer_create,
                clock(tid, USER_TIME),
                &event,
                &mut id,
            ) == 0)
                .then(|| Self {
                    id,
                    cpu_ns: os::read_clock(clock(tid, ALL_TIME)),
                })?;
            let times = libc::itimerspec {
                it_interval: period,
                it_value: period,
            };
            (libc::syscall(libc::SYS_timer_settime, id, 0, &times, 0usize) == 0).then_some(timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.id) };
    }
}

/// Nothing for one of the agent's own. A thread that blocks the signal might take it with `sigwait`.
fn blocks(tid: u32, signal: c_int) -> Option<bool> {
    let status = fs::read_to_string(format!("/proc/self/task/{tid}/status")).ok()?;
    let field = |name: &str| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .map(str::trim)
    };
    let mask = u64::from_str_radix(
        field("SigBlk:").filter(|_| field("Name:") != SERVICE_NAME.to_str().ok())?,
        16,
    )
    .ok()?;
    Some(mask >> (signal - 1) & 1 != 0)
}

/// By thread. One that blocks the signal has none.
#[derive(Default)]
pub struct Timers(pub FxHashMap<u32, Option<Timer>>);

impl Timers {
    /// Follows the threads that have come and gone. Those with no timer are looked at again, since a new thread starts with
    /// every signal blocked, and the others now and then. Returns the CPU time of the busiest that cannot be sampled.
    pub fn update(&mut self, signal: c_int, period_ns: u64, is_thorough: bool) -> u64 {
        let Ok(tasks) = fs::read_dir("/proc/self/task") else {
            return 0;
        };
        let (mut before, mut unseen_ns) = (std::mem::take(&mut self.0), 0);
        for tid in tasks
            .flatten()
            .filter_map(|task| task.file_name().to_str()?.parse().ok())
        {
            let known = before.remove(&tid);
            if !is_thorough && known.is_some() {
                self.0.extend(known.map(|timer| (tid, timer)));
                continue;
            }
            let state = blocks(tid, signal);
            let timer = (state == Some(false)).then(|| known.as_ref().is_some_and(Option::is_some));
            let (was_known, timer) = (
                known.is_some(),
                timer.and_then(|has_one| {
                    if has_one {
                        known.flatten()
                    } else {
                        Timer::start(tid, signal, period_ns)
                    }
                }),
            );
            if timer.is_none() && state.is_some() && was_known {
                unseen_ns = unseen_ns.max(os::read_clock(clock(tid, USER_TIME)));
            }
            // One that is blocked at first sight gets a second look at once.
            if timer.is_some()
                || state.is_none()
                || was_known
                || is_thorough
                || os::read_clock(clock(tid, ALL_TIME)) > 1_000_000
            {
                self.0.insert(tid, timer);
            }
        }
        unseen_ns
    }
}
