//! Hardware counters, added up for each kernel at each construct.

mod formulas;
mod metrics;
mod passes;
mod roofs;
mod shapes;

pub use metrics::{Launches, Metrics};
pub use roofs::Roofs;

use super::fold::{Analysis, Merge};
use crate::{
    model::{AgentId, Catalogue, Counted, Event, KernelId, Launch, Origin, Place, Roof, Site},
    symbols::kernel_name,
    sys::counting::WAVES,
};
use formulas::Values;
use passes::Passes;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use shapes::{Shape, ShapeCounts, WrongWaves};
use std::collections::BTreeMap;

/// One kernel at one place. A library's kernel may be at several, and a call of a library may have several kernels.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PlacedKernel {
    /// The kernel's symbol, or the marker range that it is named after.
    pub name: String,
    pub place: Place,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KernelCounts {
    pub symbol: String,
    pub processes: u64,
    /// The launches that ran alone to be counted, in the run that the times are of.
    pub ran_alone: u64,
    shapes: BTreeMap<Shape, ShapeCounts>,
}

impl KernelCounts {
    pub fn launches(&self) -> Launches<'_> {
        Launches(self.shapes.iter().collect())
    }
}

impl Merge for KernelCounts {
    fn merge(&mut self, other: Self) {
        self.symbol = other.symbol;
        self.processes += other.processes;
        self.ran_alone += other.ran_alone;
        Merge::merge(&mut self.shapes, other.shapes);
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub kernels: BTreeMap<PlacedKernel, KernelCounts>,
    passes: Passes,
    /// How many processes have given only their counters, as further passes over the same launches.
    pub joined: u64,
}

impl Merge for Counters {
    fn merge(&mut self, other: Self) {
        Merge::merge(&mut self.kernels, other.kernels);
        self.passes.merge(other.passes);
        self.joined += other.joined;
    }
}

impl Counters {
    pub fn are_repeated_by(&self, other: &Self) -> bool {
        self.passes.are_repeated_by(&other.passes)
    }

    /// Takes the values of further passes, of so many processes. Their launches are those that are here already.
    pub fn join(&mut self, passes: Self, processes: u64) {
        self.joined += passes.joined + processes;
        for (kernel, counts) in passes.kernels {
            let known = self.kernels.entry(kernel).or_default();
            known.symbol = counts.symbol;
            known.processes = known.processes.max(counts.processes);
            for (shape, counts) in counts.shapes {
                known.shapes.entry(shape).or_default().join(counts);
            }
        }
    }

    pub fn take_measured_roofs(&mut self, measured: &BTreeMap<Roof, f64>) {
        for counts in self
            .kernels
            .values_mut()
            .flat_map(|kernel| kernel.shapes.values_mut())
        {
            counts.roofs.take_measured(measured);
        }
    }

    fn launches_if(&self, is_wanted: impl Fn(&PlacedKernel) -> bool) -> Launches<'_> {
        let kernels = self.kernels.iter().filter(|(kernel, _)| is_wanted(kernel));
        Launches(kernels.flat_map(|(_, counts)| &counts.shapes).collect())
    }

    /// The launches of a kernel, wherever it was launched.
    pub fn of_kernel(&self, name: &str) -> Launches<'_> {
        self.launches_if(|kernel| kernel.name == name)
    }

    /// The launches at a place, of whichever kernel.
    pub fn at(&self, place: &Place) -> Launches<'_> {
        self.launches_if(|kernel| kernel.place == *place)
    }

    pub fn of_site(&self, site: &Site) -> Launches<'_> {
        self.launches_if(|kernel| kernel.place.site() == Some(site))
    }

    /// The kernels that have values, with the one that took longest first.
    pub fn ranked(&self) -> Vec<(&PlacedKernel, &KernelCounts)> {
        let mut kernels: Vec<_> = self
            .kernels
            .iter()
            .filter(|(_, counts)| counts.launches().counted() > 0)
            .collect();
        kernels.sort_by_cached_key(|(_, counts)| std::cmp::Reverse(counts.launches().ns()));
        kernels
    }

    /// The kernels that ran too seldom to be counted with every set of `--roofline`.
    pub fn lacking_a_set(&self) -> impl Iterator<Item = (&PlacedKernel, &KernelCounts)> {
        self.ranked()
            .into_iter()
            .filter(|(_, counts)| counts.launches().lacks_a_set())
    }
}

/// All that tells one trace's launches apart.
#[derive(Clone, PartialEq, Eq, Hash)]
struct LaunchKey {
    kernel: KernelId,
    region: Option<String>,
    origin: Origin,
    agent: AgentId,
    grid: u64,
    workgroup: u64,
    trip_count: Option<u64>,
}

#[derive(Default)]
pub struct CounterMeter {
    /// The launches of each kind that has been counted, and how many of them ran alone.
    shapes: FxHashMap<LaunchKey, (ShapeCounts, u64)>,
    /// Each thread's latest construct, with the length of its loop.
    latest_calls: FxHashMap<u32, (Origin, Option<u64>)>,
    /// For each site that has launched a kernel, the first site that has the same construct.
    first_sites: FxHashMap<Origin, Origin>,
    constructs: FxHashMap<Site, Origin>,
    grids: FxHashSet<(KernelId, u64)>,
}

fn items(sizes: [u32; 3]) -> u64 {
    sizes
        .into_iter()
        .map(u64::from)
        .fold(1, u64::saturating_mul)
}

