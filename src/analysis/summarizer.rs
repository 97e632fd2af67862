//! The fold that makes a [`Summary`].

use super::{
    enclosing::Enclosing,
    findings::{self, Advisor},
    host::HostFold,
    job::Spread,
    last_state::LastState,
    paging::Pages,
    path::{Path, Step},
    peaks::Peaks,
    resources::Resources,
    statistics::Moments,
    summary::*,
    union::Union,
};
use crate::{symbols::kernel_name, sys::numbers::Numbers, trace::*};
use anyhow::Result;
use rustc_hash::FxHashMap;

pub struct Summarizer {
    /// Of the traces that have ended, and of the current one.
    pub total: Summary,
    summary: Summary,
    naming: Naming,
    /// Whether findings and breakdowns are wanted.
    advises: bool,
    process: ProcessState,
}

/// The current trace's share, by the ids of its catalogue.
#[derive(Default)]
struct ProcessState {
    /// The calls of target regions that the runtime did not hand back to the host.
    target_launches: u64,
    costs: FxHashMap<Origin, Costs>,
    variables: FxHashMap<(Origin, VariableId), Copies>,
    kernels: FxHashMap<KernelId, Activity>,
    renamed: FxHashMap<String, Activity>,
    /// Kernels that were launched outside any construct that was seen. Their symbols may still name one.
    unclaimed: FxHashMap<KernelId, Tally>,
    transfers: FxHashMap<Direction, Activity>,
    busy: FxHashMap<AgentId, Union>,
    kernel_busy: FxHashMap<AgentId, Union>,
    startup: Union,
    checking: Union,
    allocated: Peaks<AgentId>,
    /// By OpenMP's number.
    mapped: Peaks<u32>,
    path: Path,
    advisor: Advisor,
    last_state: LastState,
    enclosing: Enclosing,
    ranges: FxHashMap<Option<usize>, Costs>,
    /// By thread, of its latest construct.
    trip_counts: FxHashMap<u32, (Origin, u64)>,
    mpi_calls: FxHashMap<(Text, Origin), Moments>,
    pages: Pages,
    host: HostFold,
}

/// Adds one operation to its activity, and returns it as a tally.
fn count(activity: &mut Activity, bytes: u64, timing: Timing) -> Tally {
    let ns = timing.interval().map(|(start, end)| end - start);
    let tally = Tally {
        count: 1,
        bytes,
        ns: ns.unwrap_or(0),
    };
    activity.tally += tally;
    if let Some(ns) = ns {
        activity.timed_bytes = activity.timed_bytes.saturating_add(bytes);
        activity.durations.add(ns);
    }
    tally
}

fn occupy(unions: &mut FxHashMap<AgentId, Union>, agent: AgentId, event: &Event) {
    if let Some((start, end)) = event.timing().and_then(Timing::interval) {
        unions.entry(agent).or_default().add(start, end, event.time);
    }
}

impl ProcessState {
    /// Applies a change to the costs of the event's marker range.
    fn in_range(&mut self, event: &Event, change: impl FnOnce(&mut Costs)) {
        if event.origin != Origin::Startup {
            change(self.ranges.entry(self.enclosing.of(event)).or_default());
        }
    }

    fn call(&mut self, site: &Site, event: &Event, call: &Call) {
        let add = |costs: &mut Costs| {
            costs.calls += u64::from(call.begins(site));
            costs.host_calls += u64::from(call.phase == Phase::OnHost);
            costs.host_ns = costs.host_ns.saturating_add(call.host_ns);
        };
        add(self.costs.entry(event.origin).or_default());
        self.in_range(event, add);
        self.target_launches += u64::from(call.phase == Phase::Target);
        self.trip_counts
            .insert(event.thread, (event.origin, call.trip_count.unwrap_or(0)));
    }

    fn labelled(&mut self, event: &Event, label: &Label) {
        match event.domain() {
            Domain::Marker => self.enclosing.add(event, label),
            Domain::Mpi => self
                .mpi_calls
                .entry((label.name.clone(), event.origin))
                .or_default()
                .merge(Moments::one(event.end() - event.time)),
            Domain::Paging => self.pages.add(event, label),
            _ if label.name == DATA_CHECK => self.checking.add(event.time, event.end(), event.time),
            _ => {}
        }
    }

