//! Works out what each operation cost the program.
//!
//! An *invocation* is one call of a construct with all that it issued, or an operation outside any construct. Each
//! instant of an invocation is charged to one thing: its kernel, else a running copy, else what its thread was doing,
//! else a wait in a queue, else the runtime. Invocations that overlap share the instant, and a kernel hides whatever
//! else happens on its GPU. So costs never add up to more than the run.

mod clocks;
mod costed;
mod edges;
mod idle;
mod invocation;
mod pending;
mod sweep;

pub use costed::{
    Breakdown, Cost, CostedCall, CostedEvent, CostedKernel, CostedOperation, FreshPages, Spent,
};
pub use idle::{Idle, Occupation, SHORTEST_IDLE_NS, Work};

use crate::model::{
    Call, Catalogue, DataOp, DataOperation, Detail, Direction, Domain, Event, FirstTouch,
    HostRange, InstantKind, Launch, Origin, PagingKind, Phase, RangeKind, Site, SiteId, Transfer,
};
use edges::{Span, Stage};
use invocation::Wait;
use rustc_hash::FxHashMap;
use sweep::{Parent, Sweep};

/// What the runtime copies for itself is no larger than this. Without OMPT, only the size tells.
const RUNTIME_COPY_BYTES: u64 = 16;
/// libgomp copies each launch's arguments, so its own copies are larger.
const LIBGOMP_COPY_BYTES: u64 = 1024;

/// Turns a trace's events into costed events.
#[derive(Default)]
pub struct Attribution {
    sweep: Sweep,
    /// Whether the runtime has started its helper threads.
    has_helpers: bool,
    /// When the latest page fault ended.
    faults_end: u64,
    /// The time of the previous event.
    latest_time: u64,
    /// The latest end of GPU work that was issued outside the chosen part of the run.
    outside_work_end: u64,
    /// By thread, the pages that its next kernel is the first to be given.
    fresh_pages: FxHashMap<u32, Box<FreshPages>>,
}

/// The data operation that a copy stands for, where OMPT did not tell of one.
fn unannounced_operation(
    catalogue: &Catalogue,
    event: &Event,
    transfer: &Transfer,
) -> Option<DataOp> {
    let is_libgomps = event.site(catalogue).is_some_and(Site::is_libgomps);
    let runtimes_bytes = if is_libgomps {
        LIBGOMP_COPY_BYTES
    } else {
        RUNTIME_COPY_BYTES
    };
    if transfer.purpose.role.is_some() || transfer.bytes <= runtimes_bytes {
        return None;
    }
    // HSA sees a staging buffer, so the device's address stands for the host's.
    let (operation, address) = match transfer.direction(catalogue) {
        Direction::HostToDevice => (DataOperation::ToDevice, transfer.destination.address),
        Direction::DeviceToHost => (DataOperation::FromDevice, transfer.source?.address),
        _ => return None,
    };
    Some(DataOp {
        operation,
        source: address,
        destination: address,
        source_device: 0,
        destination_device: 0,
        bytes: transfer.bytes,
        purpose: transfer.purpose,
        clause: None,
        contents: None,
    })
}

impl Attribution {
    pub fn event(&mut self, catalogue: &Catalogue, event: &Event) {
        self.sweep.advance(event.time);
        // A GPU may have been busy while nothing was recorded, so a stretch with a gap in it was not idle.
        let since_latest = std::mem::replace(&mut self.latest_time, event.time)..event.time;
        let was_busy = since_latest.start < self.outside_work_end;
        let mut gaps = catalogue.process.gaps.overlapping(since_latest);
        if was_busy || gaps.next().is_some() {
            self.sweep.stretches.forget();
        }
        let parent = self.sweep.parent_of(event);
        match &event.detail {
            Detail::Range(HostRange {
                kind: RangeKind::Startup(_),
                ..
            }) => self.set_aside(event, parent, Stage::StartingUp),
            // The first construct's pages are told of before the device has started, and so within start-up.
            Detail::Instant(InstantKind::FirstTouch(touch)) => {
                self.first_touch(event.thread, touch)
            }
            _ if event.origin == Origin::Startup => {}
            Detail::Range(range) => self.range(catalogue, event, range, parent),
            Detail::Launch(launch) => self.launch(catalogue, event, launch, parent),
            Detail::Transfer(transfer) => self.transfer(catalogue, event, transfer, parent),
            Detail::Instant(InstantKind::AddressTaken { host_address }) => {
                self.sweep
                    .pending
                    .push(None, CostedEvent::AddressTaken(*host_address));
            }
            Detail::Instant(InstantKind::Sample(sample)) => {
                if let Origin::Site(site) = event.origin {
                    self.sweep.stretches.sample(site, sample.cpu_ns);
                }
            }
            Detail::Instant(_) | Detail::Memory(_) => {}
        }
    }

