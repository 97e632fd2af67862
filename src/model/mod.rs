//! The model in the middle. A trace is one process: a catalogue, and a stream of events on one clock. Nothing here
//! reads or writes a file.

mod axis;
mod blocks;
mod built_kernel;
mod callers;
mod catalogue;
mod clause;
mod counter;
mod cutter;
mod describe;
mod event;
mod excerpt;
mod first_fit;
mod flaw;
mod gaps;
mod ids;
mod label;
mod location;
mod named;
mod naming;
mod observation;
mod place;
mod process;
mod range_names;
mod reading;
mod renamer;
mod shared_site;
mod sink;
mod site;
mod small_map;
mod source_facts;
mod wave_sample;

pub use axis::Aligner;
pub use blocks::Blocks;
pub use built_kernel::{BuiltKernel, KernelCode, KernelLoop, LineCode};
pub use callers::{SiteWithCallers, true_callers, true_callers_of};
pub use catalogue::{
    Agent, Catalogue, CodeObject, Kernel, ORIGIN_MARK, UNNAMED_ARRAY, without_origin,
};
pub use clause::Clause;
pub use counter::{Counted, Counter, Roof};
pub use cutter::{Cutter, RunPart, Windows};
pub use event::{
    Buffer, Call, DataOp, DataOperation, Detail, Direction, Event, HostRange, InstantKind, Launch,
    Memory, MemoryLevel, MemoryOperation, Origin, Phase, Purpose, RangeKind, Role, StartupStep,
    Timing, Transfer,
};
pub use excerpt::{Excerpt, Excerpter};
pub use first_fit::FirstFit;
pub use flaw::{AtomicRemedy, Defect, Flaw, HostLoop, VECTOR_WIDTHS};
pub use gaps::{Gap, GapCause, Gaps};
pub use ids::{AgentId, CodeObjectId, CounterId, KernelId, SiteId, VariableId};
pub use label::{
    Argument, CONSTRUCT_CATEGORY, Domain, Label, MARK, MARK_CATEGORY, MARKER_RANGE_CATEGORY,
    PROCESS_RANGE, THREAD_RANGE, Text,
};
pub use location::{Frame, Location, LocationId};
pub use named::Named;
pub(crate) use named::named_enum;
pub use naming::{AgentIndex, KernelStyle, Naming};
pub use observation::{
    FirstTouch, Gauge, GaugeKind, Metric, MetricValue, Paging, PagingKind, Sample, ThreadState,
};
pub use place::Place;
pub use process::{Ending, Fault, MemoryMode, Process, Setup};
pub use range_names::RangeNames;
pub use reading::{LONGEST_READING_INTERVAL_NS, Reading, microjoules_between};
pub use renamer::{OpenRanges, Renamer};
pub use shared_site::SharedSite;
pub use sink::{Sink, Source};
pub use site::{Construct, Site};
pub use small_map::SmallMap;
pub use source_facts::{
    Acceptance, DirectiveFacts, FileFacts, LineFacts, SourceFacts, WrittenItem, without_subscripts,
};
pub use wave_sample::{Progress, WaveSample};
