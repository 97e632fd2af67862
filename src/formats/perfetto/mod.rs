//! A Perfetto trace: tracks for threads, queues and copies, arrows to GPU work, and each GPU's gauges.

mod protocol;

use super::{
    Writer,
    draft::Draft,
    timeline::{Canvas, LaneId, Timeline, Track},
};
use crate::{
    analysis::peaks::AllocatedMemory,
    model::{
        AgentId, Argument, Catalogue, DataOp, DataOperation, Detail, Domain, Event, Gauge,
        GaugeKind, Memory, Named, Naming, Origin, Phase, Process, RangeKind, Sink, Text, Transfer,
    },
};
use anyhow::{Context, Result};
use prost::Message;
use protocol::{
    Annotation, COUNTER, CounterDescriptor, INSTANT, Packet, ProcessDescriptor, SLICE_BEGIN,
    SLICE_END, ThreadDescriptor, Trace, TrackDescriptor, TrackEvent, UNIT_BYTES,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{
    io::Write,
    path::{Path, PathBuf},
};

pub struct PerfettoWriter {
    timeline: Timeline,
    file: TraceFile,
    memory: AllocatedMemory,
    counter_tracks: FxHashMap<(AgentId, GaugeKind), u64>,
}

#[derive(Clone, Copy)]
struct ProcessTrack {
    uuid: u64,
    /// The pid that the process is shown with.
    pid: i32,
}

/// An arrow that has left a range on the host, and has not reached its GPU work yet.
struct OpenFlow {
    origin: Origin,
    id: u64,
}

struct TraceFile {
    draft: Draft,
    /// The last id that was given to a track or a flow.
    last_id: u64,
    /// The track of each lane.
    lanes: Vec<u64>,
    process: Option<ProcessTrack>,
    pids: FxHashSet<i32>,
    /// By thread, the flow of the latest construct that launches a kernel, and of the latest data operation that copies.
    flows: FxHashMap<(u32, Domain), OpenFlow>,
}

impl TraceFile {
    fn write(&mut self, packet: Packet) -> Result<()> {
        self.draft
            .write_all(
                &Trace {
                    packet: Packet {
                        sequence: 1,
                        ..packet
                    },
                }
                .encode_to_vec(),
            )
            .with_context(|| self.draft.failure())
    }

    fn event(&mut self, time: u64, event: TrackEvent) -> Result<()> {
        self.write(Packet {
            timestamp: Some(time),
            event: Some(event),
            ..Packet::default()
        })
    }

    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn track(&mut self, track: TrackDescriptor) -> Result<u64> {
        let uuid = self.new_id();
        self.write(Packet {
            track: Some(TrackDescriptor { uuid, ..track }),
            ..Packet::default()
        })
        .map(|()| uuid)
    }

    /// The current process's track. Viewers join processes that have one pid, as two on different nodes may, so each
    /// gets a pid of its own.
    fn process(&mut self, process: &Process) -> Result<ProcessTrack> {
        if let Some(known) = self.process {
            return Ok(known);
        }
        let pid = (process.pid.max(1) as i32..)
            .find(|pid| self.pids.insert(*pid))
            .unwrap_or_default();
        let name = process
            .rank
            .map(|rank| format!("rank {rank}: "))
            .unwrap_or_default()
            + &process.command;
        let uuid = self.track(TrackDescriptor {
            process: Some(ProcessDescriptor { pid, name }),
            ..TrackDescriptor::default()
        })?;
        Ok(*self.process.insert(ProcessTrack { uuid, pid }))
    }

    /// Starts an arrow, if the event is a range that leads to GPU work.
    fn start_flow(&mut self, event: &Event) -> Option<u64> {
        let leads_to = match event.range_kind()? {
            RangeKind::Construct(call) if call.phase == Phase::Target => Domain::Kernel,
            RangeKind::DataOp(DataOp {
                operation: DataOperation::ToDevice | DataOperation::FromDevice,
                ..
            }) => Domain::Copy,
            _ => return None,
        };
        let id = self.new_id();
        let flow = OpenFlow {
            origin: event.origin,
            id,
        };
        self.flows.insert((event.thread, leads_to), flow);
        Some(id)
    }

    /// Ends the arrow that leads to the event, if there is one.
    fn end_flow(&mut self, event: &Event) -> Option<u64> {
        let flow = self.flows.remove(&(event.thread, event.domain()))?;
        (flow.origin == event.origin).then_some(flow.id)
    }
}

fn annotations(catalogue: &Catalogue, event: &Event) -> Vec<Annotation> {
    let number = |number: u64| Argument::Number(number as i64);
    let text = |text: String| Argument::Text(text.into());
    let sizes = |[x, y, z]: [u32; 3]| text(format!("{x}x{y}x{z}"));
    let mut own = vec![("corr_id", number(event.correlation()))];
    match &event.detail {
        Detail::Launch(launch) => own.extend([
            ("grid_size", sizes(launch.grid)),
            ("workgroup_size", sizes(launch.workgroup)),
            ("lds_size", number(launch.lds_bytes.into())),
            ("scratch_size", number(launch.scratch_bytes.into())),
        ]),
        Detail::Transfer(Transfer { bytes, .. }) | Detail::Memory(Memory { bytes, .. }) => {
            own.push(("bytes", number(*bytes)))
        }
        _ => {}
    }
    own.extend(event.site(catalogue).map(|site| {
        (
            "site",
            text(format!("{} {}", site.place(), site.directive())),
        )
    }));
    own.extend(
        event
            .variable(catalogue)
            .map(|variable| ("variable", text(variable.into()))),
    );
    let annotate = |(name, value): (Text, Argument)| match value {
        Argument::Number(number) => Annotation {
            name: name.into(),
            number: Some(number),
            text: None,
        },
        Argument::Text(text) => Annotation {
            name: name.into(),
            number: None,
            text: Some(text.into()),
        },
    };
    own.into_iter()
        .map(|(name, value)| (name.into(), value))
        .chain(event.arguments())
        .map(annotate)
        .collect()
}

impl Canvas for TraceFile {
    fn lane(
        &mut self,
        catalogue: &Catalogue,
        _: LaneId,
        track: Track,
        index: usize,
        name: &str,
    ) -> Result<()> {
        let ProcessTrack { uuid: parent, pid } = self.process(&catalogue.process)?;
        let described = match track {
            Track::Thread(tid @ 1..) if index == 0 => TrackDescriptor {
                thread: Some(ThreadDescriptor {
                    pid,
                    tid: tid as i32,
                    name: name.into(),
                }),
                ..TrackDescriptor::default()
            },
            _ => TrackDescriptor {
                name: Some(name.into()),
                ..TrackDescriptor::default()
            },
        };
        let uuid = self.track(TrackDescriptor {
            parent: Some(parent),
            ..described
        })?;
        self.lanes.push(uuid);
        Ok(())
    }

    fn enter(
        &mut self,
        catalogue: &Catalogue,
        lane: LaneId,
        time: u64,
        event: &Event,
        name: &str,
    ) -> Result<()> {
        let starts_flow = self.start_flow(event);
        let ends_flow = self.end_flow(event);
        let slice = TrackEvent {
            annotations: annotations(catalogue, event),
            kind: if matches!(event.detail, Detail::Instant(_)) {
                INSTANT
            } else {
                SLICE_BEGIN
            },
            track: self.lanes[lane.0],
            category: Some(event.domain().name().to_lowercase()),
            name: Some(name.into()),
            counter: None,
            starts_flow,
            ends_flow,
        };
        self.event(time, slice)
    }

    fn leave(&mut self, lane: LaneId, time: u64) -> Result<()> {
        self.event(
            time,
            TrackEvent {
                kind: SLICE_END,
                track: self.lanes[lane.0],
                ..TrackEvent::default()
            },
        )
    }
}

fn unit_of(kind: GaugeKind) -> CounterDescriptor {
    let named = |name: &str| CounterDescriptor {
        unit: 0,
        unit_name: Some(name.into()),
    };
    match kind {
        GaugeKind::AllocatedBytes => CounterDescriptor {
            unit: UNIT_BYTES,
            unit_name: None,
        },
        GaugeKind::Watts => named("W"),
        GaugeKind::ComputeMhz => named("MHz"),
        GaugeKind::HotspotCelsius => named("C"),
        GaugeKind::ThrottledPercent => named("%"),
    }
}

impl PerfettoWriter {
    pub fn create(path: &Path, naming: Naming) -> Result<Self> {
        let draft = Draft::new(path)?;
        let file = TraceFile {
            draft,
            last_id: 0,
            lanes: Vec::new(),
            process: None,
            pids: FxHashSet::default(),
            flows: FxHashMap::default(),
        };
        Ok(Self {
            timeline: Timeline::new(naming),
            file,
            memory: AllocatedMemory::default(),
            counter_tracks: FxHashMap::default(),
        })
    }

    fn counter_track(&mut self, catalogue: &Catalogue, gauge: Gauge) -> Result<u64> {
        let key = (gauge.device, gauge.kind);
        if let Some(track) = self.counter_tracks.get(&key) {
            return Ok(*track);
        }
        let device = self.timeline.naming.agent(&catalogue[gauge.device]);
        let process = self.file.process(&catalogue.process)?;
        let track = self.file.track(TrackDescriptor {
            name: Some(format!("{device} {}", gauge.kind.name())),
            parent: Some(process.uuid),
            counter: Some(unit_of(gauge.kind)),
            ..TrackDescriptor::default()
        })?;
        self.counter_tracks.insert(key, track);
        Ok(track)
    }

    fn write_gauge(&mut self, catalogue: &Catalogue, gauge: Gauge) -> Result<()> {
        let value = TrackEvent {
            kind: COUNTER,
            track: self.counter_track(catalogue, gauge)?,
            counter: Some(gauge.value as i64),
            ..TrackEvent::default()
        };
        self.file.event(gauge.time, value)
    }
}

impl Sink for PerfettoWriter {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        if let Detail::Memory(block) = &event.detail
            && let Some(gauge) = self.memory.follow(catalogue, event.time, block)
        {
            self.write_gauge(catalogue, gauge)?;
        }
        if let Some(reading) = event.reading() {
            for gauge in reading.gauges(catalogue, event.time) {
                self.write_gauge(catalogue, gauge)?;
            }
        }
        self.timeline.add(catalogue, event, &mut self.file)
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.timeline.end(&mut self.file)?;
        self.file.process(&catalogue.process)?;
        self.file.process = None;
        self.file.flows.clear();
        self.memory = AllocatedMemory::default();
        self.counter_tracks.clear();
        Ok(())
    }
}

impl Writer for PerfettoWriter {
    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        Ok(vec![self.file.draft.publish()?])
    }
}
