//! What every analysis is: a fold over one process's events, whose results add up over the processes of a job.

use crate::model::{Catalogue, Event, Naming};
use std::collections::BTreeMap;

/// Follows one process. Each process gets a new one.
pub trait Analysis: Default {
    /// The result refers to no catalogue, so that it can be merged with another process's.
    type Output;

    /// This is called before the first event, with the names that the user chose for kernels.
    fn use_naming(&mut self, _naming: &Naming) {}

    /// Events come in order of time.
    fn event(&mut self, catalogue: &Catalogue, event: &Event);

    /// See [`Sink::event_outside_part`](crate::model::Sink::event_outside_part).
    fn event_outside_part(&mut self, _catalogue: &Catalogue, _event: &Event) {}

    fn finish(self, catalogue: &Catalogue) -> Self::Output;
}

/// A result to which that of further processes can be added.
pub trait Merge {
    fn merge(&mut self, other: Self);

    /// Adds `offset` to each index into a summary's processes, before this is merged behind that many.
    fn renumber_processes(&mut self, _offset: usize) {}
}

/// Something that is kept apart for each process.
pub trait OfProcess {
    /// Its index into a summary's processes.
    fn process_mut(&mut self) -> &mut usize;
}

impl OfProcess for usize {
    fn process_mut(&mut self) -> &mut usize {
        self
    }
}

impl<Item: OfProcess> Merge for Vec<Item> {
    fn merge(&mut self, other: Self) {
        self.extend(other);
    }

    fn renumber_processes(&mut self, offset: usize) {
        for item in self {
            *item.process_mut() += offset;
        }
    }
}

/// Merges the entries of two maps for as long as their keys are the same, and returns the rest of `further`. The ranks
/// of a job mostly have the same keys, and so need no search.
pub fn merge_leading_keys<Key: Eq, Value, Combine: Fn(&mut Value, Value)>(
    known: &mut BTreeMap<Key, Value>,
    further: BTreeMap<Key, Value>,
    merge: Combine,
) -> impl Iterator<Item = (Key, Value)> + use<Key, Value, Combine> {
    let mut further = further.into_iter();
    for (known_key, known_value) in known {
        match further.next() {
            Some((key, value)) if key == *known_key => merge(known_value, value),
            unmatched => return unmatched.into_iter().chain(further),
        }
    }
    None.into_iter().chain(further)
}

impl<Key: Ord, Value: Merge + Default> Merge for BTreeMap<Key, Value> {
    fn merge(&mut self, other: Self) {
        for (key, value) in merge_leading_keys(self, other, Value::merge) {
            self.entry(key).or_default().merge(value);
        }
    }

    fn renumber_processes(&mut self, offset: usize) {
        for value in self.values_mut() {
            value.renumber_processes(offset);
        }
    }
}

/// Collects entries, and merges those that have the same key.
pub fn merged_by_key<Key: Ord, Value: Merge + Default>(
    entries: impl IntoIterator<Item = (Key, Value)>,
) -> BTreeMap<Key, Value> {
    let mut merged = BTreeMap::<Key, Value>::new();
    for (key, value) in entries {
        merged.entry(key).or_default().merge(value);
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::btree_map, prelude::*};

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn maps_merge_by_key_wherever_their_keys_part(
            known in btree_map(0..6u8, any::<usize>().prop_map(|item| vec![item]), 0..7),
            further in btree_map(0..6u8, any::<usize>().prop_map(|item| vec![item]), 0..7),
        ) {
            let expected = merged_by_key(known.clone().into_iter().chain(further.clone()));
            let mut merged = known;
            Merge::merge(&mut merged, further);
            prop_assert_eq!(merged, expected);
        }
    }
}