/// The waves that a launch should have had, if it had others. A GPU that is not an Instinct has waves of two sizes.
fn expected_waves(launch: &Launch, arch: &str, counted: u64) -> Option<u64> {
    let wave_sizes: &[u64] = if arch.starts_with("gfx9") {
        &[64]
    } else {
        &[64, 32]
    };
    let expected = wave_sizes
        .iter()
        .map(|size| formulas::waves_of(launch.grid, launch.workgroup, *size));
    let expected: Vec<_> = expected.collect::<Option<_>>()?;
    (!expected.contains(&counted)).then_some(expected[0])
}

fn add_values(counts: &mut ShapeCounts, catalogue: &Catalogue, launch: &Launch, counted: &Counted) {
    let arch = &catalogue[launch.agent].name;
    let named: FxHashMap<_, _> = counted
        .values
        .iter()
        .map(|(counter, value)| (&*catalogue[*counter].name, *value))
        .collect();
    let by_name = |name: &str| named.get(name).copied();
    let values = Values {
        arch,
        by_name: &by_name,
    };
    counts.add_array_bytes(counted.array_bytes);
    counts.counted += 1;
    counts.add_work(&values);
    for (name, value) in &named {
        counts.values.entry((*name).into()).or_default().add(*value);
    }
    if let Some(ns) = launch.timing.duration().filter(|ns| *ns > 0) {
        counts.counted_ns.add(ns as f64);
    }
    if let Some(waves) = counted
        .waves
        .or(values.total(WAVES).map(|waves| waves.round() as u64))
    {
        counts.checked += 1;
        let wrong = expected_waves(launch, arch, waves).map(|expected| WrongWaves {
            counted: waves,
            expected,
        });
        counts.wrong_waves = counts.wrong_waves.or(wrong);
    }
}

impl CounterMeter {
    /// A construct has a site for each path of callers, and its launches are combined whichever path they came by.
    fn construct_of(&mut self, catalogue: &Catalogue, origin: Origin) -> Origin {
        let Origin::Site(site) = origin else {
            return origin;
        };
        let first_site = || {
            *self
                .constructs
                .entry(catalogue[site].without_callers())
                .or_insert(origin)
        };
        *self.first_sites.entry(origin).or_insert_with(first_site)
    }

    fn launch(&mut self, catalogue: &Catalogue, event: &Event, launch: &Launch) {
        let latest_call = self
            .latest_calls
            .get(&event.thread)
            .filter(|(origin, _)| *origin == event.origin);
        let key = LaunchKey {
            kernel: launch.kernel,
            region: launch.region.clone(),
            trip_count: latest_call.and_then(|(_, trip_count)| *trip_count),
            origin: self.construct_of(catalogue, event.origin),
            agent: launch.agent,
            grid: items(launch.grid),
            workgroup: items(launch.workgroup),
        };
        if self.grids.len() < passes::MOST_GRIDS {
            self.grids.insert((key.kernel, key.grid));
        }
        if launch.counted.is_none() && !self.shapes.contains_key(&key) {
            return;
        }
        let (counts, ran_alone) = self.shapes.entry(key).or_default();
        if let Some(counted) = &launch.counted {
            *ran_alone += 1;
            if !counted.values.is_empty() {
                add_values(counts, catalogue, launch, counted);
            }
        }
        counts.launches += 1;
        counts.ns = counts
            .ns
            .saturating_add(launch.timing.duration().unwrap_or(0));
    }
}

impl Analysis for CounterMeter {
    type Output = Counters;

    #[inline]
    fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        if catalogue.process.setup.counters.is_empty() {
            return;
        }
        if let Some(call) = event.call() {
            self.latest_calls
                .insert(event.thread, (event.origin, call.trip_count));
        } else if let Some(launch) = event.launch() {
            self.launch(catalogue, event, launch);
        }
    }

    fn finish(self, catalogue: &Catalogue) -> Counters {
        let symbol_of = |kernel: KernelId| kernel_name::without_suffix(&catalogue[kernel].symbol);
        let mut kernels = BTreeMap::<PlacedKernel, KernelCounts>::new();
        for (key, (mut counts, ran_alone)) in self.shapes {
            let symbol = symbol_of(key.kernel);
            let origin = if key.origin == Origin::Startup {
                Origin::Outside
            } else {
                key.origin
            };
            let place = match Place::of(catalogue, origin, Some(key.kernel)) {
                Place::Site(site) => Place::at(site.without_callers()),
                other => other,
            };
            let name = key.region.unwrap_or_else(|| symbol.into());
            let gpu = &catalogue[key.agent];
            let shape = Shape {
                arch: gpu.name.clone(),
                grid: key.grid,
                workgroup: key.workgroup,
                trip_count: key.trip_count,
            };
            counts.roofs = Roofs::of(gpu);
            let kernel = kernels.entry(PlacedKernel { name, place }).or_default();
            kernel.symbol = symbol.into();
            kernel.processes = 1;
            kernel.ran_alone += ran_alone;
            kernel.shapes.entry(shape).or_default().merge(counts);
        }
        // One format has a kernel's symbol, where another has its name.
        let names: Vec<_> = self
            .grids
            .into_iter()
            .map(|(kernel, grid)| (kernel_name::display_name(symbol_of(kernel)), grid))
            .collect();
        let grids = names.iter().map(|(name, grid)| (&**name, *grid));
        Counters {
            kernels,
            passes: Passes::of_process(&catalogue.process.setup, grids),
            joined: 0,
        }
    }
}
