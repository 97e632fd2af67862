//! Works out what each operation cost the program.
//!
//! A *visit* is one call of a construct with all that it issued, or an operation outside any. Each instant of a visit
//! belongs to one thing: its kernel, else a running copy, else what its thread was doing, else a wait in a queue, else
//! the runtime. Visits that overlap share the instant, and a kernel hides whatever else happens on its GPU. So costs
//! never add up to more than the run.

mod clocks;
mod edges;
mod idle;
mod step;
mod visit;

pub use {
    idle::{Idle, Occupation, SHORTEST_NS as SHORTEST_IDLE_NS, Work},
    step::*,
};

use crate::trace::*;
use clocks::Clocks;
use edges::Edges;
use rustc_hash::FxHashMap;
use visit::{Doing, Queue, Visit};

/// Steps wait for their visit's end. Behind a very long one, they go on with the costs that they have so far.
const LONGEST_QUEUE: usize = 1 << 15;
/// What the runtime copies for itself is no larger than this. Without OMPT, only the size tells.
const RUNTIME_COPY_BYTES: u64 = 16;
/// libgomp copies each launch's arguments.
const LIBGOMP_COPY_BYTES: u64 = 1024;

/// Where a visit starts or stops doing something for one of its steps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    time: u64,
    is_end: bool,
    visit: usize,
    doing: Doing,
    step: usize,
}

/// What the children of an open range belong to.
#[derive(Clone, Copy)]
struct Owner {
    visit: usize,
    /// The step of a data operation.
    operation: Option<usize>,
}

#[derive(Default)]
pub struct Path {
    clocks: Clocks,
    edges: Edges,
    visits: FxHashMap<usize, Box<Visit>>,
    /// One that has ended, for its memory.
    spare: Option<Box<Visit>>,
    owners: FxHashMap<u64, Owner>,
    queue: Queue,
    stretches: idle::Stretches,
    has_helpers: bool,
    faults_end: u64,
    /// By thread, for its next kernel.
    fresh: FxHashMap<u32, Box<Fresh>>,
}

/// OpenMP's number for a GPU, or the nearest that another tool's file has.
pub fn gpu_number(agent: &Agent) -> u32 {
    agent
        .visible_index
        .or(agent.type_index)
        .unwrap_or(agent.logical_index)
}

