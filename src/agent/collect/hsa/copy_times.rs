//! Where the times of copies come from. A copy engine's stamps are in a part of the signal that is private to the
//! runtime, so the first such copy is checked against the runtime's own answer.

use super::{
    clocks::SystemClock,
    operation::{GpuOperation, Stamps, Times},
};
use crate::{
    agent::interpose::hsa_tables::next,
    sys::bindings::{HSA_STATUS_SUCCESS, hsa_amd_profiling_async_copy_time_t, hsa_signal_t},
};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

// The sources of times.
const UNCHECKED: u8 = 0;
const FROM_SIGNAL: u8 = 1;
const FROM_RUNTIME: u8 = 2;

/// How far the runtime's answer may be from the conversion of a stamp, if it measured its clocks in between.
const AGREEMENT_NS: u64 = 1_000_000;

pub struct CopyTimes {
    source: AtomicU8,
    is_runtime_newer_than_known: bool,
}

/// What the agent has read off the signal of a copy that has finished.
pub struct SignalReading {
    pub signal: hsa_signal_t,
    pub times: Times,
    /// Whether a copy engine stamped the signal, and not a kernel.
    pub is_by_sdma: bool,
}

impl CopyTimes {
    pub fn new(asks_runtime: bool, is_runtime_newer_than_known: bool) -> Self {
        Self {
            source: AtomicU8::new(if asks_runtime {
                FROM_RUNTIME
            } else {
                UNCHECKED
            }),
            is_runtime_newer_than_known,
        }
    }

    /// The times to journal for a copy. `is_current` tells whether the signal is still the copy's.
    ///
    /// # Safety
    /// The signal exists until this returns.
    #[inline]
    pub unsafe fn confirm(
        &self,
        copy: &GpuOperation,
        reading: SignalReading,
        is_current: impl Fn() -> bool,
    ) -> Times {
        let source = self.source.load(Relaxed);
        let is_timed = reading.times != Times::Untimed;
        // A runtime with assertions prints a warning when it is asked about bad stamps.
        let has_bad_stamps = !is_timed && !self.is_runtime_newer_than_known;
        let has_public_stamps = is_timed && !reading.is_by_sdma;
        if source == FROM_SIGNAL || has_bad_stamps || (source == UNCHECKED && has_public_stamps) {
            return reading.times;
        }

        let mut answer = hsa_amd_profiling_async_copy_time_t::default();
        // SAFETY: the caller promises that the signal exists, and `answer` is valid for writing.
        let status =
            unsafe { next!(hsa_amd_profiling_get_async_copy_time_fn)(reading.signal, &mut answer) };
        let system_clock = SystemClock::measure();
        let answer = Stamps {
            start: system_clock.host_time(answer.start),
            end: system_clock.host_time(answer.end),
        };
        // The runtime answers with an earlier operation's times just as readily.
        let is_this_copys = answer.start <= answer.end
            && answer.start + AGREEMENT_NS >= copy.submitted
            && is_current();
        if status != HSA_STATUS_SUCCESS || !is_this_copys {
            return if source == UNCHECKED {
                reading.times
            } else {
                Times::Untimed
            };
        }

        if source == UNCHECKED {
            let agrees = |tick, answered: u64| {
                let converted = copy.device.clock.to_system_time(tick);
                converted.is_some_and(|time| {
                    system_clock.host_time(time).abs_diff(answered) < AGREEMENT_NS
                })
            };
            if let Times::Ticks { stamps, .. } = reading.times
                && agrees(stamps.start, answer.start)
                && agrees(stamps.end, answer.end)
            {
                self.source.store(FROM_SIGNAL, Relaxed);
                return reading.times;
            }
            self.source.store(FROM_RUNTIME, Relaxed);
        }
        Times::Host(answer)
    }
}
