//! The same costs by caller, by marker range or by kernel.

use super::{activities::ActivityKind, costs::Costs, fold::Merge, summary::Summary};
use crate::{
    model::{Frame, LocationId, Site, SiteWithCallers, named_enum, true_callers},
    symbols::kernel_name,
};
use rustc_hash::FxHashMap;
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
    /// Whether the site's line has several callers, though perhaps one for each instance of a template.
    pub is_shared: bool,
    /// Each caller and its costs, with the costliest first.
    pub rows: Vec<(&'a Frame, Costs)>,
}

pub struct Group {
    pub name: String,
    pub site: Option<Site>,
    pub costs: Costs,
}

impl Summary {
    /// Each site's true callers. Where a line has one caller only, that is the nearest frame.
    pub fn callers(&self) -> BTreeMap<&Site, Callers<'_>> {
        let mut paths = Vec::new();
        let mut path_costs = Vec::new();
        for (site, costs) in &self.sites {
            for (callers, costs) in &costs.callers {
                paths.push(SiteWithCallers { site, callers });
                path_costs.push(costs);
            }
        }
        let mut by_site = BTreeMap::<&Site, Callers>::new();
        let mut by_caller = BTreeMap::<(&Site, &Frame), Costs>::new();
        for ((path, costs), true_caller) in paths.iter().zip(path_costs).zip(true_callers(&paths)) {
            by_site.entry(path.site).or_default().is_shared |= true_caller.is_some();
            if let Some(caller) = true_caller.or(path.callers.first()) {
                by_caller
                    .entry((path.site, caller))
                    .or_default()
                    .merge(costs.clone());
            }
        }
        for ((site, caller), costs) in by_caller {
            by_site.entry(site).or_default().rows.push((caller, costs));
        }
        for callers in by_site.values_mut() {
            callers
                .rows
                .sort_by_key(|(_, costs)| Reverse(costs.weight()));
        }
        by_site
    }

    fn by_caller(&self) -> Vec<Group> {
        let mut groups = FxHashMap::<LocationId, (Site, Costs)>::default();
        let mut add = |site: Site, costs: &Costs| {
            let (_, sum) = groups
                .entry(site.location().id())
                .or_insert((site, Costs::default()));
            sum.merge(costs.clone());
        };
        let callers = self.callers();
        for (site, costs) in self.site_costs() {
            let Some(callers) = callers.get(site).filter(|callers| callers.is_shared) else {
                add(site.clone(), costs);
                continue;
            };
            for (caller, costs) in &callers.rows {
                add(site.at_caller(Some(caller)), costs);
            }
            if let Some(without_caller) = costs.callers.get(&[][..]) {
                add(site.clone(), without_caller);
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by(|(one, _), (other, _)| one.location().cmp(&other.location()));
        groups
            .into_iter()
            .map(|(site, costs)| Group {
                name: site.place(),
                site: Some(site),
                costs,
            })
            .collect()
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
                costs.kernels = activity.tally;
                costs.calls = costs.calls.max(activity.tally.count);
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

    /// The groups, with the costliest first. Start-up is in none of them.
    pub fn groups(&self, by: GroupBy) -> Vec<Group> {
        let named = |name: &str, costs: &Costs| Group {
            name: name.into(),
            site: None,
            costs: costs.clone(),
        };
        let mut groups = match by {
            GroupBy::Site => self
                .site_costs()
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
