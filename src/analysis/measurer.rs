//! The fold that makes a [`Measurement`] of one run, or of one rank of it.

use super::{
    Durations,
    counters::{CounterMeter, Counters},
    energy::{Energy, EnergyMeter, SensorUse, SpanName},
    fold::{Analysis, Merge},
    measurement::{About, Clock, Count, Figures, Gpu, GpuState, Measurement, Row, Time},
    resources::Resources,
    survey::PartChoice,
};
use crate::model::{
    AgentId, Catalogue, Detail, Direction, Event, HostRange, KernelId, Named, Origin, Phase, Place,
    RangeKind, Sink, Site, true_callers_of,
};
use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// What is left out of a run.
#[derive(Clone, Default)]
pub struct Filter {
    pub part: PartChoice,
    /// How many of each construct's first calls are left out.
    pub skip: u64,
}

#[derive(Default)]
struct PlaceTally {
    figures: Figures,
    durations: [Durations; Clock::ALL.len()],
    /// The resources of the largest launch.
    resources: Option<Resources>,
}

/// The figures of one process, or of several processes of one rank.
#[derive(Default)]
pub struct ProcessFigures {
    pub rank: Option<u32>,
    pub start: Option<u64>,
    /// The index of the input that the figures came from.
    pub input: usize,
    about: About,
    wall_ns: u64,
    energy: Energy,
    counters: Counters,
    rows: BTreeMap<Place, (Figures, Option<Resources>)>,
}

/// What `--skip` counts calls in.
#[derive(PartialEq, Eq, Hash)]
enum Series {
    /// One end of a construct, which is known by the index of its first site.
    Calls {
        construct: Option<usize>,
        phase: Phase,
    },
    /// A kernel that is in no construct.
    Launches(KernelId),
}

#[derive(Default)]
struct CurrentTrace {
    tallies: FxHashMap<(Origin, Option<KernelId>), PlaceTally>,
    gpus: FxHashSet<AgentId>,
    energy: EnergyMeter,
    counters: CounterMeter,
    /// For each site, the index of the first site that has the same construct.
    constructs: Vec<usize>,
    /// How many calls each series has had so far.
    seen: FxHashMap<Series, u64>,
    /// The ids of the calls that are skipped, and of the ranges inside those calls.
    skipped: FxHashSet<u64>,
}

#[derive(Default)]
pub struct Measurer {
    filter: Filter,
    current: CurrentTrace,
    pub input: usize,
    pub processes: Vec<ProcessFigures>,
}

impl PlaceTally {
    fn count(&mut self, count: Count, amount: u64) {
        self.figures[count] = self.figures[count].saturating_add(amount);
    }

    fn time(&mut self, clock: Clock, ns: Option<u64>) {
        let time = &mut self.figures[clock];
        time.ns = time.ns.saturating_add(ns.unwrap_or(0));
        time.untimed += u64::from(ns.is_none());
        if let Some(ns) = ns {
            self.durations[clock as usize].add(ns);
        }
    }
}

impl Measurer {
    pub fn new(filter: Filter) -> Self {
        Self {
            filter,
            ..Self::default()
        }
    }

    /// The index of the first site that has the same construct as this one.
    fn construct_of(&mut self, catalogue: &Catalogue, origin: Origin) -> Option<usize> {
        let Origin::Site(site) = origin else {
            return None;
        };
        let constructs = &mut self.current.constructs;
        if constructs.len() < catalogue.sites.len() {
            let mut firsts = FxHashMap::default();
            let first_of = |(index, site): (usize, &Site)| {
                *firsts.entry(site.without_callers()).or_insert(index)
            };
            *constructs = catalogue.sites.iter().enumerate().map(first_of).collect();
        }
        Some(constructs[site.0])
    }

