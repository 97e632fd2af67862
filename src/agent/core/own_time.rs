//! Measures what the agent takes to record an event of a construct, so that savings can leave that out. Only a
//! thread's first entries into the agent are timed.

/// Timing ends after this many entries in constructs, or this many in all.
const SAMPLES: usize = 512;
const MOST_ENTRIES: u32 = 4096;
/// An entry that takes so many times the median has defined a site, or lost its core.
const OUTLIER_FACTOR: u64 = 8;

pub struct OwnTime {
    entries_left: u32,
    /// The durations of the entries that were in a construct.
    durations: Vec<u64>,
    event_count: u64,
}

impl Default for OwnTime {
    fn default() -> Self {
        Self {
            entries_left: MOST_ENTRIES,
            durations: Vec::new(),
            event_count: 0,
        }
    }
}

impl OwnTime {
    pub fn is_measuring(&self) -> bool {
        self.entries_left > 0
    }

    /// Counts an entry outside any construct.
    pub fn skip(&mut self) {
        self.entries_left -= 1;
    }

    /// Adds an entry in a construct, which began so many events. After the last, this returns the time for each event.
    pub fn add(&mut self, ns: u64, event_count: u64) -> Option<u64> {
        self.entries_left -= 1;
        self.durations.push(ns);
        self.event_count += event_count;
        if self.durations.len() < SAMPLES {
            return None;
        }
        self.entries_left = 0;
        let mut durations = std::mem::take(&mut self.durations);
        let (_, &mut median, _) = durations.select_nth_unstable(SAMPLES / 2);
        let usual = durations.into_iter().map(|ns| {
            if ns > median * OUTLIER_FACTOR {
                median
            } else {
                ns
            }
        });
        usual.sum::<u64>().checked_div(self.event_count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_that_lost_its_core_counts_as_a_usual_one() {
        let mut own_time = OwnTime::default();
        let results: Vec<_> = (0..SAMPLES as u64)
            .filter_map(|entry| own_time.add(if entry == 7 { 4_000_000 } else { 100 }, entry % 2))
            .collect();
        assert_eq!(results, [200]);
        assert!(!own_time.is_measuring());
    }
}
