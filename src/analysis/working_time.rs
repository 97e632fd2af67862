//! The part of a run that findings about offload are held against: the part that grows with the job.
//!
//! That is the offload work itself, and the host's time between kernels. It leaves out start-up, what the host does
//! before the first kernel and after the last, and the longest pause before each construct, which may be a one-off.

use crate::model::{Detail, Event, Gaps, Origin, RangeKind};
use rustc_hash::FxHashMap;

/// A shorter pause is not worth leaving out.
const SHORTEST_PAUSE_NS: u64 = 100_000;

#[derive(Clone, Copy, Default)]
struct Pauses {
    ns: u64,
    longest_ns: u64,
}

#[derive(Default)]
pub struct WorkingTime {
    ns: u64,
    busy_until: u64,
    /// The start-up that constructs waited for within their own ranges.
    startup_ns: u64,
    has_kernel: bool,
    /// The pauses since the latest kernel, by what ended them. They count once another kernel follows.
    recent: FxHashMap<Origin, Pauses>,
    longest_ns: FxHashMap<Origin, u64>,
}

impl WorkingTime {
    #[inline]
    pub fn event(&mut self, gaps: &Gaps, event: &Event) {
        let is_startup = event.origin == Origin::Startup
            || matches!(event.range_kind(), Some(RangeKind::Startup(_)));
        if is_startup || !event.is_offload_work() {
            return;
        }
        let end = event.end();
        let pause_ns = gaps.recorded_ns(self.busy_until..event.time);
        let mut added_ns = gaps.recorded_ns(event.time.max(self.busy_until)..end);
        self.busy_until = self.busy_until.max(end);
        if self.has_kernel && pause_ns < SHORTEST_PAUSE_NS {
            added_ns += pause_ns;
        } else if self.has_kernel {
            let pauses = self.recent.entry(event.origin).or_default();
            pauses.ns += pause_ns;
            pauses.longest_ns = pauses.longest_ns.max(pause_ns);
        }
        self.ns += added_ns;
        if let Some(call) = event.call() {
            let startup_ns = end.saturating_sub(event.time).saturating_sub(call.host_ns);
            self.startup_ns = self.startup_ns.saturating_add(startup_ns);
        } else if let Detail::Launch(_) = event.detail {
            self.count_recent_pauses();
        }
    }

    fn count_recent_pauses(&mut self) {
        self.has_kernel = true;
        if self.recent.is_empty() {
            return;
        }
        for (origin, pauses) in self.recent.drain() {
            self.ns += pauses.ns;
            let longest_ns = self.longest_ns.entry(origin).or_default();
            *longest_ns = pauses.longest_ns.max(*longest_ns);
        }
    }

    pub fn total(&self) -> u64 {
        let one_offs: u64 = self.longest_ns.values().sum();
        (self.ns - one_offs).saturating_sub(self.startup_ns)
    }
}
