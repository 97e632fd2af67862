//! The same costs by caller, by marker range or by kernel.

use super::{ActivityKind, Costs, Summary};
use crate::{symbols::kernel_name, trace::*};
use std::{cmp::Reverse, collections::BTreeMap};

named_enum! {
    GroupBy {
        Site = "site",
        Caller = "caller",
        Range = "range",
        Kernel = "kernel",
    }
}

/// Who called one site.
#[derive(Default)]
pub struct Callers<'a> {
    /// Its line has several, though perhaps one for each instance of a template.
    pub is_shared: bool,
    /// The costliest first.
    pub rows: Vec<(&'a Frame, Costs)>,
}

pub struct Group {
    pub name: String,
    pub site: Option<Site>,
    pub costs: Costs,
}

impl Summary {
    /// Where a line has one caller only, that is the nearest.
    pub fn callers(&self) -> BTreeMap<&Site, Callers<'_>> {
        let all = || {
            self.sites.iter().flat_map(|(site, costs)| {
                costs
                    .callers
                    .iter()
                    .map(move |(path, costs)| ((site, &path[..]), costs))
            })
        };
        let chosen = true_callers(&all().map(|(path, _)| path).collect::<Vec<_>>());
        let mut merged = BTreeMap::<&Site, (bool, BTreeMap<&Frame, Costs>)>::new();
        for (((site, path), costs), chosen) in all().zip(chosen) {
            let (is_shared, rows) = merged.entry(site).or_default();
            *is_shared |= chosen.is_some();
            chosen
                .or(path.first())
                .into_iter()
                .for_each(|caller| rows.entry(caller).or_default().merge(costs.clone()));
        }
        let ranked = |(site, (is_shared, rows)): (_, (_, BTreeMap<_, Costs>))| {
            let mut rows: Vec<_> = rows.into_iter().collect();
            rows.sort_by_key(|(_, costs)| Reverse(costs.weight()));
            (site, Callers { is_shared, rows })
        };
        merged.into_iter().map(ranked).collect()
    }

    fn by_caller(&self) -> Vec<Group> {
        let (callers, mut groups) = (self.callers(), BTreeMap::<String, Group>::new());
        let mut add = |site: Site, costs: &Costs| {
            let key = format!(
                "{:?}",
                (&site.file, site.line, &site.address, &site.function)
            );
            let group = groups.entry(key).or_insert_with(|| Group {
                name: site.place(),
                site: Some(site),
                costs: Costs::default(),
            });
            group.costs.merge(costs.clone());
        };
        for (site, costs) in &self.sites {
            match callers.get(site).filter(|callers| callers.is_shared) {
                Some(callers) => {
                    callers
                        .rows
                        .iter()
                        .for_each(|(caller, costs)| add(site.at(Some(caller)), costs));
                    costs
                        .callers
                        .get(&[][..])
                        .into_iter()
                        .for_each(|costs| add(site.clone(), costs));
                }
                None => add(site.clone(), costs),
            }
        }
        groups.into_values().collect()
    }

    /// A target region's kernel has its construct's host time and copies.
    fn by_kernel(&self) -> Vec<Group> {
        let mut groups = BTreeMap::<Option<&str>, Costs>::new();
        for (site, costs) in &self.sites {
            let costs = Costs {
                kernels: Default::default(),
                ..costs.clone()
            };
            groups
                .entry(site.kernel_symbol.as_deref())
                .or_default()
                .merge(costs);
        }
        for (kind, activity) in &self.activities {
            if let ActivityKind::Kernel(symbol) = kind {
                let costs = groups.entry(Some(symbol)).or_default();
                (costs.kernels, costs.calls) =
                    (activity.tally, costs.calls.max(activity.tally.count));
            }
        }
        groups.entry(None).or_default().copies += self.outside.copies;
        let group = |(symbol, costs): (Option<&str>, _)| Group {
            name: symbol.map_or("(no kernel)".into(), kernel_name::readable),
            site: None,
            costs,
        };
        groups.into_iter().map(group).collect()
    }

    /// The costliest first. Start-up is in none.
    pub fn groups(&self, by: GroupBy) -> Vec<Group> {
        let named = |name: &str, costs: &Costs| Group {
            name: name.into(),
            site: None,
            costs: costs.clone(),
        };
        let mut groups = match by {
            GroupBy::Site => self
                .sites
                .iter()
                .map(|(site, costs)| Group {
                    site: Some(site.clone()),
                    ..named(&site.place(), costs)
                })
                .collect(),
            GroupBy::Caller => self.by_caller(),
            GroupBy::Range => self
                .ranges
                .iter()
                .map(|(name, costs)| named(name.as_deref().unwrap_or("(outside any range)"), costs))
                .collect(),
            GroupBy::Kernel => self.by_kernel(),
        };
        groups.extend(
            matches!(by, GroupBy::Site | GroupBy::Caller)
                .then(|| named("(outside any construct)", &self.outside)),
        );
        groups.retain(|group| group.costs != Costs::default());
        groups.sort_by_key(|group| Reverse(group.costs.weight()));
        groups
    }
}
