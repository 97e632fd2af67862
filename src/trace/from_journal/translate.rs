//! Turns joined records into the model's events.

use super::{
    definitions::Lookups,
    join::Joined,
    labels,
    pages::Pages,
    purposes::{Purposes, Setting},
    skew::{Batch, Events},
};
use crate::{
    journal::record::{self, Opening, SITE_STARTUP, UNKNOWN, clock, end, memory, range},
    sys::{bindings::*, libraries::HEAP_KERNEL},
    trace::*,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;

pub struct Translator {
    pub catalogue: Catalogue,
    pub lookups: Lookups,
    batch: Batch,
    purposes: Purposes,
    pages: Pages,
    /// Of each site, as its true caller has it.
    places: OnceCell<Vec<String>>,
    /// Ranges that were written with a construct's site, and then turned out to be start-up.
    startup_ranges: FxHashSet<u64>,
    unknown_kernels: FxHashMap<u64, KernelId>,
}

impl Translator {
    pub fn new(catalogue: Catalogue, lookups: Lookups) -> Self {
        let (batch, purposes, pages, places, startup_ranges, unknown_kernels) = Default::default();
        Self {
            catalogue,
            lookups,
            batch,
            purposes,
            pages,
            places,
            startup_ranges,
            unknown_kernels,
        }
    }

    pub fn look_up_in(&mut self, lookups: Lookups) {
        (self.lookups, self.places) = (lookups, OnceCell::new());
    }

    /// Events leave a batch at a time, and the last of them when there is no further one. Returns whether `done` has
    /// been given a batch, in place of what it had.
    #[inline]
    pub fn pass(&mut self, joined: Option<&Joined>, done: &mut Events) -> bool {
        let next = joined.and_then(|joined| self.event(joined));
        let is_due = joined.is_none()
            || next
                .as_ref()
                .is_some_and(|next| self.batch.is_full_before(next));
        if joined.is_none() {
            self.purposes
                .oddities
                .iter()
                .for_each(|oddity| self.catalogue.note(oddity.note()));
        }
        if is_due {
            self.batch.correct(&self.catalogue);
            done.clear();
            std::mem::swap(done, &mut self.batch.events);
        }
        if let (Some(event), Some(joined)) = (next, joined) {
            self.batch.push(event, joined.done.map(|done| done.time));
        }
        is_due
    }

    /// An event that refers to something undefined, as after a cut, is counted as lost.
    #[inline]
    fn event(&mut self, joined: &Joined) -> Option<Event> {
        let (time, id, parent, site, thread) = match joined.opening {
            Opening::Paging(event) => return Some(self.paging(&event, joined.tid)),
            Opening::MapList(list) => {
                self.purposes.begin_list(joined.tid, list.site);
                return None;
            }
            Opening::MapItem(item) => {
                self.purposes.add_item(joined.tid, &item);
                return None;
            }
            Opening::AddressTaken(taken) => {
                let is_taken = self.purposes.is_taken(&self.lookups, joined.tid, &taken);
                is_taken.then_some((taken.time, taken.id, taken.parent, taken.site, joined.tid))?
            }
            Opening::HostItem(item) => {
                let is_storage = !self
                    .lookups
                    .attachments
                    .contains(&(item.site, item.position));
                if let Some(variable) = self
                    .lookups
                    .variable(item.site, item.position, item.variable)
                    .filter(|_| is_storage)
                {
                    self.pages.name(item.address, item.bytes, variable);
                }
                (item.allocation != 0).then_some((
                    item.time,
                    item.id,
                    item.parent,
                    item.site,
                    joined.tid,
                ))?
            }
            Opening::Begin(record::Begin {
                time,
                id,
                parent,
                site,
                ..
            })
            | Opening::DataOp(record::DataOp {
                time,
                id,
                parent,
                site,
                ..
            })
            | Opening::Transfer(record::Transfer {
                time,
                id,
                parent,
                site,
                ..
            })
            | Opening::Memory(record::Memory {
                time,
                id,
                parent,
                site,
                ..
            }) => (time, id, parent, site, joined.tid),
            Opening::Dispatch(record::Dispatch {
                time,
                id,
                parent,
                site,
                tid,
                ..
            }) => (time, id, parent, site, tid),
            Opening::Ompt(event) => (
                event.time,
                event.id,
                event.parent,
                labels::site(&event),
                joined.tid,
            ),
            Opening::Sample(record::Sample { time, id, site, .. }) => {
                (time, id, 0, site, joined.tid)
            }
            Opening::Marker(record::Marker {
                time, id, parent, ..
            }) => (time, id, parent, 0, joined.tid),
        };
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
        let detail = self.detail(joined, origin);
        let origin = match (&detail, origin) {
            (Some(Detail::Launch(launch)), _)
                if self.catalogue[launch.kernel]
                    .symbol
                    .starts_with(HEAP_KERNEL) =>
            {
                Origin::Startup
            }
            (Some(Detail::Launch(launch)), Origin::Outside) => self
                .lookups
                .kernel_sites
                .get(&launch.kernel)
                .map_or(origin, |site| Origin::Site(*site)),
            _ => origin,
        };
        if let (Some(Detail::Launch(launch)), true) =
            (&detail, self.catalogue.process.setup.traces_pages)
        {
            self.pages
                .launch(time, origin, launch, joined.done.map(|done| done.time));
        }
        self.catalogue.process.lost += u64::from(detail.is_none());
        Some(Event {
            time,
            thread,
            id,
            parent: Some(parent).filter(|&parent| parent != 0),
            origin,
            detail: detail?,
        })
    }

    fn paging(&mut self, event: &record::Paging, thread: u32) -> Event {
        let agents = [event.from, event.to].map(|node| self.lookups.agents.get(&node).copied());
        let (origin, label) = self.pages.describe(&self.catalogue, event, agents);
        let range = Range {
            end: event.end.max(event.time),
            was_ended: true,
            kind: RangeKind::Labelled(label),
        };
        Event {
            time: event.time,
            thread,
            id: event.id,
            parent: None,
            origin,
            detail: Detail::Range(range),
        }
    }

    fn first_touch(&self, item: &record::HostItem) -> Label {
        let sites = &self.catalogue.sites;
        let places = self.places.get_or_init(|| {
            sites
                .iter()
                .zip(true_callers_of(sites))
                .map(|(site, caller)| site.at(caller).place())
                .collect()
        });
        let variable = self
            .lookups
            .variable(item.site, item.position, item.variable)
            .map(|variable| &self.catalogue[variable]);
        let texts = [
            ("variable", variable),
            (
                "allocated_at",
                self.lookups
                    .sites
                    .get(&item.allocation)
                    .map(|(site, _)| &places[site.0]),
            ),
        ];
        let mut label = Label::new(CONSTRUCT_CATEGORY, FIRST_TOUCH)
            .with_number("host_address", item.address)
            .with_number("bytes", item.bytes);
        label.arguments.extend(
            texts.into_iter().filter_map(|(name, text)| {
                Some((name.into(), Argument::Text(text?.clone().into())))
            }),
        );
        label
    }

    #[inline]
    fn detail(&mut self, joined: &Joined, origin: Origin) -> Option<Detail> {
        let ending = joined.end.unwrap_or_default();
        let end = ending.time.max(joined.opening.header().time);
        let range = |kind| {
            Detail::Range(Range {
                end,
                was_ended: ending.flags & end::FORCED == 0,
                kind,
            })
        };
        let labelled = |label| {
            if joined.opening.awaits_closer() {
                range(RangeKind::Labelled(label))
            } else {
                Detail::Instant(label)
            }
        };
        Some(match &joined.opening {
            Opening::Begin(begin) => range(self.range_kind(begin, &ending, joined.held_ns)?),
            Opening::DataOp(operation) => range(RangeKind::DataOp(DataOp {
                contents: joined.contents_hash,
                ..self.data_op(operation, &ending, joined.tid, origin)
            })),
            Opening::Dispatch(dispatch) => {
                Detail::Launch(self.launch(dispatch, self.timing(joined))?)
            }
            Opening::Transfer(transfer) => Detail::Transfer(self.transfer(
                transfer,
                self.timing(joined),
                self.setting(joined.tid, origin),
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
                queue: block.queue,
                scratch_flags: block.scratch_flags,
                agent: self.lookups.agents.get(&block.node).copied(),
                address: block.address,
                bytes: block.bytes,
                variable: self
                    .purposes
                    .variable_of_block(self.setting(joined.tid, origin), block),
            }),
            Opening::Ompt(event) => labelled(labels::ompt(event, &joined.text)?),
            Opening::AddressTaken(taken) => labelled(
                Label::new(CONSTRUCT_CATEGORY, ADDRESS_TAKEN)
                    .with_number("host_address", taken.address),
            ),
            Opening::HostItem(item) => labelled(self.first_touch(item)),
            Opening::Sample(sample) => {
                let name = if sample.kind == record::sample::WAITING {
                    "cpu_waiting"
                } else {
                    "cpu_working"
                };
                labelled(Label::new(SAMPLE_CATEGORY, name).with_number("ns", sample.ns))
            }
            Opening::Paging(_) | Opening::MapList(_) | Opening::MapItem(_) => return None,
            Opening::Marker(marker) => labelled(labels::marker(marker.kind, &joined.text)),
        })
    }

    fn range_kind(
        &self,
        begin: &record::Begin,
        ending: &record::End,
        held_ns: u64,
    ) -> Option<RangeKind> {
        Some(match begin.kind {
            range::CONSTRUCT if ending.flags & end::WAS_STARTUP != 0 => {
                RangeKind::Startup(StartupStep::Device)
            }
            range::CONSTRUCT => {
                let (_, phase) = *self.lookups.sites.get(&begin.site)?;
                RangeKind::Construct(Call {
                    phase: if ending.flags & end::ON_HOST != 0 {
                        Phase::OnHost
                    } else {
                        phase
                    },
                    host_ns: ending
                        .time
                        .saturating_sub(begin.time)
                        .saturating_sub(ending.value)
                        .saturating_add(held_ns),
                    device: ending.device.try_into().ok(),
                    is_announced: ending.flags & end::ANNOUNCED != 0,
                    trip_count: Some(begin.trip_count).filter(|&count| count != 0),
                })
            }
            range::SUBMIT => RangeKind::Submit,
            range::START_RUNTIME => RangeKind::Startup(StartupStep::Runtime),
            range::START_QUEUE => RangeKind::Startup(StartupStep::Queue),
            range::START_IMAGE => RangeKind::Startup(StartupStep::Image),
            range::CHECK => RangeKind::Labelled(Label::new(CONSTRUCT_CATEGORY, DATA_CHECK)),
            other => RangeKind::Labelled(
                labels::hsa_function(other).or_else(|| labels::mpi_function(other))?,
            ),
        })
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
        let mut purpose = self.purposes.of_operation(setting, record, operation);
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
        let (agent, workgroup) = (
            *self.lookups.queues.get(&queue)?,
            dispatch.workgroup.map(u32::from),
        );
        Some(Launch {
            kernel,
            agent,
            queue,
            stream: 0,
            dispatch: None,
            region: None,
            grid,
            workgroup,
            lds_bytes,
            scratch_bytes,
            timing,
        })
    }

    fn transfer(
        &self,
        transfer: &record::Transfer,
        timing: Timing,
        setting: Setting,
    ) -> Option<Transfer> {
        let buffer = |node: u32, address: u64| {
            Some(Buffer {
                agent: *self.lookups.agents.get(&node)?,
                address,
            })
        };
        let is_fill = transfer.source_node == UNKNOWN;
        Some(Transfer {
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
