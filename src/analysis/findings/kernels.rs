//! What each kernel's launches had in common.

use crate::{
    analysis::{
        Durations,
        attribution::{Cost, CostedKernel, FreshPages, SHORTEST_IDLE_NS, Spent},
        resources::{Resources, SIMDS, WAVE},
    },
    model::{AgentId, Catalogue, KernelId, Launch, Origin},
    symbols::device_code::Mode,
};
use rustc_hash::FxHashMap;

/// The compute units that are assumed where a file does not describe its GPU. One partition of an MI300 has more.
pub const FEWEST_UNITS: u64 = 32;

/// One launch's size, against its GPU.
#[derive(Clone, Copy)]
pub struct LaunchShape {
    pub agent: AgentId,
    pub resources: Resources,
    pub trip_count: Option<u64>,
    pub compute_units: Option<u64>,
}

impl LaunchShape {
    pub fn mode(&self) -> Option<Mode> {
        self.resources.compiled?.mode
    }

    /// Whether findings about how the kernel uses its threads or its stack would rest on something that is not known.
    pub fn is_unrecognized(&self) -> bool {
        self.resources
            .compiled
            .is_some_and(|compiled| compiled.unrecognized.is_some())
    }

    /// The teams and the threads that have an iteration to run.
    pub fn working(&self) -> (u64, u64) {
        let teams = self.resources.teams();
        let trips = self.trip_count.unwrap_or(u64::MAX);
        match self.mode() {
            Some(Mode::Spmd | Mode::NoLoop | Mode::BigJumpLoop | Mode::TeamReduction) => {
                (teams.min(trips), self.resources.grid.min(trips))
            }
            Some(Mode::OneThread) => (teams.min(trips), teams.min(trips)),
            _ => (
                teams.min(trips),
                teams
                    .min(trips)
                    .saturating_mul(self.resources.workgroup.into()),
            ),
        }
    }

    /// Whether a quarter of the compute units would get no team, or no whole wave.
    fn is_too_small(&self) -> bool {
        let (teams, threads) = self.working();
        !self.is_enough_teams(teams) || !self.is_enough_teams(threads / u64::from(WAVE))
    }

    /// Whether this many teams reach three quarters of the compute units.
    pub fn is_enough_teams(&self, teams: u64) -> bool {
        teams >= self.compute_units.unwrap_or(FEWEST_UNITS).saturating_mul(3) / 4
    }

    /// Whether the launch has more waves than its GPU can hold at its occupancy.
    fn is_held_back(&self) -> bool {
        let waves = self
            .resources
            .teams()
            .saturating_mul(self.resources.workgroup.div_ceil(WAVE).into());
        let held = self
            .resources
            .occupancy
            .map(|occupancy| u64::from(occupancy.waves * SIMDS));
        held.is_some_and(|held| waves / held > self.compute_units.unwrap_or(0))
    }
}

/// Some of a kernel's launches.
#[derive(Clone, Copy, Default)]
pub struct Launches {
    pub count: u64,
    /// Their share of the run.
    pub ns: u64,
    /// The shape of the launch that took most.
    pub longest: Option<LaunchShape>,
    longest_ns: u64,
}

impl Launches {
    fn add(&mut self, ns: u64, shape: &LaunchShape) {
        self.count += 1;
        self.ns = self.ns.saturating_add(ns);
        if self.longest.is_none() || ns > self.longest_ns {
            self.longest = Some(*shape);
            self.longest_ns = ns;
        }
    }
}

/// All that a launch's resources depend on, besides its kernel.
#[derive(Clone, Copy, PartialEq)]
struct Size {
    agent: AgentId,
    grid: [u32; 3],
    workgroup: [u32; 3],
    lds_bytes: u32,
    scratch_bytes: u32,
}

#[derive(Default)]
pub struct KernelAccount {
    pub all: Launches,
    /// The launches that leave the GPU partly empty, while no other kernel ran to fill it.
    pub too_small: Launches,
    pub held_back: Launches,
    pub durations: Durations,
    /// What launching took, where that is known, and what it cost in all.
    pub overheads: Durations,
    pub launching: Cost,
    pub fresh: OnFreshPages,
    /// Where memory is shared, the durations of the launches that had no fresh pages.
    pub warm: Durations,
    /// The latest launch, since the next mostly has the same size.
    latest: Option<(Size, LaunchShape)>,
}

#[derive(Default)]
pub struct OnFreshPages {
    pub count: u64,
    pub ns: u64,
    pub bytes: u64,
    pub first: Option<Box<FreshPages>>,
}

#[derive(Default)]
pub struct Kernels {
    pub accounts: FxHashMap<(Origin, KernelId), KernelAccount>,
    /// How many kernels each GPU ran.
    pub launches: FxHashMap<u32, u64>,
    pub fault_ns: FxHashMap<Origin, u64>,
}

impl Kernels {
    pub fn launch(&mut self, catalogue: &Catalogue, costed: &CostedKernel) {
        *self.launches.entry(costed.gpu).or_default() += 1;
        let Some((start, end)) = costed.launch.timing.interval() else {
            return;
        };
        let account = self
            .accounts
            .entry((costed.origin, costed.launch.kernel))
            .or_default();
        let Launch {
            agent,
            grid,
            workgroup,
            lds_bytes,
            scratch_bytes,
            ..
        } = costed.launch;
        let size = Size {
            agent,
            grid,
            workgroup,
            lds_bytes,
            scratch_bytes,
        };
        account.latest.take_if(|(known, _)| *known != size);
        let (_, shape) = account.latest.get_or_insert_with(|| {
            let compute_units = catalogue[agent]
                .properties
                .get("cu_count")
                .copied()
                .filter(|count| *count > 0);
            (
                size,
                LaunchShape {
                    agent,
                    resources: Resources::of(catalogue, &costed.launch),
                    trip_count: None,
                    compute_units,
                },
            )
        });
        shape.trip_count = costed.trip_count;
        account.all.add(costed.share_ns, shape);
        // A file may not tell the grid.
        if costed.launch.grid[0] > 0 && costed.launch.workgroup[0] > 0 && !shape.is_unrecognized() {
            if shape.is_too_small() {
                // Other kernels might have filled the GPU beside one that was made to run alone.
                if costed.launch.counted.is_none() {
                    account.too_small.add(costed.alone_ns, shape);
                }
            } else if shape.is_held_back() {
                account.held_back.add(costed.share_ns, shape);
            }
        }
        if costed.launch.counted.is_some() {
            return;
        }
        // Where no construct tells what a launch cost, the gap before it does.
        let gap = || {
            costed
                .gap_ns
                .filter(|ns| *ns < SHORTEST_IDLE_NS)
                .map(|ns| Spent {
                    elapsed_ns: ns,
                    cost: Cost { ns, waited_ns: 0 },
                })
        };
        account.durations.add(end - start);
        if let Some(fresh) = &costed.fresh {
            let sum = &mut account.fresh;
            sum.count += 1;
            sum.ns = sum.ns.saturating_add(end - start);
            sum.bytes = sum.bytes.saturating_add(fresh.bytes);
            sum.first.get_or_insert_with(|| fresh.clone());
        } else if catalogue.process.setup.shares_memory() {
            account.warm.add(end - start);
        }
        if let Some(overhead) = costed.overhead.or_else(gap) {
            account.overheads.add(overhead.elapsed_ns);
            account.launching += overhead.cost;
        }
    }
}
