//! Reads one process's events from a database, by merging its tables.

use super::{
    ARGUMENT_IDS, COUNTER_VALUE_IDS,
    read_catalogue::{Stored, named},
    tables::Tables,
};
use crate::model::{
    Argument, Buffer, Call, Clause, Counted, DataOp, Detail, Event, HostRange, InstantKind, Label,
    Launch, Memory, Origin, Purpose, RangeKind, Timing, Transfer,
};
use anyhow::{Context, Result, ensure};
use rusqlite::{
    Row, Rows, Statement,
    types::{FromSql, ValueRef},
};
use rustc_hash::FxHashMap;
use serde_json::Value;
use std::{borrow::Cow, cmp::Reverse};

/// Each query starts with these columns, and [`Fields`] reads them in turn.
const COMMON: &str = "t.id, e.stack_id, e.parent_stack_id, x.site_id, x.variable_id, x.role, x.status, x.submitted, x.shift";
const KERNEL: &str = "t.kernel_id, t.agent_id, t.queue_id, t.stream_id, t.dispatch_id,
    (SELECT string FROM rocpd_string$ WHERE id = t.region_name_id), t.grid_size_x, t.grid_size_y, t.grid_size_z,
    t.workgroup_size_x, t.workgroup_size_y, t.workgroup_size_z, t.group_segment_size, t.private_segment_size,
    x.counted, x.bytes, x.waves, COUNTER_VALUES,
    x.src_device, x.src_address, x.device, x.dst_address, x.bytes";
/// Pairs of a counter and its value. The value is text, since SQLite's JSON would keep only 15 digits of it.
const VALUE_LIST: &str = "json_group_array(json_array(pmc_id, quote(value)))";
const COPY: &str =
    "t.src_agent_id, t.src_address, t.dst_agent_id, t.dst_address, t.size, t.stream_id";
const ALLOCATION: &str = "t.type, t.level, t.agent_id, t.address, t.size, t.queue_id, t.extdata";
const LABEL: &str = "(SELECT string FROM rocpd_string$ WHERE id = e.category_id),
    (SELECT string FROM rocpd_string$ WHERE id = t.name_id), e.extdata, ARGUMENTS";
const CONSTRUCT: &str = "x.kind, x.host_ns, x.device, x.bytes, x.src_device, x.src_address, x.dst_address, x.trip_count,
    x.contents, x.item, x.map_type";
/// An instant has its thread and its name from its track.
const SAMPLES: &str = "(SELECT s.id, s.event_id, s.timestamp AS start, s.timestamp AS \"end\", k.pid, k.tid, k.name_id
    FROM rocpd_sample$ s LEFT JOIN rocpd_track$ k ON k.id = s.track_id)";

type Reader = fn(&mut Fields, &Common) -> Result<Detail>;

/// The query for one table of events.
struct Query {
    table: &'static str,
    /// Where the rows come from, with a `$` for the trace's suffix.
    source: &'static str,
    /// The columns that follow the common ones, which `reader` reads.
    columns: &'static [&'static str],
    reader: Reader,
}

const QUERIES: [Query; 7] = [
    Query {
        table: "rocpd_region",
        source: "rocpd_region$",
        columns: &[CONSTRUCT, LABEL],
        reader: range,
    },
    Query {
        table: "rocpd_sample",
        source: SAMPLES,
        columns: &[LABEL],
        reader: instant,
    },
    Query {
        table: "rocpd_kernel_dispatch",
        source: "rocpd_kernel_dispatch$",
        columns: &[KERNEL],
        reader: launch,
    },
    Query {
        table: "rocpd_memory_copy",
        source: "rocpd_memory_copy$",
        columns: &[COPY],
        reader: transfer,
    },
    Query {
        table: "rocpd_memory_allocate",
        source: "rocpd_memory_allocate$",
        columns: &[ALLOCATION],
        reader: memory,
    },
    Query {
        table: "hsaprof_untimed_kernel",
        source: "hsaprof_untimed_kernel",
        columns: &[KERNEL],
        reader: launch,
    },
    Query {
        table: "hsaprof_untimed_copy",
        source: "hsaprof_untimed_copy",
        columns: &[COPY],
        reader: transfer,
    },
];

