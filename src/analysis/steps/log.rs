//! The work that a process issued, in order, with what each piece cost. Steps are stretches of this log.

use crate::model::{
    Blocks, Call, Catalogue, DataOperation, Detail, Direction, Domain, Event, HostRange, KernelId,
    Origin, Phase, RangeKind, SiteId, Text, VariableId,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::ops::AddAssign;

/// A kernel or a copy is added to its construct's entry if that is among this many of the latest.
const LOOK_BACK: usize = 8;
/// Ranges may have a number in their names, so only the first names are followed.
const MOST_RANGE_NAMES: usize = 256;

/// What an entry is a call or a launch of.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    Construct(SiteId),
    /// A kernel or a copy that no construct issued.
    Kernel(KernelId, Origin),
    Copy(Direction, Origin),
    Mpi(Text, Origin),
    Range(String),
    Startup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubjectId(pub u32);

/// What one subject cost, in one entry or over a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkCosts {
    pub calls: u64,
    pub host_ns: u64,
    pub kernel_ns: u64,
    pub copy_ns: u64,
    pub copy_bytes: u64,
    /// The time after this work in which neither a GPU, the offload runtime nor MPI was at work.
    pub host_after_ns: u64,
    /// The bytes that the subject mapped, less those of its buffers that were freed.
    pub mapped_bytes: i64,
}

impl WorkCosts {
    /// A blocking construct's host time includes its GPU time, so the longer of the two counts.
    pub fn ns(&self) -> u64 {
        self.host_ns
            .max(self.kernel_ns.saturating_add(self.copy_ns))
    }
}

impl AddAssign for WorkCosts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.host_ns = self.host_ns.saturating_add(other.host_ns);
        self.kernel_ns = self.kernel_ns.saturating_add(other.kernel_ns);
        self.copy_ns = self.copy_ns.saturating_add(other.copy_ns);
        self.copy_bytes = self.copy_bytes.saturating_add(other.copy_bytes);
        self.host_after_ns = self.host_after_ns.saturating_add(other.host_after_ns);
        self.mapped_bytes = self.mapped_bytes.saturating_add(other.mapped_bytes);
    }
}

/// What the repeating sequence is made of. A construct is another token on each thread and for each GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token {
    pub subject: SubjectId,
    thread: u32,
    device: u32,
    is_region_end: bool,
}

pub struct Entry {
    pub subject: SubjectId,
    /// `None` for work that cannot begin a step, such as a call of MPI.
    pub token: Option<Token>,
    pub issued: u64,
    /// For a kernel or a copy that no construct issued, these are the GPU's times.
    pub start: u64,
    pub end: u64,
    pub has_kernel: bool,
    pub copies_to_gpu: bool,
    pub is_in_part: bool,
    pub costs: WorkCosts,
}

#[derive(Default)]
pub struct WorkLog {
    pub entries: Vec<Entry>,
    subjects: Vec<Subject>,
    ids: FxHashMap<Subject, SubjectId>,
    range_name_count: usize,
    /// The latest end of any work so far.
    busy_until: u64,
    /// The subject of the work that ended then, or of a range that began since.
    latest: Option<SubjectId>,
    /// Who mapped each buffer, and its size.
    buffers: Blocks<(SubjectId, i64)>,
    /// The variable that each subject mapped last.
    pub mapped_variables: FxHashMap<SubjectId, VariableId>,
    is_in_part: bool,
}

impl WorkLog {
    pub fn subject(&self, id: SubjectId) -> &Subject {
        &self.subjects[id.0 as usize]
    }

    #[inline]
    fn id(&mut self, subject: Subject) -> SubjectId {
        if let Some(id) = self.ids.get(&subject) {
            return *id;
        }
        let id = SubjectId(self.subjects.len() as u32);
        self.subjects.push(subject.clone());
        self.ids.insert(subject, id);
        id
    }

    #[inline]
    fn push(&mut self, subject: SubjectId, event: &Event) -> &mut Entry {
        let (start, end) = event.interval().unwrap_or((event.time, event.time));
        self.entries.push(Entry {
            subject,
            token: None,
            issued: event.time,
            start,
            end,
            has_kernel: false,
            copies_to_gpu: false,
            is_in_part: self.is_in_part,
            costs: WorkCosts::default(),
        });
        self.entries.last_mut().expect("an entry was just added")
    }