impl Path {
    pub fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        self.advance(event.time);
        let owner = event
            .parent
            .and_then(|parent| self.owners.get(&parent))
            .copied();
        match &event.detail {
            Detail::Range(Range {
                kind: RangeKind::Startup(_),
                end,
                ..
            }) => match owner {
                Some(owner) => self.span(
                    owner.visit,
                    Doing::StartingUp,
                    self.queue.next_index(),
                    event,
                    *end,
                ),
                None => self.stretches.forget(),
            },
            // The first construct's comes before the device has started.
            Detail::Instant(label) if label.name == FIRST_TOUCH => {
                let first = || {
                    Box::new(Fresh {
                        bytes: 0,
                        variable: label.text("variable"),
                        allocated_at: label.text("allocated_at"),
                    })
                };
                let fresh = self.fresh.entry(event.thread).or_insert_with(first);
                fresh.bytes = fresh
                    .bytes
                    .saturating_add(label.number("bytes").unwrap_or(0));
            }
            _ if event.origin == Origin::Startup => {}
            Detail::Range(range) => self.range(catalogue, event, range, owner),
            Detail::Launch(launch) => self.launch(catalogue, event, launch, owner),
            Detail::Transfer(transfer) => self.transfer(catalogue, event, transfer, owner),
            Detail::Instant(label) if label.name == ADDRESS_TAKEN => {
                label
                    .number("host_address")
                    .into_iter()
                    .for_each(|address| _ = self.queue.push(None, Step::AddressTaken(address)));
            }
            Detail::Instant(label) if label.category == SAMPLE_CATEGORY => {
                if let Origin::Site(site) = event.origin {
                    self.stretches.sample(site, label.number("ns").unwrap_or(0));
                }
            }
            Detail::Instant(_) | Detail::Memory(_) => {}
        }
    }

    /// After the last event.
    pub fn finish(&mut self) {
        while let Some(edge) = self.edges.pop_if(|_| true) {
            self.cross(edge);
        }
    }

    /// Steps come in the order in which they were issued, once their costs are known.
    #[inline]
    pub fn take_steps(&mut self, mut take: impl FnMut(&mut Step)) {
        let is_due = |queue: &Queue| {
            queue.len() > LONGEST_QUEUE
                || queue
                    .first_visit()
                    .is_none_or(|visit| !self.visits.contains_key(&visit))
        };
        while self.queue.len() > 0 && is_due(&self.queue) {
            self.queue.pass_first(&mut take);
        }
    }

    fn range(&mut self, catalogue: &Catalogue, event: &Event, range: &Range, owner: Option<Owner>) {
        match (&range.kind, event.origin) {
            (RangeKind::Construct(call), Origin::Site(site)) => {
                let step = CallStep::new(site, call, range.was_ended);
                if call.phase == Phase::OnHost {
                    self.queue.push(None, Step::Call(step));
                    return;
                }
                // The runtime starts its helper threads just before the first `nowait`.
                if catalogue[site].nowait && !std::mem::replace(&mut self.has_helpers, true) {
                    self.stretches.forget();
                }
                let visit = self.open(
                    event,
                    call.device.unwrap_or(0),
                    Work::Site(site),
                    !catalogue[site].nowait,
                );
                self.queue.push(Some(visit), Step::Call(step));
                let state = self.visit(visit);
                (state.trip_count, state.lacks_times) = (
                    call.trip_count,
                    catalogue.process.setup.traces_copies == Some(false),
                );
                self.span(visit, Doing::InRuntime, visit, event, range.end);
                self.adopt(event, visit, None);
            }
            (RangeKind::DataOp(operation), _) => {
                // A `nowait` construct frees its buffers after its visit.
                let visit = self.visit_of(owner, event, operation.device(), Work::Copy);
                let step = self.add_data(visit, event, operation.clone());
                let is_copy = matches!(
                    operation.operation,
                    DataOperation::ToDevice | DataOperation::FromDevice
                );
                self.span(
                    visit,
                    if is_copy {
                        Doing::PreparingCopy
                    } else {
                        Doing::Allocating
                    },
                    step,
                    event,
                    range.end,
                );
                self.adopt(event, visit, Some(step));
            }
            (RangeKind::Submit, _) => {
                let Some(Owner { visit, .. }) = owner else {
                    return;
                };
                self.visit(visit).has_work = true;
                self.adopt(event, visit, None);
            }
            (RangeKind::Labelled(label), _) if label.name == DATA_CHECK => match owner {
                Some(owner) => self.span(
                    owner.visit,
                    Doing::Checking,
                    self.queue.next_index(),
                    event,
                    range.end,
                ),
                None => self.stretches.forget(),
            },
            (RangeKind::Labelled(label), origin) if label.category == PAGING_CATEGORY => {
                if label.name == PAGE_FAULT {
                    self.queue.push(
                        None,
                        Step::Fault(
                            origin,
                            range.end.saturating_sub(event.time.max(self.faults_end)),
                        ),
                    );
                    self.faults_end = self.faults_end.max(range.end);
                }
            }
            (RangeKind::Labelled(label), origin) => {
                if event.domain() == Domain::Mpi {
                    self.queue.push(None, Step::Foreign { is_mpi: true });
                }
                self.stretches
                    .host_range(label, origin, event.time, range.end);
            }
            (RangeKind::Construct(_) | RangeKind::Startup(_), _) => {}
        }
    }

    fn launch(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        launch: &Launch,
        owner: Option<Owner>,
    ) {
        let gpu = gpu_number(&catalogue[launch.agent]);
        let visit = self.visit_of(owner, event, gpu, Work::Kernel(launch.kernel));
        let mut step = KernelStep::new(event.origin, gpu, launch, self.visit(visit).trip_count);
        step.fresh = self.fresh.remove(&event.thread);
        let step = self.queue.push(Some(visit), Step::Kernel(step));
        self.visit(visit).steps.push(step);
        self.on_gpu(visit, Doing::Kernel { gpu }, step, event);
    }

    fn transfer(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        transfer: &Transfer,
        owner: Option<Owner>,
    ) {
        let copier = &catalogue[transfer.copier(catalogue)];
        if !copier.is_gpu {
            return;
        }
        let visit = self.visit_of(owner, event, gpu_number(copier), Work::Copy);
        let unannounced = || {
            let (operation, address) = match transfer.direction(catalogue) {
                Direction::HostToDevice => (DataOperation::ToDevice, transfer.destination.address),
                Direction::DeviceToHost => (DataOperation::FromDevice, transfer.source?.address),
                _ => return None,
            };
            let Transfer { bytes, purpose, .. } = *transfer;
            let (source_device, destination_device, contents) = Default::default();
            // HSA sees a staging buffer, so the device's address stands for the host's.
            let least = if event.site(catalogue).is_some_and(Site::is_libgomps) {
                LIBGOMP_COPY_BYTES
            } else {
                RUNTIME_COPY_BYTES
            };
            (owner.is_some() && purpose.role.is_none() && bytes > least).then_some(DataOp {
                operation,
                source: address,
                destination: address,
                source_device,
                destination_device,
                bytes,
                purpose,
                contents,
            })
        };
        let step = owner
            .and_then(|owner| owner.operation)
            .or_else(|| Some(self.add_data(visit, event, unannounced()?)));
        let step = step.unwrap_or_else(|| {
            self.queue.push(
                Some(visit),
                if owner.is_some() {
                    Step::Other
                } else {
                    Step::Foreign { is_mpi: false }
                },
            )
        });
        self.on_gpu(visit, Doing::Copying, step, event);
    }

    fn visit(&mut self, visit: usize) -> &mut Visit {
        self.visits
            .get_mut(&visit)
            .expect("a visit is open while it has edges or owns ranges")
    }

    fn visit_of(&mut self, owner: Option<Owner>, event: &Event, gpu: u32, work: Work) -> usize {
        let (work, is_blocking) = match event.origin {
            Origin::Site(site) => (Work::Site(site), false),
            _ => (work, event.timing().is_none()),
        };
        owner.map_or_else(
            || self.open(event, gpu, work, is_blocking),
            |owner| owner.visit,
        )
    }

    /// A visit is known by the index of its first step, which the caller adds next.
    fn open(&mut self, event: &Event, gpu: u32, work: Work, is_blocking: bool) -> usize {
        if self.clocks.enter(gpu)
            && let Some(idle) = self.stretches.end(gpu, event.time, work)
        {
            self.queue.push(None, Step::Idle(idle));
        }
        let visit = self.queue.next_index();
        self.visits.insert(
            visit,
            Visit::new(
                gpu,
                event.thread,
                work,
                is_blocking,
                self.clocks.read(gpu),
                self.spare.take(),
            ),
        );
        visit
    }

    fn adopt(&mut self, event: &Event, visit: usize, operation: Option<usize>) {
        self.owners.insert(event.id, Owner { visit, operation });
        self.visit(visit).ranges.push(event.id);
    }

    fn add_data(&mut self, visit: usize, event: &Event, operation: DataOp) -> usize {
        let (origin, gpu, time) = (
            event.origin,
            self.visit(visit).gpu,
            (event.time, event.end()),
        );
        let step = self.queue.push(
            Some(visit),
            Step::Data(DataStep {
                origin,
                gpu,
                time,
                operation,
                cost: Cost::default(),
            }),
        );
        let state = self.visit(visit);
        state.steps.push(step);
        state.has_work = true;
        step
    }

    fn on_gpu(&mut self, visit: usize, doing: Doing, step: usize, event: &Event) {
        let interval = event.interval();
        self.visit(visit).lacks_times |= interval.is_none();
        self.span(
            visit,
            Doing::Queued,
            step,
            event,
            interval.map_or(event.time, |(start, _)| start),
        );
        if let Some((start, end)) = interval {
            self.schedule(Edge {
                time: start,
                is_end: false,
                visit,
                doing,
                step,
            });
            self.schedule(Edge {
                time: end,
                is_end: true,
                visit,
                doing,
                step,
            });
        }
    }

    /// From the event's time on.
    fn span(&mut self, visit: usize, doing: Doing, step: usize, event: &Event, end: u64) {
        self.schedule(Edge {
            time: end.max(event.time),
            is_end: true,
            visit,
            doing,
            step,
        });
        self.visit(visit).edges += 1;
        self.cross(Edge {
            time: event.time,
            is_end: false,
            visit,
            doing,
            step,
        });
    }

    fn schedule(&mut self, edge: Edge) {
        self.visit(edge.visit).edges += 1;
        self.edges.push(edge);
    }

    /// No later event adds an edge before its own time.
    fn advance(&mut self, time: u64) {
        while let Some(edge) = self.edges.pop_if(|edge| edge.time < time) {
            self.cross(edge);
        }
        self.clocks.advance(time);
    }

    fn cross(
        &mut self,
        Edge {
            time,
            is_end,
            visit,
            doing,
            step,
        }: Edge,
    ) {
        self.clocks.advance(time);
        let Some(state) = self.visits.get_mut(&visit) else {
            return;
        };
        state.change(
            self.clocks.read(state.gpu),
            doing,
            step,
            is_end,
            &mut self.queue,
        );
        let is_over = state.edges == 0;
        if let Doing::Kernel { gpu } = doing {
            self.clocks.kernel(gpu, is_end, self.queue.get(step));
        }
        if is_over && let Some(mut state) = self.visits.remove(&visit) {
            state
                .ranges
                .iter()
                .for_each(|range| _ = self.owners.remove(range));
            let is_idle = self.clocks.leave(state.gpu);
            self.stretches.visit_ended(
                state.gpu,
                state.thread,
                state.began..time,
                state.work,
                is_idle,
            );
            state.close(visit, &mut self.queue);
            self.spare = Some(state);
        }
    }
}

#[cfg(test)]
mod tests;
