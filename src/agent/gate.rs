//! Whether events are recorded at the moment: the program may pause, and the user may have chosen periods.

use crate::sys::{
    control::{Layers, Plan, Switches},
    os,
};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

static IS_DORMANT: AtomicBool = AtomicBool::new(false);

/// Under `--paused`, no window is open or about to be, so a target region need not even be followed.
#[inline]
pub fn is_dormant() -> bool {
    IS_DORMANT.load(Relaxed)
}

pub fn set_dormant(is_dormant: bool) {
    IS_DORMANT.store(is_dormant, Relaxed);
}

pub struct Gate {
    pub plan: Plan,
    start: u64,
    /// Recording is on while this is above zero.
    resumes: AtomicI32,
    /// Under `--paused`, outside a window.
    is_waiting: AtomicBool,
}

impl Gate {
    pub fn new(plan: Plan, start: u64) -> Self {
        let resumes = AtomicI32::new((!plan.switches.contains(Switches::STARTS_PAUSED)).into());
        let is_waiting = AtomicBool::new(plan.switches.contains(Switches::AWAITS_ATTACH));
        Self {
            plan,
            start,
            resumes,
            is_waiting,
        }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        !self.is_waiting.load(Relaxed)
            && self.resumes.load(Relaxed) > 0
            && (self.plan.periods.is_empty() || self.plan.is_in_period(os::now() - self.start))
    }

    /// Whether any of these is traced at all.
    #[inline]
    pub fn traces(&self, layers: Layers) -> bool {
        self.plan.layers.intersects(layers)
    }

    #[inline]
    pub fn admits(&self, layer: Layers) -> bool {
        self.traces(layer) && self.is_open()
    }

    pub fn attach(&self, is_attached: bool) {
        self.is_waiting.store(!is_attached, Relaxed);
    }

    /// `step` is 1 to resume and -1 to pause.
    pub fn turn(&self, step: i32) {
        let most = if self.plan.switches.contains(Switches::COUNTS_RESUMES) {
            i32::MAX
        } else {
            1
        };
        _ = self.resumes.fetch_update(Relaxed, Relaxed, |count| {
            Some(count.saturating_add(step).clamp(0, most))
        });
    }
}
