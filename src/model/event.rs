//! What happened. All times are nanoseconds of `CLOCK_BOOTTIME`.

use super::{
    AgentId, Catalogue, Clause, Construct, Counted, FirstTouch, KernelId, Label, Paging, Reading,
    Sample, Site, SiteId, VariableId, named_enum,
};
use crate::journal::record::HASH_OF_ZEROS;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// When the event began on the host. For GPU work, that is its submission.
    pub time: u64,
    pub thread: u32,
    /// This is unique among a trace's ranges.
    pub id: u64,
    /// The id of the range in which the event began.
    pub parent: Option<u64>,
    pub origin: Origin,
    pub detail: Detail,
}

/// To what a cost is charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Origin {
    Site(SiteId),
    /// A runtime, a device or an image was being made ready.
    Startup,
    Outside,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    Range(HostRange),
    Instant(InstantKind),
    Launch(Launch),
    Transfer(Transfer),
    Memory(Memory),
}

/// A stretch of one thread's time.
#[derive(Clone, Debug, PartialEq)]
pub struct HostRange {
    pub end: u64,
    /// False if nothing told of the range's end, so that it was closed with what was around it.
    pub was_ended: bool,
    pub kind: RangeKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RangeKind {
    Construct(Call),
    DataOp(DataOp),
    Submit,
    Startup(StartupStep),
    /// The agent hashed data, under `--check-data`.
    DataCheck,
    Paging(Box<Paging>),
    Labelled(Label),
}

#[derive(Clone, Debug, PartialEq)]
pub enum InstantKind {
    Sample(Sample),
    FirstTouch(Box<FirstTouch>),
    Reading(Box<Reading>),
    /// The program was given the device address of what is mapped from this host address.
    AddressTaken {
        host_address: u64,
    },
    Labelled(Label),
}

/// One call of a construct or a routine.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub phase: Phase,
    /// How long the call held threads, without start-up. For `nowait`, that goes on after the range's end.
    pub host_ns: u64,
    pub device: Option<u32>,
    /// Whether OMPT told of the call.
    pub is_announced: bool,
    /// How often a target region's loop runs, where the compiler tells.
    pub trip_count: Option<u64>,
}

impl Call {
    /// Whether this call counts as one of its site.
    ///
    /// The end of a `target data` region belongs to the call that began it. The routines that a compiler calls for a
    /// target region belong to that region's launch.
    pub fn begins(&self, site: &Site) -> bool {
        match self.phase {
            Phase::Exit => !site.construct.is_region(),
            Phase::Routine => site.construct != Construct::Target,
            _ => true,
        }
    }
}

