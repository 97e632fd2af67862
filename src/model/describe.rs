//! An event in rocprofv3's terms, in which every range and instant is a category, a name and arguments. The writers of
//! its formats go that way, and their readers go back.

use super::{
    Argument, CONSTRUCT_CATEGORY, Catalogue, Detail, Domain, Event, FirstTouch, InstantKind, Label,
    Memory, MemoryLevel, MemoryOperation, Named, Origin, Paging, PagingKind, RangeKind, Reading,
    Sample, Site, Text, ThreadState, Timing,
};

const DATA_CHECK: &str = "hsaprof_check_data";
const ADDRESS_TAKEN: &str = "omp_device_address";
const READING: &str = "gpu_reading";
const FIRST_TOUCH: &str = "omp_first_touch";

impl Memory {
    pub fn operation_name(&self) -> &'static str {
        match (self.level, self.operation) {
            (MemoryLevel::Real, MemoryOperation::Alloc) => "MEMORY_ALLOCATION_ALLOCATE",
            (MemoryLevel::Real, _) => "MEMORY_ALLOCATION_FREE",
            (MemoryLevel::Virtual, MemoryOperation::Alloc) => "MEMORY_ALLOCATION_VMEM_ALLOCATE",
            (MemoryLevel::Virtual, _) => "MEMORY_ALLOCATION_VMEM_FREE",
            (MemoryLevel::Scratch, MemoryOperation::Alloc) => "SCRATCH_MEMORY_ALLOC",
            (MemoryLevel::Scratch, MemoryOperation::Free) => "SCRATCH_MEMORY_FREE",
            (MemoryLevel::Scratch, MemoryOperation::Reclaim) => "SCRATCH_MEMORY_ASYNC_RECLAIM",
        }
    }

    /// The result has only its level and its operation set.
    pub fn from_operation_name(name: &str) -> Option<Self> {
        for &level in MemoryLevel::ALL {
            for &operation in MemoryOperation::ALL {
                let memory = Self {
                    level,
                    operation,
                    end: 0,
                    agent: None,
                    address: 0,
                    bytes: 0,
                    variable: None,
                    queue: 0,
                    scratch_flags: 0,
                };
                if memory.operation_name() == name {
                    return Some(memory);
                }
            }
        }
        None
    }
}

impl RangeKind {
    /// The kind of a range that a file has under this label.
    pub fn from_label(label: Label) -> Self {
        if label.category == CONSTRUCT_CATEGORY && label.name == DATA_CHECK {
            return Self::DataCheck;
        }
        match PagingKind::from_name(&label.name) {
            Some(kind) if label.category == Domain::Paging.name() => {
                Self::Paging(Box::new(Paging {
                    kind,
                    address: label.number("address").unwrap_or(0),
                    bytes: label.number("bytes").unwrap_or(0),
                    variable: label.text("variable"),
                    kernel: label.text("kernel"),
                }))
            }
            _ => Self::Labelled(label),
        }
    }
}

impl InstantKind {
    /// The kind of an instant that a file has under this label.
    pub fn from_label(label: Label) -> Self {
        let number = |name| label.number(name).unwrap_or(0);
        if label.category == Domain::Sample.name()
            && let Some(state) = ThreadState::from_name(&label.name)
        {
            let cpu_ns = number("ns");
            return Self::Sample(Sample { state, cpu_ns });
        }
        if label.category == Domain::Sensor.name()
            && let Some(reading) = Reading::from_label(&label)
        {
            return Self::Reading(Box::new(reading));
        }
        match (&*label.category, &*label.name) {
            (CONSTRUCT_CATEGORY, ADDRESS_TAKEN) => Self::AddressTaken {
                host_address: number("host_address"),
            },
            (CONSTRUCT_CATEGORY, FIRST_TOUCH) => Self::FirstTouch(Box::new(FirstTouch {
                host_address: number("host_address"),
                bytes: number("bytes"),
                variable: label.text("variable"),
                allocated_at: label.text("allocated_at"),
            })),
            _ => Self::Labelled(label),
        }
    }
}

#[derive(Default)]
struct ArgumentList(Vec<(Text, Argument)>);

impl ArgumentList {
    fn number(mut self, name: &'static str, number: i64) -> Self {
        self.0.push((name.into(), Argument::Number(number)));
        self
    }

    fn word(mut self, name: &'static str, word: &'static str) -> Self {
        self.0.push((name.into(), Argument::Text(word.into())));
        self
    }

    fn text_if_known(mut self, name: &'static str, text: &Option<String>) -> Self {
        if let Some(text) = text {
            self.0
                .push((name.into(), Argument::Text(text.clone().into())));
        }
        self
    }
}

impl Event {
    #[inline]
    pub fn domain(&self) -> Domain {
        match &self.detail {
            Detail::Launch(_) => Domain::Kernel,
            Detail::Transfer(_) => Domain::Copy,
            Detail::Memory(memory) if memory.level == MemoryLevel::Scratch => Domain::Scratch,
            Detail::Memory(_) => Domain::Allocation,
            Detail::Instant(kind) => match kind {
                InstantKind::Sample(_) => Domain::Sample,
                InstantKind::Reading(_) => Domain::Sensor,
                InstantKind::FirstTouch(_) | InstantKind::AddressTaken { .. } => Domain::Offload,
                InstantKind::Labelled(label) => Domain::of_category(&label.category),
            },
            Detail::Range(range) => match &range.kind {
                RangeKind::Construct(call) if !call.is_announced => Domain::Offload,
                RangeKind::Construct(_) | RangeKind::DataOp(_) | RangeKind::Submit => Domain::Ompt,
                RangeKind::Startup(_) | RangeKind::DataCheck => Domain::Offload,
                RangeKind::Paging(_) => Domain::Paging,
                RangeKind::Labelled(label) => Domain::of_category(&label.category),
            },
        }
    }

