//! A Perfetto trace: tracks for threads, queues and copies, arrows to GPU work, and each GPU's memory in use.

mod protocol;

use super::{
    Writer,
    draft::Draft,
    timeline::{Canvas, LaneId, Timeline, Track},
};
use crate::model::{
    AgentId, Argument, Call, Catalogue, DataOp, DataOperation, Detail, Domain, Event, HostRange,
    Memory, MemoryLevel, MemoryOperation, Named, Naming, Origin, Phase, Process, RangeKind, Sink,
    Text, Transfer,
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
    /// The agent and the size of each live allocation, since other tools' files give a free neither.
    blocks: FxHashMap<u64, (AgentId, u64)>,
    /// Each GPU's counter track, and its bytes in use.
    in_use: FxHashMap<AgentId, (u64, u64)>,
}

struct TraceFile {
    draft: Draft,
    /// Numbers tracks and flows alike.
    last_id: u64,
    lanes: Vec<u64>,
    /// The current process's track, and the pid that it is shown with.
    process: Option<(u64, i32)>,
    pids: FxHashSet<i32>,
    /// By thread, the flow of the latest construct that launches a kernel, and of the latest data operation that copies.
    flows: FxHashMap<(u32, Domain), (Origin, u64)>,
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

    /// Viewers join processes that have one pid, as two on different nodes may.
    fn process(&mut self, process: &Process) -> Result<(u64, i32)> {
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
        Ok(*self.process.insert((uuid, pid)))
    }

    /// The flow that an event starts, and the one that it ends.
    fn flows(&mut self, event: &Event) -> (Option<u64>, Option<u64>) {
        let leads_to = match &event.detail {
            Detail::Range(HostRange {
                kind:
                    RangeKind::Construct(Call {
                        phase: Phase::Target,
                        ..
                    }),
                ..
            }) => Domain::Kernel,
            Detail::Range(HostRange {
                kind:
                    RangeKind::DataOp(DataOp {
                        operation: DataOperation::ToDevice | DataOperation::FromDevice,
                        ..
                    }),
                ..
            }) => Domain::Copy,
            Detail::Launch(_) | Detail::Transfer(_) => {
                let flow = self
                    .flows
                    .remove(&(event.thread, event.domain()))
                    .filter(|(origin, _)| *origin == event.origin);
                return (None, flow.map(|(_, flow)| flow));
            }
            _ => return (None, None),
        };
        let flow = self.new_id();
        self.flows
            .insert((event.thread, leads_to), (event.origin, flow));
        (Some(flow), None)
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
        let (parent, pid) = self.process(&catalogue.process)?;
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
        let (starts_flow, ends_flow) = self.flows(event);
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

impl PerfettoWriter {
    pub fn create(path: &Path, naming: Naming) -> Result<Self> {
        let draft = Draft::new(path)?;
        let (last_id, lanes, process, pids, flows, blocks, in_use) = Default::default();
        let file = TraceFile {
            draft,
            last_id,
            lanes,
            process,
            pids,
            flows,
        };
        Ok(Self {
            timeline: Timeline::new(naming),
            file,
            blocks,
            in_use,
        })
    }

    fn count_memory(&mut self, catalogue: &Catalogue, time: u64, memory: &Memory) -> Result<()> {
        let is_alloc = memory.operation == MemoryOperation::Alloc;
        let block = if is_alloc {
            memory.agent.map(|agent| (agent, memory.bytes))
        } else {
            self.blocks.remove(&memory.address)
        };
        let Some((agent, bytes)) = block.filter(|(agent, _)| catalogue[*agent].is_gpu) else {
            return Ok(());
        };
        self.blocks
            .extend(is_alloc.then_some((memory.address, (agent, bytes))));
        let (track, before) = match self.in_use.get(&agent) {
            Some(known) => *known,
            None => {
                let name = format!(
                    "{} memory in use",
                    self.timeline.naming.agent(&catalogue[agent])
                );
                let counter = CounterDescriptor { unit: UNIT_BYTES };
                let parent = Some(self.file.process(&catalogue.process)?.0);
                (
                    self.file.track(TrackDescriptor {
                        name: Some(name),
                        parent,
                        counter: Some(counter),
                        ..TrackDescriptor::default()
                    })?,
                    0,
                )
            }
        };
        let after = if is_alloc {
            before.saturating_add(bytes)
        } else {
            before.saturating_sub(bytes)
        };
        self.in_use.insert(agent, (track, after));
        self.file.event(
            time,
            TrackEvent {
                kind: COUNTER,
                track,
                counter: Some(after as i64),
                ..TrackEvent::default()
            },
        )
    }
}

impl Sink for PerfettoWriter {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        match &event.detail {
            Detail::Memory(memory) if memory.level != MemoryLevel::Scratch => {
                self.count_memory(catalogue, event.time, memory)?
            }
            _ => {}
        }
        self.timeline.add(catalogue, event, &mut self.file)
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.timeline.end(&mut self.file)?;
        self.file.process(&catalogue.process)?;
        (self.file.process, self.file.flows, self.blocks, self.in_use) = Default::default();
        Ok(())
    }
}

impl Writer for PerfettoWriter {
    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        Ok(vec![self.file.draft.publish()?])
    }
}