named_enum! {
    Phase {
        Target = "target",
        /// A target region that the runtime handed back, to run on the host.
        OnHost = "target on host",
        Enter = "enter data",
        Exit = "exit data",
        Update = "update",
        Routine = "routine",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DataOp {
    pub operation: DataOperation,
    pub source: u64,
    pub destination: u64,
    /// OpenMP's numbers for the two devices, as the runtime gave them.
    pub source_device: i32,
    pub destination_device: i32,
    pub bytes: u64,
    pub purpose: Purpose,
    /// `None` if the item has no name, or if others of its construct may have caused the operation too.
    pub clause: Option<Clause>,
    /// A hash of what the operation copied, under `--check-data`.
    pub contents: Option<u64>,
}

impl DataOp {
    /// The host's memory that is copied, or that a buffer is allocated for.
    pub fn host_range(&self) -> Range<u64> {
        let start = match self.operation {
            DataOperation::FromDevice => self.destination,
            _ => self.source,
        };
        start..start.saturating_add(self.bytes)
    }

    /// The device's memory that is copied or allocated.
    pub fn device_range(&self) -> Range<u64> {
        let start = match self.operation {
            DataOperation::FromDevice => self.source,
            _ => self.destination,
        };
        start..start.saturating_add(self.bytes)
    }

    pub fn copies_only_zeros(&self) -> bool {
        self.contents == Some(HASH_OF_ZEROS)
    }

    /// Both addresses. Runtimes differ in which of them a deletion gives.
    pub fn addresses(&self) -> [u64; 2] {
        [self.source, self.destination]
    }

    /// OpenMP's number for the device that the operation is on.
    pub fn device(&self) -> u32 {
        let device = match self.operation {
            DataOperation::FromDevice | DataOperation::Delete => self.source_device,
            _ => self.destination_device,
        };
        device.try_into().unwrap_or(0)
    }
}

named_enum! {
    DataOperation {
        Alloc = "alloc",
        ToDevice = "to device",
        FromDevice = "from device",
        Delete = "delete",
        Associate = "associate",
        Disassociate = "disassociate",
        Other = "other",
    }
}

named_enum! {
    StartupStep {
        Runtime = "runtime start-up",
        Device = "device start-up",
        Queue = "queue creation",
        Image = "image load",
    }
}

/// What data is moved for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Purpose {
    pub role: Option<Role>,
    pub variable: Option<VariableId>,
}

named_enum! {
    Role {
        Variable = "variable",
        /// A pointer on the device is set to its target's device address.
        Attachment = "attachment",
        /// A Fortran array's bounds and address.
        Descriptor = "descriptor",
        Runtime = "runtime",
        /// The construct has something that hsaprof does not know, so the role may be any of the others.
        Unrecognized = "unrecognized",
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    /// `shift_ns` has been added to both times, to remove skew.
    Timed { start: u64, end: u64, shift_ns: i64 },
    /// The operation's stamps were spoiled, or may have been another operation's.
    Untimed,
    /// The operation was not seen to finish.
    Unfinished,
}

impl Timing {
    /// Profilers write zeros or reversed times for what they could not time.
    pub fn of_imported(start: u64, end: u64) -> Self {
        if start == 0 || end < start {
            Self::Untimed
        } else {
            Self::Timed {
                start,
                end,
                shift_ns: 0,
            }
        }
    }

    #[inline]
    pub fn duration(self) -> Option<u64> {
        self.interval().map(|(start, end)| end - start)
    }

    /// The start and the end.
    pub fn interval(self) -> Option<(u64, u64)> {
        if let Self::Timed { start, end, .. } = self {
            Some((start, end))
        } else {
            None
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub kernel: KernelId,
    pub agent: AgentId,
    pub queue: u64,
    /// Only other tools' files have a stream and a number for the dispatch.
    pub stream: u64,
    pub dispatch: Option<u64>,
    /// The marker range that the kernel is named after.
    pub region: Option<String>,
    /// The grid and the workgroup are in work-items.
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub timing: Timing,
    pub counted: Option<Box<Counted>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Buffer {
    pub agent: AgentId,
    pub address: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    /// `None` for a fill.
    pub source: Option<Buffer>,
    pub destination: Buffer,
    pub bytes: u64,
    pub stream: u64,
    pub purpose: Purpose,
    pub timing: Timing,
    /// The launch, if HIP made the copy with a kernel of its own. The times that count are the transfer's.
    pub kernel: Option<Box<Launch>>,
}

named_enum! {
    Direction {
        HostToDevice = "MEMORY_COPY_HOST_TO_DEVICE",
        DeviceToHost = "MEMORY_COPY_DEVICE_TO_HOST",
        DeviceToDevice = "MEMORY_COPY_DEVICE_TO_DEVICE",
        HostToHost = "MEMORY_COPY_HOST_TO_HOST",
        Fill = "MEMORY_FILL",
    }
}

impl Direction {
    pub fn words(self) -> &'static str {
        match self {
            Self::HostToDevice => "copy to GPU",
            Self::DeviceToHost => "copy from GPU",
            Self::DeviceToDevice => "copy GPU to GPU",
            Self::HostToHost => "copy host to host",
            Self::Fill => "fill",
        }
    }
}

impl Transfer {
    pub fn by_kernel(launch: Launch, source: Buffer, destination: Buffer, bytes: u64) -> Self {
        Self {
            source: Some(source),
            destination,
            bytes,
            stream: launch.stream,
            purpose: Purpose::default(),
            timing: launch.timing,
            kernel: Some(Box::new(Launch {
                timing: Timing::Untimed,
                ..launch
            })),
        }
    }

    /// The agent that carries the transfer out: its source if that is a GPU, else its destination.
    pub fn copier(&self, catalogue: &Catalogue) -> AgentId {
        self.source
            .filter(|source| catalogue[source.agent].is_gpu)
            .unwrap_or(self.destination)
            .agent
    }

    pub fn direction(&self, catalogue: &Catalogue) -> Direction {
        let on_gpu = |buffer: Buffer| catalogue[buffer.agent].is_gpu;
        match (self.source.map(on_gpu), on_gpu(self.destination)) {
            (None, _) => Direction::Fill,
            (Some(false), true) => Direction::HostToDevice,
            (Some(true), false) => Direction::DeviceToHost,
            (Some(true), true) => Direction::DeviceToDevice,
            (Some(false), false) => Direction::HostToHost,
        }
    }
}

/// An allocation or a free in HSA. These do not pair with OpenMP's, since libomptarget pools small blocks.
#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    pub end: u64,
    pub operation: MemoryOperation,
    pub level: MemoryLevel,
    pub agent: Option<AgentId>,
    pub address: u64,
    pub bytes: u64,
    pub variable: Option<VariableId>,
    /// Only scratch has a queue, and flags from ROCr.
    pub queue: u64,
    pub scratch_flags: u32,
}

named_enum! {
    MemoryOperation {
        Alloc = "ALLOC",
        Free = "FREE",
        Reclaim = "RECLAIM",
    }
}

named_enum! {
    MemoryLevel {
        Real = "REAL",
        Virtual = "VIRTUAL",
        Scratch = "SCRATCH",
    }
}

impl Event {
    #[inline]
    pub fn range_kind(&self) -> Option<&RangeKind> {
        match &self.detail {
            Detail::Range(range) => Some(&range.kind),
            _ => None,
        }
    }

    /// The call, if the event is one of a construct.
    #[inline]
    pub fn call(&self) -> Option<&Call> {
        match (self.origin, self.range_kind()?) {
            (Origin::Site(_), RangeKind::Construct(call)) => Some(call),
            _ => None,
        }
    }

    #[inline]
    pub fn launch(&self) -> Option<&Launch> {
        match &self.detail {
            Detail::Launch(launch) => Some(launch),
            _ => None,
        }
    }

    /// A copy that a kernel made, as that kernel. `None` for any other event.
    #[inline]
    pub fn as_copying_kernel(&self) -> Option<Self> {
        let Detail::Transfer(Transfer {
            kernel: Some(launch),
            timing,
            ..
        }) = &self.detail
        else {
            return None;
        };
        let launch = Launch {
            timing: *timing,
            ..Launch::clone(launch)
        };
        Some(Self {
            detail: Detail::Launch(launch),
            ..*self
        })
    }

    #[inline]
    pub fn data_op(&self) -> Option<&DataOp> {
        match self.range_kind()? {
            RangeKind::DataOp(operation) => Some(operation),
            _ => None,
        }
    }

    #[inline]
    pub fn paging(&self) -> Option<&Paging> {
        match self.range_kind()? {
            RangeKind::Paging(paging) => Some(paging),
            _ => None,
        }
    }

    #[inline]
    pub fn sample(&self) -> Option<Sample> {
        match self.detail {
            Detail::Instant(InstantKind::Sample(sample)) => Some(sample),
            _ => None,
        }
    }

    #[inline]
    pub fn reading(&self) -> Option<&Reading> {
        match &self.detail {
            Detail::Instant(InstantKind::Reading(reading)) => Some(reading),
            _ => None,
        }
    }

    /// The label of a range or an instant that hsaprof does not look into.
    #[inline]
    pub fn label(&self) -> Option<&Label> {
        match (&self.detail, self.range_kind()) {
            (Detail::Instant(InstantKind::Labelled(label)), _)
            | (_, Some(RangeKind::Labelled(label))) => Some(label),
            _ => None,
        }
    }

    /// Whether the event is GPU work, an allocation, or a part of a construct or of start-up. Every other event tells
    /// only what went on beside those.
    #[inline]
    pub fn is_offload_work(&self) -> bool {
        match &self.detail {
            Detail::Instant(_) => false,
            Detail::Range(range) => matches!(
                range.kind,
                RangeKind::Construct(_)
                    | RangeKind::DataOp(_)
                    | RangeKind::Submit
                    | RangeKind::Startup(_)
            ),
            Detail::Launch(_) | Detail::Transfer(_) | Detail::Memory(_) => true,
        }
    }

    /// The id that ties GPU work to the range that issued it.
    pub fn correlation(&self) -> u64 {
        match self.detail {
            Detail::Range(_) | Detail::Instant(_) => self.id,
            _ => self.parent.unwrap_or(self.id),
        }
    }

    #[inline]
    pub fn timing(&self) -> Option<Timing> {
        match &self.detail {
            Detail::Launch(Launch { timing, .. }) | Detail::Transfer(Transfer { timing, .. }) => {
                Some(*timing)
            }
            _ => None,
        }
    }

    /// The last time that is known of the event.
    #[inline]
    pub fn end(&self) -> u64 {
        match &self.detail {
            Detail::Range(HostRange { end, .. }) | Detail::Memory(Memory { end, .. }) => *end,
            _ => self
                .timing()
                .and_then(Timing::interval)
                .map_or(self.time, |(_, end)| end),
        }
    }
}
