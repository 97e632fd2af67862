//! An OTF2 archive, written through the system's libotf2: `NAME.otf2`, `NAME.def` and the folder `NAME`.

use super::{
    Writer,
    draft::folder_of,
    spool::Spool,
    timeline::{Canvas, LaneId, Timeline, Track},
};
use crate::{
    model::{
        self, AgentId, Catalogue, DataOp, Detail, Domain, Event, HostRange, Memory,
        MemoryOperation, Naming, RangeKind, Sink,
    },
    sys::otf2::{Archive, Library, LocationGroup, Otf2Location, Otf2Region, Paradigm, Role},
};
use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;
use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};
use tempfile::TempDir;

pub struct Otf2Writer {
    timeline: Timeline,
    canvas: ArchiveCanvas,
    draft: TempDir,
    anchor: PathBuf,
}

/// A lane enters or leaves a region.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Step {
    time: u64,
    bytes: u64,
    region: u32,
    is_entry: u16,
    has_bytes: u16,
}

struct ArchiveCanvas {
    archive: Archive,
    /// Each lane's steps. The archive is given one lane after the other, since it has a large buffer for each open one.
    steps: Spool<Step>,
    /// The id of each region. Regions are told apart by name, and constructs also by file and line.
    regions: FxHashMap<Otf2Region, u32>,
    locations: Vec<Otf2Location>,
    /// Each lane's open regions.
    open: Vec<Vec<u32>>,
    groups: Vec<LocationGroup>,
    /// The current process's location groups: one for the process, and one for each agent.
    current: FxHashMap<Option<AgentId>, u32>,
    span: Option<(u64, u64)>,
}

impl ArchiveCanvas {
    fn group(&mut self, catalogue: &Catalogue, agent: Option<AgentId>) -> u32 {
        if let Some(group) = self.current.get(&agent) {
            return *group;
        }
        let process = &catalogue.process;
        let creator = agent.map(|_| self.group(catalogue, None));
        let name = match agent {
            Some(agent) => format!(
                "{} {} of process {}",
                catalogue[agent].kind(),
                catalogue[agent].type_index.unwrap_or(catalogue[agent].node),
                process.pid
            ),
            None => process
                .rank
                .map_or(format!("Process {}", process.pid), |rank| {
                    format!("Rank {rank}")
                }),
        };
        self.groups.push(LocationGroup {
            name,
            host: process.host.clone(),
            creator,
        });
        *self
            .current
            .entry(agent)
            .or_insert(self.groups.len() as u32 - 1)
    }

    /// Counts an event of a lane, and widens the span of the trace to its time.
    fn count_event(&mut self, lane: LaneId, time: u64) {
        self.locations[lane.0].events += 1;
        self.span = Some(self.span.map_or((time, time), |(start, end)| {
            (start.min(time), end.max(time))
        }));
    }
}

impl Canvas for ArchiveCanvas {
    fn lane(
        &mut self,
        catalogue: &Catalogue,
        _: LaneId,
        track: Track,
        _: usize,
        name: &str,
    ) -> Result<()> {
        let agent = match track {
            Track::Thread(_) => None,
            Track::Queue(agent, _) | Track::Copies(agent, _) => Some(agent),
        };
        let group = self.group(catalogue, agent);
        self.locations.push(Otf2Location {
            name: name.into(),
            group,
            is_thread: agent.is_none(),
            events: 0,
        });
        self.open.push(Vec::new());
        self.steps.add_list();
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
        let (role, bytes) = match &event.detail {
            Detail::Transfer(model::Transfer { bytes, .. })
            | Detail::Range(HostRange {
                kind: RangeKind::DataOp(DataOp { bytes, .. }),
                ..
            }) => (Role::DataTransfer, Some(*bytes)),
            Detail::Memory(Memory {
                operation: MemoryOperation::Alloc,
                bytes,
                ..
            }) => (Role::Allocate, Some(*bytes)),
            Detail::Memory(_) => (Role::Deallocate, None),
            _ => (Role::Function, None),
        };
        let paradigm = match event.domain() {
            Domain::Ompt | Domain::Offload => Paradigm::OpenMp,
            Domain::Marker => Paradigm::User,
            _ => Paradigm::Unknown,
        };
        let site = event.site(catalogue).filter(|_| event.is_offload_work());
        let source = site.and_then(|site| site.file.clone().zip(site.line));
        let next = self.regions.len() as u32;
        let region = *self
            .regions
            .entry(Otf2Region {
                name: name.into(),
                role,
                paradigm,
                source,
            })
            .or_insert(next);
        self.count_event(lane, time);
        let step = Step {
            time,
            bytes: bytes.unwrap_or(0),
            region,
            is_entry: 1,
            has_bytes: bytes.is_some().into(),
        };
        self.steps.push(lane.0, step)?;
        self.open[lane.0].push(region);
        if matches!(event.detail, Detail::Instant(_)) {
            self.leave(lane, time)
        } else {
            Ok(())
        }
    }