impl Query {
    fn sql(&self, tables: &Tables) -> String {
        let list = "json_group_array(json_array(name, value) ORDER BY position)";
        let arguments = if tables.are_ours {
            let ids = format!("t.id * {ARGUMENT_IDS} AND (t.id + 1) * {ARGUMENT_IDS} - 1");
            format!(
                "iif(x.kind IS NULL, (SELECT {list} FROM rocpd_arg$ WHERE id BETWEEN {ids}), NULL)"
            )
        } else {
            "a.list".into()
        };
        // rocprofv3's table of arguments has no index, so it is grouped once.
        let join = if !tables.are_ours && self.columns.contains(&LABEL) {
            format!(
                "LEFT JOIN (SELECT event_id, {list} AS list FROM rocpd_arg$ GROUP BY 1) a USING (event_id)"
            )
        } else if !tables.are_ours && self.columns.contains(&KERNEL) {
            // A counter may have a row for each unit of the GPU.
            let sums =
                "SELECT event_id, pmc_id, sum(value) AS value FROM rocpd_pmc_event$ GROUP BY 1, 2";
            format!(
                "LEFT JOIN (SELECT event_id, {VALUE_LIST} AS list FROM ({sums}) GROUP BY 1) c USING (event_id)"
            )
        } else {
            String::new()
        };
        let counter_values = if tables.are_ours {
            let ids =
                format!("t.id * {COUNTER_VALUE_IDS} AND (t.id + 1) * {COUNTER_VALUE_IDS} - 1");
            format!(
                "iif(x.counted, (SELECT {VALUE_LIST} FROM rocpd_pmc_event$ WHERE id BETWEEN {ids}), NULL)"
            )
        } else {
            "c.list".into()
        };
        let process_column = if tables.are_ours { "t.id" } else { "t.pid" };
        let order = if tables.need_sorting {
            "coalesce(x.submitted, t.start), t.\"end\" DESC, t.id"
        } else {
            "t.id"
        };
        let columns = self
            .columns
            .join(", ")
            .replace("ARGUMENTS", &arguments)
            .replace("COUNTER_VALUES", &counter_values);
        let source = self.source;
        format!(
            "SELECT {COMMON}, t.tid, t.start, t.\"end\", {columns} FROM {source} t {join}
            LEFT JOIN rocpd_event$ e ON e.id = t.event_id LEFT JOIN hsaprof_event x ON x.id = t.id
            WHERE {process_column} BETWEEN ?1 AND ?2 ORDER BY {order}"
        )
    }
}

pub fn prepare<'a>(tables: &Tables<'a>) -> Result<Vec<Statement<'a>>> {
    let queries = QUERIES
        .iter()
        .filter(|query| tables.are_ours || query.table.starts_with("rocpd"));
    queries
        .map(|query| Ok(tables.prepare(&query.sql(tables))?))
        .collect()
}

pub struct MergedEvents<'a> {
    stored: &'a Stored,
    by_time: bool,
    /// For each query, its remaining rows and the event that was read last and not yet passed on.
    cursors: Vec<(Rows<'a>, Option<(i64, Event)>)>,
}

pub fn merge<'a>(
    statements: &'a mut [Statement],
    tables: &Tables,
    stored: &'a Stored,
) -> Result<MergedEvents<'a>> {
    let bounds = if tables.are_ours {
        [*stored.events.start(), *stored.events.end()]
    } else {
        [stored.pid; 2]
    };
    let cursors = statements
        .iter_mut()
        .map(|statement| Ok((statement.query(bounds)?, None)))
        .collect::<Result<_>>()?;
    let mut merge = MergedEvents {
        stored,
        by_time: tables.need_sorting,
        cursors,
    };
    (0..merge.cursors.len()).try_for_each(|query| merge.advance(query).map(drop))?;
    Ok(merge)
}

