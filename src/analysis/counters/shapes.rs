//! The counters of launches that are taken to do the same work.

use super::{formulas::Values, roofs::Roofs};
use crate::{
    analysis::fold::Merge,
    model::{Named, Roof},
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Only launches of one kernel that have the same shape are combined.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub arch: String,
    /// The grid and the workgroup are in work-items. Some files do not tell their axes apart.
    pub grid: u64,
    pub workgroup: u64,
    pub trip_count: Option<u64>,
}

/// Some values of one quantity.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spread {
    pub count: u64,
    sum: f64,
    least: f64,
    greatest: f64,
}

impl Spread {
    pub fn add(&mut self, value: f64) {
        self.merge(Self {
            count: 1,
            sum: value,
            least: value,
            greatest: value,
        });
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    /// `None` for a single value.
    fn range(&self) -> Option<f64> {
        (self.count > 1).then_some(self.greatest - self.least)
    }
}

impl Merge for Spread {
    fn merge(&mut self, other: Self) {
        *self = match (self.count, other.count) {
            (_, 0) => *self,
            (0, _) => other,
            _ => Self {
                count: self.count + other.count,
                sum: self.sum + other.sum,
                least: self.least.min(other.least),
                greatest: self.greatest.max(other.greatest),
            },
        };
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ShapeCounts {
    /// The launches from the first that was counted on, and their time.
    pub launches: u64,
    pub ns: u64,
    /// The launches that have values.
    pub counted: u64,
    pub counted_ns: Spread,
    /// By the counter's name.
    pub values: BTreeMap<String, Spread>,
    /// The bytes and the operations of single launches, where one launch's counters tell them.
    read_bytes: Spread,
    written_bytes: Spread,
    operations: BTreeMap<Roof, Spread>,
    /// How many launches had their waves counted.
    pub checked: u64,
    pub wrong_waves: Option<WrongWaves>,
    /// The largest of any counted launch. `None` if one of them does not tell.
    pub array_bytes: Option<u64>,
    pub roofs: Roofs,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct WrongWaves {
    pub counted: u64,
    pub expected: u64,
}

impl ShapeCounts {
    pub fn add_work(&mut self, launch: &Values) {
        launch
            .read_bytes()
            .into_iter()
            .for_each(|bytes| self.read_bytes.add(bytes));
        launch
            .written_bytes()
            .into_iter()
            .for_each(|bytes| self.written_bytes.add(bytes));
        for &roof in Roof::ALL.iter().filter(|roof| **roof != Roof::Memory) {
            if let Some(operations) = launch.load_of(roof) {
                self.operations.entry(roof).or_default().add(operations);
            }
        }
    }

    pub fn add_array_bytes(&mut self, bytes: Option<u64>) {
        self.array_bytes = match self.counted {
            0 => bytes,
            _ => self
                .array_bytes
                .zip(bytes)
                .map(|(known, new)| known.max(new)),
        };
    }

    /// Files differ in the case of a counter's name.
    pub fn mean_of(&self, name: &str) -> Option<f64> {
        let in_other_case = || {
            self.values
                .iter()
                .find(|(known, _)| known.eq_ignore_ascii_case(name))
                .map(|(_, spread)| spread)
        };
        self.values.get(name).or_else(in_other_case)?.mean()
    }

    /// The widest gap between two launches' bytes or operations, as a share of all bytes or all operations.
    pub fn variation(&self) -> Option<f64> {
        let within = |spreads: Vec<&Spread>| {
            let total: f64 = spreads.iter().filter_map(|spread| spread.mean()).sum();
            let widest = spreads
                .iter()
                .filter_map(|spread| spread.range())
                .reduce(f64::max)?;
            Some(if total > 0.0 { widest / total } else { 0.0 })
        };
        let of_bytes = within(vec![&self.read_bytes, &self.written_bytes]);
        of_bytes
            .into_iter()
            .chain(within(self.operations.values().collect()))
            .reduce(f64::max)
    }

    /// Adds what another run of the same launches counted.
    pub fn join(&mut self, pass: Self) {
        if self.launches == 0 {
            *self = pass;
        } else {
            self.merge(Self {
                launches: 0,
                ns: 0,
                ..pass
            });
        }
    }
}

impl Merge for ShapeCounts {
    fn merge(&mut self, other: Self) {
        if self.launches == 0 {
            self.roofs = other.roofs;
        }
        if other.counted > 0 {
            self.add_array_bytes(other.array_bytes);
        }
        self.launches += other.launches;
        self.ns = self.ns.saturating_add(other.ns);
        self.counted += other.counted;
        self.counted_ns.merge(other.counted_ns);
        Merge::merge(&mut self.values, other.values);
        self.read_bytes.merge(other.read_bytes);
        self.written_bytes.merge(other.written_bytes);
        Merge::merge(&mut self.operations, other.operations);
        self.checked += other.checked;
        self.wrong_waves = self.wrong_waves.or(other.wrong_waves);
    }
}
