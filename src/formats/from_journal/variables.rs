//! Names the variables of each site. Arrays that pass through one wrapper under one name are told apart by who passed them.

use super::lookups::{ItemKey, Lookups};
use crate::{
    journal::record::TextId,
    model::{Catalogue, Frame, ORIGIN_MARK, SiteId, true_callers_of},
};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

pub const ROUTINES_BUFFER: ItemKey = ItemKey::Name(TextId(0));

/// Something that a site names.
pub struct Item {
    /// The journal's id of the site, and the item's key within that site.
    pub key: (u32, ItemKey),
    pub site: SiteId,
    pub name: String,
    /// Whether hsaprof made the name up, so that a place must tell it from others.
    pub is_unnamed: bool,
    /// The size and the address, in the site's first call.
    pub extent: (u64, u64),
}

/// The name of a routine's buffer, where the source does not show what its address is assigned to.
pub const UNNAMED: &str = "memory";

pub fn name(items: &[Item], catalogue: &mut Catalogue, lookups: &mut Lookups) {
    let sites = catalogue.sites.clone();
    let callers = true_callers_of(&sites);
    // Flang makes several items of one array, of which the largest is its data.
    let mut largest = BTreeMap::<_, (u64, u64)>::new();
    for item in items {
        let known = largest
            .entry((item.key.0, item.site, &item.name))
            .or_default();
        *known = item.extent.max(*known);
    }
    let wrapper = |site: SiteId| {
        (
            &sites[site.0].file,
            sites[site.0].line,
            &sites[site.0].address,
        )
    };
    let mut extents = BTreeMap::<_, BTreeSet<_>>::new();
    for ((_, site, name), extent) in largest {
        extents
            .entry((wrapper(site), name))
            .or_default()
            .insert(extent);
    }

    let mut ids = FxHashMap::default();
    for Item {
        key,
        site,
        name,
        is_unnamed,
        ..
    } in items
    {
        let is_many = key.1 == ROUTINES_BUFFER || extents[&(wrapper(*site), name)].len() > 1;
        let origin = callers[site.0]
            .filter(|_| is_many)
            .map(Frame::place)
            .or_else(|| is_unnamed.then(|| sites[site.0].place()));
        let full = origin.as_ref().map_or(name.clone(), |origin| {
            format!("{name}{ORIGIN_MARK}{origin}")
        });
        let id = *ids
            .entry(full)
            .or_insert_with_key(|full| catalogue.add_variable(full.clone()));
        lookups.variables.insert(*key, id);
        let index = sites[site.0]
            .variables
            .iter()
            .position(|other| other == name);
        if let Some(index) = index.and_then(|index| index.try_into().ok()) {
            lookups.item_indices.insert(*key, index);
        }
        if origin.is_some() {
            lookups.passed_through.insert(id);
        }
    }
}
