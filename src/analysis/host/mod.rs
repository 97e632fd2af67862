//! What the CPUs did: where the samples fell, and how the threads of parallel regions worked and waited.

mod threads;
mod vectors;

pub use threads::{LockCosts, RegionCosts, ThreadTimes};
pub use vectors::{ScalarLoop, VectorUse};

use super::{
    fold::{Analysis, Merge},
    union::Union,
};
use crate::model::{Catalogue, Construct, Event, Origin, Site, SiteId, Timing};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::BTreeMap, ops::AddAssign};

/// CPU time, added up over threads.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CpuTime {
    pub samples: u64,
    pub ns: u64,
    /// The part in which no GPU ran a kernel or a copy.
    pub gpu_idle_ns: u64,
}

impl AddAssign for CpuTime {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.ns = self.ns.saturating_add(other.ns);
        self.gpu_idle_ns = self.gpu_idle_ns.saturating_add(other.gpu_idle_ns);
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostCosts {
    /// By line. A line's callers are the functions that it was inlined into.
    pub hotspots: BTreeMap<Site, CpuTime>,
    /// The time that threads spun in the OpenMP or HSA runtime, or in MPI.
    pub waiting: CpuTime,
    pub regions: BTreeMap<Site, RegionCosts>,
    pub locks: BTreeMap<Site, LockCosts>,
}

/// A function, with its hottest line.
pub struct HotFunction<'a> {
    pub hottest: &'a Site,
    pub cpu: CpuTime,
    pub vectors: VectorUse,
}

/// A function's name, or its symbol where only an address is known.
fn function_of(site: &Site) -> (&Option<String>, Option<&str>) {
    (
        &site.function,
        site.address
            .as_deref()
            .filter(|_| site.function.is_none())
            .and_then(|address| address.split('+').next()),
    )
}

/// Adds up lines by their function, with the hottest function first.
pub fn by_function<'a>(
    lines: impl IntoIterator<Item = (&'a Site, CpuTime)>,
) -> Vec<HotFunction<'a>> {
    let mut functions = BTreeMap::new();
    for (site, cpu) in lines {
        let (most, function) = functions.entry(function_of(site)).or_insert((
            0,
            HotFunction {
                hottest: site,
                cpu: CpuTime::default(),
                vectors: VectorUse::default(),
            },
        ));
        function.cpu += cpu;
        function.vectors.add(site, cpu.ns);
        // Code that the compiler made up has no line.
        if cpu.ns > *most && (site.line.is_some() || function.hottest.line.is_none()) {
            *most = if site.line.is_some() { cpu.ns } else { 0 };
            function.hottest = site;
        }
    }
    let mut functions: Vec<_> = functions
        .into_values()
        .map(|(_, function)| function)
        .collect();
    functions.sort_by_key(|function| Reverse(function.cpu.ns));
    functions
}

impl Merge for HostCosts {
    fn merge(&mut self, other: Self) {
        for (site, cpu) in other.hotspots {
            *self.hotspots.entry(site).or_default() += cpu;
        }
        self.waiting += other.waiting;
        Merge::merge(&mut self.regions, other.regions);
        Merge::merge(&mut self.locks, other.locks);
    }
}

impl HostCosts {
    pub fn functions(&self) -> Vec<HotFunction<'_>> {
        by_function(self.hotspots.iter().map(|(site, cpu)| (site, *cpu)))
    }
}

/// Host code that ran while every GPU was idle.
pub struct SerialCode {
    pub site: Site,
    /// Elapsed time.
    pub ns: u64,
    /// The calls of a parallel region. A hotspot has none.
    pub calls: Option<u64>,
}

/// One process's CPUs.
pub struct HostProfile {
    pub costs: HostCosts,
    pub serial: Vec<SerialCode>,
    pub scalar_loops: Vec<ScalarLoop>,
}

#[derive(PartialEq, Eq, Hash)]
struct SampledAt {
    site: SiteId,
    thread: u32,
    is_in_region: bool,
}

#[derive(Default)]
pub struct HostActivity {
    /// The time in which any GPU works. An operation is known from its submission on, and so before any sample that it covers.
    busy: Union,
    samples: FxHashMap<SampledAt, CpuTime>,
    waiting: CpuTime,
    threads: threads::Threads,
    is_wanted: Option<bool>,
}

fn has_host_events(catalogue: &Catalogue) -> bool {
    let setup = &catalogue.process.setup;
    let is_hosts = |site: &Site| matches!(site.construct, Construct::Code | Construct::Parallel);
    setup.samples_cpu || setup.traces_regions || catalogue.sites.iter().any(is_hosts)
}

impl HostActivity {
    fn sample(&mut self, event: &Event, ns: u64) {
        let gpu_idle_ns = if self.busy.covers(event.time) { 0 } else { ns };
        let cpu = CpuTime {
            samples: 1,
            ns,
            gpu_idle_ns,
        };
        if let Origin::Site(site) = event.origin {
            let is_in_region = self.threads.is_in_region(event.thread, event.time);
            *self
                .samples
                .entry(SampledAt {
                    site,
                    thread: event.thread,
                    is_in_region,
                })
                .or_default() += cpu;
        } else {
            self.waiting += cpu;
        }
    }
}

impl Analysis for HostActivity {
    type Output = HostProfile;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if !*self
            .is_wanted
            .get_or_insert_with(|| has_host_events(catalogue))
        {
            return;
        }
        if let Some((start, end)) = event.timing().and_then(Timing::interval) {
            self.busy.add(start, end, event.time);
        }
        match event.sample() {
            Some(sample) => self.sample(event, sample.cpu_ns),
            None => self.threads.event(event, &self.busy),
        }
    }

    fn finish(self, catalogue: &Catalogue) -> HostProfile {
        let mut host = HostCosts {
            waiting: self.waiting,
            ..HostCosts::default()
        };
        let mut by_thread = BTreeMap::<_, BTreeMap<u32, u64>>::new();
        let mut scalar_loops = vectors::ScalarLoops::default();
        let mut outside = BTreeMap::<&Site, CpuTime>::new();
        for (
            SampledAt {
                site,
                thread,
                is_in_region,
            },
            cpu,
        ) in self.samples
        {
            let site = &catalogue[site];
            *host.hotspots.entry(site.clone()).or_default() += cpu;
            scalar_loops.add(site, thread, cpu.samples, cpu.ns);
            if !is_in_region {
                let ns = by_thread
                    .entry(function_of(site))
                    .or_default()
                    .entry(thread)
                    .or_default();
                *ns = ns.saturating_add(cpu.gpu_idle_ns);
                *outside.entry(site).or_default() += CpuTime {
                    ns: cpu.gpu_idle_ns,
                    ..cpu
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
                SerialCode {
                    site: Site {
                        host_loop: None,
                        ..function.hottest.without_callers()
                    },
                    ns,
                    calls: None,
                }
            });
        let regions = host.regions.iter().map(|(site, region)| SerialCode {
            site: site.clone(),
            ns: region.gpu_idle_ns,
            calls: Some(region.calls),
        });
        let serial = hot.chain(regions).collect();
        HostProfile {
            costs: host,
            serial,
            scalar_loops: scalar_loops.finish(),
        }
    }
}

#[cfg(test)]
mod tests;
