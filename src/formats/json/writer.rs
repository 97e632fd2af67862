//! Each domain's records wait in a file of their own, until the process ends and they can be joined.

use super::{ROOT, list_name};
use crate::{
    analysis::{
        Analysis,
        statistics::{self, DomainStatistics, Moments},
    },
    formats::{
        Writer, agent_properties,
        draft::{Draft, folder_of},
    },
    model::{
        AgentId, Argument, Catalogue, CodeObject, Counted, Counter, Detail, Domain, Event, Kernel,
        KernelId, MemoryOperation, Named, Naming, Sink, Site, Text,
    },
    symbols::kernel_name,
};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs::File,
    io::{self, BufWriter, Seek, Write},
    path::{Path, PathBuf},
};

/// rocprofv3's kinds in its order, with the operations whose numbers scripts know by heart. Others are added as they
/// come.
const KINDS: [(&str, &str); 17] = [
    ("NONE", ""),
    ("HSA_CORE_API", ""),
    ("HSA_AMD_EXT_API", ""),
    ("HSA_IMAGE_EXT_API", ""),
    ("HSA_FINALIZE_EXT_API", ""),
    ("HIP_RUNTIME_API", ""),
    ("HIP_COMPILER_API", ""),
    (
        "MARKER_CORE_API",
        "roctxMarkA roctxRangePushA roctxRangePop roctxRangeStartA roctxRangeStop",
    ),
    (
        "MARKER_CONTROL_API",
        "roctxProfilerPause roctxProfilerResume",
    ),
    ("MARKER_NAME_API", ""),
    (
        "MEMORY_COPY",
        "MEMORY_COPY_NONE MEMORY_COPY_HOST_TO_HOST MEMORY_COPY_HOST_TO_DEVICE MEMORY_COPY_DEVICE_TO_HOST MEMORY_COPY_DEVICE_TO_DEVICE",
    ),
    (
        "KERNEL_DISPATCH",
        "KERNEL_DISPATCH_NONE KERNEL_DISPATCH_ENQUEUE KERNEL_DISPATCH_COMPLETE",
    ),
    (
        "SCRATCH_MEMORY",
        "SCRATCH_MEMORY_NONE SCRATCH_MEMORY_ALLOC SCRATCH_MEMORY_FREE SCRATCH_MEMORY_ASYNC_RECLAIM",
    ),
    ("CORRELATION_ID_RETIREMENT", ""),
    ("RCCL_API", ""),
    ("OMPT", ""),
    (
        "MEMORY_ALLOCATION",
        "MEMORY_ALLOCATION_NONE MEMORY_ALLOCATION_ALLOCATE MEMORY_ALLOCATION_VMEM_ALLOCATE MEMORY_ALLOCATION_FREE MEMORY_ALLOCATION_VMEM_FREE",
    ),
];

/// The elements of a list, with commas between them.
struct Spool {
    file: BufWriter<File>,
    is_empty: bool,
}

