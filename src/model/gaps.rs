//! The stretches of a run in which nothing was recorded.

use super::named_enum;
use serde::{Deserialize, Serialize};
use std::ops::Range;

named_enum! {
    GapCause {
        /// By the program, by `--collection-period`, or outside the windows of `hsaprof attach`.
        Paused = "paused",
        /// The journal could not be written any more, or its end has been cut off.
        Stopped = "stopped",
        /// `--summary-only` had freed this part of the journal.
        Freed = "freed",
        /// It is outside the part of the run that the user chose.
        Excluded = "excluded",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub start: u64,
    pub end: u64,
    pub cause: GapCause,
}

/// A process's gaps, in order of time. None is empty, and no two overlap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Gap>")]
pub struct Gaps(Vec<Gap>);

impl From<Vec<Gap>> for Gaps {
    /// Where two gaps overlap, the time belongs to the one that began first.
    fn from(mut gaps: Vec<Gap>) -> Self {
        gaps.sort_by_key(|gap| gap.start);
        let mut tidy = Vec::<Gap>::with_capacity(gaps.len());
        for mut gap in gaps {
            match tidy.last_mut().filter(|last| last.end >= gap.start) {
                Some(last) if last.cause == gap.cause => {
                    last.end = last.end.max(gap.end);
                    continue;
                }
                Some(last) => gap.start = last.end,
                None => {}
            }
            if gap.start < gap.end {
                tidy.push(gap);
            }
        }
        Self(tidy)
    }
}

impl Gaps {
    #[inline]
    pub fn all(&self) -> &[Gap] {
        &self.0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, cause: GapCause) -> bool {
        self.0.iter().any(|gap| gap.cause == cause)
    }

    /// Whether a moment is outside the part of the run that was chosen.
    pub fn excludes(&self, time: u64) -> bool {
        let mut around = self.overlapping(time..time.saturating_add(1));
        around.any(|gap| gap.cause == GapCause::Excluded)
    }

    /// How much of a time is outside the part of the run that was chosen.
    #[inline]
    pub fn excluded_ns(&self, time: Range<u64>) -> u64 {
        let excluded = self
            .overlapping(time)
            .filter(|gap| gap.cause == GapCause::Excluded);
        excluded.map(|gap| gap.end - gap.start).sum()
    }

    /// Adds a gap, which takes the place of what the others have of its time.
    pub fn overlay(&mut self, gap: Gap) {
        let before = self.overlapping(0..gap.start);
        let after = self.overlapping(gap.end.max(gap.start)..u64::MAX);
        *self = Vec::from_iter(before.chain([gap]).chain(after)).into();
    }

    /// The parts of the gaps that lie within a time.
    #[inline]
    pub fn overlapping(&self, time: Range<u64>) -> impl Iterator<Item = Gap> {
        let first = self.0.partition_point(|gap| gap.end <= time.start);
        let clip = move |gap: &Gap| Gap {
            start: gap.start.max(time.start),
            end: gap.end.min(time.end),
            cause: gap.cause,
        };
        let clipped = self.0[first..].iter().map(clip);
        clipped.take_while(|gap| gap.start < gap.end)
    }

    pub fn clipped_to(&self, time: Range<u64>) -> Self {
        Self(self.overlapping(time).collect())
    }

    /// How much of a time was recorded.
    #[inline]
    pub fn recorded_ns(&self, time: Range<u64>) -> u64 {
        let length = time.end.saturating_sub(time.start);
        let in_gaps = self.overlapping(time).map(|gap| gap.end - gap.start);
        length - in_gaps.sum::<u64>()
    }

    /// Passes on the parts of a time that were recorded, in order.
    #[inline]
    pub fn for_recorded_parts(&self, time: Range<u64>, mut visit: impl FnMut(Range<u64>)) {
        let mut start = time.start;
        for gap in self.overlapping(time.clone()) {
            visit(start..gap.start);
            start = gap.end;
        }
        visit(start..time.end);
    }

    pub fn shifted(&self, shift: i64) -> Self {
        let shift_gap = |gap: &Gap| Gap {
            start: gap.start.saturating_add_signed(shift),
            end: gap.end.saturating_add_signed(shift),
            cause: gap.cause,
        };
        Vec::from_iter(self.0.iter().map(shift_gap)).into()
    }
}

#[cfg(test)]
mod tests {
    use super::{Gap, GapCause, Gaps};
    use proptest::{collection::vec, prelude::*};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_nanosecond_is_recorded_unless_some_gap_holds_it(
            pauses in vec((0..100u64, 0..100u64), 0..6),
            stop in 0..120u64,
            time in (0..120u64, 0..120u64),
        ) {
            let pause = |&(start, end): &(u64, u64)| Gap { start, end, cause: GapCause::Paused };
            let mut gaps = Gaps::from(Vec::from_iter(pauses.iter().map(pause)));
            gaps.overlay(Gap { start: stop, end: 120, cause: GapCause::Stopped });

            let is_recorded = |ns: &u64| *ns < stop && !pauses.iter().any(|(start, end)| (start..end).contains(&ns));
            let expected: Vec<_> = (time.0..time.1).filter(is_recorded).collect();
            let mut found = Vec::new();
            gaps.for_recorded_parts(time.0..time.1, |part| found.extend(part));
            prop_assert_eq!(gaps.recorded_ns(time.0..time.1), expected.len() as u64);
            prop_assert_eq!(found, expected);
            prop_assert_eq!(gaps.all().last().map(|gap| gap.start), Some(stop));
        }
    }
}
