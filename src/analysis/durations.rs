//! A distribution of durations.

use hdrhistogram::Histogram;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::borrow::Cow;

/// The counts keep two significant digits. The least and the greatest are exact.
#[derive(Clone, Serialize, Deserialize)]
pub struct Durations {
    #[serde(rename = "histogram")]
    counts: Counts,
    min: u64,
    max: u64,
}

/// How often each duration was seen.
#[derive(Clone)]
enum Counts {
    /// Durations with their counts, as they are stored. A rank's are only added to its job's, and a histogram has
    /// thousands of cells.
    Listed(Vec<(u64, u64)>),
    Histogram(Histogram<u64>),
}

fn record(histogram: &mut Histogram<u64>, ns: u64, count: u64) {
    histogram
        .record_n(ns, count)
        .expect("the histogram resizes itself");
}

impl Counts {
    fn add_to(&self, total: &mut Histogram<u64>) {
        match self {
            Self::Listed(list) => {
                for &(ns, count) in list {
                    record(total, ns, count);
                }
            }
            Self::Histogram(histogram) => {
                total.add(histogram).expect("the histogram resizes itself");
            }
        }
    }

    fn histogram(&self) -> Cow<'_, Histogram<u64>> {
        if let Self::Histogram(histogram) = self {
            return Cow::Borrowed(histogram);
        }
        let mut histogram = Durations::histogram();
        self.add_to(&mut histogram);
        Cow::Owned(histogram)
    }

    #[inline]
    fn histogram_mut(&mut self) -> &mut Histogram<u64> {
        if let Self::Listed(_) = self {
            *self = Self::Histogram(self.histogram().into_owned());
        }
        match self {
            Self::Histogram(histogram) => histogram,
            Self::Listed(_) => unreachable!("the list has just become a histogram"),
        }
    }
}

impl Serialize for Counts {
    fn serialize<Out: Serializer>(&self, out: Out) -> Result<Out::Ok, Out::Error> {
        Durations::recorded_in(&self.histogram()).serialize(out)
    }
}

impl<'a> Deserialize<'a> for Counts {
    fn deserialize<Input: Deserializer<'a>>(input: Input) -> Result<Self, Input::Error> {
        Vec::deserialize(input).map(Self::Listed)
    }
}

impl Default for Durations {
    fn default() -> Self {
        Self {
            counts: Counts::Listed(Vec::new()),
            min: u64::MAX,
            max: 0,
        }
    }
}

impl Durations {
    pub const DIGITS: u8 = 2;

    pub fn histogram() -> Histogram<u64> {
        Histogram::new(Self::DIGITS).expect("two digits are allowed")
    }

    /// Each duration that was seen and how often, in ascending order.
    pub fn recorded_in(histogram: &Histogram<u64>) -> Vec<(u64, u64)> {
        histogram
            .iter_recorded()
            .map(|step| {
                (
                    histogram.median_equivalent(step.value_iterated_to()),
                    step.count_at_value(),
                )
            })
            .collect()
    }

    pub fn recorded(&self) -> Vec<(u64, u64)> {
        Self::recorded_in(&self.counts.histogram())
    }

    pub fn add(&mut self, ns: u64) {
        record(self.counts.histogram_mut(), ns, 1);
        self.min = self.min.min(ns);
        self.max = self.max.max(ns);
    }

    pub fn merge(&mut self, other: &Self) {
        other.counts.add_to(self.counts.histogram_mut());
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    pub fn count(&self) -> u64 {
        match &self.counts {
            Counts::Listed(list) => list
                .iter()
                .fold(0, |sum, (_, count)| sum.saturating_add(*count)),
            Counts::Histogram(histogram) => histogram.len(),
        }
    }

    pub fn min(&self) -> Option<u64> {
        (self.count() > 0).then_some(self.min)
    }

    pub fn max(&self) -> Option<u64> {
        (self.count() > 0).then_some(self.max)
    }

    pub fn quantile(&self, quantile: f64) -> Option<u64> {
        let histogram = self.counts.histogram();
        let middle = histogram.median_equivalent(histogram.value_at_quantile(quantile));
        Some(middle.clamp(self.min()?, self.max))
    }
}

#[cfg(test)]
mod tests {
    use super::Durations;
    use proptest::{collection::vec, prelude::*};

    #[test]
    fn merged_quantiles_are_within_one_percent() {
        let mut short = Durations::default();
        let mut long = Durations::default();
        assert_eq!((short.min(), short.quantile(0.5)), (None, None));
        for step in 1..=500 {
            short.add(step * 1000);
        }
        for step in 501..=1000 {
            long.add(step * 1000);
        }
        short.merge(&long);
        assert_eq!(
            (short.count(), short.min(), short.max()),
            (1000, Some(1000), Some(1_000_000))
        );
        assert!(short.quantile(0.5).unwrap().abs_diff(500_000) < 5000);
        assert!(short.quantile(0.99).unwrap().abs_diff(990_000) < 9900);
    }

    #[test]
    fn the_longest_duration_that_a_damaged_file_can_give_is_counted() {
        let mut durations = Durations::default();
        durations.add(u64::MAX);
        assert_eq!(durations.count(), 1);
        assert_eq!(durations.quantile(0.5), Some(u64::MAX));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn stored_ranks_add_up_to_what_one_process_would_count(ranks in vec(vec(0..1u64 << 40, 0..20), 1..4)) {
            let mut whole = Durations::default();
            let mut stored = Vec::<Durations>::new();
            for durations in ranks {
                let mut rank = Durations::default();
                for ns in durations {
                    rank.add(ns);
                    whole.add(ns);
                }
                stored.push(rmp_serde::from_slice(&rmp_serde::to_vec_named(&rank)?)?);
            }
            let mut total = stored.remove(0);
            for rank in &stored {
                total.merge(rank);
            }
            let figures = |all: &Durations| (all.recorded(), all.count(), all.min(), all.max(), all.quantile(0.9));
            prop_assert_eq!(figures(&total), figures(&whole));
        }
    }
}
