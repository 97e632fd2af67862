//! Some of a run's names of marker ranges, to offer a user whose choice matched none.

use crate::units;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// This many names are listed. One more is kept, as a sign that there are others.
const MOST_NAMES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RangeNames(BTreeSet<String>);

impl RangeNames {
    pub fn add(&mut self, name: &str) {
        if self.0.len() <= MOST_NAMES && !self.0.contains(name) {
            self.0.insert(name.into());
        }
    }

    pub fn extend(&mut self, other: &Self) {
        other.0.iter().for_each(|name| self.add(name));
    }

    /// A sentence without its full stop.
    pub fn listed(&self) -> String {
        if self.0.is_empty() {
            return "It has no marker ranges. Those of Kokkos need --kokkos-trace".into();
        }
        let shown = self.0.iter().take(MOST_NAMES);
        let mut names: Vec<_> = shown.map(|name| format!("{name:?}")).collect();
        names.extend((self.0.len() > MOST_NAMES).then(|| "others".into()));
        format!("Its ranges are {}", units::listed(&names))
    }

    pub fn lack_of(&self, pattern: &str) -> String {
        format!(
            "the run has no marker range named {pattern:?}. {}",
            self.listed()
        )
    }
}
