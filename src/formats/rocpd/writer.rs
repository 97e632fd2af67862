//! Streams traces into a new database. Events are numbered in the order in which they come, and an event has the same
//! id in every table.

use super::{
    ARGUMENT_IDS, COUNTER_VALUE_IDS, FORMAT, ROCPD_SCHEMA,
    output::Output,
    schema::Schema,
    signed,
    write_catalogue::{Rows, ThreadRows},
};
use crate::{
    analysis::Summary,
    formats::{Writer, draft::Draft, summary},
    model::{
        Catalogue, Clause, Detail, Event, Launch, MemoryLevel, Named, Naming, Origin, Purpose,
        RangeKind, Role, Sink, Timing,
    },
};
use anyhow::{Context, Result};
use rusqlite::{Connection, Params, params};
use rustc_hash::FxHashMap;
use serde_json::json;
use std::path::{Path, PathBuf};

/// The `INSERT` of each table that has a row for an event.
#[derive(Clone, Copy)]
enum Table {
    Event,
    Extra,
    Region,
    Sample,
    Kernel,
    UntimedKernel,
    Copy,
    UntimedCopy,
    Allocation,
    Argument,
    CounterValue,
}

const KERNEL_COLUMNS: &str = "id, event_id, nid, pid, tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, \
    \"end\", private_segment_size, group_segment_size, workgroup_size_x, workgroup_size_y, workgroup_size_z, \
    grid_size_x, grid_size_y, grid_size_z, region_name_id";
const COPY_COLUMNS: &str = "id, event_id, nid, pid, tid, start, \"end\", name_id, dst_agent_id, dst_address, \
    src_agent_id, src_address, size, queue_id, stream_id, region_name_id";

/// What is inserted into each table, in the order of [`Table`].
const INSERTS: [(&str, &str); 11] = [
    (
        "rocpd_event$",
        "id, category_id, stack_id, parent_stack_id, correlation_id, extdata",
    ),
    (
        "hsaprof_event",
        "id, site_id, variable_id, role, status, submitted, shift, kind, host_ns, device, bytes, src_device, src_address, \
         dst_address, trip_count, contents, item, map_type, counted, waves",
    ),
    (
        "rocpd_region$",
        "id, event_id, nid, pid, tid, start, \"end\", name_id",
    ),
    ("rocpd_sample$", "id, event_id, track_id, timestamp"),
    ("rocpd_kernel_dispatch$", KERNEL_COLUMNS),
    ("hsaprof_untimed_kernel", KERNEL_COLUMNS),
    ("rocpd_memory_copy$", COPY_COLUMNS),
    ("hsaprof_untimed_copy", COPY_COLUMNS),
    (
        "rocpd_memory_allocate$",
        "id, event_id, nid, pid, tid, agent_id, type, level, start, \"end\", address, size, queue_id, stream_id, extdata",
    ),
    ("rocpd_arg$", "id, event_id, position, type, name, value"),
    ("rocpd_pmc_event$", "id, event_id, pmc_id, value, extdata"),
];

/// An event's row of `hsaprof_event`.
#[derive(Default)]
struct Extra {
    purpose: Purpose,
    status: Option<&'static str>,
    submitted: Option<u64>,
    shift: Option<i64>,
    kind: Option<&'static str>,
    host_ns: Option<u64>,
    device: Option<i64>,
    bytes: Option<u64>,
    source_device: Option<i64>,
    addresses: Option<(u64, u64)>,
    trip_count: Option<u64>,
    contents: Option<u64>,
    clause: Option<Clause>,
    is_counted: bool,
    waves: Option<u64>,
}

impl Extra {
    fn of(event: &Event, rows: &Rows) -> Self {
        let mut extra = Self::default();
        match &event.detail {
            Detail::Range(range) => {
                extra.status = (!range.was_ended).then_some("unfinished");
                extra.add_range(&range.kind);
            }
            Detail::Transfer(copy) => {
                extra.purpose = copy.purpose;
                if let Some(source) = copy.source.filter(|_| copy.kernel.is_some()) {
                    extra.source_device = Some(rows.agent(source.agent));
                    extra.device = Some(rows.agent(copy.destination.agent));
                    extra.addresses = Some((source.address, copy.destination.address));
                    extra.bytes = Some(copy.bytes);
                }
            }
            Detail::Memory(memory) => extra.purpose.variable = memory.variable,
            Detail::Launch(Launch {
                counted: Some(counted),
                ..
            }) => {
                extra.is_counted = true;
                extra.bytes = counted.array_bytes;
                extra.waves = counted.waves;
            }
            Detail::Launch(_) | Detail::Instant(_) => {}
        }
        match event.timing() {
            Some(Timing::Timed { shift_ns, .. }) => extra.shift = Some(shift_ns),
            Some(Timing::Untimed) => extra.status = Some("untimed"),
            Some(Timing::Unfinished) => extra.status = Some("unfinished"),
            None => {}
        }
        Self {
            submitted: event.timing().map(|_| event.time),
            ..extra
        }
    }

