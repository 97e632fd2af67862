//! Each name's durations in each domain, as rocprofv3's statistics have them.

use super::{
    fold::{Analysis, Merge},
    rare_names::{NameBudget, RARE_NAMES},
};
use crate::model::{Catalogue, Domain, Event, Naming};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap};

/// Enough of a set of durations for its mean, its extremes and its variance.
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

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.count.max(1) as f64
    }

    /// The sample variance.
    pub fn variance(&self) -> f64 {
        self.spread / (self.count.max(2) - 1) as f64
    }

    pub fn sum_of_squares(&self) -> f64 {
        self.spread + self.mean() * self.total as f64
    }
}

impl Merge for Moments {
    fn merge(&mut self, other: Self) {
        *self = self.merged(other);
    }
}

/// The durations of one name in one domain.
pub struct NamedMoments<'a> {
    pub domain: Domain,
    pub name: &'a str,
    pub moments: Moments,
}

/// The moments of all these rows together.
pub fn total(rows: &[NamedMoments]) -> Moments {
    rows.iter()
        .fold(Moments::default(), |sum, row| sum.merged(row.moments))
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Statistics(BTreeMap<Domain, FxHashMap<String, Moments>>);

#[derive(Default)]
pub struct DomainStatistics {
    naming: Naming,
    statistics: Statistics,
    budgets: BTreeMap<Domain, NameBudget>,
}

impl DomainStatistics {
    pub fn named_by(naming: Naming) -> Self {
        Self {
            naming,
            ..Self::default()
        }
    }

    /// Returns the current trace's statistics, and starts anew for the next.
    pub fn take(&mut self) -> Statistics {
        self.naming.reset();
        self.budgets.clear();
        std::mem::take(&mut self.statistics)
    }
}

impl Analysis for DomainStatistics {
    type Output = Statistics;

    fn use_naming(&mut self, naming: &Naming) {
        self.naming = naming.clone();
    }

    /// Events with no time are left out, and so are samples, readings and start-up, which would change rocprofv3's shares.
    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if let Some(kernel) = event.as_copying_kernel() {
            return self.event(catalogue, &kernel);
        }
        let domain = event.domain();
        if matches!(domain, Domain::Offload | Domain::Sample | Domain::Sensor) {
            return;
        }
        let Some((start, end)) = event.interval() else {
            return;
        };
        // A marker range that holds several windows of a part counts once, with the time of those.
        let excluded_ns = match domain {
            Domain::Marker => catalogue.process.gaps.excluded_ns(start..end),
            _ => 0,
        };
        let duration = Moments::one(end - start - excluded_ns);
        let name = self.naming.event(catalogue, event);
        let names = self.statistics.0.entry(domain).or_default();
        if let Some(moments) = names.get_mut(name) {
            return moments.merge(duration);
        }
        if catalogue.process.setup.is_folded {
            let budget = self.budgets.entry(domain).or_default();
            budget.make_room(names, name, |moments| (moments.count, moments.total));
        }
        names.insert(name.into(), duration);
    }

    fn finish(self, _: &Catalogue) -> Statistics {
        self.statistics
    }
}

impl Merge for Statistics {
    fn merge(&mut self, other: Self) {
        for (domain, names) in other.0 {
            let known = self.0.entry(domain).or_default();
            for (name, moments) in names {
                known.entry(name).or_default().merge(moments);
            }
        }
    }
}

impl Statistics {
    pub fn has_folded_names(&self) -> bool {
        self.0.values().any(|names| names.contains_key(RARE_NAMES))
    }

    pub fn domains(&self) -> impl Iterator<Item = Domain> {
        self.0.keys().copied()
    }

    /// The rows of the wanted domains, with the longest total time first.
    pub fn rows(&self, is_wanted: impl Fn(Domain) -> bool) -> Vec<NamedMoments<'_>> {
        let domains = self.0.iter().filter(|(domain, _)| is_wanted(**domain));
        let mut rows: Vec<_> = domains
            .flat_map(|(&domain, names)| {
                names.iter().map(move |(name, &moments)| NamedMoments {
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
