//! Whether events are recorded at the moment: the program may pause, and the user may have chosen periods or ranges.

use crate::{
    journal::{record, writer::Journal},
    sys::{
        control::{Plan, Switches},
        os,
    },
};
use std::sync::{
    Mutex,
    atomic::{AtomicBool, Ordering::Relaxed},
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
    /// This is held while `is_switched_on` changes, so that the journal has the changes in their order.
    counts: Mutex<Counts>,
    /// Whether the counts let the program be recorded.
    is_switched_on: AtomicBool,
    most_resumes: u32,
    /// True outside a window of `hsaprof attach`, if the plan waits for one.
    awaits_window: AtomicBool,
}

/// The program is recorded while both of these are above zero.
struct Counts {
    resumes: u32,
    /// How many chosen ranges are under way. One if the user chose none.
    chosen_ranges: u32,
}

impl Counts {
    fn are_on(&self) -> bool {
        self.resumes > 0 && self.chosen_ranges > 0
    }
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
        let counts = Counts {
            resumes: u32::from(!plan.has(Switches::STARTS_PAUSED)),
            chosen_ranges: u32::from(plan.range.is_none()),
        };
        if !counts.are_on() {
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
            is_switched_on: AtomicBool::new(counts.are_on()),
            counts: Mutex::new(counts),
            most_resumes: if plan.has(Switches::COUNTS_RESUMES) {
                u32::MAX
            } else {
                1
            },
            awaits_window: AtomicBool::new(plan.awaits_window()),
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        let is_in_period =
            |schedule: &Schedule| schedule.plan.is_in_period(os::now() - schedule.start);
        !self.awaits_window.load(Relaxed)
            && self.is_switched_on.load(Relaxed)
            && self.schedule.as_ref().is_none_or(is_in_period)
    }

    pub(super) fn set_window_open(&self, is_open: bool) {
        self.awaits_window.store(!is_open, Relaxed);
    }

    fn change_counts(&self, journal: &Journal, change: impl FnOnce(&mut Counts)) {
        let mut counts = self.counts.lock().unwrap();
        let was_on = counts.are_on();
        change(&mut counts);
        // Each edge is journalled on its paused side, so that no recorded event lies in a pause.
        if counts.are_on() && !was_on {
            define_pause(journal, os::now(), false);
            self.is_switched_on.store(true, Relaxed);
        } else if was_on && !counts.are_on() {
            self.is_switched_on.store(false, Relaxed);
            define_pause(journal, os::now(), true);
        }
    }

    pub fn pause(&self, journal: &Journal) {
        self.change_counts(journal, |counts| {
            counts.resumes = counts.resumes.saturating_sub(1)
        });
    }

    pub fn resume(&self, journal: &Journal) {
        self.change_counts(journal, |counts| {
            counts.resumes = counts.resumes.saturating_add(1).min(self.most_resumes);
        });
    }

    pub fn enter_chosen_range(&self, journal: &Journal) {
        self.change_counts(journal, |counts| {
            counts.chosen_ranges = counts.chosen_ranges.saturating_add(1)
        });
    }

    pub fn leave_chosen_range(&self, journal: &Journal) {
        self.change_counts(journal, |counts| {
            counts.chosen_ranges = counts.chosen_ranges.saturating_sub(1)
        });
    }
}
