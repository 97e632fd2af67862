//! Ties each GPU's ticks to `CLOCK_BOOTTIME`. The runtime's conversion takes a lock and may make an ioctl, so it is
//! asked about a GPU's first operation and once in each sweep, and the reader does the rest.

use crate::{
    agent::interpose::hsa_tables::next,
    journal::{record, writer::Journal},
    sys::{
        bindings::{
            HSA_STATUS_SUCCESS, HSA_SYSTEM_INFO_TIMESTAMP, HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY,
            hsa_agent_t,
        },
        os,
    },
};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// A clock's rate is measured over this many ticks: 10 ms at 100 MHz.
const RATE_TICKS: u64 = 1 << 20;
const MOST_CONVERSION_ATTEMPTS: u32 = 8;
/// Two measurements of the clocks that differ by this much bend the rate by a thousandth.
const JITTER_NS: u64 = 10_000;

/// The runtime's system clock, measured against `CLOCK_BOOTTIME`.
pub struct SystemClock {
    frequency: u64,
    offset_ns: i64,
}

/// A reading of the system clock, between two of the host's.
struct BracketedReading {
    before: u64,
    system_ns: u64,
    after: u64,
}

impl SystemClock {
    pub fn measure() -> Self {
        let ask = |attribute| {
            let mut value = 0u64;
            // SAFETY: both attributes that are asked for are a `u64`.
            unsafe { next!(hsa_system_get_info_fn)(attribute, (&raw mut value).cast()) };
            value
        };
        let mut clock = Self {
            frequency: ask(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY).max(1),
            offset_ns: 0,
        };
        let read = || BracketedReading {
            before: os::now(),
            system_ns: clock.host_time(ask(HSA_SYSTEM_INFO_TIMESTAMP)),
            after: os::now(),
        };
        let readings = [read(), read(), read()].into_iter();
        let tightest = readings
            .min_by_key(|reading| reading.after - reading.before)
            .unwrap();
        if !(tightest.before..=tightest.after).contains(&tightest.system_ns) {
            let middle = tightest.before.midpoint(tightest.after);
            clock.offset_ns = middle.wrapping_sub(tightest.system_ns) as i64;
        }
        clock
    }

    pub fn host_time(&self, system_time: u64) -> u64 {
        let ns = u128::from(system_time) * 1_000_000_000 / u128::from(self.frequency);
        (ns as u64).wrapping_add_signed(self.offset_ns)
    }
}

/// The clock with which one agent stamps its operations.
pub struct AgentClock {
    agent: hsa_agent_t,
    node: u32,
    is_calibrated: AtomicBool,
    /// A tick that was seen since the last sweep, or zero.
    recent_tick: AtomicU64,
}

impl AgentClock {
    /// # Safety
    /// The runtime has listed `agent`.
    pub unsafe fn new(agent: hsa_agent_t, node: u32) -> Self {
        Self {
            agent,
            node,
            is_calibrated: AtomicBool::new(false),
            recent_tick: AtomicU64::new(0),
        }
    }

    /// A clock that never asks the runtime, unless it is swept.
    #[cfg(test)]
    pub fn calibrated(node: u32) -> Self {
        Self {
            agent: hsa_agent_t::default(),
            node,
            is_calibrated: AtomicBool::new(true),
            recent_tick: AtomicU64::new(0),
        }
    }

    pub fn to_system_time(&self, tick: u64) -> Option<u64> {
        let mut system_time = 0;
        // SAFETY: the agent is the runtime's, and `system_time` is valid for writing.
        let status = unsafe {
            next!(hsa_amd_profiling_convert_tick_to_system_domain_fn)(
                self.agent,
                tick,
                &mut system_time,
            )
        };
        (status == HSA_STATUS_SUCCESS).then_some(system_time)
    }

    /// The system times of a tick and of one `RATE_TICKS` later, from one measurement of the clocks if that can be had.
    /// Any thread's conversion may make the runtime measure them again, after which a tick has another time.
    fn convert_span(&self, tick: u64) -> Option<[u64; 2]> {
        let mut before = self.to_system_time(tick)?;
        let mut attempts = 0;
        loop {
            let later = self.to_system_time(tick + RATE_TICKS)?;
            let after = self.to_system_time(tick)?;
            attempts += 1;
            if before.abs_diff(after) <= JITTER_NS || attempts == MOST_CONVERSION_ATTEMPTS {
                return Some([after, later]);
            }
            before = after;
        }
    }

    #[cold]
    fn calibrate(&self, journal: &Journal, tick: u64) {
        let Some(span) = self.convert_span(tick) else {
            return;
        };
        let system_clock = SystemClock::measure();
        let [time, later] = span.map(|system_time| system_clock.host_time(system_time));
        journal.define(&record::Clock {
            tick,
            time,
            ns_per_tick: later.wrapping_sub(time) as i64 as f64 / RATE_TICKS as f64,
            node: self.node,
            unused: 0,
        });
    }

    /// Call this with the end stamp of each operation.
    #[inline]
    pub fn note_tick(&self, journal: &Journal, tick: u64) {
        if !self.is_calibrated.load(Relaxed) {
            self.calibrate(journal, tick);
            self.is_calibrated.store(true, Relaxed);
        } else if self.recent_tick.load(Relaxed) == 0 {
            self.recent_tick.store(tick, Relaxed);
        }
    }

    /// Calibrates the clock if its agent has finished something since the last time.
    pub fn calibrate_if_active(&self, journal: &Journal) {
        let tick = self.recent_tick.swap(0, Relaxed);
        if tick != 0 {
            self.calibrate(journal, tick);
        }
    }
}
