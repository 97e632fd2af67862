//! Each name's durations in each domain, as rocprofv3's statistics have them.

use crate::trace::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Moments {
    pub count: u64,
    pub total: u64,
    pub min: u64,
    pub max: u64,
    /// The sum of squared distances from the mean.
    spread: f64,
}

impl Moments {
    pub fn one(ns: u64) -> Self {
        Self {
            count: 1,
            total: ns,
            min: ns,
            max: ns,
            spread: 0.0,
        }
    }

    pub fn merged(self, other: Self) -> Self {
        if self.count == 0 {
            return other;
        }
        let count = self.count + other.count;
        let between = (self.mean() - other.mean()).powi(2) * self.count as f64 * other.count as f64
            / count as f64;
        Self {
            count,
            total: self.total.saturating_add(other.total),
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            spread: self.spread + other.spread + between,
        }
    }

    pub fn merge(&mut self, other: Self) {
        *self = self.merged(other);
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count.max(1) as f64
    }

    /// Of the sample.
    pub fn variance(&self) -> f64 {
        self.spread / (self.count.max(2) - 1) as f64
    }

    pub fn sum_of_squares(&self) -> f64 {
        self.spread + self.mean() * self.total as f64
    }
}

pub struct Row<'a> {
    pub domain: Domain,
    pub name: &'a str,
    pub moments: Moments,
}

/// Of all these rows together.
pub fn total(rows: &[Row]) -> Moments {
    rows.iter()
        .fold(Moments::default(), |sum, row| sum.merged(row.moments))
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Statistics(BTreeMap<Domain, FxHashMap<String, Moments>>);

impl Statistics {
    /// Events with no time are left out, and so are samples and start-up, which would change rocprofv3's shares.
    pub fn add(&mut self, naming: &mut Naming, catalogue: &Catalogue, event: &Event) {
        let domain = event.domain();
        let Some((start, end)) = event
            .interval()
            .filter(|_| ![Domain::Offload, Domain::Sample].contains(&domain))
        else {
            return;
        };
        let (names, name, one) = (
            self.0.entry(domain).or_default(),
            naming.event(catalogue, event),
            Moments::one(end - start),
        );
        match names.get_mut(name) {
            Some(moments) => *moments = moments.merged(one),
            None => _ = names.insert(name.into(), one),
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (domain, names) in other.0 {
            for (name, moments) in names {
                self.0
                    .entry(domain)
                    .or_default()
                    .entry(name)
                    .or_default()
                    .merge(moments);
            }
        }
    }

    pub fn domains(&self) -> impl Iterator<Item = Domain> {
        self.0.keys().copied()
    }

    /// The longest first.
    pub fn rows(&self, is_wanted: impl Fn(Domain) -> bool) -> Vec<Row<'_>> {
        let domains = self.0.iter().filter(|(domain, _)| is_wanted(**domain));
        let mut rows: Vec<_> = domains
            .flat_map(|(&domain, names)| {
                names.iter().map(move |(name, &moments)| Row {
                    domain,
                    name,
                    moments,
                })
            })
            .collect();
        rows.sort_by_key(|row| {
            (
                Reverse(row.moments.total),
                Reverse(row.moments.count),
                row.name,
            )
        });
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_spread_survives_large_values() {
        let moments = [2, 4, 4, 4, 5, 5, 7, 9]
            .map(|ns| Moments::one(1_000_000_000_000 + ns))
            .into_iter()
            .fold(Moments::default(), Moments::merged);
        assert_eq!(
            (moments.count, moments.mean(), moments.min, moments.max),
            (8, 1e12 + 5.0, 1_000_000_000_002, 1_000_000_000_009)
        );
        assert!(
            (moments.variance() - 32.0 / 7.0).abs() < 1e-3,
            "{}",
            moments.variance()
        );
    }
}
