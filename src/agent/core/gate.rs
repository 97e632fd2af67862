//! Whether events are recorded at the moment: the program may pause, and the user may have chosen periods.

use crate::{
    journal::{record, writer::Journal},
    sys::{
        control::{Plan, Switches},
        os,
    },
};
use std::sync::{
    Mutex,
    atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
};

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
    /// This is held while `resume_count` changes, so that the journal has the changes in their order.
    counting: Mutex<()>,
    /// True under `--paused`, outside a window.
    awaits_window: AtomicBool,
}

struct Schedule {
    plan: Plan,
    start: u64,
}

fn define_pause(journal: &Journal, time: u64, is_paused: bool) {
    journal.define(&record::Pause {
        time,
        is_paused: is_paused.into(),
        unused: 0,
    });
}

impl Gate {
    /// This journals when the plan has the gate closed.
    pub(super) fn new(journal: &Journal, plan: &Plan, start: u64) -> Self {
        if plan.has(Switches::STARTS_PAUSED) {
            define_pause(journal, start, true);
        }
        for period in &plan.periods {
            journal.define(&record::Period {
                delay_ns: period.delay_ns,
                duration_ns: period.duration_ns,
                repeats: period.repeats,
            });
        }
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
            counting: Mutex::new(()),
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

    pub fn pause(&self, journal: &Journal) {
        let _counting = self.counting.lock().unwrap();
        let count = self.resume_count.load(Relaxed);
        self.resume_count.store(count.saturating_sub(1), Relaxed);
        if count == 1 {
            define_pause(journal, os::now(), true);
        }
    }

    pub fn resume(&self, journal: &Journal) {
        let _counting = self.counting.lock().unwrap();
        let count = self.resume_count.load(Relaxed);
        if count == 0 {
            define_pause(journal, os::now(), false);
        }
        self.resume_count
            .store(count.saturating_add(1).min(self.most_resumes), Relaxed);
    }
}