    #[inline]
    fn recent_index(&self, subject: SubjectId) -> Option<usize> {
        let first = self.entries.len().saturating_sub(LOOK_BACK);
        let recent = &self.entries[first..];
        let position = recent.iter().rposition(|entry| entry.subject == subject)?;
        Some(first + position)
    }

    #[inline]
    fn recent_or_new(&mut self, subject: SubjectId, event: &Event) -> &mut Entry {
        match self.recent_index(subject) {
            Some(index) => &mut self.entries[index],
            None => self.push(subject, event),
        }
    }

    /// Charges the time in which nothing was at work, up to `time`, to the work before it.
    #[inline]
    pub fn idle_until(&mut self, catalogue: &Catalogue, time: u64) {
        if time <= self.busy_until {
            return;
        }
        let idle_ns = catalogue.process.observed_ns(self.busy_until..time);
        self.busy_until = time;
        let index = self.latest.and_then(|latest| self.recent_index(latest));
        if let Some(index) = index.or(self.entries.len().checked_sub(1)) {
            self.entries[index].costs.host_after_ns += idle_ns;
        }
    }

    #[inline]
    fn occupy(&mut self, catalogue: &Catalogue, subject: SubjectId, event: &Event) {
        let (start, end) = event.interval().unwrap_or((event.time, event.time));
        self.idle_until(catalogue, start);
        if end >= self.busy_until {
            self.busy_until = end;
            self.latest = Some(subject);
        }
    }

    /// Returns the token of the entry that the event begins, if it has one.
    #[inline]
    pub fn add(&mut self, catalogue: &Catalogue, event: &Event, is_in_part: bool) -> Option<Token> {
        self.is_in_part = is_in_part;
        match (&event.detail, event.origin) {
            (Detail::Range(range), _) => self.add_range(catalogue, event, range),
            (_, Origin::Startup) | (Detail::Instant(_) | Detail::Memory(_), _) => None,
            _ => self.add_gpu_work(catalogue, event),
        }
    }

    #[inline]
    fn add_range(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        range: &HostRange,
    ) -> Option<Token> {
        match (&range.kind, event.origin) {
            (RangeKind::Construct(call), Origin::Site(site)) => {
                return Some(self.add_call(catalogue, event, site, call));
            }
            (RangeKind::DataOp(_), Origin::Site(site)) => self.add_mapping(event, site),
            (RangeKind::Startup(_), _) => self.add_wait(catalogue, event, Subject::Startup),
            (RangeKind::Labelled(label), origin) => match event.domain() {
                Domain::Mpi => {
                    self.add_wait(catalogue, event, Subject::Mpi(label.name.clone(), origin))
                }
                Domain::Marker => {
                    return self.add_marker(catalogue, event, label.message.as_ref()?);
                }
                _ => {}
            },
            _ => {}
        }
        None
    }

    #[inline]
    fn add_call(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        site: SiteId,
        call: &Call,
    ) -> Token {
        let subject = self.id(Subject::Construct(site));
        self.occupy(catalogue, subject, event);
        let token = Token {
            subject,
            // Any helper thread may run a `nowait` construct.
            thread: if catalogue[site].nowait {
                0
            } else {
                event.thread
            },
            device: call.device.unwrap_or(0),
            is_region_end: call.phase == Phase::Exit,
        };
        let entry = self.push(subject, event);
        entry.token = Some(token);
        entry.has_kernel = matches!(call.phase, Phase::Target | Phase::OnHost);
        entry.costs.calls = call.begins(&catalogue[site]).into();
        entry.costs.host_ns = call.host_ns;
        token
    }

    fn add_wait(&mut self, catalogue: &Catalogue, event: &Event, subject: Subject) {
        let is_startup = subject == Subject::Startup;
        let subject = self.id(subject);
        // The stages of start-up lie within each other.
        let is_within = |entry: &Entry| entry.subject == subject && entry.end >= event.end();
        if is_startup && self.entries.last().is_some_and(is_within) {
            return;
        }
        self.occupy(catalogue, subject, event);
        let costs = &mut self.push(subject, event).costs;
        costs.calls = 1;
        costs.host_ns = event.end() - event.time;
    }