impl MergedEvents<'_> {
    /// Reads a query's next event, and returns the one that it replaces.
    fn advance(&mut self, query: usize) -> Result<Option<Event>> {
        let Query { table, reader, .. } = QUERIES[query];
        let (rows, next) = &mut self.cursors[query];
        let read = |row: &Row| {
            let id: i64 = row.get(0)?;
            let event = event(
                &mut Fields {
                    row,
                    next: 1,
                    stored: self.stored,
                },
                reader,
            );
            anyhow::Ok((id, event.with_context(|| format!("row {id} of {table}"))?))
        };
        Ok(std::mem::replace(next, rows.next()?.map(read).transpose()?).map(|(_, event)| event))
    }

    pub fn next(&mut self) -> Result<Option<Event>> {
        let key = |(id, event): &(i64, Event)| {
            (
                self.by_time.then(|| (event.time, Reverse(event.end()))),
                *id,
            )
        };
        let heads = self
            .cursors
            .iter()
            .enumerate()
            .filter_map(|(query, (_, next))| Some((key(next.as_ref()?), query)));
        heads
            .min()
            .map_or(Ok(None), |(_, query)| self.advance(query))
    }
}

/// Reads the columns of one row in turn.
struct Fields<'a> {
    row: &'a Row<'a>,
    next: usize,
    stored: &'a Stored,
}

impl<'a> Fields<'a> {
    fn get<T: FromSql>(&mut self) -> Result<T> {
        self.next += 1;
        Ok(self.row.get(self.next - 1)?)
    }

    fn unsigned(&mut self) -> Result<Option<u64>> {
        Ok(self.get::<Option<i64>>()?.map(|value| value as u64))
    }

    fn number(&mut self) -> Result<u64> {
        Ok(self.unsigned()?.unwrap_or(0))
    }

    fn small(&mut self) -> Result<u32> {
        Ok(self.get::<Option<u32>>()?.unwrap_or(0))
    }

    /// A time that was averaged or rescaled has a fraction.
    fn time(&mut self) -> Result<Option<u64>> {
        let ns = match self.row.get_ref(self.next)? {
            ValueRef::Real(_) => Some(self.get::<f64>()?.round() as i64),
            _ => self.get()?,
        };
        ns.map(|ns| u64::try_from(ns).context("it has a time below zero"))
            .transpose()
    }

    /// A word of the schema's or of ours.
    fn text(&mut self) -> Result<Option<&'a str>> {
        self.next += 1;
        Ok(self.row.get_ref(self.next - 1)?.as_str_or_null()?)
    }

    /// A text that may hold any bytes that the program gave. Empty for null.
    fn name(&mut self) -> Result<Cow<'a, str>> {
        self.next += 1;
        let bytes = self.row.get_ref(self.next - 1)?.as_bytes_or_null()?;
        Ok(String::from_utf8_lossy(bytes.unwrap_or_default()))
    }

    fn json(&mut self) -> Result<Value> {
        let text = Some(self.name()?).filter(|text| !["", "{}", "[]"].contains(&&**text));
        Ok(text
            .as_deref()
            .map(serde_json::from_str)
            .transpose()
            .context("its JSON is damaged")?
            .unwrap_or_default())
    }

    fn optional<T: Copy>(&mut self, what: &str, known: &FxHashMap<i64, T>) -> Result<Option<T>> {
        let find = |id: i64| {
            known
                .get(&id)
                .copied()
                .with_context(|| format!("its {what} {id} is not in the database"))
        };
        self.get::<Option<i64>>()?.map(find).transpose()
    }

    fn required<T: Copy>(&mut self, what: &str, known: &FxHashMap<i64, T>) -> Result<T> {
        self.optional(what, known)?
            .with_context(|| format!("it has no {what}"))
    }

    /// The number of a thread, a queue or a stream. rocprofv3 uses that as the id, and may leave the row out.
    fn numbered<Number>(&mut self, known: &FxHashMap<i64, Number>) -> Result<Number>
    where
        Number: Copy + Default + TryFrom<u64>,
    {
        let Some(id) = self.get::<Option<i64>>()? else {
            return Ok(Number::default());
        };
        let number = known.get(&id).copied().or(Number::try_from(id as u64).ok());
        number.with_context(|| format!("its thread {id} is too large"))
    }
}

