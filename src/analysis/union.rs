//! The length of the union of intervals, since time that overlaps has passed only once.

use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Union {
    total: u64,
    /// Ends by start, for the disjoint intervals that a later one may still touch.
    open: BTreeMap<u64, u64>,
    /// The start and the end of the last such interval, which is kept out of the map.
    last: Option<(u64, u64)>,
    /// No interval that is added later counts before this time.
    horizon: u64,
}

impl Union {
    /// No later interval starts before `now`, so those that ended before it are forgotten.
    #[inline]
    pub fn add(&mut self, start: u64, end: u64, now: u64) {
        match self.last {
            // Most intervals come after the one before has ended, and need no map.
            Some((_, last_end))
                if last_end < now.min(start) && start < end && self.open.is_empty() =>
            {
                self.horizon = last_end;
                self.last = Some((start, end));
                self.total += end - start;
            }
            last => {
                self.open.extend(last);
                self.add_to_map(start, end, now);
                self.last = self.open.pop_last();
            }
        }
    }

    /// The open intervals, with the latest first.
    fn intervals(&self) -> impl Iterator<Item = (u64, u64)> {
        self.last
            .into_iter()
            .chain(self.open.iter().rev().map(|(start, end)| (*start, *end)))
    }

    fn add_to_map(&mut self, start: u64, mut end: u64, now: u64) {
        while let Some(first) = self
            .open
            .first_entry()
            .filter(|first| *first.get() < now.min(start))
        {
            self.horizon = first.remove();
        }
        let mut start = start.max(self.horizon);
        if end <= start {
            return;
        }
        while let Some((&from, &to)) = self
            .open
            .range(..=end)
            .next_back()
            .filter(|(_, to)| **to >= start)
        {
            self.open.remove(&from);
            self.total -= to - from;
            start = start.min(from);
            end = end.max(to);
        }
        self.open.insert(start, end);
        self.total += end - start;
    }

    /// Whether an interval covers a time, which must not be before the last `now`.
    pub fn covers(&self, time: u64) -> bool {
        let earlier = || {
            self.open
                .range(..=time)
                .next_back()
                .map(|(start, end)| (*start, *end))
        };
        self.last
            .filter(|(start, _)| *start <= time)
            .or_else(earlier)
            .is_some_and(|(_, end)| end > time)
    }

    #[inline]
    pub fn total_before(&self, time: u64) -> u64 {
        if self.last.is_none_or(|(_, end)| end <= time) {
            return self.total;
        }
        let later = self.intervals().take_while(|(_, end)| *end > time);
        self.total - later.map(|(start, end)| end - time.max(start)).sum::<u64>()
    }

    pub fn total(&self) -> u64 {
        self.total
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_counts_each_covered_nanosecond_once(
            operations in vec((0..20u64, 0..60u64, 0..30u64), 0..60),
        ) {
            let mut union = Union::default();
            let mut covered = std::collections::BTreeSet::new();
            let mut now = 0;
            for (pause, wait, length) in operations {
                now += pause;
                union.add(now + wait, now + wait + length, now);
                covered.extend(now + wait..now + wait + length);
            }
            prop_assert_eq!(union.total(), covered.len() as u64);
        }
    }

    #[test]
    fn it_forgets_what_is_past() {
        let mut union = Union::default();
        for index in 0..100_000 {
            union.add(index * 10 + 2, index * 10 + 7, index * 10);
        }
        assert_eq!((union.total(), union.intervals().count()), (500_000, 1));
    }
}
