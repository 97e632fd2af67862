//! Lays events out in rows for the page's timeline. Past a size it merges neighbours, so that its memory is bounded.

use super::{
    shapes::Shapes,
    step_chart::StepChart,
    style::{Style, style},
};
use crate::{
    analysis::{peaks::AllocatedMemory, steps::StepFinder},
    model::{
        AgentId, Catalogue, Detail, Event, Excerpt, FirstFit, Frame, GapCause, Gauge, HostRange,
        InstantKind, LONGEST_READING_INTERVAL_NS, Named, Naming, Origin, Process, RangeKind,
        Reading, Sink, Site, Timing, true_callers_of,
    },
    symbols::kernel_name,
};
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::{
    collections::BTreeMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

/// Past this many slices, neighbours are merged. docs/html.md states the number.
const MOST_SLICES: usize = 1_500_000;
/// A histogram's bins for each doubling of the duration.
const BINS: f64 = 8.0;

/// One bar of the timeline: an event, or several that were merged.
#[derive(Clone, Copy, Default)]
struct Slice {
    start: u64,
    end: u64,
    /// The time from the event's submission to its start.
    wait: u64,
    /// For a gauge, its value. For a kernel, the number of its shape.
    bytes: u64,
    /// The time between the events of a merged slice.
    empty: u64,
    /// How many further events were merged into the slice.
    others: u32,
    kind: u32,
}

/// Tracks are ordered as the page shows them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TrackId {
    pub process: usize,
    pub gpu: Option<u32>,
    thread: u32,
    pub style: Style,
    /// Only kernels have a queue.
    pub queue: Option<u64>,
}

#[derive(Default)]
pub struct PageTrack {
    pub name: String,
    rows: Vec<Vec<Slice>>,
    row_ends: FirstFit,
}

/// What like slices have in common.
pub struct SliceKind {
    pub name: String,
    pub style: Style,
    /// The construct without its callers, and its true caller.
    pub site: Option<(Site, Option<Frame>)>,
    pub variable: Option<String>,
    pub symbol: Option<String>,
    /// The track of the thread that issued the events.
    pub thread: TrackId,
    /// The histogram of all the events' durations, whether or not the timeline has them.
    bins: BTreeMap<u16, u64>,
}

#[derive(Default)]
pub struct Lanes {
    pub tracks: BTreeMap<TrackId, PageTrack>,
    pub kinds: Vec<SliceKind>,
    pub processes: Vec<Process>,
    /// Slices within this many nanoseconds have been merged.
    pub grain: u64,
    pub shapes: Shapes,
    pub step_chart: StepChart,
    count: usize,
    /// Leaves out the processes that have been laid out already.
    unseen: Excerpt,
    /// The current trace's kinds, by a hash of what tells them apart. The fields below are also that trace's.
    known: FxHashMap<u64, u32>,
    callers: Vec<Option<Frame>>,
    naming: Naming,
    steps: StepFinder<StepChart>,
    memory: AllocatedMemory,
    /// The memory that each GPU has in use.
    levels: FxHashMap<AgentId, Gauge>,
    /// The oldest operation that was not seen to finish, for each GPU's queues and for its copies.
    unfinished: BTreeMap<(AgentId, Option<u64>), Event>,
}

impl Slice {
    /// Merges the next slice into this one, which takes the kind of whichever is busy for longer.
    fn absorb(&mut self, next: Self, is_level: bool) {
        let busy = |slice: &Self| slice.end - slice.start - slice.empty;
        let kind = if busy(&next) > busy(self) / u64::from(self.others.saturating_add(1)) {
            next.kind
        } else {
            self.kind
        };
        let bytes = if is_level {
            self.bytes.max(next.bytes)
        } else {
            self.bytes.saturating_add(next.bytes)
        };
        let empty = self.empty + next.empty + (next.start - self.end);
        let others = self.others.saturating_add(next.others).saturating_add(1);
        *self = Self {
            start: self.start,
            end: next.end,
            wait: 0,
            bytes,
            empty,
            others,
            kind,
        };
    }
}

impl SliceKind {
    pub fn durations(&self) -> impl Iterator<Item = (u64, u64)> {
        self.bins
            .iter()
            .map(|(bin, count)| (((f64::from(*bin) + 0.5) / BINS).exp2() as u64, *count))
    }
}

