//! Brings a catalogue up to date, and leaves each site, variable and kernel the id under which it has been counted.

use super::lookups::{ItemKey, Lookups};
use crate::model::{Catalogue, KernelId, MemoryMode, SiteId, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::Hash;

#[derive(Default)]
pub struct Numbering {
    /// The catalogue's indices that are in use, by the journal's keys.
    sites: FxHashMap<u32, usize>,
    variables: FxHashMap<(u32, ItemKey), usize>,
    /// The kernels' ids, in the order of their definitions.
    kernels: Vec<KernelId>,
}

/// Gives the place in `list` of each of `fresh`. An item replaces what its key stood for before, if no other has yet.
fn merge<Key: Copy + Eq + Hash, Item: Clone + Eq + Hash>(
    list: &mut Vec<Item>,
    fresh: &[Item],
    known: &mut FxHashMap<Key, usize>,
    keys: &[(Key, usize)],
) -> Vec<usize> {
    let mut places: FxHashMap<_, _> = list.iter().cloned().zip(0..).collect();
    let mut taken: FxHashSet<_> = fresh
        .iter()
        .filter_map(|item| places.get(item).copied())
        .collect();
    for (key, index) in keys {
        if let Some(&place) = known
            .get(key)
            .filter(|place| !places.contains_key(&fresh[*index]) && taken.insert(**place))
        {
            list[place] = fresh[*index].clone();
            places.insert(fresh[*index].clone(), place);
        }
    }
    let place = |item: &Item| {
        places.get(item).copied().unwrap_or_else(|| {
            list.push(item.clone());
            list.len() - 1
        })
    };
    let places: Vec<_> = fresh.iter().map(place).collect();
    known.extend(keys.iter().map(|(key, index)| (*key, places[*index])));
    places
}

impl Numbering {
    pub fn update(
        &mut self,
        catalogue: &mut Catalogue,
        mut fresh: Catalogue,
        mut lookups: Lookups,
    ) -> Lookups {
        let keys: Vec<_> = lookups
            .sites
            .iter()
            .map(|(key, (site, _))| (*key, site.0))
            .collect();
        let sites = merge(&mut catalogue.sites, &fresh.sites, &mut self.sites, &keys);
        let keys: Vec<_> = lookups
            .variables
            .iter()
            .map(|(key, variable)| (*key, variable.0))
            .collect();
        let variables = merge(
            &mut catalogue.variables,
            &fresh.variables,
            &mut self.variables,
            &keys,
        );
        for (index, kernel) in std::mem::take(&mut fresh.kernels).into_iter().enumerate() {
            match self.kernels.get(index) {
                Some(id) => catalogue.kernels[id.0] = kernel,
                None => self.kernels.push(catalogue.add_kernel(kernel)),
            }
        }
        for (site, _) in lookups.sites.values_mut() {
            site.0 = sites[site.0];
        }
        for variable in lookups.variables.values_mut() {
            variable.0 = variables[variable.0];
        }
        lookups.passed_through = lookups
            .passed_through
            .iter()
            .map(|variable| VariableId(variables[variable.0]))
            .collect();
        lookups.kernel_sites = lookups
            .kernel_sites
            .iter()
            .map(|(kernel, site)| (self.kernels[kernel.0], SiteId(sites[site.0])))
            .collect();
        for kernel in lookups.kernels.values_mut() {
            *kernel = self.kernels[kernel.0];
        }

        // Some facts come from the events and not from the definitions, so they are carried over.
        let old = std::mem::take(catalogue);
        let process = &mut fresh.process;
        process.end = process.end.max(old.process.end);
        process.lost = old.process.lost;
        process.setup.memory_mode = old
            .process
            .setup
            .memory_mode
            .filter(|mode| *mode == MemoryMode::Copy)
            .or(process.setup.memory_mode);
        *catalogue = Catalogue {
            sites: old.sites,
            variables: old.variables,
            kernels: old.kernels,
            ..fresh
        };
        lookups
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_keeps_its_place_when_it_is_renamed_and_when_others_come_before_it() {
        let mut list = Vec::new();
        let mut known = FxHashMap::default();
        assert_eq!(
            merge(
                &mut list,
                &["a", "b"],
                &mut known,
                &[(1, 0), (2, 1), (3, 1)]
            ),
            [0, 1]
        );
        assert_eq!(
            merge(
                &mut list,
                &["new", "b", "a from x", "b from y"],
                &mut known,
                &[(4, 0), (3, 3), (2, 1), (1, 2)]
            ),
            [2, 1, 0, 3]
        );
        assert_eq!(list, ["a from x", "b", "new", "b from y"]);
    }
}