    fn launch(&mut self, catalogue: &Catalogue, event: &Event, launch: &Launch) {
        let activity = match &launch.region {
            Some(region) => self.renamed.entry(region.clone()).or_default(),
            None => self.kernels.entry(launch.kernel).or_default(),
        };
        if activity.resources.is_none()
            || event.interval().map(|(start, end)| end - start) > activity.durations.max()
        {
            activity.resources = Some(Resources::of(catalogue, launch));
        }
        let tally = count(activity, 0, launch.timing);
        let trips = self
            .trip_counts
            .get(&event.thread)
            .filter(|(origin, trips)| *origin == event.origin && *trips > 0);
        match (launch.timing.interval(), activity.tally.count, trips) {
            (Some(_), 1, _) => activity.first = tally,
            (Some(_), _, Some((_, trips))) => {
                activity.loops += Tally {
                    bytes: *trips,
                    ..tally
                }
            }
            _ => {}
        }
        self.in_range(event, |costs| costs.kernels += tally);
        *match event.origin {
            Origin::Outside => self.unclaimed.entry(launch.kernel).or_default(),
            origin => &mut self.costs.entry(origin).or_default().kernels,
        } += tally;
        occupy(&mut self.busy, launch.agent, event);
        occupy(&mut self.kernel_busy, launch.agent, event);
    }

    fn take_steps(&mut self, catalogue: &Catalogue) {
        self.path.take_steps(|step| {
            if let Step::Call(call) = step {
                self.costs
                    .entry(Origin::Site(call.site))
                    .or_default()
                    .breakdown += call.breakdown;
            }
            self.advisor.step(catalogue, step);
        });
    }

    fn transfer(&mut self, event: &Event, transfer: &Transfer, direction: Direction) {
        let tally = count(
            self.transfers.entry(direction).or_default(),
            transfer.bytes,
            transfer.timing,
        );
        self.costs
            .entry(event.origin)
            .or_default()
            .copies
            .add(direction, tally);
        self.in_range(event, |costs| costs.copies.add(direction, tally));
        if let Some(variable) = transfer.purpose.variable {
            self.variables
                .entry((event.origin, variable))
                .or_default()
                .add(direction, tally);
        }
        for buffer in transfer.source.into_iter().chain([transfer.destination]) {
            occupy(&mut self.busy, buffer.agent, event);
        }
    }
}

impl Summarizer {
    pub fn new(naming: Naming, advises: bool) -> Self {
        Self {
            total: Summary::default(),
            summary: Summary::default(),
            naming,
            advises,
            process: ProcessState::default(),
        }
    }
}

