//! What the CPUs did: where the samples fell, and how the threads of parallel regions worked and waited.

mod threads;

pub use threads::{Lock, Region};

use super::union::Union;
use crate::trace::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap, ops::AddAssign};

/// CPU time, added up over threads.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Heat {
    pub samples: u64,
    pub ns: u64,
    /// While no GPU ran a kernel or a copy.
    pub gpu_idle_ns: u64,
}

impl AddAssign for Heat {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        (self.ns, self.gpu_idle_ns) = (
            self.ns.saturating_add(other.ns),
            self.gpu_idle_ns.saturating_add(other.gpu_idle_ns),
        );
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// By line. Its callers are the functions that it was inlined into.
    pub hotspots: BTreeMap<Site, Heat>,
    /// In the OpenMP or HSA runtime, or in MPI.
    pub waiting: Heat,
    pub regions: BTreeMap<Site, Region>,
    pub locks: BTreeMap<Site, Lock>,
}

/// A function, with its hottest line.
pub struct HotFunction<'a> {
    pub hottest: &'a Site,
    pub heat: Heat,
}

fn function_of(site: &Site) -> (&Option<String>, Option<&str>) {
    (
        &site.function,
        site.address
            .as_deref()
            .filter(|_| site.function.is_none())
            .and_then(|address| address.split('+').next()),
    )
}

/// The hottest first.
pub fn by_function<'a>(lines: impl IntoIterator<Item = (&'a Site, Heat)>) -> Vec<HotFunction<'a>> {
    let mut functions = BTreeMap::new();
    for (site, heat) in lines {
        let (most, function) = functions.entry(function_of(site)).or_insert((
            0,
            HotFunction {
                hottest: site,
                heat: Heat::default(),
            },
        ));
        function.heat += heat;
        // Code that the compiler made up has no line.
        if heat.ns > *most && (site.line.is_some() || function.hottest.line.is_none()) {
            (*most, function.hottest) = (if site.line.is_some() { heat.ns } else { 0 }, site);
        }
    }
    let mut functions: Vec<_> = functions
        .into_values()
        .map(|(_, function)| function)
        .collect();
    functions.sort_by_key(|function| Reverse(function.heat.ns));
    functions
}

impl Host {
    pub fn merge(&mut self, other: Self) {
        other
            .hotspots
            .into_iter()
            .for_each(|(site, heat)| *self.hotspots.entry(site).or_default() += heat);
        self.waiting += other.waiting;
        other
            .regions
            .into_iter()
            .for_each(|(site, region)| self.regions.entry(site).or_default().merge(&region));
        other
            .locks
            .into_iter()
            .for_each(|(site, lock)| self.locks.entry(site).or_default().merge(&lock));
    }

    pub fn functions(&self) -> Vec<HotFunction<'_>> {
        by_function(self.hotspots.iter().map(|(site, heat)| (site, *heat)))
    }
}

/// Host code that ran while every GPU was idle.
pub struct Serial {
    pub site: Site,
    /// Elapsed time.
    pub ns: u64,
    /// Of a parallel region. A hotspot has none.
    pub calls: Option<u64>,
}

#[derive(Default)]
pub struct HostFold {
    /// While any GPU works. An operation is known from its submission on, and so before any sample that it covers.
    busy: Union,
    /// With its thread, and whether that was in a parallel region.
    samples: FxHashMap<(SiteId, u32, bool), Heat>,
    waiting: Heat,
    threads: threads::Threads,
    is_wanted: Option<bool>,
}

impl HostFold {
    #[inline]
    pub fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if !*self.is_wanted.get_or_insert_with(|| {
            catalogue
                .sites
                .iter()
                .any(|site| matches!(site.construct, Construct::Code | Construct::Parallel))
                || catalogue.process.setup.samples_cpu
                || catalogue.process.setup.traces_regions
        }) {
            return;
        }
        if let Some((start, end)) = event.timing().and_then(Timing::interval) {
            self.busy.add(start, end, event.time);
        }
        match (event.label(), event.origin) {
            (Some(label), origin) if label.category == SAMPLE_CATEGORY => {
                let ns = label.number("ns").unwrap_or(0);
                let heat = Heat {
                    samples: 1,
                    ns,
                    gpu_idle_ns: if self.busy.covers(event.time) { 0 } else { ns },
                };
                match origin {
                    Origin::Site(site) => {
                        *self
                            .samples
                            .entry((
                                site,
                                event.thread,
                                self.threads.is_in_region(event.thread, event.time),
                            ))
                            .or_default() += heat
                    }
                    _ => self.waiting += heat,
                }
            }
            _ => self.threads.event(event, &self.busy),
        }
    }

    pub fn finish(self, catalogue: &Catalogue) -> (Host, Vec<Serial>) {
        let mut host = Host {
            waiting: self.waiting,
            ..Host::default()
        };
        let mut by_thread = BTreeMap::<_, BTreeMap<u32, u64>>::new();
        let mut outside = BTreeMap::<&Site, Heat>::new();
        for ((site, thread, is_in_region), heat) in self.samples {
            let site = &catalogue[site];
            *host.hotspots.entry(site.clone()).or_default() += heat;
            if !is_in_region {
                let ns = by_thread
                    .entry(function_of(site))
                    .or_default()
                    .entry(thread)
                    .or_default();
                *ns = ns.saturating_add(heat.gpu_idle_ns);
                *outside.entry(site).or_default() += Heat {
                    ns: heat.gpu_idle_ns,
                    ..heat
                };
            }
        }
        (host.regions, host.locks) = self.threads.finish(catalogue);
        // Threads that run one function mostly do so side by side, so the busiest tells how long it took.
        let hot = by_function(outside)
            .into_iter()
            .filter(|function| function.hottest.library.is_none())
            .map(|function| {
                let ns = by_thread[&function_of(function.hottest)]
                    .values()
                    .copied()
                    .max()
                    .unwrap_or(0);
                Serial {
                    site: function.hottest.alone(),
                    ns,
                    calls: None,
                }
            });
        let regions = host.regions.iter().map(|(site, region)| Serial {
            site: site.clone(),
            ns: region.gpu_idle_ns,
            calls: Some(region.calls),
        });
        let serial = hot.chain(regions).collect();
        (host, serial)
    }
}

#[cfg(test)]
mod tests;