impl Lanes {
    fn track_id(&self, gpu: Option<u32>, thread: u32, style: Style) -> TrackId {
        let style = if gpu.is_some() || matches!(style, Style::Sample | Style::Gap) {
            style
        } else {
            Style::Construct
        };
        TrackId {
            process: self.processes.len(),
            gpu,
            thread: if gpu.is_some() { 0 } else { thread },
            queue: None,
            style,
        }
    }

    fn describe(&mut self, catalogue: &Catalogue, event: &Event, style: Style) -> SliceKind {
        if self.callers.len() != catalogue.sites.len() {
            self.callers = true_callers_of(&catalogue.sites)
                .into_iter()
                .map(Option::<&Frame>::cloned)
                .collect();
        }
        let site = if let Origin::Site(site) = event.origin {
            Some((
                catalogue[site].without_callers(),
                self.callers[site.0].clone(),
            ))
        } else {
            None
        };
        let mut name = self.naming.event(catalogue, event).to_owned();
        let mut symbol = None;
        match (&event.detail, &site) {
            (Detail::Launch(launch), _) => {
                let own = kernel_name::without_suffix(&catalogue[launch.kernel].symbol);
                symbol = Some(launch.region.as_deref().unwrap_or(own).to_owned());
                if launch.region.is_none() {
                    name = kernel_name::readable(own);
                }
            }
            (Detail::Transfer(copy), _) => {
                let direction = copy
                    .direction(catalogue)
                    .name()
                    .trim_start_matches("MEMORY_")
                    .to_lowercase()
                    .replace('_', " ");
                name = event.variable(catalogue).map_or(direction, String::from);
            }
            (
                Detail::Range(HostRange {
                    kind: RangeKind::DataOp(operation),
                    ..
                }),
                _,
            ) => name = operation.operation.name().into(),
            (
                Detail::Range(HostRange {
                    kind: RangeKind::Submit,
                    ..
                }),
                _,
            ) => name = "launch".into(),
            (_, Some((site, caller))) if matches!(style, Style::Construct | Style::Parallel) => {
                name = format!(
                    "{} {}{}",
                    site.place(),
                    site.directive(),
                    caller
                        .as_ref()
                        .map(|caller| format!(" from {}", caller.place()))
                        .unwrap_or_default()
                );
            }
            _ => {}
        }
        let variable = event
            .variable(catalogue)
            .map(String::from)
            .or_else(|| event.paging()?.variable.clone())
            .or_else(|| event.label()?.text("variable"));
        SliceKind {
            name,
            style,
            site,
            variable,
            symbol,
            thread: self.track_id(None, event.thread, Style::Construct),
            bins: BTreeMap::new(),
        }
    }

    fn kind(&mut self, catalogue: &Catalogue, event: &Event, style: Style) -> u32 {
        let detail = match &event.detail {
            Detail::Range(HostRange {
                kind: RangeKind::DataOp(operation),
                ..
            }) => operation.operation as usize,
            Detail::Launch(launch) => launch.kernel.0,
            _ => 0,
        };
        let paged = event.paging().map(|paging| &paging.variable);
        let key = (
            style,
            event.origin,
            event.thread,
            detail,
            event.variable(catalogue),
            paged,
            self.naming.event(catalogue, event),
        );
        let key = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
        self.known.get(&key).copied().unwrap_or_else(|| {
            let kind = self.describe(catalogue, event, style);
            self.kinds.push(kind);
            *self.known.entry(key).or_insert(self.kinds.len() as u32 - 1)
        })
    }

    fn place(&mut self, id: TrackId, mut slice: Slice) {
        let PageTrack { rows, row_ends, .. } = self.tracks.entry(id).or_default();
        // A sample stands for the time since the one before, which the clock of CPU time may overstate.
        if let (Style::Sample, Some(last)) = (id.style, rows.first().and_then(|row| row.last())) {
            slice.start = slice.start.max(last.end).min(slice.end);
        }
        let index = row_ends.first_free(slice.start);
        row_ends.set_end(index, slice.end);
        rows.resize_with(rows.len().max(index + 1), Vec::new);
        match rows[index]
            .last_mut()
            .filter(|last| slice.end - last.start < self.grain)
        {
            Some(last) => last.absorb(slice, id.style.is_level()),
            None => {
                rows[index].push(slice);
                self.count += 1;
            }
        }
        if self.count > MOST_SLICES {
            self.coarsen(MOST_SLICES / 2);
        }
    }