impl Spool {
    fn push(&mut self, value: &Value) -> io::Result<()> {
        if !self.is_empty {
            self.file.write_all(b",")?;
        }
        self.is_empty = false;
        Ok(serde_json::to_writer(&mut self.file, value)?)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum List {
    Records(Domain),
    MarkerMessages,
    Counters,
}

pub struct JsonWriter {
    draft: Draft,
    folder: PathBuf,
    naming: Naming,
    kinds: Vec<(String, Vec<String>)>,
    spools: BTreeMap<List, Spool>,
    statistics: DomainStatistics,
    dispatches: u64,
    processes: usize,
}

/// An agent's handle. Zero stands for no agent.
fn handle(agent: Option<AgentId>) -> Value {
    json!({ "handle": agent.map_or(0, |agent| agent.0 + 1) })
}

fn dimensions([x, y, z]: [u32; 3]) -> Value {
    json!({ "x": x, "y": y, "z": z })
}

fn moments(moments: Moments) -> Value {
    json!({
        "count": moments.count, "sum": moments.total, "sqr": moments.sum_of_squares(), "min": moments.min, "max": moments.max,
        "mean": moments.mean(), "stddev": moments.variance().sqrt(), "variance": moments.variance(),
    })
}

impl JsonWriter {
    pub fn create(path: &Path, naming: Naming) -> Result<Self> {
        let mut draft = Draft::new(path)?;
        write!(draft, "{{\"{ROOT}\":[")?;
        let kinds = KINDS
            .iter()
            .map(|(kind, names)| {
                (
                    (*kind).into(),
                    names.split_whitespace().map(Into::into).collect(),
                )
            })
            .collect();
        Ok(Self {
            draft,
            folder: folder_of(path).into(),
            statistics: DomainStatistics::named_by(naming.clone()),
            naming,
            kinds,
            spools: BTreeMap::new(),
            dispatches: 0,
            processes: 0,
        })
    }

    fn spool(&mut self, list: List) -> io::Result<&mut Spool> {
        Ok(match self.spools.entry(list) {
            Entry::Occupied(spool) => spool.into_mut(),
            Entry::Vacant(place) => place.insert(Spool {
                file: BufWriter::new(tempfile::tempfile_in(&self.folder)?),
                is_empty: true,
            }),
        })
    }

    fn numbers(&mut self, kind: &str, operation: &str) -> (usize, usize) {
        let index = self
            .kinds
            .iter()
            .position(|(known, _)| known == kind)
            .unwrap_or_else(|| {
                self.kinds.push((kind.into(), Vec::new()));
                self.kinds.len() - 1
            });
        let operations = &mut self.kinds[index].1;
        let number = operations
            .iter()
            .position(|known| known == operation)
            .unwrap_or_else(|| {
                operations.push(operation.into());
                operations.len() - 1
            });
        (index, number)
    }

    fn record(
        &mut self,
        catalogue: &Catalogue,
        event: &Event,
        (start, end): (u64, u64),
    ) -> io::Result<()> {
        let (category, mut operation) = event.category_and_name();
        let own = match &event.detail {
            Detail::Launch(launch) => {
                operation = "KERNEL_DISPATCH_COMPLETE";
                let info = json!({
                    "agent_id": handle(Some(launch.agent)), "queue_id": { "handle": launch.queue },
                    "kernel_id": launch.kernel.0 + 1, "dispatch_id": launch.dispatch.unwrap_or(self.dispatches),
                    "private_segment_size": launch.scratch_bytes, "group_segment_size": launch.lds_bytes,
                    "workgroup_size": dimensions(launch.workgroup), "grid_size": dimensions(launch.grid),
                });
                json!({ "dispatch_info": info, "stream_id": { "handle": launch.stream }, "region": launch.region })
            }
            Detail::Transfer(copy) => {
                operation = copy.direction(catalogue).name();
                json!({
                    "dst_agent_id": handle(Some(copy.destination.agent)), "src_agent_id": handle(copy.source.map(|source| source.agent)),
                    "bytes": copy.bytes, "stream_id": { "handle": copy.stream },
                })
            }
            Detail::Memory(block) => {
                operation = block.operation_name();
                let bytes = if block.operation == MemoryOperation::Alloc {
                    block.bytes
                } else {
                    0
                };
                json!({
                    "agent_id": handle(block.agent), "address": format!("{:#018x}", block.address), "allocation_size": bytes,
                    "queue_id": { "handle": block.queue }, "flags": block.scratch_flags, "stream_id": { "handle": 0 },
                })
            }
            Detail::Range(_) | Detail::Instant(_) => {
                let describe = |(name, value): (Text, Argument)| json!({ "type": value.type_name(), "name": name, "value": value.to_string() });
                json!({ "args": event.arguments().into_iter().map(describe).collect::<Value>() })
            }
        };
        let (kind, operation) = self.numbers(category, operation);
        let mut record = json!({
            "kind": kind, "operation": operation, "thread_id": event.thread,
            "correlation_id": { "internal": event.correlation(), "external": 0, "ancestor": event.parent.unwrap_or(0) },
            "start_timestamp": start, "end_timestamp": end,
        });
        let source = [
            ("site", event.site(catalogue).map(Site::place)),
            ("variable", event.variable(catalogue).map(String::from)),
        ];
        let more = own
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str(), value.clone()));
        for (key, value) in more
            .chain(source.map(|(key, value)| (key, value.into())))
            .filter(|(_, value)| !value.is_null())
        {
            record[key] = value;
        }
        if let Some(message) = event.label().and_then(|label| label.message.as_ref()) {
            self.spool(List::MarkerMessages)?
                .push(&json!({ "key": event.id, "value": message }))?;
        }
        if let Some(counted) = event.launch().and_then(|launch| launch.counted.as_deref()) {
            self.spool(List::Counters)?
                .push(&counter_record(&record, counted))?;
        }
        self.spool(List::Records(event.domain()))?.push(&record)
    }

