//! Ties each GPU's ticks to `CLOCK_BOOTTIME`. The runtime's conversion takes a lock and may make an ioctl, so it is
//! asked about a GPU's first operation and once in each sweep, and the reader does the rest.

use super::{
    Runtime,
    devices::Device,
    table::{answer, next},
};
use crate::{
    agent::thread::Thread,
    journal::record,
    sys::{bindings::*, os},
};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// The rate is measured over this many ticks: 10 ms on a 100 MHz clock.
const RATE_TICKS: u64 = 1 << 20;

const ATTEMPTS: u32 = 8;
/// Two measurements of the clocks that differ by this much bend the rate by a thousandth.
const JITTER_NS: u64 = 10_000;

#[derive(Default)]
pub struct Clock {
    calibrated: AtomicBool,
    /// A tick that was seen since the last sweep, or zero.
    recent_tick: AtomicU64,
}

/// The runtime's system clock, measured against ours.
pub struct SystemClock {
    frequency: u64,
    offset_ns: i64,
}

impl SystemClock {
    pub fn measure() -> Self {
        let ask = |attribute| {
            // SAFETY: both attributes are a `u64`.
            answer::<u64>(|answer| unsafe { next!(hsa_system_get_info_fn)(attribute, answer) })
        };
        let mut clock = Self {
            frequency: ask(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY).max(1),
            offset_ns: 0,
        };
        let reading = || {
            (
                os::now(),
                clock.host_time(ask(HSA_SYSTEM_INFO_TIMESTAMP)),
                os::now(),
            )
        };
        let (before, system, after) = [reading(), reading(), reading()]
            .into_iter()
            .min_by_key(|(before, _, after)| after - before)
            .unwrap();
        if !(before..=after).contains(&system) {
            clock.offset_ns = before.midpoint(after).wrapping_sub(system) as i64;
        }
        clock
    }

    pub fn host_time(&self, system: u64) -> u64 {
        ((u128::from(system) * 1_000_000_000 / u128::from(self.frequency)) as u64)
            .wrapping_add_signed(self.offset_ns)
    }
}

pub fn to_system(agent: hsa_agent_t, tick: u64) -> Option<u64> {
    let mut system = 0;
    // SAFETY: `system` is valid for writing.
    let status = unsafe {
        next!(hsa_amd_profiling_convert_tick_to_system_domain_fn)(agent, tick, &mut system)
    };
    (status == HSA_STATUS_SUCCESS).then_some(system)
}

/// The system times of a tick and of one `RATE_TICKS` later, from one measurement of the clocks if that can be had. Any
/// thread's conversion may make the runtime measure them again, after which a tick has another time.
fn convert_both(agent: hsa_agent_t, tick: u64) -> Option<[u64; 2]> {
    let mut before = to_system(agent, tick)?;
    for attempt in 1.. {
        let later = to_system(agent, tick + RATE_TICKS)?;
        let after = to_system(agent, tick)?;
        if before.abs_diff(after) <= JITTER_NS || attempt == ATTEMPTS {
            return Some([after, later]);
        }
        before = after;
    }
    None
}

#[cold]
fn calibrate(device: &Device, thread: &Thread, tick: u64) {
    let Some([at_tick, later]) = convert_both(device.agent, tick) else {
        return;
    };
    let system = SystemClock::measure();
    let time = system.host_time(at_tick);
    let ns_per_tick = system.host_time(later).wrapping_sub(time) as i64 as f64 / RATE_TICKS as f64;
    thread.session.journal.define(&record::Clock {
        tick,
        time,
        ns_per_tick,
        node: device.node,
        unused: 0,
    });
}

#[inline]
pub fn saw_tick(device: &Device, thread: &Thread, tick: u64) {
    let Clock {
        calibrated,
        recent_tick,
    } = &device.clock;
    if !calibrated.load(Relaxed) {
        calibrate(device, thread, tick);
        calibrated.store(true, Relaxed);
    } else if recent_tick.load(Relaxed) == 0 {
        recent_tick.store(tick, Relaxed);
    }
}

/// Calibrates the GPUs that have finished something since the last time.
pub fn calibrate_active(runtime: &Runtime, thread: &Thread) {
    for device in &runtime.devices.0 {
        match device.clock.recent_tick.swap(0, Relaxed) {
            0 => {}
            tick => calibrate(device, thread, tick),
        }
    }
}
