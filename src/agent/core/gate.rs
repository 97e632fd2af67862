//! Whether events are recorded at the moment: the program may pause, and the user may have chosen periods.

use crate::sys::{
    control::{Plan, Switches},
    os,
};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

static IS_DORMANT: AtomicBool = AtomicBool::new(false);

/// Whether the process is under `--paused` with no window open or about to be. A target region then need not even be
/// followed, so entry points ask this before they look for the session.
#[inline]
pub fn is_dormant() -> bool {
    IS_DORMANT.load(Relaxed)
}

pub(super) fn set_dormant(is_dormant: bool) {
    IS_DORMANT.store(is_dormant, Relaxed);
}

pub struct Gate {
    /// The plan, if it has periods, and when the first of them begins.
    schedule: Option<Schedule>,
    /// Recording is on while this is above zero.
    resume_count: AtomicU32,
    most_resumes: u32,
    /// True under `--paused`, outside a window.
    awaits_window: AtomicBool,
}

struct Schedule {
    plan: Plan,
    start: u64,
}

impl Gate {
    pub(super) fn new(plan: &Plan, start: u64) -> Self {
        let schedule = || Schedule {
            plan: plan.clone(),
            start,
        };
        Self {
            schedule: (!plan.periods.is_empty()).then(schedule),
            resume_count: AtomicU32::new(if plan.has(Switches::STARTS_PAUSED) {
                0
            } else {
                1
            }),
            most_resumes: if plan.has(Switches::COUNTS_RESUMES) {
                u32::MAX
            } else {
                1
            },
            awaits_window: AtomicBool::new(plan.has(Switches::AWAITS_ATTACH)),
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        let is_in_period =
            |schedule: &Schedule| schedule.plan.is_in_period(os::now() - schedule.start);
        !self.awaits_window.load(Relaxed)
            && self.resume_count.load(Relaxed) > 0
            && self.schedule.as_ref().is_none_or(is_in_period)
    }

    pub(super) fn set_window_open(&self, is_open: bool) {
        self.awaits_window.store(!is_open, Relaxed);
    }

    pub fn pause(&self) {
        _ = self
            .resume_count
            .fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }

    pub fn resume(&self) {
        let count_one = |count| (count < self.most_resumes).then(|| count + 1);
        _ = self.resume_count.fetch_update(Relaxed, Relaxed, count_one);
    }
}
