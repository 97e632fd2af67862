//! The calls, kernels and copies of each site.

use super::{
    attribution::Breakdown,
    costs::{Copies, Costs, Spread, Tally},
    fold::{Analysis, Merge},
    union::Union,
};
use crate::model::{
    Catalogue, Detail, Event, KernelId, Origin, RangeKind, SharedSite, Site, SiteId, VariableId,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// One process's costs, by what they are charged to.
#[derive(Default)]
pub struct ChargedCosts {
    pub sites: BTreeMap<SharedSite, Costs>,
    pub startup: Costs,
    pub outside: Costs,
}

impl ChargedCosts {
    /// The weight of all sites together.
    pub fn load(&self) -> u64 {
        self.sites
            .values()
            .map(Costs::weight)
            .fold(0, u64::saturating_add)
    }

    /// The call paths to one construct are merged, and each is also kept among the construct's callers.
    fn add_site(&mut self, site: &Site, mut costs: Costs) {
        let of_path = Costs {
            variables: BTreeMap::new(),
            ..costs.clone()
        };
        costs.callers.insert(site.callers.clone(), of_path);
        self.sites
            .entry(site.without_callers().into())
            .or_default()
            .merge(costs);
    }
}

#[derive(Default)]
pub struct SiteCosts {
    costs: FxHashMap<Origin, Costs>,
    variables: FxHashMap<(Origin, VariableId), Copies>,
    /// Kernels that were launched outside any construct that was seen. Their symbols may still name one.
    unclaimed: FxHashMap<KernelId, Tally>,
    startup: Union,
}

impl SiteCosts {
    #[inline]
    fn of(&mut self, origin: Origin) -> &mut Costs {
        self.costs.entry(origin).or_default()
    }

    #[inline]
    pub fn add_breakdown(&mut self, site: SiteId, breakdown: Breakdown) {
        self.of(Origin::Site(site)).breakdown += breakdown;
    }
}

impl Analysis for SiteCosts {
    type Output = ChargedCosts;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        match &event.detail {
            Detail::Range(range) => match (&range.kind, event.origin) {
                (RangeKind::Construct(call), Origin::Site(site)) => {
                    self.of(event.origin).add_call(&catalogue[site], call)
                }
                (RangeKind::Startup(_), _) => self.startup.add(event.time, range.end, event.time),
                _ => {}
            },
            Detail::Launch(launch) => {
                let tally = Tally::of_operation(0, launch.timing);
                match event.origin {
                    Origin::Outside => *self.unclaimed.entry(launch.kernel).or_default() += tally,
                    origin => self.of(origin).kernels += tally,
                }
            }
            Detail::Transfer(transfer) => {
                let direction = transfer.direction(catalogue);
                let tally = Tally::of_operation(transfer.bytes, transfer.timing);
                self.of(event.origin).copies.add(direction, tally);
                if let Some(variable) = transfer.purpose.variable {
                    let copies = self.variables.entry((event.origin, variable)).or_default();
                    copies.add(direction, tally);
                }
            }
            Detail::Instant(_) | Detail::Memory(_) => {}
        }
    }

    fn finish(mut self, catalogue: &Catalogue) -> ChargedCosts {
        self.of(Origin::Startup).host_ns = self.startup.total();
        for ((origin, variable), copies) in self.variables {
            let variables = &mut self.costs.entry(origin).or_default().variables;
            *variables.entry(catalogue[variable].clone()).or_default() += copies;
        }
        let mut charged = ChargedCosts::default();
        for (origin, costs) in self.costs {
            match origin {
                Origin::Site(site) => charged.add_site(&catalogue[site], costs),
                Origin::Startup => charged.startup = costs,
                Origin::Outside => charged.outside = costs,
            }
        }
        for (kernel, kernels) in self.unclaimed {
            match Site::of_kernel(&catalogue[kernel].symbol) {
                Some(site) => {
                    let costs = charged.sites.entry(site.into()).or_default();
                    costs.calls += kernels.count;
                    costs.kernels += kernels;
                }
                None => charged.outside.kernels += kernels,
            }
        }
        for costs in charged.sites.values_mut() {
            costs.spread = Spread::of(costs.weight());
        }
        charged
    }
}
