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
    atomic::{AtomicBool, AtomicU8, Ordering::Relaxed},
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

// The reasons for which the gate may be closed.
/// The program has paused, or is outside the chosen ranges.
const SWITCHED_OFF: u8 = 1;
/// The plan waits for a window of `hsaprof attach`, and none is open.
const AWAITS_WINDOW: u8 = 2;
/// The plan has periods, so the time decides.
const SCHEDULED: u8 = 4;

pub struct Gate {
    /// The reasons that hold. They share a byte, since every hook asks.
    reasons: AtomicU8,
    schedule: Schedule,
    /// This is held while [`SWITCHED_OFF`] changes, so that the journal has the changes in their order.
    counts: Mutex<Counts>,
    most_resumes: u32,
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
    /// When the plan's first period begins.
    start: u64,
}

impl Schedule {
    #[inline(never)]
    fn is_in_period(&self) -> bool {
        self.plan.is_in_period(os::now() - self.start)
    }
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
        let are_counts_on = counts.are_on();
        let gate = Self {
            reasons: AtomicU8::new(0),
            schedule: Schedule {
                plan: plan.clone(),
                start,
            },
            counts: Mutex::new(counts),
            most_resumes: if plan.has(Switches::COUNTS_RESUMES) {
                u32::MAX
            } else {
                1
            },
        };
        gate.set_reason(SWITCHED_OFF, !are_counts_on);
        gate.set_reason(AWAITS_WINDOW, plan.awaits_window());
        gate.set_reason(SCHEDULED, !plan.periods.is_empty());
        gate
    }

    fn set_reason(&self, reason: u8, holds: bool) {
        if holds {
            self.reasons.fetch_or(reason, Relaxed);
        } else {
            self.reasons.fetch_and(!reason, Relaxed);
        }
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        let reasons = self.reasons.load(Relaxed);
        reasons == 0 || (reasons == SCHEDULED && self.schedule.is_in_period())
    }

    /// Opens or closes a window of `hsaprof attach`, and returns the time of that edge.
    pub(super) fn turn_window(&self, journal: &Journal, id: u32, is_open: bool) -> u64 {
        // Nothing that can wait comes between the clock and the gate, or the trace would claim time that it missed.
        let time = os::now();
        self.set_reason(AWAITS_WINDOW, !is_open);
        journal.define(&record::Window {
            time,
            id,
            is_open: is_open.into(),
        });
        time
    }

    fn change_counts(&self, journal: &Journal, change: impl FnOnce(&mut Counts)) {
        let mut counts = self.counts.lock().unwrap();
        let was_on = counts.are_on();
        change(&mut counts);
        // Each edge is journalled on its paused side, so that no recorded event lies in a pause.
        if counts.are_on() && !was_on {
            define_pause(journal, os::now(), false);
            self.set_reason(SWITCHED_OFF, false);
        } else if was_on && !counts.are_on() {
            self.set_reason(SWITCHED_OFF, true);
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
