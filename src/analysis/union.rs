//! The length of the union of intervals, since time that overlaps has passed only once.

use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Union {
    total: u64,
    /// Ends by start, for the disjoint intervals that a later one may still touch.
    open: BTreeMap<u64, u64>,
    /// All before this is settled.
    horizon: u64,
}

impl Union {
    /// No later interval starts before `now`, so those that ended before it are forgotten.
    pub fn add(&mut self, start: u64, mut end: u64, now: u64) {
        while let Some(first) = self.open.first_entry().filter(|first| *first.get() < now.min(start)) {
            self.horizon = first.remove();
        }
        let mut start = start.max(self.horizon);
        if end <= start {
            return;
        }
        while let Some((&from, &to)) = self.open.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            self.open.remove(&from);
            self.total -= to - from;
            (start, end) = (start.min(from), end.max(to));
        }
        self.open.insert(start, end);
        self.total += end - start;
    }

    /// For a time from the last `now` on.
    pub fn covers(&self, time: u64) -> bool {
        self.open.range(..=time).next_back().is_some_and(|(_, end)| *end > time)
    }

    pub fn total_before(&self, time: u64) -> u64 {
        let later = self.open.iter().rev().take_while(|(_, end)| **end > time);
        self.total - later.map(|(start, end)| end - time.max(*start)).sum::<u64>()
    }

    pub fn total(&self) -> u64 {
        self.total
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_counts_each_covered_nanosecond_once(operations in vec((0..20u64, 0..60u64, 0..30u64), 0..60)) {
            let (mut union, mut covered, mut now) = (Union::default(), std::collections::BTreeSet::new(), 0);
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
        (0..100_000).for_each(|index| union.add(index * 10 + 2, index * 10 + 7, index * 10));
        assert_eq!((union.total(), union.open.len()), (500_000, 1));
    }
}