    fn is_skipped(&mut self, catalogue: &Catalogue, event: &Event) -> bool {
        let is_in_construct = event
            .site(catalogue)
            .is_some_and(|site| site.library.is_none());
        let series = match (&event.detail, event.range_kind()) {
            (_, Some(RangeKind::Construct(call))) => Some(Series::Calls {
                construct: self.construct_of(catalogue, event.origin),
                phase: call.phase,
            }),
            (Detail::Launch(launch), _) if !is_in_construct => {
                Some(Series::Launches(launch.kernel))
            }
            _ => None,
        };
        let current = &mut self.current;
        let is_skipped = match series {
            Some(series) => {
                let seen = current.seen.entry(series).or_default();
                *seen += 1;
                *seen <= self.filter.skip
            }
            None => event
                .parent
                .is_some_and(|parent| current.skipped.contains(&parent)),
        };
        if is_skipped && matches!(event.detail, Detail::Range(_)) {
            current.skipped.insert(event.id);
        }
        is_skipped
    }
}

impl Sink for Measurer {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        let current = &mut self.current;
        current.energy.event(catalogue, event);
        current.counters.event(catalogue, event);
        if event.origin == Origin::Startup
            || (self.filter.skip > 0 && self.is_skipped(catalogue, event))
        {
            return Ok(());
        }
        // A library's kernels are compared by their names, wherever it is called.
        let origin = if event
            .site(catalogue)
            .is_some_and(|site| site.library.is_some())
        {
            Origin::Outside
        } else {
            event.origin
        };
        let CurrentTrace { tallies, gpus, .. } = &mut self.current;
        let ns = event.interval().map(|(start, end)| end - start);
        match &event.detail {
            Detail::Range(HostRange {
                kind: RangeKind::Construct(call),
                ..
            }) => {
                let tally = tallies.entry((origin, None)).or_default();
                tally.count(
                    Count::Calls,
                    event
                        .site(catalogue)
                        .is_some_and(|site| call.begins(site))
                        .into(),
                );
                tally.count(Count::HostCalls, (call.phase == Phase::OnHost).into());
                tally.time(Clock::Host, Some(call.host_ns));
            }
            Detail::Launch(launch) => {
                let tally = tallies
                    .entry((
                        origin,
                        Some(launch.kernel).filter(|_| origin == Origin::Outside),
                    ))
                    .or_default();
                tally.count(Count::Launches, 1);
                tally.time(Clock::Kernel, ns.filter(|_| launch.counted.is_none()));
                let resources = Resources::of(catalogue, launch);
                tally.resources = tally
                    .resources
                    .filter(|known| known.grid >= resources.grid)
                    .or(Some(resources));
                gpus.insert(launch.agent);
            }
            Detail::Transfer(transfer) => {
                let tally = tallies.entry((origin, None)).or_default();
                let (copies, bytes) = match transfer.direction(catalogue) {
                    Direction::HostToDevice => (Count::CopiesIn, Count::BytesIn),
                    Direction::DeviceToHost => (Count::CopiesOut, Count::BytesOut),
                    _ => (Count::OtherCopies, Count::OtherBytes),
                };
                tally.count(copies, 1);
                tally.count(bytes, transfer.bytes);
                tally.time(Clock::Copy, ns);
            }
            _ => {}
        }
        Ok(())
    }

    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        // A range's energy is read off the readings around it.
        if event.reading().is_some() {
            self.current.energy.event(catalogue, event);
        }
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        let current = std::mem::take(&mut self.current);
        let process = &catalogue.process;
        let gpu = |id: &AgentId| Gpu {
            arch: catalogue[*id].name.clone(),
            model: catalogue[*id].product.clone(),
            uuid: catalogue[*id].uuid.clone(),
        };
        let warnings = [
            (
                !process.complete || process.lost > 0,
                "A trace is not complete, so its counts and times are too low.",
            ),
            (
                process.setup.is_partial,
                "Only parts of a run were recorded.",
            ),
            (
                process.setup.checks_data,
                "A run was recorded with --check-data, which adds to host time.",
            ),
        ];
        let choice = &self.filter.part;
        let about = About {
            command: process.command.clone(),
            range: choice.range.clone(),
            part: choice.description().filter(|_| choice.has_steps_or_times()),
            skip: self.filter.skip,
            gpus: current
                .gpus
                .iter()
                .map(gpu)
                .filter(|gpu| !gpu.arch.is_empty())
                .collect(),
            runtime: process.setup.runtimes.clone(),
            compiler: process.setup.compilers.clone(),
            environment: process
                .setup
                .is_preloaded
                .map(|_| process.setup.environment.clone()),
            has_counters: !process.setup.counters.is_empty(),
            warnings: warnings
                .into_iter()
                .filter(|(applies, _)| *applies)
                .map(|(_, text)| text.into())
                .collect(),
            ..About::default()
        };
        let wall_ns = if process.setup.part.is_some() {
            process.recorded_ns()
        } else {
            process.end.saturating_sub(process.start)
        };
        let mut measured = ProcessFigures {
            rank: process.rank,
            start: process.wall_start,
            input: self.input,
            about,
            wall_ns,
            energy: current.energy.finish(catalogue),
            counters: current.counters.finish(catalogue),
            ..ProcessFigures::default()
        };
        let callers = true_callers_of(&catalogue.sites);
        for (
            (origin, kernel),
            PlaceTally {
                mut figures,
                durations,
                resources,
            },
        ) in current.tallies
        {
            for (clock, durations) in Clock::ALL.iter().zip(durations) {
                figures[*clock].histogram = durations.recorded();
            }
            // Any construct may have waited for a counted kernel.
            if measured.about.has_counters {
                figures[Clock::Host] = Time::default();
            }
            if let Origin::Site(site) = origin
                && let Some(caller) = callers[site.0]
            {
                measured.add(
                    Place::at(catalogue[site].at_caller(Some(caller))),
                    figures.clone(),
                    None,
                );
            }
            let place = Place::of(catalogue, origin, kernel);
            measured.add(
                place
                    .site()
                    .map_or(place.clone(), |site| Place::at(site.without_callers())),
                figures,
                resources,
            );
        }
        for site in catalogue.sites.iter().filter(|site| site.is_host_only) {
            let mut figures = Figures::default();
            figures[Count::HostCalls] = 1;
            measured.add(Place::at(site.clone()), figures, None);
        }
        self.processes.push(measured);
        Ok(())
    }
}