    fn leave(&mut self, lane: LaneId, time: u64) -> Result<()> {
        self.count_event(lane, time);
        let step = Step {
            time,
            region: self.open[lane.0].pop().unwrap_or_default(),
            ..Step::zeroed()
        };
        Ok(self.steps.push(lane.0, step)?)
    }
}

fn failure(anchor: &Path) -> String {
    format!("cannot write {}", anchor.display())
}

impl Otf2Writer {
    /// Checks that libotf2 can be loaded. An error says how to get it.
    pub fn check() -> Result<()> {
        Ok(Library::load().map(drop)?)
    }

    pub fn create(anchor: &Path, naming: Naming) -> Result<Self> {
        let create = || {
            let folder = anchor.with_extension("");
            ensure!(
                anchor.exists() || !folder.exists(),
                "{} is in the way, and belongs to no older archive",
                folder.display()
            );
            fs::create_dir_all(folder_of(anchor))?;
            let draft = TempDir::with_prefix_in(".hsaprof-", folder_of(anchor))?;
            let archive = Archive::create(
                Library::load()?,
                draft.path(),
                anchor.file_stem().unwrap_or_default(),
            )?;
            let canvas = ArchiveCanvas {
                archive,
                steps: Spool::new_in(draft.path())?,
                regions: FxHashMap::default(),
                locations: Vec::new(),
                open: Vec::new(),
                groups: Vec::new(),
                current: FxHashMap::default(),
                span: None,
            };
            Ok(Self {
                timeline: Timeline::new(naming),
                canvas,
                draft,
                anchor: anchor.into(),
            })
        };
        create().with_context(|| failure(anchor))
    }

    /// The anchor comes last, so that readers never see half an archive.
    fn publish(mut self) -> Result<()> {
        // Readers refuse an archive with no location.
        if self.canvas.locations.is_empty() {
            self.canvas.lane(
                &Catalogue::default(),
                LaneId(0),
                Track::Thread(0),
                0,
                "No events",
            )?;
        }
        let ArchiveCanvas {
            mut archive,
            steps,
            regions,
            locations,
            groups,
            span,
            ..
        } = self.canvas;
        for lane in 0..locations.len() {
            archive.begin_location()?;
            steps.replay(lane, |step| match step.is_entry {
                0 => archive.leave(step.time, step.region),
                _ => archive.enter(
                    step.time,
                    step.region,
                    (step.has_bytes != 0).then_some(step.bytes),
                ),
            })?;
        }
        let mut regions: Vec<_> = regions.into_iter().collect();
        regions.sort_by_key(|(_, number)| *number);
        archive.close(
            span.unwrap_or_default(),
            regions.iter().map(|(region, _)| region),
            &groups,
            &locations,
        )?;
        let [folder, definitions, anchor] =
            ["", "def", "otf2"].map(|extension| self.anchor.with_extension(extension));
        let drafted = |path: &Path| self.draft.path().join(path.file_name().unwrap_or_default());
        for file in fs::read_dir(drafted(&folder))?
            .flatten()
            .map(|entry| entry.path())
            .chain([drafted(&definitions), drafted(&anchor)])
        {
            File::open(file)?.sync_all()?;
        }
        if folder.exists() {
            fs::rename(&folder, self.draft.path().join("older"))?;
        }
        [folder, definitions, anchor]
            .iter()
            .try_for_each(|path| Ok(fs::rename(drafted(path), path)?))
    }
}

impl Sink for Otf2Writer {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        self.timeline
            .add(catalogue, event, &mut self.canvas)
            .with_context(|| failure(&self.anchor))
    }

    fn end(&mut self, _: &Catalogue) -> Result<()> {
        self.canvas.current.clear();
        self.timeline
            .end(&mut self.canvas)
            .with_context(|| failure(&self.anchor))
    }
}

impl Writer for Otf2Writer {
    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        let anchor = self.anchor.clone();
        self.publish()
            .with_context(|| failure(&anchor))
            .map(|()| vec![anchor])
    }
}