    fn coarsen(&mut self, most: usize) {
        while self.count > most && self.grain < u64::MAX {
            self.grain = self.grain.saturating_mul(2).max(1000);
            self.count = 0;
            for (id, row) in self
                .tracks
                .iter_mut()
                .flat_map(|(id, track)| track.rows.iter_mut().map(move |row| (id, row)))
            {
                row.dedup_by(|next, last| {
                    (next.end - last.start < self.grain)
                        .then(|| last.absorb(*next, id.style.is_level()))
                        .is_some()
                });
                row.shrink_to_fit();
                self.count += row.len();
            }
        }
    }

    /// The kind of a track's slices, where those stand for no event.
    fn kind_without_events(&mut self, name: String, track: TrackId) -> u32 {
        let key = BuildHasherDefault::<DefaultHasher>::default().hash_one(&name);
        *self.known.entry(key).or_insert_with(|| {
            self.kinds.push(SliceKind {
                name,
                style: track.style,
                site: None,
                variable: None,
                symbol: None,
                thread: track,
                bins: BTreeMap::new(),
            });
            self.kinds.len() as u32 - 1
        })
    }

    fn place_gaps(&mut self, process: &Process) {
        let id = self.track_id(None, 0, Style::Gap);
        for gap in process.gaps.all() {
            let name = match gap.cause {
                GapCause::Excluded => "outside the part",
                _ => "not recorded",
            };
            let slice = Slice {
                start: gap.start,
                end: gap.end,
                kind: self.kind_without_events(name.into(), id),
                ..Slice::default()
            };
            self.place(id, slice);
        }
    }

    fn keep_if_unfinished(&mut self, catalogue: &Catalogue, event: &Event) {
        let queue = match &event.detail {
            _ if event.timing() != Some(Timing::Unfinished) => return,
            Detail::Launch(launch) => (launch.agent, Some(launch.queue)),
            Detail::Transfer(copy) => (copy.copier(catalogue), None),
            _ => return,
        };
        self.unfinished
            .entry(queue)
            .or_insert_with(|| event.clone());
    }

    /// Each is shown from its submission to the process's end, since its start is not known.
    fn place_unfinished(&mut self, catalogue: &Catalogue) {
        let unfinished = std::mem::take(&mut self.unfinished);
        if catalogue.process.has_outlived_recording() {
            return;
        }
        for ((agent, _), event) in unfinished {
            let id = self.track_id(Some(catalogue[agent].gpu_number()), 0, Style::Unfinished);
            let slice = Slice {
                start: event.time,
                end: catalogue.process.end.max(event.time),
                kind: self.kind(catalogue, &event, Style::Unfinished),
                ..Slice::default()
            };
            self.place(id, slice);
        }
    }

    /// A reading's values are shown over the interval that it ends.
    fn place_reading(&mut self, catalogue: &Catalogue, reading: &Reading, time: u64) {
        if (1..=LONGEST_READING_INTERVAL_NS).contains(&reading.interval_ns) {
            for gauge in reading.gauges(catalogue, time.saturating_sub(reading.interval_ns)) {
                self.place_level(catalogue, gauge, time);
            }
        }
    }

    /// Adds the slice of a gauge's value that held until `end`.
    fn place_level(&mut self, catalogue: &Catalogue, level: Gauge, end: u64) {
        let gpu = catalogue[level.device].gpu_number();
        let id = self.track_id(Some(gpu), 0, Style::of_gauge(level.kind));
        let kind = self.kind_without_events(level.kind.name().into(), id);
        self.place(
            id,
            Slice {
                start: level.time,
                end: end.max(level.time),
                bytes: level.value,
                kind,
                ..Slice::default()
            },
        );
    }

