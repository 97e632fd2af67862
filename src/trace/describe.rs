//! An event in rocprofv3's terms, for the writers of its formats.

use super::*;

impl Memory {
    pub fn operation_name(&self) -> &'static str {
        use {MemoryLevel::*, MemoryOperation::*};
        match (self.level, self.operation) {
            (Real, Alloc) => "MEMORY_ALLOCATION_ALLOCATE",
            (Real, _) => "MEMORY_ALLOCATION_FREE",
            (Virtual, Alloc) => "MEMORY_ALLOCATION_VMEM_ALLOCATE",
            (Virtual, _) => "MEMORY_ALLOCATION_VMEM_FREE",
            (Scratch, Alloc) => "SCRATCH_MEMORY_ALLOC",
            (Scratch, Free) => "SCRATCH_MEMORY_FREE",
            (Scratch, Reclaim) => "SCRATCH_MEMORY_ASYNC_RECLAIM",
        }
    }

    /// With only its level and its operation set.
    pub fn from_operation_name(name: &str) -> Option<Self> {
        let pairs = MemoryLevel::ALL.iter().flat_map(|level| {
            MemoryOperation::ALL
                .iter()
                .map(move |operation| (*level, *operation))
        });
        let (end, agent, address, bytes, variable, queue, scratch_flags) = Default::default();
        let memory = |(level, operation)| Self {
            level,
            operation,
            end,
            agent,
            address,
            bytes,
            variable,
            queue,
            scratch_flags,
        };
        pairs
            .map(memory)
            .find(|memory| memory.operation_name() == name)
    }
}

impl Event {
    pub fn label(&self) -> Option<&Label> {
        match &self.detail {
            Detail::Instant(label)
            | Detail::Range(Range {
                kind: RangeKind::Labelled(label),
                ..
            }) => Some(label),
            _ => None,
        }
    }

    pub fn domain(&self) -> Domain {
        match &self.detail {
            Detail::Launch(_) => Domain::Kernel,
            Detail::Transfer(_) => Domain::Copy,
            Detail::Memory(Memory {
                level: MemoryLevel::Scratch,
                ..
            }) => Domain::Scratch,
            Detail::Memory(_) => Domain::Allocation,
            Detail::Instant(label)
            | Detail::Range(Range {
                kind: RangeKind::Labelled(label),
                ..
            }) => Domain::of_category(&label.category),
            Detail::Range(Range {
                kind:
                    RangeKind::Startup(_)
                    | RangeKind::Construct(Call {
                        is_announced: false,
                        ..
                    }),
                ..
            }) => Domain::Offload,
            Detail::Range(_) => Domain::Ompt,
        }
    }

    /// Only ranges and instants have a name here.
    pub fn category_and_name(&self) -> (&str, &str) {
        let kind = match &self.detail {
            Detail::Range(range) => &range.kind,
            Detail::Instant(label) => return (&label.category, &label.name),
            _ => return (self.domain().name(), ""),
        };
        match kind {
            RangeKind::Construct(Call {
                is_announced: true, ..
            }) => ("OMPT", "omp_target_emi"),
            RangeKind::Construct(_) => (CONSTRUCT_CATEGORY, "omp_target"),
            RangeKind::DataOp(_) => ("OMPT", "omp_target_data_op_emi"),
            RangeKind::Submit => ("OMPT", "omp_target_submit_emi"),
            RangeKind::Startup(step) => ("STARTUP", step.name()),
            RangeKind::Labelled(label) => (&label.category, &label.name),
        }
    }

    /// Its start and its end, which are the GPU's for GPU work. Nothing if it has no time.
    pub fn interval(&self) -> Option<(u64, u64)> {
        self.timing()
            .map_or(Some((self.time, self.end())), Timing::interval)
    }

    /// Of a range or an instant. OMPT's have the names that the standard gives them.
    pub fn arguments(&self) -> Vec<(Text, Argument)> {
        let (number, text) = (Argument::Number, |text: &'static str| {
            Argument::Text(text.into())
        });
        let named = |arguments: &[(&'static str, Argument)]| {
            arguments
                .iter()
                .map(|(name, value)| ((*name).into(), value.clone()))
                .collect()
        };
        match &self.detail {
            Detail::Range(Range {
                kind: RangeKind::Construct(call),
                ..
            }) => named(&[
                ("kind", text(call.phase.name())),
                ("device_num", number(call.device.map_or(-1, i64::from))),
            ]),
            Detail::Range(Range {
                kind: RangeKind::DataOp(op),
                ..
            }) => named(&[
                ("optype", text(op.operation.name())),
                ("src_device_num", number(op.source_device.into())),
                ("dest_device_num", number(op.destination_device.into())),
                ("bytes", number(op.bytes as i64)),
            ]),
            _ => self
                .label()
                .map(|label| label.arguments.clone())
                .unwrap_or_default(),
        }
    }

    pub fn site<'a>(&self, catalogue: &'a Catalogue) -> Option<&'a Site> {
        if let Origin::Site(site) = self.origin {
            Some(&catalogue[site])
        } else {
            None
        }
    }

    pub fn variable<'a>(&self, catalogue: &'a Catalogue) -> Option<&'a str> {
        let variable = match &self.detail {
            Detail::Transfer(Transfer { purpose, .. })
            | Detail::Range(Range {
                kind: RangeKind::DataOp(DataOp { purpose, .. }),
                ..
            }) => purpose.variable,
            Detail::Memory(memory) => memory.variable,
            _ => None,
        };
        Some(&catalogue[variable?])
    }
}