    /// Work from before a part may keep a GPU busy within it.
    pub fn work_outside_part(&mut self, event: &Event) {
        if event.timing().is_some() {
            self.outside_work_end = self.outside_work_end.max(event.end());
        }
    }

    /// Ends every invocation, after the last event.
    pub fn finish(&mut self) {
        self.sweep.finish();
    }

    /// Passes on the events whose costs are known, in the order in which they were issued.
    #[inline]
    pub fn take_costed(&mut self, take: impl FnMut(&mut CostedEvent)) {
        self.sweep.take_costed(take);
    }

    /// Start-up and hsaprof's own work are neither a construct's time nor a GPU's idle time.
    fn set_aside(&mut self, event: &Event, parent: Option<Parent>, stage: Stage) {
        match parent {
            Some(Parent { invocation, .. }) => {
                let costed = self.sweep.pending.next_index();
                self.sweep.begin(
                    Span {
                        invocation,
                        stage,
                        costed,
                    },
                    event.time,
                    event.end(),
                );
            }
            None => self.sweep.stretches.forget(),
        }
    }

    fn first_touch(&mut self, thread: u32, touch: &FirstTouch) {
        let pages = self.fresh_pages.entry(thread).or_insert_with(|| {
            Box::new(FreshPages {
                bytes: 0,
                variable: touch.variable.clone(),
                allocated_at: touch.allocated_at.clone(),
            })
        });
        pages.bytes = pages.bytes.saturating_add(touch.bytes);
    }

    fn range(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        range: &HostRange,
        parent: Option<Parent>,
    ) {
        match (&range.kind, event.origin) {
            (RangeKind::Construct(call), Origin::Site(site)) => {
                let costed =
                    CostedEvent::Call(CostedCall::new(site, event.thread, call, range.was_ended));
                if call.phase == Phase::OnHost {
                    self.sweep.pending.push(None, costed);
                } else {
                    self.construct(catalogue, event, site, call, range.was_ended, costed);
                }
            }
            (RangeKind::DataOp(operation), _) => self.data_operation(event, operation, parent),
            (RangeKind::Submit, _) => {
                if let Some(Parent { invocation, .. }) = parent {
                    self.sweep.invocation(invocation).has_work = true;
                    self.sweep.adopt(event, invocation, None);
                }
            }
            (RangeKind::DataCheck, _) => self.set_aside(event, parent, Stage::Checking),
            (RangeKind::Paging(paging), origin) if paging.kind == PagingKind::Fault => {
                let ns = range.end.saturating_sub(event.time.max(self.faults_end));
                self.sweep
                    .pending
                    .push(None, CostedEvent::PageFault { origin, ns });
                self.faults_end = self.faults_end.max(range.end);
            }
            (RangeKind::Labelled(label), origin) => {
                if event.domain() == Domain::Mpi {
                    self.sweep
                        .pending
                        .push(None, CostedEvent::Foreign { is_mpi: true });
                }
                self.sweep
                    .stretches
                    .host_range(label, origin, event.time..range.end);
            }
            _ => {}
        }
    }