    /// Each row's columns in turn, as numbers of seven bits a byte. A start counts from the end before it, or from `origin`.
    pub fn pack(&self, origin: u64) -> Vec<u8> {
        let mut packed = Vec::new();
        let columns: [fn(&Slice) -> u64; 6] = [
            |slice| slice.end - slice.start,
            |slice| slice.kind.into(),
            |slice| slice.wait,
            |slice| slice.bytes,
            |slice| slice.others.into(),
            |slice| slice.empty,
        ];
        for row in self.tracks.values().flat_map(|track| &track.rows) {
            let gaps = row.iter().scan(origin, |end, slice| {
                Some(
                    slice
                        .start
                        .saturating_sub(std::mem::replace(end, slice.end)),
                )
            });
            for number in gaps.chain(columns.iter().flat_map(|column| row.iter().map(column))) {
                prost::encoding::encode_varint(number, &mut packed);
            }
        }
        packed
    }

    /// The time that the page shows: the run, or the part of it that was chosen.
    pub fn span(&self) -> [u64; 2] {
        let mut starts = Vec::new();
        let mut ends = Vec::new();
        for process in self
            .processes
            .iter()
            .filter(|process| process.setup.part.is_some())
        {
            process
                .gaps
                .for_recorded_parts(process.start..process.end, |time| {
                    if !time.is_empty() {
                        starts.push(time.start);
                        ends.push(time.end);
                    }
                });
        }
        let part = starts.into_iter().min().zip(ends.into_iter().max());
        part.map_or_else(|| self.run(), <[u64; 2]>::from)
    }

    /// The first start of a process or a slice, and the last end of a process.
    pub fn run(&self) -> [u64; 2] {
        let slices = self
            .tracks
            .values()
            .flat_map(|track| &track.rows)
            .filter_map(|row| Some(row.first()?.start));
        let start = self
            .processes
            .iter()
            .map(|process| process.start)
            .chain(slices)
            .min();
        [
            start,
            self.processes.iter().map(|process| process.end).max(),
        ]
        .map(Option::unwrap_or_default)
    }
}

impl PageTrack {
    pub fn row_lengths(&self) -> Vec<usize> {
        self.rows.iter().map(Vec::len).collect()
    }
}

impl Lanes {
    fn follow_memory(&mut self, catalogue: &Catalogue, event: &Event) {
        if let Detail::Memory(block) = &event.detail
            && let Some(level) = self.memory.follow(catalogue, event.time, block)
            && let Some(ended) = self.levels.insert(level.device, level)
            && catalogue.process.gaps.excluded_ns(ended.time..event.time)
                < event.time.saturating_sub(ended.time).max(1)
        {
            self.place_level(catalogue, ended, event.time);
        }
    }

    /// Only the events of the chosen part are counted in histograms.
    fn lay_out(&mut self, catalogue: &Catalogue, event: &Event, is_counted: bool) {
        if let Some(reading) = event.reading() {
            self.place_reading(catalogue, reading, event.time);
        }
        let Some((style, (mut start, end))) = style(catalogue, event).zip(event.interval()) else {
            return self.keep_if_unfinished(catalogue, event);
        };
        let mut agent = None;
        let mut bytes = 0;
        let mut ns = end - start;
        match &event.detail {
            Detail::Launch(launch) => {
                agent = Some(launch.agent);
                bytes = self.shapes.number(self.processes.len(), catalogue, launch);
            }
            Detail::Transfer(copy) => {
                agent = Some(copy.copier(catalogue)).filter(|agent| catalogue[*agent].is_gpu);
                bytes = copy.bytes;
            }
            Detail::Range(HostRange {
                kind: RangeKind::Construct(call),
                ..
            }) => ns = call.host_ns,
            Detail::Instant(InstantKind::Sample(sample)) => {
                start = end
                    .saturating_sub(sample.cpu_ns)
                    .max(catalogue.process.start)
                    .min(end)
            }
            _ => {}
        }
        let kind = self.kind(catalogue, event, style);
        if is_counted {
            let bin = ((ns.max(1) as f64).log2() * BINS) as u16;
            *self.kinds[kind as usize].bins.entry(bin).or_default() += 1;
        }
        let id = self.track_id(
            agent.map(|agent| catalogue[agent].gpu_number()),
            event.thread,
            style,
        );
        let queue = event.launch().map(|launch| launch.queue);
        let id = TrackId { queue, ..id };
        self.place(
            id,
            Slice {
                start,
                end,
                wait: start.saturating_sub(event.time),
                bytes,
                empty: 0,
                others: 0,
                kind,
            },
        );
    }
}