    /// The keys of a process, other than its strings and its records.
    fn head(&mut self, catalogue: &Catalogue) -> Value {
        let process = &catalogue.process;
        let node = json!({
            "machine_id": process.machine_id, "system_name": "Linux", "hostname": process.host,
            "hardware_name": "x86_64", "release": process.os_release, "version": process.os_version,
        });
        let command: Vec<_> = process.command.split_whitespace().collect();
        let agent = |(index, agent): (usize, _)| agent_properties::to_json(agent, index as u64 + 1);
        let code_object = |(index, code): (usize, &CodeObject)| {
            json!({
                "code_object_id": index + 1, "agent_id": handle(code.agent), "rocp_agent": handle(code.agent), "uri": code.uri,
                "load_base": code.load_base, "load_size": code.load_size, "load_delta": code.load_delta,
            })
        };
        // Scripts index this list by a kernel's id, so it starts with an empty entry.
        let mut kernels = vec![kernel(0, &Kernel::default(), "")];
        kernels.extend((0..catalogue.kernels.len()).map(|id| {
            kernel(
                id + 1,
                &catalogue.kernels[id],
                self.naming.kernel(catalogue, KernelId(id)),
            )
        }));
        let statistics = self.statistics.take();
        let summary = statistics.domains().map(|domain| {
            let rows = statistics.rows(|other| other == domain);
            let mut stats = moments(statistics::total(&rows));
            stats["operations"] = rows
                .iter()
                .map(|row| json!({ "key": row.name, "value": moments(row.moments) }))
                .collect();
            json!({ "domain": domain.name(), "stats": stats })
        });
        json!({
            "metadata": { "node": node, "pid": process.pid, "init_time": process.start, "fini_time": process.end, "command": command, "config": {} },
            "agents": catalogue.agents.iter().enumerate().map(agent).collect::<Value>(),
            "counters": counters(catalogue),
            "code_objects": catalogue.code_objects.iter().enumerate().map(code_object).collect::<Value>(),
            "kernel_symbols": kernels,
            "host_functions": [],
            "summary": summary.collect::<Value>(),
        })
    }

    fn write_list(&mut self, name: &str, list: List) -> io::Result<()> {
        write!(self.draft, "\"{name}\":[")?;
        if let Some(spool) = self.spools.remove(&list) {
            let mut file = spool.file.into_inner()?;
            file.rewind()?;
            io::copy(&mut file, &mut self.draft)?;
        }
        self.draft.write_all(b"]")
    }