    fn add_range(&mut self, kind: &RangeKind) {
        match kind {
            RangeKind::Construct(call) => {
                self.kind = Some(call.phase.name());
                self.host_ns = Some(call.host_ns);
                self.device = call.device.map(i64::from);
                self.trip_count = call.trip_count;
            }
            RangeKind::DataOp(op) => {
                self.kind = Some(op.operation.name());
                self.purpose = op.purpose;
                self.bytes = Some(op.bytes);
                self.source_device = Some(op.source_device.into());
                self.device = Some(op.destination_device.into());
                self.addresses = Some((op.source, op.destination));
                self.contents = op.contents;
                self.clause = op.clause;
            }
            RangeKind::Submit => self.kind = Some("submit"),
            RangeKind::Startup(step) => self.kind = Some(step.name()),
            // A name and arguments say all about any other kind.
            _ => {}
        }
    }
}

pub struct DatabaseWriter {
    output: Output,
    inserts: [String; INSERTS.len()],
    rows: Rows,
    events: i64,
    dispatches: i64,
    naming: Naming,
    draft: Draft,
}

impl DatabaseWriter {
    pub fn create(path: &Path, naming: Naming) -> Result<Self> {
        let draft = Draft::new(path)?;
        let open = || {
            // Network file systems may have no locks, and nobody else knows of the draft.
            let connection =
                Connection::open_with_flags_and_vfs(draft.path(), Default::default(), "unix-none")?;
            connection.set_prepared_statement_cache_capacity(64);
            connection.execute_batch(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; BEGIN",
            )?;
            let output = Output {
                connection,
                schema: Schema::new(),
                strings: FxHashMap::default(),
            };
            output.schema.create(&output.connection)?;
            let Schema { guid, suffix } = &output.schema;
            for entry in [
                ["schema_version", &ROCPD_SCHEMA.to_string()],
                ["uuid", suffix],
                ["guid", guid],
            ] {
                output.insert("rocpd_metadata$", "tag, value", entry)?;
            }
            for entry in [
                ["format", &FORMAT.to_string()],
                ["version", env!("CARGO_PKG_VERSION")],
            ] {
                output.insert("hsaprof_metadata", "tag, value", entry)?;
            }
            rusqlite::Result::<_>::Ok(output)
        };
        let output = open().with_context(|| draft.failure())?;
        let inserts = INSERTS.map(|(table, columns)| output.sql_to_insert(table, columns));
        Ok(Self {
            output,
            inserts,
            rows: Rows::default(),
            events: 0,
            dispatches: 0,
            naming,
            draft,
        })
    }

    fn add(&self, table: Table, values: impl Params) -> rusqlite::Result<()> {
        self.output
            .connection
            .prepare_cached(&self.inserts[table as usize])?
            .execute(values)
            .map(drop)
    }