impl Sink for Lanes {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        if self.unseen.has(&catalogue.process) {
            self.steps.event(catalogue, event);
            self.follow_memory(catalogue, event);
            self.lay_out(catalogue, event, true);
        }
        Ok(())
    }

    /// What began before a part is drawn if it reaches into it, so that its GPU or its thread does not look idle.
    fn event_outside_part(&mut self, catalogue: &Catalogue, event: &Event) {
        if !self.unseen.has(&catalogue.process) {
            return;
        }
        self.steps.event_outside_part(catalogue, event);
        self.follow_memory(catalogue, event);
        let gaps = &catalogue.process.gaps;
        let reaches_in = event
            .interval()
            .is_none_or(|(start, end)| gaps.recorded_ns(start..end) > 0);
        if reaches_in && event.marker_range().is_none() {
            self.lay_out(catalogue, event, false);
        }
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        let process = &catalogue.process;
        if !self.unseen.has(process) {
            return Ok(());
        }
        for level in std::mem::take(&mut self.levels).into_values() {
            self.place_level(catalogue, level, process.end);
        }
        if let Some((steps, _)) = std::mem::take(&mut self.steps).finish(catalogue) {
            self.step_chart.add_process(steps.fold);
        }
        self.place_gaps(process);
        self.place_unfinished(catalogue);
        for (id, track) in self
            .tracks
            .iter_mut()
            .rev()
            .take_while(|(id, _)| id.process == self.processes.len())
        {
            let thread = catalogue
                .threads
                .get(&id.thread)
                .filter(|name| !name.is_empty());
            let owner = id.gpu.map_or_else(
                || {
                    thread.map_or(format!("Thread {}", id.thread), |name| {
                        format!("{name} {}", id.thread)
                    })
                },
                |gpu| format!("GPU {gpu}"),
            );
            track.name = match id.style {
                Style::Gap if process.setup.part.is_some() => "Left out".into(),
                Style::Gap => "Not recorded".into(),
                Style::Unfinished => format!("{owner} unfinished"),
                Style::Sample => format!("{owner} samples"),
                Style::Kernel => format!("{owner} kernels, queue {}", id.queue.unwrap_or(0)),
                Style::To => format!("Copies to {owner}"),
                Style::From => format!("Copies from {owner}"),
                Style::Copy => format!("Other copies of {owner}"),
                level if level.is_level() => format!("{owner} {}", level.name()),
                _ if id.thread >= 1 << 30 => thread.cloned().unwrap_or(owner),
                _ => owner,
            };
        }
        self.unseen.leave_out(process);
        self.processes.push(process.clone());
        self.known.clear();
        self.callers.clear();
        self.memory = AllocatedMemory::default();
        self.naming.reset();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_keeps_every_event_its_time_its_bytes_and_the_long_gaps() {
        let mut lanes = Lanes::default();
        let id = lanes.track_id(Some(0), 0, Style::To);
        for start in (0..10_000).map(|index| index * 700 + index / 5000 * 50_000_000) {
            lanes.place(
                id,
                Slice {
                    start,
                    end: start + 300,
                    wait: 5,
                    bytes: 8,
                    empty: 0,
                    others: 0,
                    kind: 0,
                },
            );
        }
        lanes.coarsen(100);
        let row = &lanes.tracks[&id].rows[0];
        let sum = |figure: fn(&Slice) -> u64| row.iter().map(figure).sum::<u64>();
        assert_eq!(
            [
                sum(|slice| u64::from(slice.others) + 1),
                sum(|slice| slice.end - slice.start - slice.empty),
                sum(|slice| slice.bytes)
            ],
            [10_000, 3_000_000, 80_000]
        );
        assert!(
            (40..=100).contains(&row.len())
                && row
                    .iter()
                    .all(|slice| slice.end - slice.start < lanes.grain)
        );
    }
}
