//! Each name's durations in each domain, as rocprofv3's statistics have them.

use super::{
    fold::{Analysis, Merge},
    rare_names::{NameBudget, RARE_NAMES},
};
use crate::model::{Catalogue, Detail, Direction, Domain, Event, KernelId, Naming, RangeKind};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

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

    /// [`Self::merged`] with one duration, in one division.
    #[inline]
    fn add(&mut self, ns: u64) {
        if self.count == 0 {
            *self = Self::one(ns);
            return;
        }
        let count = self.count as f64;
        let distances = ns as f64 * count - self.total as f64;
        self.spread += distances * distances / (count * (count + 1.0));
        self.count += 1;
        self.total = self.total.saturating_add(ns);
        self.min = self.min.min(ns);
        self.max = self.max.max(ns);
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

/// What most events are. Each has one name, so its events are told apart without a look at any text.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum CommonEvent {
    Construct,
    DataOp,
    Submit,
    Copy(Direction),
    Kernel(KernelId),
}

impl CommonEvent {
    #[inline]
    fn of(catalogue: &Catalogue, event: &Event) -> Option<Self> {
        match (&event.detail, event.range_kind()) {
            (Detail::Launch(launch), _) if launch.region.is_none() => {
                Some(Self::Kernel(launch.kernel))
            }
            (Detail::Transfer(copy), _) if copy.kernel.is_none() => {
                Some(Self::Copy(copy.direction(catalogue)))
            }
            (_, Some(RangeKind::Construct(call))) if call.is_announced => Some(Self::Construct),
            (_, Some(RangeKind::DataOp(_))) => Some(Self::DataOp),
            (_, Some(RangeKind::Submit)) => Some(Self::Submit),
            _ => None,
        }
    }
}

struct CommonRow {
    domain: Domain,
    name: String,
    moments: Moments,
}

#[derive(Default)]
pub struct DomainStatistics {
    naming: Naming,
    /// These need no budget of names, since the catalogue holds each kernel anyway.
    common: FxHashMap<CommonEvent, CommonRow>,
    /// Of all other events.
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
        let mut statistics = std::mem::take(&mut self.statistics);
        for row in std::mem::take(&mut self.common).into_values() {
            let names = statistics.0.entry(row.domain).or_default();
            names.entry(row.name).or_default().merge(row.moments);
        }
        statistics
    }

    #[cold]
    fn add_common_row(&mut self, catalogue: &Catalogue, event: &Event, key: CommonEvent, ns: u64) {
        let row = CommonRow {
            domain: event.domain(),
            name: self.naming.event(catalogue, event).into(),
            moments: Moments::one(ns),
        };
        self.common.insert(key, row);
    }

    fn add_by_name(&mut self, catalogue: &Catalogue, event: &Event, time: Range<u64>) {
        if let Some(kernel) = event.as_copying_kernel() {
            return self.event(catalogue, &kernel);
        }
        let domain = event.domain();
        if matches!(domain, Domain::Offload | Domain::Sample | Domain::Sensor) {
            return;
        }
        let mut ns = time.end - time.start;
        // A marker range that holds several windows of a part counts once, with the time of those.
        if domain == Domain::Marker {
            ns -= catalogue.process.gaps.excluded_ns(time);
        }
        let name = self.naming.event(catalogue, event);
        let names = self.statistics.0.entry(domain).or_default();
        if let Some(moments) = names.get_mut(name) {
            return moments.add(ns);
        }
        if catalogue.process.setup.is_folded {
            let budget = self.budgets.entry(domain).or_default();
            budget.make_room(names, name, |moments| (moments.count, moments.total));
        }
        names.insert(name.into(), Moments::one(ns));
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
        let Some((start, end)) = event.interval() else {
            return;
        };
        let Some(key) = CommonEvent::of(catalogue, event) else {
            return self.add_by_name(catalogue, event, start..end);
        };
        match self.common.get_mut(&key) {
            Some(row) => row.moments.add(end - start),
            None => self.add_common_row(catalogue, event, key, end - start),
        }
    }

    fn finish(mut self, _: &Catalogue) -> Statistics {
        self.take()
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
        let [mut moments, mut later] = [Moments::default(); 2];
        for (first, second) in [(2, 5), (4, 5), (4, 7), (4, 9)] {
            moments.add(1_000_000_000_000 + first);
            later.add(1_000_000_000_000 + second);
        }
        moments.merge(later);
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