/// What the common columns say that a kind of event may need.
struct Common {
    purpose: Purpose,
    timing: Timing,
    is_unfinished: bool,
    end: u64,
}

fn event(fields: &mut Fields, detail: Reader) -> Result<Event> {
    let stored = fields.stored;
    let id = fields.number()?;
    let parent = fields.unsigned()?.filter(|&parent| parent != 0);
    let origin = match fields.get::<Option<i64>>()? {
        None => Origin::Outside,
        Some(0) => Origin::Startup,
        Some(site) => Origin::Site(
            *stored
                .sites
                .get(&site)
                .context("its site is not in the database")?,
        ),
    };
    let purpose = Purpose {
        variable: fields.optional("variable", &stored.variables)?,
        role: fields.text()?.map(named).transpose()?,
    };
    let is_unfinished = fields.text()? == Some("unfinished");
    let submitted = fields.unsigned()?;
    let shift = fields.get::<Option<i64>>()?;
    let thread = fields.numbered(&stored.threads)?;
    let span = fields.time()?.zip(fields.time()?);
    let timing = match (span, shift) {
        (Some((start, end)), Some(shift_ns)) => Timing::Timed {
            start,
            end,
            shift_ns,
        },
        (Some((start, end)), None) => Timing::of_imported(start, end),
        (None, _) if is_unfinished => Timing::Unfinished,
        (None, _) => Timing::Untimed,
    };
    let (start, end) = span.unwrap_or_default();
    let detail = detail(
        fields,
        &Common {
            purpose,
            timing,
            is_unfinished,
            end,
        },
    )?;
    let event = Event {
        time: submitted.unwrap_or(start),
        thread,
        id,
        parent,
        origin,
        detail,
    };
    ensure!(
        event.interval().is_none_or(|(start, end)| start <= end),
        "it ends before it starts"
    );
    Ok(event)
}

fn label(fields: &mut Fields) -> Result<Label> {
    let [category, name] = [fields.name()?, fields.name()?].map(Cow::into_owned);
    let message = fields.json()?["message"].as_str().map(String::from);
    let listed = fields.json()?;
    let argument = |pair: &Value| {
        (
            pair[0].as_str().unwrap_or_default().to_owned().into(),
            Argument::from_json(&pair[1]),
        )
    };
    Ok(Label {
        message,
        arguments: listed
            .as_array()
            .into_iter()
            .flatten()
            .map(argument)
            .collect(),
        ..Label::new(category, name)
    })
}

fn instant(fields: &mut Fields, _: &Common) -> Result<Detail> {
    Ok(Detail::Instant(InstantKind::from_label(label(fields)?)))
}

fn range(fields: &mut Fields, common: &Common) -> Result<Detail> {
    let kind = fields.text()?;
    let host_ns = fields.number()?;
    let device = fields.get::<Option<i32>>()?.unwrap_or(-1);
    let bytes = fields.number()?;
    let source_device = fields.get::<Option<i32>>()?;
    let source = fields.number()?;
    let destination = fields.number()?;
    let trip_count = fields.unsigned()?;
    let contents = fields.unsigned()?;
    let item = fields.get::<Option<u16>>()?;
    let map_type = fields.get::<Option<u16>>()?;
    let label = label(fields)?;
    let kind = match (kind, &*label.name) {
        (None, _) => RangeKind::from_label(label),
        (Some(phase), name @ ("omp_target_emi" | "omp_target")) => RangeKind::Construct(Call {
            phase: named(phase)?,
            host_ns,
            device: device.try_into().ok(),
            is_announced: name != "omp_target",
            trip_count,
        }),
        (Some(operation), "omp_target_data_op_emi") => RangeKind::DataOp(DataOp {
            operation: named(operation)?,
            source,
            destination,
            source_device: source_device.unwrap_or(-1),
            destination_device: device,
            bytes,
            purpose: common.purpose,
            clause: item
                .zip(map_type)
                .map(|(item, map_type)| Clause { item, map_type }),
            contents,
        }),
        (Some(_), "omp_target_submit_emi") => RangeKind::Submit,
        (Some(step), _) => RangeKind::Startup(named(step)?),
    };
    Ok(Detail::Range(HostRange {
        end: common.end,
        was_ended: !common.is_unfinished,
        kind,
    }))
}