    #[inline]
    fn construct(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        site: SiteId,
        call: &Call,
        has_ended: bool,
        costed: CostedEvent,
    ) {
        let is_nowait = catalogue[site].nowait;
        // The runtime starts its helper threads just before the first `nowait`.
        if is_nowait && !self.has_helpers {
            self.has_helpers = true;
            self.sweep.stretches.forget();
        }
        let invocation = self.sweep.open(
            event,
            call.device.unwrap_or(0),
            Work::Site(site),
            !is_nowait,
        );
        let costed = self.sweep.pending.push(Some(invocation), costed);
        let state = self.sweep.invocation(invocation);
        state.trip_count = call.trip_count;
        state.is_update = call.phase == Phase::Update;
        state.wait = (!is_nowait).then(|| Wait {
            until: event.end(),
            has_ended,
        });
        state.own_ns = catalogue.process.setup.own_ns.unwrap_or(0);
        state.lacks_times = catalogue.process.setup.traces_copies == Some(false);
        self.sweep.begin(
            Span {
                invocation,
                stage: Stage::InRuntime,
                costed,
            },
            event.time,
            event.end(),
        );
        self.sweep.adopt(event, invocation, None);
    }

    fn data_operation(&mut self, event: &Event, operation: &DataOp, parent: Option<Parent>) {
        // A `nowait` construct frees its buffers after its invocation has ended, so an operation may have no parent.
        let invocation = self.invocation_of(parent, event, operation.device(), Work::Copy);
        let costed = self.add_operation(invocation, event, operation.clone());
        let stage = match operation.operation {
            DataOperation::ToDevice | DataOperation::FromDevice => Stage::PreparingCopy,
            _ => Stage::Allocating,
        };
        self.sweep.begin(
            Span {
                invocation,
                stage,
                costed,
            },
            event.time,
            event.end(),
        );
        self.sweep.adopt(event, invocation, Some(costed));
    }

    fn launch(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        launch: &Launch,
        parent: Option<Parent>,
    ) {
        let gpu = catalogue[launch.agent].gpu_number();
        let invocation = self.invocation_of(parent, event, gpu, Work::Kernel(launch.kernel));
        let trip_count = self.sweep.invocation(invocation).trip_count;
        let mut kernel = CostedKernel::new(event.origin, gpu, launch, trip_count);
        kernel.fresh = self.fresh_pages.remove(&event.thread);
        let costed = self
            .sweep
            .pending
            .push(Some(invocation), CostedEvent::Kernel(kernel));
        self.sweep.invocation(invocation).operations.push(costed);
        self.sweep.submit(
            Span {
                invocation,
                stage: Stage::Kernel { gpu },
                costed,
            },
            event,
        );
    }

    fn transfer(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        transfer: &Transfer,
        parent: Option<Parent>,
    ) {
        let copier = &catalogue[transfer.copier(catalogue)];
        if !copier.is_gpu {
            return;
        }
        let invocation = self.invocation_of(parent, event, copier.gpu_number(), Work::Copy);
        let costed = match parent {
            Some(Parent {
                operation: Some(operation),
                ..
            }) => operation,
            Some(_) => match unannounced_operation(catalogue, event, transfer) {
                Some(operation) => self.add_operation(invocation, event, operation),
                None => self
                    .sweep
                    .pending
                    .push(Some(invocation), CostedEvent::Other),
            },
            None => self
                .sweep
                .pending
                .push(Some(invocation), CostedEvent::Foreign { is_mpi: false }),
        };
        self.sweep.submit(
            Span {
                invocation,
                stage: Stage::Copying,
                costed,
            },
            event,
        );
    }

    /// The parent's invocation, or a new one for an operation that has no parent.
    fn invocation_of(
        &mut self,
        parent: Option<Parent>,
        event: &Event,
        gpu: u32,
        work: Work,
    ) -> usize {
        match (parent, event.origin) {
            (Some(parent), _) => parent.invocation,
            (None, Origin::Site(site)) => self.sweep.open(event, gpu, Work::Site(site), false),
            (None, _) => self.sweep.open(event, gpu, work, event.timing().is_none()),
        }
    }

    fn add_operation(&mut self, invocation: usize, event: &Event, operation: DataOp) -> usize {
        let costed = self.sweep.pending.next_index();
        let state = self.sweep.invocation(invocation);
        state.operations.push(costed);
        state.has_work = true;
        let operation = CostedOperation {
            origin: event.origin,
            gpu: state.gpu,
            time: event.time..event.end(),
            operation,
            is_update: state.is_update,
            cost: Cost::default(),
        };
        self.sweep
            .pending
            .push(Some(invocation), CostedEvent::Data(operation))
    }
}

#[cfg(test)]
mod tests;
