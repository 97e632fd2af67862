//! A distribution of durations.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

/// The histogram keeps two significant digits. The least and the greatest are exact.
#[derive(Clone, Serialize, Deserialize)]
pub struct Durations {
    #[serde(serialize_with = "store", deserialize_with = "restore")]
    histogram: Histogram<u64>,
    min: u64,
    max: u64,
}

fn store<S: serde::Serializer>(histogram: &Histogram<u64>, out: S) -> Result<S::Ok, S::Error> {
    Durations::recorded_in(histogram).serialize(out)
}

fn restore<'a, D: serde::Deserializer<'a>>(from: D) -> Result<Histogram<u64>, D::Error> {
    let mut histogram = Durations::histogram();
    for (ns, count) in Vec::<(u64, u64)>::deserialize(from)? {
        histogram
            .record_n(ns, count)
            .map_err(serde::de::Error::custom)?;
    }
    Ok(histogram)
}

impl Default for Durations {
    fn default() -> Self {
        Self {
            histogram: Self::histogram(),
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
        Self::recorded_in(&self.histogram)
    }

    pub fn add(&mut self, ns: u64) {
        // This fails only for a value that no clock gives.
        if self.histogram.record(ns).is_err() {
            self.histogram.saturating_record(ns);
        }
        self.min = self.min.min(ns);
        self.max = self.max.max(ns);
    }

    pub fn merge(&mut self, other: &Self) {
        self.histogram
            .add(&other.histogram)
            .expect("the histogram resizes itself");
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    pub fn min(&self) -> Option<u64> {
        (self.count() > 0).then_some(self.min)
    }

    pub fn max(&self) -> Option<u64> {
        (self.count() > 0).then_some(self.max)
    }

    pub fn quantile(&self, quantile: f64) -> Option<u64> {
        let middle = self
            .histogram
            .median_equivalent(self.histogram.value_at_quantile(quantile));
        Some(middle.clamp(self.min()?, self.max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