    /// Only ranges and instants have a name here.
    pub fn category_and_name(&self) -> (&str, &str) {
        match &self.detail {
            Detail::Range(range) => match &range.kind {
                RangeKind::Construct(call) if call.is_announced => ("OMPT", "omp_target_emi"),
                RangeKind::Construct(_) => (CONSTRUCT_CATEGORY, "omp_target"),
                RangeKind::DataOp(_) => ("OMPT", "omp_target_data_op_emi"),
                RangeKind::Submit => ("OMPT", "omp_target_submit_emi"),
                RangeKind::Startup(step) => ("STARTUP", step.name()),
                RangeKind::DataCheck => (CONSTRUCT_CATEGORY, DATA_CHECK),
                RangeKind::Paging(paging) => (Domain::Paging.name(), paging.kind.name()),
                RangeKind::Labelled(label) => (&label.category, &label.name),
            },
            Detail::Instant(kind) => match kind {
                InstantKind::Sample(sample) => (Domain::Sample.name(), sample.state.name()),
                InstantKind::Reading(_) => (Domain::Sensor.name(), READING),
                InstantKind::FirstTouch(_) => (CONSTRUCT_CATEGORY, FIRST_TOUCH),
                InstantKind::AddressTaken { .. } => (CONSTRUCT_CATEGORY, ADDRESS_TAKEN),
                InstantKind::Labelled(label) => (&label.category, &label.name),
            },
            Detail::Launch(_) | Detail::Transfer(_) | Detail::Memory(_) => {
                (self.domain().name(), "")
            }
        }
    }

    /// The arguments of a range or an instant. OMPT's have the names that the standard gives them.
    pub fn arguments(&self) -> Vec<(Text, Argument)> {
        let list = ArgumentList::default();
        let list = match &self.detail {
            Detail::Range(range) => match &range.kind {
                RangeKind::Construct(call) => list
                    .word("kind", call.phase.name())
                    .number("device_num", call.device.map_or(-1, i64::from)),
                RangeKind::DataOp(operation) => list
                    .word("optype", operation.operation.name())
                    .number("src_device_num", operation.source_device.into())
                    .number("dest_device_num", operation.destination_device.into())
                    .number("bytes", operation.bytes as i64),
                RangeKind::Paging(paging) => list
                    .number("address", paging.address as i64)
                    .number("bytes", paging.bytes as i64)
                    .text_if_known("variable", &paging.variable)
                    .text_if_known("kernel", &paging.kernel),
                RangeKind::Labelled(label) => return label.arguments.clone(),
                RangeKind::Submit | RangeKind::Startup(_) | RangeKind::DataCheck => list,
            },
            Detail::Instant(kind) => match kind {
                InstantKind::Sample(sample) => list.number("ns", sample.cpu_ns as i64),
                InstantKind::Reading(reading) => {
                    let known = reading
                        .values()
                        .into_iter()
                        .filter_map(|(name, value)| Some((name, value?)));
                    known.fold(list, |list, (name, value)| list.number(name, value as i64))
                }
                InstantKind::FirstTouch(touch) => list
                    .number("host_address", touch.host_address as i64)
                    .number("bytes", touch.bytes as i64)
                    .text_if_known("variable", &touch.variable)
                    .text_if_known("allocated_at", &touch.allocated_at),
                InstantKind::AddressTaken { host_address } => {
                    list.number("host_address", *host_address as i64)
                }
                InstantKind::Labelled(label) => return label.arguments.clone(),
            },
            Detail::Launch(_) | Detail::Transfer(_) | Detail::Memory(_) => list,
        };
        list.0
    }

    /// The event's start and end, which are the GPU's for GPU work. `None` if it has no times.
    #[inline]
    pub fn interval(&self) -> Option<(u64, u64)> {
        self.timing()
            .map_or(Some((self.time, self.end())), Timing::interval)
    }

    /// The name of the event, if it is a marker range.
    #[inline]
    pub fn marker_range(&self) -> Option<&str> {
        match self.range_kind()? {
            RangeKind::Labelled(label) if self.domain() == Domain::Marker => {
                label.message.as_deref()
            }
            _ => None,
        }
    }

    pub fn site<'a>(&self, catalogue: &'a Catalogue) -> Option<&'a Site> {
        match self.origin {
            Origin::Site(site) => Some(&catalogue[site]),
            Origin::Startup | Origin::Outside => None,
        }
    }

    /// The variable that a copy, a data operation or an allocation is for.
    pub fn variable<'a>(&self, catalogue: &'a Catalogue) -> Option<&'a str> {
        let variable = match &self.detail {
            Detail::Transfer(transfer) => transfer.purpose.variable,
            Detail::Memory(memory) => memory.variable,
            _ => self.data_op()?.purpose.variable,
        };
        Some(&catalogue[variable?])
    }
}