fn launch(fields: &mut Fields, common: &Common) -> Result<Detail> {
    let stored = fields.stored;
    let launch = Launch {
        kernel: fields.required("kernel", &stored.kernels)?,
        agent: fields.required("agent", &stored.agents)?,
        queue: fields.numbered(&stored.queues)?,
        stream: fields.numbered(&stored.streams)?,
        dispatch: fields.unsigned()?,
        region: Some(fields.name()?)
            .filter(|region| !region.is_empty())
            .map(String::from),
        grid: [fields.get()?, fields.get()?, fields.get()?],
        workgroup: [fields.get()?, fields.get()?, fields.get()?],
        lds_bytes: fields.small()?,
        scratch_bytes: fields.small()?,
        timing: common.timing,
        counted: counted(fields)?,
    };
    // Only a kernel that is a copy has agents here.
    let mut buffer = || {
        let agent = fields.optional("agent", &stored.agents)?;
        let address = fields.number()?;
        anyhow::Ok(agent.map(|agent| Buffer { agent, address }))
    };
    Ok(match (buffer()?, buffer()?) {
        (Some(source), Some(destination)) => Detail::Transfer(Transfer::by_kernel(
            launch,
            source,
            destination,
            fields.number()?,
        )),
        _ => Detail::Launch(launch),
    })
}

fn counted(fields: &mut Fields) -> Result<Option<Box<Counted>>> {
    let is_counted = fields.get::<Option<bool>>()? == Some(true);
    let array_bytes = fields.unsigned()?;
    let waves = fields.unsigned()?;
    let listed = fields.text()?;
    if !is_counted && listed.is_none() {
        return Ok(None);
    }
    let mut values = Vec::new();
    for (row, text) in serde_json::from_str::<Vec<(i64, String)>>(listed.unwrap_or("[]"))? {
        let counter = fields
            .stored
            .counters
            .get(&row)
            .with_context(|| format!("its counter {row} is not in the database"))?;
        // A division by zero in a derived counter is stored as null.
        values.extend(
            text.parse()
                .ok()
                .filter(|value: &f64| value.is_finite())
                .map(|value| (*counter, value)),
        );
    }
    Ok(Some(Box::new(Counted {
        values,
        waves,
        array_bytes,
    })))
}

fn transfer(fields: &mut Fields, common: &Common) -> Result<Detail> {
    let stored = fields.stored;
    let source = fields.optional("agent", &stored.agents)?;
    let address = fields.number()?;
    Ok(Detail::Transfer(Transfer {
        kernel: None,
        source: source.map(|agent| Buffer { agent, address }),
        destination: Buffer {
            agent: fields.required("agent", &stored.agents)?,
            address: fields.number()?,
        },
        bytes: fields.number()?,
        stream: fields.numbered(&stored.streams)?,
        purpose: common.purpose,
        timing: common.timing,
    }))
}

fn memory(fields: &mut Fields, common: &Common) -> Result<Detail> {
    let stored = fields.stored;
    Ok(Detail::Memory(Memory {
        end: common.end,
        operation: named(fields.text()?.unwrap_or_default())?,
        level: named(fields.text()?.unwrap_or_default())?,
        agent: fields.optional("agent", &stored.agents)?,
        address: fields.number()?,
        bytes: fields.number()?,
        queue: fields.numbered(&stored.queues)?,
        scratch_flags: fields.json()?["flags"].as_u64().unwrap_or(0) as u32,
        variable: common.purpose.variable,
    }))
}