    fn write_process(&mut self, catalogue: &Catalogue) -> io::Result<()> {
        let head = self.head(catalogue).to_string();
        let separator = if self.processes == 0 { "" } else { "," };
        let kinds: Value = self
            .kinds
            .iter()
            .map(|(kind, operations)| json!({ "kind": kind, "operations": operations }))
            .collect();
        write!(
            self.draft,
            "{separator}{},\"strings\":{{\"callback_records\":[],\"buffer_records\":{kinds},",
            &head[..head.len() - 1]
        )?;
        self.write_list("marker_api", List::MarkerMessages)?;
        self.draft
            .write_all(br#","correlation_id":{"external":[]},"counters":{"dimension_ids":[]}},"callback_records":{"#)?;
        self.write_list("counter_collection", List::Counters)?;
        self.draft.write_all(br#"},"buffer_records":{"#)?;
        for &domain in Domain::ALL {
            self.write_list(&list_name(domain), List::Records(domain))?;
            self.draft.write_all(b",")?;
        }
        self.processes += 1;
        self.naming.reset();
        self.draft
            .write_all(br#""rocdecode_api":[],"rocjpeg_api":[],"pc_sample_host_trap":[],"pc_sample_stochastic":[]}}"#)
    }
}

/// Every counter, once for each GPU.
fn counters(catalogue: &Catalogue) -> Vec<Value> {
    let describe = |gpu: usize, (index, counter): (usize, &Counter)| {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        json!({
            "agent_id": handle(Some(AgentId(gpu))), "id": { "handle": index + 1 }, "is_constant": 0,
            "is_derived": u8::from(counter.expression.is_some()), "name": counter.name,
            "description": text(&counter.description), "block": text(&counter.block),
            "expression": text(&counter.expression), "dimensions": [],
        })
    };
    let gpus = (0..catalogue.agents.len()).filter(|agent| catalogue.agents[*agent].is_gpu);
    gpus.flat_map(|gpu| {
        catalogue
            .counters
            .iter()
            .enumerate()
            .map(move |counter| describe(gpu, counter))
    })
    .collect()
}

/// `dispatch` is the launch's own record.
fn counter_record(dispatch: &Value, counted: &Counted) -> Value {
    let shared_keys = [
        "correlation_id",
        "start_timestamp",
        "end_timestamp",
        "dispatch_info",
    ];
    let values = counted.values.iter().map(
        |(counter, value)| json!({ "counter_id": { "handle": counter.0 + 1 }, "value": value }),
    );
    json!({
        "thread_id": dispatch["thread_id"],
        "dispatch_data": Value::from_iter(shared_keys.map(|key| (key, dispatch[key].clone()))),
        "records": values.collect::<Value>(),
        "stream_id": dispatch["stream_id"],
    })
}

fn kernel(id: usize, kernel: &Kernel, name: &str) -> Value {
    json!({
        "kernel_id": id, "code_object_id": kernel.code_object.map_or(0, |code| code.0 + 1), "kernel_name": kernel.symbol,
        "kernel_object": kernel.object, "kernarg_segment_size": kernel.kernarg_bytes,
        "kernarg_segment_alignment": kernel.kernarg_alignment, "group_segment_size": kernel.lds_bytes,
        "private_segment_size": kernel.scratch_bytes, "sgpr_count": kernel.registers.map(|registers| registers.sgpr),
        "arch_vgpr_count": kernel.registers.map(|registers| registers.vgpr),
        "accum_vgpr_count": kernel.registers.map(|registers| registers.accum_vgpr), "formatted_kernel_name": name,
        "demangled_kernel_name": kernel_name::display_name(&kernel.symbol), "truncated_kernel_name": kernel_name::truncated(&kernel.symbol),
    })
}

impl Sink for JsonWriter {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        // rocprofv3's files have no place for a reading of sensors.
        if event.reading().is_some() {
            return Ok(());
        }
        self.dispatches += u64::from(matches!(event.detail, Detail::Launch(_)));
        self.statistics.event(catalogue, event);
        event
            .interval()
            .map_or(Ok(()), |interval| self.record(catalogue, event, interval))
            .with_context(|| self.draft.failure())
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.write_process(catalogue)
            .with_context(|| self.draft.failure())
    }
}

impl Writer for JsonWriter {
    fn finish(mut self: Box<Self>) -> Result<Vec<PathBuf>> {
        self.draft
            .write_all(b"]}\n")
            .with_context(|| self.draft.failure())?;
        Ok(vec![self.draft.publish()?])
    }
}
