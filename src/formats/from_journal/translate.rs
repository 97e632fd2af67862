//! Turns joined records into the model's events.

use super::{
    copying_kernels,
    costly_kernels::KernelTimes,
    counters::{self, MappedArrays},
    join::Joined,
    labels,
    lookups::Lookups,
    pages::Pages,
    purposes::{Cause, Purposes, Setting},
    ranges::{self, host_range},
    readings::Readings,
    skew::{Batch, Heading},
};
use crate::{
    journal::{
        raw::EventHeader,
        record::{self, Opening, SITE_STARTUP, UNKNOWN, clock, end, memory},
    },
    model::{
        Catalogue, Construct, DataOp, DataOperation, Detail, Event, FirstTouch, HostRange,
        InstantKind, Kernel, KernelId, Launch, Memory, MemoryLevel, MemoryMode, MemoryOperation,
        Origin, RangeKind, Sample, SiteId, ThreadState, Timing, Transfer, true_callers_of,
    },
    sys::{
        bindings::{
            ompt_target_data_alloc, ompt_target_data_alloc_async, ompt_target_data_associate,
            ompt_target_data_delete, ompt_target_data_delete_async, ompt_target_data_disassociate,
            ompt_target_data_transfer_from_device, ompt_target_data_transfer_from_device_async,
            ompt_target_data_transfer_to_device, ompt_target_data_transfer_to_device_async,
        },
        libraries::HEAP_KERNEL,
    },
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;

pub struct Translator {
    pub catalogue: Catalogue,
    pub lookups: Lookups,
    batch: Batch,
    purposes: Purposes,
    pages: Pages,
    readings: Readings,
    kernel_times: KernelTimes,
    /// This is kept only in a trace that has counters.
    arrays: MappedArrays,
    /// The place of each site's true caller.
    places: OnceCell<Vec<String>>,
    /// Ranges that were written with a construct's site, and then turned out to be start-up.
    startup_ranges: FxHashSet<u64>,
    unknown_kernels: FxHashMap<u64, KernelId>,
    /// By the id of the dispatch that is about to come.
    copying_kernels: FxHashMap<u64, record::CopyingKernel>,
}

impl Translator {
    pub fn new(catalogue: Catalogue, lookups: Lookups) -> Self {
        Self {
            catalogue,
            lookups,
            batch: Batch::default(),
            purposes: Purposes::default(),
            pages: Pages::default(),
            readings: Readings::default(),
            kernel_times: KernelTimes::default(),
            arrays: MappedArrays::default(),
            places: OnceCell::new(),
            startup_ranges: FxHashSet::default(),
            unknown_kernels: FxHashMap::default(),
            copying_kernels: FxHashMap::default(),
        }
    }

    pub fn look_up_in(&mut self, lookups: Lookups) {
        self.lookups = lookups;
        self.places = OnceCell::new();
    }

    /// Events leave a batch at a time, and the last of them when there is no further one. Returns whether `done` has
    /// been given a batch, in place of what it had.
    #[inline]
    pub fn pass(&mut self, joined: Option<&Joined>, done: &mut Vec<Event>) -> bool {
        if let Some(joined) = joined {
            self.add(joined);
            if !self.batch.is_overfull() {
                return false;
            }
        } else {
            for oddity in &self.purposes.oddities {
                self.catalogue.note(oddity.note());
            }
            self.kernel_times
                .find_flaws(&self.lookups.kernel_files, &mut self.catalogue);
        }
        self.batch
            .hand_over(&self.catalogue, joined.is_some(), done);
        true
    }

    /// An event that refers to something undefined, as after a cut, is counted as lost.
    #[inline(always)]
    fn add(&mut self, joined: &Joined) {
        let Some(heading) = self.heading(joined) else {
            return;
        };
        let added = match &joined.opening {
            Opening::Begin(begin) => {
                ranges::add(&mut self.batch, &self.lookups, heading, joined, begin)
            }
            Opening::Dispatch(dispatch) => self.add_dispatch(heading, joined, dispatch),
            Opening::Paging(paging) => {
                self.add_paging(heading, paging);
                Some(())
            }
            _ => self
                .detail(joined, heading.origin)
                .map(|detail| self.batch.push(heading, || detail)),
        };
        self.catalogue.process.lost += u64::from(added.is_none());
    }

    /// `None` for a record that is no event, and only tells of later ones.
    #[inline(always)]
    fn heading(&mut self, joined: &Joined) -> Option<Heading> {
        let EventHeader {
            time,
            id,
            parent,
            mut site,
        } = joined.opening.header();
        let mut thread = joined.tid;
        match &joined.opening {
            Opening::CopyingKernel(kernel) => {
                self.copying_kernels.insert(kernel.id, *kernel);
                return None;
            }
            Opening::MapList(list) => {
                self.purposes.begin_list(thread, list.site);
                return None;
            }
            Opening::MapItem(item) => {
                self.purposes.add_item(thread, item);
                return None;
            }
            Opening::AddressTaken(taken)
                if !self.purposes.is_taken(&self.lookups, thread, taken) =>
            {
                return None;
            }
            Opening::HostItem(item) => {
                self.name_pages(item);
                // Only an item on fresh pages has an allocation, and is an event.
                if item.allocation == 0 {
                    return None;
                }
            }
            Opening::Dispatch(dispatch) => thread = dispatch.tid,
            // A reading is the process's. The agent's thread is none of the program's.
            Opening::Reading(_) => thread = self.catalogue.process.pid,
            Opening::Ompt(event) => site = labels::site(event),
            _ => {}
        }
        let was_startup = joined
            .end
            .is_some_and(|ending| ending.flags & end::WAS_STARTUP != 0);
        let in_startup = !self.startup_ranges.is_empty() && self.startup_ranges.contains(&parent);
        if was_startup || in_startup {
            self.startup_ranges.insert(id);
        }
        let origin = match self.lookups.sites.get(&site) {
            _ if in_startup || site == SITE_STARTUP => Origin::Startup,
            Some((site, _)) if !was_startup => Origin::Site(*site),
            _ => Origin::Outside,
        };
        Some(Heading {
            time,
            thread,
            id,
            parent: Some(parent).filter(|&parent| parent != 0),
            origin,
            seen: joined.done.as_ref().map(|done| done.time),
        })
    }

    #[inline(always)]
    fn add_dispatch(
        &mut self,
        mut heading: Heading,
        joined: &Joined,
        dispatch: &record::Dispatch,
    ) -> Option<()> {
        let mut launch = self.launch(dispatch, self.timing(joined))?;
        if dispatch.is_counted != 0
            && let Some(plan) = &self.lookups.counting
        {
            let gpu = &self.catalogue[launch.agent];
            let is_fortran = self.lookups.fortran_sites.contains(&dispatch.site);
            let counted = counters::counted(plan, &self.arrays, gpu, is_fortran, &joined.counting);
            launch.counted = Some(Box::new(counted));
        }
        if !self.copying_kernels.is_empty()
            && let Some(copy) = self.copy_made_by(dispatch.id, &launch)
        {
            self.batch.push(heading, || Detail::Transfer(copy));
            return Some(());
        }
        let symbol = &self.catalogue[launch.kernel].symbol;
        if symbol.starts_with(HEAP_KERNEL) {
            heading.origin = Origin::Startup;
        } else if heading.origin == Origin::Outside
            && let Some(site) = self.lookups.kernel_sites.get(&launch.kernel)
        {
            heading.origin = Origin::Site(*site);
        }
        if self.catalogue.process.setup.traces_pages {
            self.pages
                .launch(heading.time, heading.origin, &launch, heading.seen);
        }
        self.kernel_times.add(&launch);
        self.batch.push(heading, || Detail::Launch(launch));
        Some(())
    }

    fn name_pages(&mut self, item: &record::HostItem) {
        let is_pointer = self
            .lookups
            .attachments
            .contains(&(item.site, item.position));
        if !is_pointer
            && let Some(variable) = self
                .lookups
                .variable(item.site, item.position, item.variable)
        {
            self.pages.name(item.address, item.bytes, variable);
        }
    }

    fn add_paging(&mut self, heading: Heading, event: &record::Paging) {
        let destination = self.lookups.agents.get(&event.to).copied();
        let (origin, paging) = self.pages.describe(&self.catalogue, event, destination);
        let range = HostRange {
            end: event.end.max(event.time),
            was_ended: true,
            kind: RangeKind::Paging(Box::new(paging)),
        };
        self.batch
            .push(Heading { origin, ..heading }, || Detail::Range(range));
    }

    fn first_touch(&self, item: &record::HostItem) -> FirstTouch {
        let sites = &self.catalogue.sites;
        let places = self.places.get_or_init(|| {
            sites
                .iter()
                .zip(true_callers_of(sites))
                .map(|(site, caller)| site.at_caller(caller).place())
                .collect()
        });
        let variable = self
            .lookups
            .variable(item.site, item.position, item.variable)
            .map(|variable| &self.catalogue[variable]);
        let allocation = self.lookups.sites.get(&item.allocation);
        FirstTouch {
            host_address: item.address,
            bytes: item.bytes,
            variable: variable.cloned(),
            allocated_at: allocation.map(|(site, _)| places[site.0].clone()),
        }
    }

    /// The detail of each kind of event that has no method of its own.
    #[inline(never)]
    fn detail(&mut self, joined: &Joined, origin: Origin) -> Option<Detail> {
        let ending = joined.end.unwrap_or_default();
        let range = |kind| host_range(joined, kind);
        let labelled = |label| {
            if joined.opening.awaits_closer() {
                range(RangeKind::Labelled(label))
            } else {
                Detail::Instant(InstantKind::Labelled(label))
            }
        };
        Some(match &joined.opening {
            Opening::DataOp(operation) => {
                let operation = DataOp {
                    contents: joined.contents_hash,
                    ..self.data_op(operation, &ending, joined.tid, origin)
                };
                if self.lookups.counting.is_some() {
                    self.arrays.follow(&operation, ranges::end_of(joined));
                }
                range(RangeKind::DataOp(operation))
            }
            Opening::Transfer(transfer) => Detail::Transfer(self.transfer(
                transfer,
                self.timing(joined),
                joined.tid,
                origin,
            )?),
            Opening::Memory(block) => Detail::Memory(Memory {
                end: block.end.max(block.time),
                operation: match block.flags & (memory::FREE | memory::RECLAIM) {
                    0 => MemoryOperation::Alloc,
                    memory::FREE => MemoryOperation::Free,
                    _ => MemoryOperation::Reclaim,
                },
                level: match block.flags & (memory::VIRTUAL | memory::SCRATCH) {
                    0 => MemoryLevel::Real,
                    memory::VIRTUAL => MemoryLevel::Virtual,
                    _ => MemoryLevel::Scratch,
                },
                queue: block.queue.into(),
                scratch_flags: block.scratch_flags,
                agent: self.lookups.agents.get(&block.node).copied(),
                address: block.address,
                bytes: block.bytes,
                variable: self
                    .purposes
                    .variable_of_block(self.setting(joined.tid, origin), block),
            }),
            Opening::Ompt(event) => labelled(labels::ompt(event, &joined.text)?),
            Opening::AddressTaken(taken) => Detail::Instant(InstantKind::AddressTaken {
                host_address: taken.address,
            }),
            Opening::HostItem(item) => {
                Detail::Instant(InstantKind::FirstTouch(Box::new(self.first_touch(item))))
            }
            Opening::Sample(sample) => {
                let state = match sample.kind {
                    record::sample::WAITING => ThreadState::Waiting,
                    _ => ThreadState::Working,
                };
                Detail::Instant(InstantKind::Sample(Sample {
                    state,
                    cpu_ns: sample.ns,
                }))
            }
            Opening::Reading(raw) => {
                let reading = self.readings.translate(&self.catalogue, raw);
                Detail::Instant(InstantKind::Reading(Box::new(reading)))
            }
            Opening::Begin(_)
            | Opening::Dispatch(_)
            | Opening::Paging(_)
            | Opening::CopyingKernel(_)
            | Opening::MapList(_)
            | Opening::MapItem(_) => return None,
            Opening::Marker(marker) => labelled(labels::marker(marker.kind, &joined.text)),
        })
    }

    /// A kernel that was counted stays a kernel, since its counters are of one.
    fn copy_made_by(&mut self, id: u64, launch: &Launch) -> Option<Transfer> {
        let record = self.copying_kernels.remove(&id)?;
        if launch.counted.is_some() {
            return None;
        }
        let symbol = &self.catalogue[launch.kernel].symbol;
        let extent = copying_kernels::extent(&record, symbol, launch.grid[0])?;
        let source = self.lookups.buffer(record.source_node, extent.source)?;
        let destination = self
            .lookups
            .buffer(record.destination_node, extent.destination)?;
        Some(Transfer::by_kernel(
            launch.clone(),
            source,
            destination,
            extent.bytes,
        ))
    }

    #[allow(non_upper_case_globals)]
    fn data_op(
        &mut self,
        record: &record::DataOp,
        ending: &record::End,
        thread: u32,
        origin: Origin,
    ) -> DataOp {
        let record::DataOp {
            source,
            mut destination,
            source_device,
            destination_device,
            bytes,
            ..
        } = *record;
        let operation = match record.operation {
            ompt_target_data_alloc | ompt_target_data_alloc_async => DataOperation::Alloc,
            ompt_target_data_delete | ompt_target_data_delete_async => DataOperation::Delete,
            ompt_target_data_transfer_to_device | ompt_target_data_transfer_to_device_async => {
                DataOperation::ToDevice
            }
            ompt_target_data_transfer_from_device | ompt_target_data_transfer_from_device_async => {
                DataOperation::FromDevice
            }
            ompt_target_data_associate => DataOperation::Associate,
            ompt_target_data_disassociate => DataOperation::Disassociate,
            _ => DataOperation::Other,
        };
        let setting = Setting {
            catalogue: &self.catalogue,
            lookups: &self.lookups,
            thread,
            origin,
        };
        let Cause {
            mut purpose,
            clause,
        } = self.purposes.of_operation(setting, record, operation);
        if operation == DataOperation::Alloc {
            destination = ending.value;
            // A runtime that is too old for zero-copy maps as usual, whatever the settings.
            let maps = |site: SiteId| {
                matches!(
                    self.catalogue[site].construct,
                    Construct::Data | Construct::EnterData
                )
            };
            let is_mapping = matches!(origin, Origin::Site(site) if maps(site));
            let mode = &mut self.catalogue.process.setup.memory_mode;
            if is_mapping && destination != source && *mode == Some(MemoryMode::ZeroCopy) {
                *mode = Some(MemoryMode::Copy);
            }
            if destination != 0 {
                self.purposes
                    .buffers
                    .add(destination, bytes, purpose.variable, ending.time);
            }
        } else if operation == DataOperation::Delete {
            // Runtimes differ in which of the two addresses they give.
            purpose.variable = self
                .purposes
                .buffers
                .delete(&[source, destination], record.time);
        }
        DataOp {
            operation,
            source,
            destination,
            source_device,
            destination_device,
            bytes,
            purpose,
            clause,
            contents: None,
        }
    }

    fn setting(&self, thread: u32, origin: Origin) -> Setting<'_> {
        Setting {
            catalogue: &self.catalogue,
            lookups: &self.lookups,
            thread,
            origin,
        }
    }

    #[inline]
    fn timing(&self, joined: &Joined) -> Timing {
        let Some(done) = joined.done else {
            return Timing::Unfinished;
        };
        let interval = match done.clock {
            clock::UNTIMED => None,
            clock::HOST => Some((done.start, done.end)).filter(|_| done.start <= done.end),
            node => self
                .lookups
                .clocks
                .get(&node)
                .and_then(|clock| clock.interval(done.start, done.end)),
        };
        interval.map_or(Timing::Untimed, |(start, end)| Timing::Timed {
            start,
            end,
            shift_ns: 0,
        })
    }

    #[inline(always)]
    fn launch(&mut self, dispatch: &record::Dispatch, timing: Timing) -> Option<Launch> {
        let record::Dispatch {
            object,
            queue,
            grid,
            lds_bytes,
            scratch_bytes,
            ..
        } = *dispatch;
        let kernel = self
            .lookups
            .kernel(object, dispatch.time)
            .unwrap_or_else(|| {
                let unknown = || Kernel {
                    symbol: format!("unknown kernel at {object:#x}"),
                    object,
                    ..Kernel::default()
                };
                *self
                    .unknown_kernels
                    .entry(object)
                    .or_insert_with(|| self.catalogue.add_kernel(unknown()))
            });
        let agent = *self.lookups.queues.get(&queue)?;
        let workgroup = dispatch.workgroup.map(u32::from);
        Some(Launch {
            kernel,
            agent,
            queue: queue.into(),
            stream: 0,
            dispatch: None,
            region: None,
            grid,
            workgroup,
            lds_bytes,
            scratch_bytes,
            timing,
            counted: None,
        })
    }

    fn transfer(
        &mut self,
        transfer: &record::Transfer,
        timing: Timing,
        thread: u32,
        origin: Origin,
    ) -> Option<Transfer> {
        let setting = Setting {
            catalogue: &self.catalogue,
            lookups: &self.lookups,
            thread,
            origin,
        };
        let buffer = |node, address| self.lookups.buffer(node, address);
        let is_fill = transfer.source_node == UNKNOWN;
        Some(Transfer {
            kernel: None,
            source: if is_fill {
                None
            } else {
                Some(buffer(transfer.source_node, transfer.source)?)
            },
            destination: buffer(transfer.destination_node, transfer.destination)?,
            bytes: transfer.bytes,
            stream: 0,
            purpose: self.purposes.of_transfer(setting, transfer),
            timing,
        })
    }
}