    fn add_marker(&mut self, catalogue: &Catalogue, event: &Event, name: &str) -> Option<Token> {
        let subject = Subject::Range(name.into());
        if !self.ids.contains_key(&subject) {
            if self.range_name_count == MOST_RANGE_NAMES {
                return None;
            }
            self.range_name_count += 1;
        }
        Some(self.add_range_as(catalogue, event, subject))
    }

    /// A range costs nothing itself. It takes the host's time up to the first work in it.
    pub fn add_range_as(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        subject: Subject,
    ) -> Token {
        let subject = self.id(subject);
        self.idle_until(catalogue, event.time);
        self.latest = Some(subject);
        let token = Token {
            subject,
            thread: event.thread,
            device: 0,
            is_region_end: false,
        };
        let entry = self.push(subject, event);
        entry.token = Some(token);
        entry.costs.calls = 1;
        token
    }

    /// A buffer's free is charged to whoever mapped it, so that what stays mapped shows at that line.
    fn add_mapping(&mut self, event: &Event, site: SiteId) {
        let Some(operation) = event.data_op() else {
            return;
        };
        match operation.operation {
            DataOperation::Alloc => {
                let subject = self.id(Subject::Construct(site));
                let bytes = i64::try_from(operation.bytes).unwrap_or(i64::MAX);
                let buffer = (subject, bytes);
                let replaced =
                    self.buffers
                        .add(operation.destination, operation.bytes, event.end(), buffer);
                self.change_mapped(event, subject, bytes);
                if let Some((mapper, bytes)) = replaced {
                    self.change_mapped(event, mapper, -bytes);
                }
                if let Some(variable) = operation.purpose.variable {
                    self.mapped_variables.insert(subject, variable);
                }
            }
            DataOperation::Delete => {
                if let Some((mapper, bytes)) = self.buffers.free(&operation.addresses(), event.time)
                {
                    self.change_mapped(event, mapper, -bytes);
                }
            }
            _ => {}
        }
    }

    fn change_mapped(&mut self, event: &Event, mapper: SubjectId, bytes: i64) {
        let costs = &mut self.recent_or_new(mapper, event).costs;
        costs.mapped_bytes = costs.mapped_bytes.saturating_add(bytes);
    }

    #[inline]
    fn add_gpu_work(&mut self, catalogue: &Catalogue, event: &Event) -> Option<Token> {
        let ns = event.timing()?.duration().unwrap_or(0);
        let mut costs = WorkCosts::default();
        let mut copies_to_gpu = false;
        let (own_subject, agent) = match &event.detail {
            Detail::Launch(launch) => {
                costs.kernel_ns = ns;
                (Subject::Kernel(launch.kernel, event.origin), launch.agent)
            }
            Detail::Transfer(copy) => {
                let direction = copy.direction(catalogue);
                costs.copy_ns = ns;
                costs.copy_bytes = copy.bytes;
                copies_to_gpu = direction == Direction::HostToDevice;
                (
                    Subject::Copy(direction, event.origin),
                    copy.copier(catalogue),
                )
            }
            _ => return None,
        };
        let construct = match event.origin {
            Origin::Site(site) if catalogue[site].construct.is_offload() => Some(site),
            _ => None,
        };
        let subject = self.id(construct.map_or(own_subject, Subject::Construct));
        self.occupy(catalogue, subject, event);
        let mut token = None;
        let entry = if construct.is_some() {
            self.recent_or_new(subject, event)
        } else {
            costs.calls = 1;
            token = Some(Token {
                subject,
                thread: event.thread,
                device: agent.0 as u32,
                is_region_end: false,
            });
            let entry = self.push(subject, event);
            entry.token = token;
            entry
        };
        entry.costs += costs;
        entry.has_kernel |= event.launch().is_some();
        entry.copies_to_gpu |= copies_to_gpu;
        token
    }

    /// Leaves one entry for each subject, with its costs added up.
    pub fn compact(&mut self) {
        let mut indices = FxHashMap::<SubjectId, usize>::default();
        for entry in std::mem::take(&mut self.entries) {
            let index = *indices.entry(entry.subject).or_insert(self.entries.len());
            match self.entries.get_mut(index) {
                Some(known) => known.costs += entry.costs,
                None => self.entries.push(entry),
            }
        }
    }
}