    fn write(&mut self, catalogue: &Catalogue, original: &Event) -> rusqlite::Result<()> {
        // A copy that a kernel made has that kernel's row, and is told of as a copy in `hsaprof_event`.
        let kernel = original.as_copying_kernel();
        let event = kernel.as_ref().unwrap_or(original);
        self.events += 1;
        let id = self.events;
        let ThreadRows { nid, pid, tid } =
            self.rows.place(&self.output, catalogue, event.thread, id)?;
        let (start, end) = event
            .interval()
            .map(|(start, end)| (signed(start), signed(end)))
            .unzip();
        let (category, name) = event.category_and_name();
        let mut parent = Some(event.correlation());
        match &event.detail {
            Detail::Range(_) | Detail::Instant(_) => {
                let name = self.output.string(name)?;
                if matches!(event.detail, Detail::Range(_)) {
                    self.add(
                        Table::Region,
                        params![id, id, nid, pid, tid, start, end, name],
                    )?;
                } else {
                    let track = self.rows.track(&self.output, tid, name)?;
                    self.add(Table::Sample, params![id, id, track, start])?;
                }
                for (position, (name, value)) in (0..ARGUMENT_IDS).zip(event.arguments()) {
                    self.add(
                        Table::Argument,
                        params![
                            id * ARGUMENT_IDS + position,
                            id,
                            position,
                            value.type_name(),
                            name,
                            value.to_string()
                        ],
                    )?;
                }
                parent = event.parent;
            }
            Detail::Launch(launch) => {
                self.dispatches += 1;
                let agent = self.rows.agent(launch.agent);
                let kernel = self.rows.kernel(launch.kernel);
                let (queue, stream) = self.rows.lanes(launch.queue, launch.stream);
                let region = self
                    .output
                    .string(launch.region.as_deref().unwrap_or_default())?;
                let Launch {
                    workgroup: [wx, wy, wz],
                    grid: [gx, gy, gz],
                    scratch_bytes: scratch,
                    lds_bytes: lds,
                    ..
                } = launch;
                let table = if start.is_some() {
                    Table::Kernel
                } else {
                    Table::UntimedKernel
                };
                let dispatch = launch.dispatch.map_or(self.dispatches, signed);
                #[rustfmt::skip]
                self.add(table, params![
                    id, id, nid, pid, tid, agent, kernel, dispatch, queue, stream, start, end, scratch, lds,
                    wx, wy, wz, gx, gy, gz, region,
                ])?;
                let values = launch.counted.iter().flat_map(|counted| &counted.values);
                for (position, (counter, value)) in (0..COUNTER_VALUE_IDS).zip(values) {
                    let counter =
                        self.rows
                            .counter(&self.output, catalogue, launch.agent, *counter)?;
                    self.add(
                        Table::CounterValue,
                        params![id * COUNTER_VALUE_IDS + position, id, counter, value, "{}"],
                    )?;
                }
            }
            Detail::Transfer(copy) => {
                let name = self.output.string(copy.direction(catalogue).name())?;
                let region = self.output.string("")?;
                let to_agent = self.rows.agent(copy.destination.agent);
                let to = signed(copy.destination.address);
                let (from_agent, from) = copy
                    .source
                    .map(|from| (self.rows.agent(from.agent), signed(from.address)))
                    .unzip();
                let table = if start.is_some() {
                    Table::Copy
                } else {
                    Table::UntimedCopy
                };
                let (queue, stream) = self.rows.lanes(0, copy.stream);
                #[rustfmt::skip]
                self.add(table, params![
                    id, id, nid, pid, tid, start, end, name, to_agent, to, from_agent, from, signed(copy.bytes),
                    queue, stream, region,
                ])?;
            }
            Detail::Memory(block) => {
                let agent = block.agent.map(|agent| self.rows.agent(agent));
                let (queue, stream) = self.rows.lanes(block.queue, 0);
                let kind = block.operation.name();
                let level = block.level.name();
                let [address, bytes] = [block.address, block.bytes].map(signed);
                let more = if block.level == MemoryLevel::Scratch {
                    json!({ "flags": block.scratch_flags })
                } else {
                    json!({})
                };
                #[rustfmt::skip]
                self.add(Table::Allocation, params![
                    id, id, nid, pid, tid, agent, kind, level, start, end, address, bytes, queue, stream,
                    more.to_string(),
                ])?;
            }
        }
        let category = self.output.string(category)?;
        let stack = self.rows.stack_id(event.correlation());
        let parent = parent.map_or(0, |parent| self.rows.stack_id(parent));
        let message = event
            .label()
            .and_then(|label| label.message.as_ref())
            .map(|message| json!({ "message": message }).to_string());
        self.add(
            Table::Event,
            params![
                id,
                category,
                stack,
                parent,
                0,
                message.as_deref().unwrap_or("{}")
            ],
        )?;
        self.write_extra(id, original)
    }

    fn write_extra(&self, id: i64, event: &Event) -> rusqlite::Result<()> {
        let Extra {
            purpose,
            status,
            submitted,
            shift,
            kind,
            host_ns,
            device,
            bytes,
            source_device,
            addresses,
            trip_count,
            contents,
            clause,
            is_counted,
            waves,
        } = Extra::of(event, &self.rows);
        let site = match event.origin {
            Origin::Site(site) => Some(self.rows.site(site)),
            Origin::Startup => Some(0),
            Origin::Outside => None,
        };
        let variable = purpose
            .variable
            .map(|variable| self.rows.variable(variable));
        let role = purpose.role.map(Role::name);
        let (from, to) = addresses.unzip();
        let [submitted, host_ns, bytes, from, to, trip_count, contents] =
            [submitted, host_ns, bytes, from, to, trip_count, contents]
                .map(|value| value.map(signed));
        #[rustfmt::skip]
        let values = params![
            id, site, variable, role, status, submitted, shift, kind, host_ns, device, bytes, source_device, from, to,
            trip_count, contents, clause.map(|clause| clause.item), clause.map(|clause| clause.map_type),
            is_counted.then_some(1), waves.map(signed),
        ];
        self.add(Table::Extra, values)
    }
}

impl Sink for DatabaseWriter {
    fn event(&mut self, catalogue: &Catalogue, event: &Event) -> Result<()> {
        self.write(catalogue, event)
            .with_context(|| self.draft.failure())
    }

    fn end(&mut self, catalogue: &Catalogue) -> Result<()> {
        self.rows
            .finish(&self.output, catalogue, self.events, self.naming.clone())
            .with_context(|| self.draft.failure())
    }
}

impl Writer for DatabaseWriter {
    fn keep_summary(&mut self, summary: &Summary) -> Result<()> {
        self.output
            .insert("hsaprof_summary", "summary", [summary::to_cache(summary)])
            .map(drop)
            .with_context(|| self.draft.failure())
    }
    fn finish(self: Box<Self>) -> Result<Vec<PathBuf>> {
        let connection = self.output.connection;
        let closed = connection
            .execute_batch("COMMIT")
            .and_then(|()| connection.close().map_err(|(_, error)| error));
        closed.with_context(|| self.draft.failure())?;
        Ok(vec![self.draft.publish()?])
    }
}
