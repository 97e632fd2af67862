//! The GPU operations whose times are missing or were corrected.

use super::fold::Analysis;
use crate::model::{Catalogue, Event, Timing};

#[derive(Default)]
pub struct TimingQuality {
    pub untimed: u64,
    pub unfinished: u64,
    /// Operations that were moved to remove skew.
    pub shifted: u64,
    pub largest_shift_ns: u64,
}

impl Analysis for TimingQuality {
    type Output = Self;

    #[inline]
    fn event(&mut self, _: &Catalogue, event: &Event) {
        match event.timing() {
            Some(Timing::Untimed) => self.untimed += 1,
            Some(Timing::Unfinished) => self.unfinished += 1,
            Some(Timing::Timed { shift_ns, .. }) if shift_ns != 0 => {
                self.shifted += 1;
                self.largest_shift_ns = self.largest_shift_ns.max(shift_ns.unsigned_abs());
            }
            _ => {}
        }
    }

    fn finish(self, _: &Catalogue) -> Self {
        self
    }
}