impl ProcessFigures {
    fn add(&mut self, place: Place, other: Figures, resources: Option<Resources>) {
        let (figures, known) = self.rows.entry(place).or_default();
        figures.add(&other);
        *known = known
            .filter(|known| resources.is_none_or(|other| known.grid >= other.grid))
            .or(resources);
    }
}

/// A range has an energy only if its long calls make up nearly all of its time.
fn gpu_state(energy: &Energy, about: &About, wall_ns: u64) -> GpuState {
    let consumptions: Vec<_> = match &about.range {
        _ if about.part.is_some() => Vec::new(),
        Some(name) => {
            let span = energy.of_span(&SpanName::Range(name.clone()));
            let consumption = span.map(|span| span.consumption);
            Vec::from_iter(consumption.filter(|used| used.ns >= wall_ns / 20 * 19))
        }
        None => energy
            .sensors
            .values()
            .filter_map(SensorUse::consumption)
            .collect(),
    };
    let all = |figure: fn(&SensorUse) -> Option<f64>| energy.sensors.values().filter_map(figure);
    GpuState {
        energy_joules: consumptions
            .iter()
            .map(|used| used.joules)
            .reduce(|sum, joules| sum + joules),
        mean_watts: consumptions
            .iter()
            .filter_map(|used| used.watts())
            .reduce(|sum, watts| sum + watts),
        compute_mhz: all(|gpu| gpu.compute_mhz.get()).reduce(f64::min),
        memory_mhz: all(|gpu| gpu.memory_mhz.get()).reduce(f64::min),
        peak_celsius: all(|gpu| Some(gpu.peak_hotspot_celsius? as f64)).reduce(f64::max),
        throttled_share: all(|gpu| gpu.throttled_share.get()).reduce(f64::max),
    }
}