impl Sink for Summarizer {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        self.summary
            .statistics
            .add(&mut self.naming, catalogue, event);
        match (&event.detail, event.origin) {
            (
                Detail::Range(Range {
                    kind: RangeKind::Construct(call),
                    ..
                }),
                Origin::Site(site),
            ) => {
                self.process.call(&catalogue[site], event, call);
            }
            (
                Detail::Range(Range {
                    kind: RangeKind::Startup(_),
                    end,
                    ..
                }),
                _,
            ) => {
                self.process.startup.add(event.time, *end, event.time);
            }
            (Detail::Launch(launch), _) => self.process.launch(catalogue, event, launch),
            (
                Detail::Range(Range {
                    kind: RangeKind::DataOp(operation),
                    ..
                }),
                _,
            ) => self.process.mapped.follow(event, operation),
            (
                Detail::Range(Range {
                    kind: RangeKind::Labelled(label),
                    ..
                }),
                _,
            ) => self.process.labelled(event, label),
            (Detail::Memory(block), _) => {
                _ = self.process.allocated.follow(catalogue, event.time, block)
            }
            (Detail::Transfer(transfer), _) => {
                self.process
                    .transfer(event, transfer, transfer.direction(catalogue))
            }
            _ => {}
        }
        self.process.last_state.event(catalogue, event);
        if self.advises {
            self.process.host.event(catalogue, event);
            self.process.path.event(catalogue, event);
            self.process.take_steps(catalogue);
        }
        match event.timing() {
            Some(Timing::Untimed) => self.summary.untimed += 1,
            Some(Timing::Unfinished) => self.summary.unfinished += 1,
            Some(Timing::Timed { shift_ns, .. }) if shift_ns != 0 => {
                self.summary.shifted += 1;
                self.summary.largest_shift_ns =
                    self.summary.largest_shift_ns.max(shift_ns.unsigned_abs());
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        let (mut process, mut summary) = (
            std::mem::take(&mut self.process),
            std::mem::take(&mut self.summary),
        );
        if self.advises {
            process.path.finish();
            process.take_steps(catalogue);
            let run_ns = catalogue
                .process
                .run_ns()
                .saturating_sub(process.checking.total());
            let (host, serial) = process.host.finish(catalogue);
            summary.findings.add(findings::apply_to_host(
                &catalogue.process,
                &host,
                &serial,
                run_ns,
            ));
            summary.host = host;
            summary.findings.add(process.advisor.finish(
                catalogue,
                run_ns,
                process.startup.total(),
            ));
        }
        if process.kernels.is_empty() && process.renamed.is_empty() {
            let silence =
                super::silence::explain(&catalogue.process.setup, process.target_launches);
            summary
                .silences
                .extend(silence.map(|silence| (silence, vec![0])));
        }
        process.costs.entry(Origin::Startup).or_default().host_ns = process.startup.total();
        for ((origin, variable), copies) in process.variables {
            *process
                .costs
                .entry(origin)
                .or_default()
                .variables
                .entry(catalogue[variable].clone())
                .or_default() += copies;
        }
        for (origin, costs) in process.costs {
            match origin {
                Origin::Site(site) => {
                    let callers = [(
                        catalogue[site].callers.clone(),
                        Costs {
                            variables: Default::default(),
                            ..costs.clone()
                        },
                    )]
                    .into();
                    summary
                        .sites
                        .entry(catalogue[site].alone())
                        .or_default()
                        .merge(Costs { callers, ..costs });
                }
                Origin::Startup => summary.startup.merge(costs),
                Origin::Outside => summary.outside.merge(costs),
            }
        }

        for (kernel, kernels) in process.unclaimed {
            match Site::of_kernel(&catalogue[kernel].symbol) {
                Some(site) => summary.sites.entry(site).or_default().merge(Costs {
                    calls: kernels.count,
                    kernels,
                    ..Costs::default()
                }),
                None => summary.outside.kernels += kernels,
            }
        }

        summary.ranges = process
            .ranges
            .into_iter()
            .map(|(name, costs)| {
                (
                    name.map(|name| process.enclosing.names[name].clone()),
                    costs,
                )
            })
            .collect();
        let callers = true_callers_of(&catalogue.sites);
        for ((name, origin), moments) in process.mpi_calls {
            let site = if let Origin::Site(site) = origin {
                Some(catalogue[site].at(callers[site.0]))
            } else {
                None
            };
            summary
                .mpi_calls
                .entry((name.into(), site))
                .or_default()
                .merge(moments);
        }
        process
            .pages
            .finish(catalogue)
            .for_each(|(key, paging)| *summary.paging.entry(key).or_default() += paging);
        if process
            .kernels
            .keys()
            .any(|kernel| kernel_name::is_crays_or_classic_flangs(&catalogue[*kernel].symbol))
        {
            summary.note("Kernels from Cray's compilers and classic Flang are named by procedure and line. These do not tell files, variables or callers, and without OMPT nor a construct's host time and copies.".into());
        }
        summary
            .sites
            .values_mut()
            .for_each(|costs| costs.spread = Spread::of(costs.weight()));
        summary.loads = vec![
            summary
                .sites
                .values()
                .fold(0, |sum, costs| costs.weight().saturating_add(sum)),
        ];

        self.naming.reset();
        let renamed = process
            .renamed
            .iter()
            .map(|(name, activity)| (ActivityKind::Kernel(name.clone()), activity));
        let kernel = |id: KernelId| {
            ActivityKind::Kernel(kernel_name::without_suffix(&catalogue[id].symbol).into())
        };
        let kernels = process
            .kernels
            .iter()
            .map(|(id, activity)| (kernel(*id), activity));
        let transfers = process
            .transfers
            .iter()
            .map(|(way, activity)| (ActivityKind::Transfer(*way), activity));
        for (kind, activity) in kernels.chain(renamed).chain(transfers) {
            summary.activities.entry(kind).or_default().merge(activity);
        }

        let chosen: Option<Numbers> = catalogue
            .process
            .setup
            .devices
            .as_ref()
            .and_then(|list| list.parse().ok());
        let is_recorded = |agent: &Agent| {
            chosen
                .as_ref()
                .zip(agent.visible_index)
                .is_none_or(|(chosen, gpu)| chosen.contains(gpu))
        };
        for (index, agent) in catalogue
            .agents
            .iter()
            .enumerate()
            .filter(|(_, agent)| agent.is_gpu && is_recorded(agent))
        {
            let total = |unions: &FxHashMap<AgentId, Union>| {
                unions.get(&AgentId(index)).map_or(0, Union::total)
            };
            let (busy_ns, kernel_busy_ns) = (total(&process.busy), total(&process.kernel_busy));
            summary.devices.push(DeviceUse {
                process: 0,
                agent: Agent {
                    properties: Default::default(),
                    ..agent.clone()
                },
                busy_ns,
                kernel_busy_ns,
                peak_bytes: process.allocated.of(AgentId(index)),
                peak_mapped_bytes: agent
                    .visible_index
                    .and_then(|number| process.mapped.of(number)),
            });
        }
        summary
            .running
            .extend(process.last_state.running(catalogue));
        summary
            .whereabouts
            .extend(process.last_state.whereabouts(catalogue));
        summary.notes.extend(process.last_state.fault(catalogue));
        summary.processes.push(catalogue.process.clone());
        // The same may hold for a thousand ranks, and is then said once.
        let subject = format!("Process {} ", catalogue.process.pid);
        for note in &catalogue.notes {
            match note.strip_prefix(&subject) {
                Some(remark) => _ = summary.remarks.insert(remark.into(), vec![0]),
                None => summary.note(note.clone()),
            }
        }
        self.total.merge(summary);
        Ok(())
    }
}
