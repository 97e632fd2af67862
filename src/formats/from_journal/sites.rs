//! Gathers the journal's definitions of sites, and makes the catalogue's sites and variables from them.

use super::{
    frames::Frames,
    lookups::{Lookups, Texts},
    modules::Modules,
    reduction_calls::{self, Neighbour},
    variables::{self},
};
use crate::{
    directives::{LineUse, source_facts},
    journal::{
        map_type::ATTACH,
        record::{self, SiteDefinition, construct},
    },
    model::{Catalogue, Construct, Location, Site, true_callers_of},
    symbols::{device_code::Mode, kernel_name},
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

use super::{raw_site::RawSite, resolver::Resolver};

/// The lines of a site's callers, and then its own.
fn lines_of(site: &Site) -> impl Iterator<Item = (Location<'_>, LineUse)> {
    let is_directive = site.construct.is_offload() && !site.construct.is_routine();
    let own_use = if is_directive {
        LineUse::Construct
    } else {
        LineUse::Call
    };
    let callers = site
        .callers
        .iter()
        .map(|caller| (caller.location(), LineUse::Call));
    callers.chain([(site.location(), own_use)])
}

#[derive(Default)]
pub struct RawSites {
    sites: BTreeMap<u32, RawSite>,
    pairs: Vec<record::SitePair>,
}

impl RawSites {
    pub fn define(&mut self, definition: SiteDefinition) {
        let mut add_to = |id: u32, add: &dyn Fn(&mut RawSite)| {
            if let Some(site) = self.sites.get_mut(&id) {
                add(site);
            }
        };
        match definition {
            SiteDefinition::SiteItem(item) => add_to(item.site, &|site| site.items.push(item)),
            SiteDefinition::SiteCaller(caller) => {
                add_to(caller.site, &|site| site.callers.push(caller))
            }
            SiteDefinition::SiteCallee(callee) => {
                add_to(callee.site, &|site| site.callee = Some(callee))
            }
            SiteDefinition::SiteName(named) => {
                add_to(named.site, &|site| site.name = Some(named.name))
            }
            SiteDefinition::SiteSymbol(named) => {
                add_to(named.site, &|site| site.symbol = Some(named.name))
            }
            SiteDefinition::SiteKernel(kernel) => {
                add_to(kernel.site, &|site| site.kernels.push(kernel))
            }
            SiteDefinition::SitePair(pair) => self.pairs.push(pair),
            SiteDefinition::Site(site) => {
                let raw = RawSite {
                    site,
                    ..RawSite::default()
                };
                self.sites.insert(site.id, raw);
            }
        }
    }

    pub fn has_construct_in(&self, module: u32) -> bool {
        self.sites
            .values()
            .any(|raw| raw.site.module == module && raw.construct() <= Construct::Update)
    }

    pub fn resolve(
        &self,
        texts: &Texts,
        modules: &Modules,
        catalogue: &mut Catalogue,
        lookups: &mut Lookups,
    ) {
        let mut resolver = Resolver {
            texts,
            frames: Frames::new(modules),
        };
        let mut sites: BTreeMap<_, _> = self
            .sites
            .iter()
            .map(|(id, raw)| {
                (
                    *id,
                    Site {
                        name: raw.name.map(|name| texts.get(name)),
                        ..resolver.site(raw, catalogue, lookups)
                    },
                )
            })
            .collect();
        self.join_data_regions(&mut sites);
        for (call, target) in self.reduction_calls(&sites, catalogue) {
            sites.insert(call, sites[&target].clone());
            lookups.runtime_sites.insert(call);
        }
        let fortran_sites = self
            .sites
            .iter()
            .filter(|(_, raw)| resolver.site_items(raw).is_fortran());
        lookups.fortran_sites = fortran_sites.map(|(id, _)| *id).collect();
        let attachments = self
            .sites
            .values()
            .flat_map(|raw| &raw.items)
            .filter(|item| item.map_type & ATTACH != 0);
        lookups.attachments = attachments.map(|item| (item.site, item.position)).collect();
        if sites
            .values()
            .any(|site| site.file.is_none() && site.construct.is_offload())
        {
            catalogue
                .note("Some constructs have no file or line. Build with -g to get those, and the names of variables.");
        }
        let mut known = FxHashMap::default();
        for (id, site) in sites {
            let merged = *known
                .entry(site)
                .or_insert_with_key(|site| catalogue.add_site(site.clone()));
            lookups.sites.insert(id, (merged, self.sites[&id].phase()));
        }
        let callers = true_callers_of(&catalogue.sites);
        let sites = self
            .sites
            .iter()
            .map(|(id, raw)| (raw, lookups.sites[id].0));
        let items: Vec<_> = sites
            .flat_map(|(raw, site)| resolver.items(raw, site, callers[site.0], catalogue))
            .collect();
        variables::name(&items, catalogue, lookups);
        for module in modules.values() {
            resolver.add_host_only(module, catalogue);
        }
        resolver.place_gcc_kernels(catalogue, lookups);
        catalogue.source = source_facts(
            &resolver.frames.sources,
            catalogue.sites.iter().flat_map(lines_of),
        );
    }

    /// Gives both ends of a data region the site of its beginning.
    fn join_data_regions(&self, sites: &mut BTreeMap<u32, Site>) {
        for &record::SitePair { enter, exit } in &self.pairs {
            // Two functions may happen to have their arguments at one stack address. One region is in one function.
            let [Some(entering), Some(exiting)] = [enter, exit].map(|id| sites.get(&id)) else {
                continue;
            };
            if entering.function == exiting.function
                || self.sites[&enter].has(construct::GCC | construct::OPENACC)
            {
                let region = Site {
                    construct: if entering.construct.is_openacc() {
                        Construct::AccData
                    } else {
                        Construct::Data
                    },
                    ..entering.clone()
                };
                sites.extend([(enter, region.clone()), (exit, region)]);
            }
        }
    }

    /// The sites of the routines that a compiler calls for a team reduction, each with the site of that reduction.
    fn reduction_calls(
        &self,
        sites: &BTreeMap<u32, Site>,
        catalogue: &Catalogue,
    ) -> Vec<(u32, u32)> {
        /// How many sites of other threads may be first called between those of one reduction.
        const NEARBY_SITES: usize = 256;

        let compiled = catalogue.kernels.iter().filter_map(|kernel| {
            Some((
                kernel_name::without_suffix(&kernel.symbol),
                kernel.compiled?,
            ))
        });
        let reductions: FxHashMap<_, _> = compiled
            .filter(|(_, compiled)| compiled.is_reduction())
            .collect();
        let mut calls = Vec::new();
        for (&target, site) in sites {
            let Some(compiled) = site
                .kernel_symbol
                .as_deref()
                .and_then(|symbol| reductions.get(symbol))
            else {
                continue;
            };
            let launch = &self.sites[&target];
            let path = |raw: &'_ RawSite| {
                raw.callers
                    .iter()
                    .map(|caller| caller.address)
                    .collect::<Vec<_>>()
            };
            let neighbour = |(&id, raw): (&u32, &RawSite)| {
                let is_at_directive = sites[&id].line.is_none_or(|line| Some(line) == site.line);
                (raw.site.module == launch.site.module && path(raw) == path(launch)).then(|| {
                    Neighbour {
                        id,
                        construct: raw.site.construct,
                        bytes: raw.items.first().map(|item| item.bytes),
                        may_be_compilers: is_at_directive
                            || compiled.mode == Some(Mode::TeamReduction),
                    }
                })
            };
            let mut before: Vec<_> = self
                .sites
                .range(..target)
                .rev()
                .take(NEARBY_SITES)
                .filter_map(neighbour)
                .collect();
            before.reverse();
            let after: Vec<_> = self
                .sites
                .range(target..)
                .skip(1)
                .take(NEARBY_SITES)
                .filter_map(neighbour)
                .collect();
            calls.extend(
                reduction_calls::find(&before, &after)
                    .into_iter()
                    .map(|call| (call, target)),
            );
        }
        calls
    }
}