/// Processes of one rank add up, and the slowest rank gives each figure.
pub fn one_run(processes: Vec<ProcessFigures>) -> Result<Measurement> {
    let mut ranks = BTreeMap::<Option<u32>, ProcessFigures>::new();
    let mut about = None::<About>;
    let mut energy = Energy::default();
    let mut counters = Counters::default();
    for mut measured in processes {
        if counters.are_repeated_by(&measured.counters) {
            counters.join(measured.counters, 1);
            continue;
        }
        counters.merge(measured.counters);
        energy.merge(measured.energy);
        let about = about.get_or_insert_with(|| measured.about.clone());
        about.gpus.append(&mut measured.about.gpus);
        about.runtime.append(&mut measured.about.runtime);
        about.compiler.append(&mut measured.about.compiler);
        about.warnings.append(&mut measured.about.warnings);
        let rank = ranks.entry(measured.rank).or_default();
        rank.wall_ns = rank.wall_ns.saturating_add(measured.wall_ns);
        for (place, (figures, resources)) in measured.rows {
            rank.add(place, figures, resources);
        }
    }
    let about = About {
        ranks: ranks.len() as u64,
        ..about.unwrap_or_default()
    };
    let wall_ns = ranks.values().map(|rank| rank.wall_ns).max().unwrap_or(0);
    if let Some(name) = &about.range {
        ensure!(wall_ns > 0, "the run has no marker range named {name:?}");
    }
    let mut rows = BTreeMap::<Place, (Figures, Option<Resources>)>::new();
    for (place, (figures, resources)) in ranks.into_values().flat_map(|rank| rank.rows) {
        let (largest, known) = rows.entry(place).or_default();
        largest.keep_largest(figures);
        *known = known.or(resources);
    }
    ensure!(
        !rows.is_empty(),
        "the run has no construct, kernel or copy{}",
        if about.skip > 0 || about.range.is_some() {
            " that --range and --skip leave"
        } else if about.part.is_some() {
            " in that part"
        } else {
            ""
        }
    );
    let row = |(place, (figures, resources)): (Place, (Figures, Option<Resources>))| {
        let known = resources
            .iter()
            .flat_map(Resources::metrics)
            .filter_map(|metric| Some((metric.name.into(), serde_json::json!(metric.value?))));
        let metrics = counters.at(&place).metrics().of_work().into_iter();
        Row {
            metrics: metrics
                .filter_map(|(name, value)| Some((name.into(), value?)))
                .collect(),
            place,
            resources: known.collect(),
            runs: vec![figures],
        }
    };
    let (caller_rows, rows) = rows
        .into_iter()
        .map(row)
        .partition(|row| row.place.site().is_some_and(|site| site.through.is_some()));
    Ok(Measurement {
        gpu_states: vec![gpu_state(&energy, &about, wall_ns)],
        about,
        wall_ns: vec![wall_ns],
        rows,
        caller_rows,
    })
}

/// A rank's nth process belongs to the nth run. Processes with no rank are one run if they share a file.
pub fn runs(mut processes: Vec<ProcessFigures>) -> Vec<Vec<ProcessFigures>> {
    processes.sort_by_key(|measured| (measured.start, measured.input));
    let mut runs = Vec::<Vec<ProcessFigures>>::new();
    let mut indexes = FxHashMap::default();
    let mut rounds = FxHashMap::<u32, usize>::default();
    for measured in processes {
        let key = match measured.rank {
            Some(rank) => (
                true,
                *rounds
                    .entry(rank)
                    .and_modify(|round| *round += 1)
                    .or_default(),
            ),
            None => (false, measured.input),
        };
        let index = *indexes.entry(key).or_insert(runs.len());
        runs.resize_with(runs.len().max(index + 1), Vec::new);
        runs[index].push(measured);
    }
    runs
}
