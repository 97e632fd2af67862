//! Reads one process's events from a database, by merging its tables in the order in which they were written.

use super::read_catalogue::{Stored, named};
use crate::trace::*;
use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Row, Rows, Statement, types::FromSql};
use rustc_hash::FxHashMap;

/// Each query starts with these columns, and [`Fields`] reads them in turn.
const COMMON: &str =
    "t.id, e.stack_id, e.parent_stack_id, x.site_id, x.variable_id, x.role, x.status, x.submitted, x.shift";
const KERNEL: &str = "t.tid, t.start, t.\"end\", t.kernel_id, t.agent_id, t.queue_id, t.grid_size_x, t.grid_size_y, \
    t.grid_size_z, t.workgroup_size_x, t.workgroup_size_y, t.workgroup_size_z, t.group_segment_size, t.private_segment_size";
const COPY: &str = "t.tid, t.start, t.\"end\", t.src_agent_id, t.src_address, t.dst_agent_id, t.dst_address, t.size";

type Reader = fn(&mut Fields, &Common) -> Result<Detail>;

/// A table, the joins that it needs, and its columns, which start with the thread, the start and the end.
const QUERIES: [(&str, &str, &str, Reader); 7] = [
    (
        "rocpd_region",
        "LEFT JOIN rocpd_string n ON n.id = t.name_id",
        "t.tid, t.start, t.\"end\", n.string, x.kind, x.host_ns, x.device, x.bytes, x.src_device, x.src_address, x.dst_address",
        range,
    ),
    (
        "rocpd_sample",
        "LEFT JOIN rocpd_track k ON k.id = t.track_id LEFT JOIN rocpd_string n ON n.id = k.name_id",
        "k.tid, t.timestamp, t.timestamp, n.string, x.device, x.bytes",
        instant,
    ),
    ("rocpd_kernel_dispatch", "", KERNEL, launch),
    ("hsaprof_untimed_kernel", "", KERNEL, launch),
    ("rocpd_memory_copy", "", COPY, transfer),
    ("hsaprof_untimed_copy", "", COPY, transfer),
    ("rocpd_memory_allocate", "", "t.tid, t.start, t.\"end\", t.type, t.level, t.agent_id, t.address, t.size", memory),
];

pub fn prepare(database: &Connection) -> Result<Vec<Statement<'_>>> {
    let sql = |(table, joins, columns, _): &(&str, &str, &str, Reader)| {
        format!(
            "SELECT {COMMON}, {columns} FROM {table} t {joins} LEFT JOIN rocpd_event e ON e.id = t.event_id
            LEFT JOIN hsaprof_event x ON x.id = t.id WHERE t.id BETWEEN ? AND ? ORDER BY t.id"
        )
    };
    Ok(QUERIES.iter().map(|query| database.prepare(&sql(query))).collect::<Result<_, _>>()?)
}

pub struct Merge<'a> {
    stored: &'a Stored,
    /// For each query, its rows and the next of them.
    cursors: Vec<(Rows<'a>, Option<(i64, Event)>)>,
}

pub fn merge<'a>(statements: &'a mut [Statement], stored: &'a Stored) -> Result<Merge<'a>> {
    let rows = statements
        .iter_mut()
        .map(|statement| Ok((statement.query([stored.events.start(), stored.events.end()])?, None)));
    let mut merge = Merge { stored, cursors: rows.collect::<Result<_>>()? };
    (0..QUERIES.len()).try_for_each(|query| merge.advance(query).map(drop))?;
    Ok(merge)
}

impl Merge<'_> {
    /// Returns the event that was next.
    fn advance(&mut self, query: usize) -> Result<Option<(i64, Event)>> {
        let ((table, _, _, reader), (rows, next)) = (QUERIES[query], &mut self.cursors[query]);
        let read = |row: &Row| {
            let id: i64 = row.get(0)?;
            let event = event(&mut Fields { row, next: 1, stored: self.stored }, reader);
            anyhow::Ok((id, event.with_context(|| format!("row {id} of {table}"))?))
        };
        Ok(std::mem::replace(next, rows.next()?.map(read).transpose()?))
    }

    pub fn next(&mut self) -> Result<Option<(i64, Event)>> {
        let heads = self.cursors.iter().enumerate().filter_map(|(query, (_, next))| Some((next.as_ref()?.0, query)));
        heads.min().map_or(Ok(None), |(_, query)| self.advance(query))
    }
}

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

    fn text(&mut self) -> Result<Option<&'a str>> {
        self.next += 1;
        Ok(self.row.get_ref(self.next - 1)?.as_str_or_null()?)
    }

    fn optional<T: Copy>(&mut self, what: &str, known: &FxHashMap<i64, T>) -> Result<Option<T>> {
        let find = |id: i64| known.get(&id).copied().with_context(|| format!("its {what} {id} is not in the database"));
        self.get::<Option<i64>>()?.map(find).transpose()
    }

    fn required<T: Copy>(&mut self, what: &str, known: &FxHashMap<i64, T>) -> Result<T> {
        self.optional(what, known)?.with_context(|| format!("it has no {what}"))
    }
}

struct Common {
    purpose: Purpose,
    timing: Timing,
    is_unfinished: bool,
    end: u64,
}

fn event(fields: &mut Fields, detail: Reader) -> Result<Event> {
    let stored = fields.stored;
    let (id, parent) = (fields.number()?, fields.unsigned()?.filter(|&parent| parent != 0));
    let origin = match fields.get::<Option<i64>>()? {
        None => Origin::Outside,
        Some(0) => Origin::Startup,
        Some(site) => Origin::Site(*stored.sites.get(&site).context("its site is not in the database")?),
    };
    let purpose = Purpose {
        variable: fields.optional("variable", &stored.variables)?,
        role: fields.text()?.map(named).transpose()?,
    };
    let (is_unfinished, submitted) = (fields.text()? == Some("unfinished"), fields.unsigned()?);
    let shift_ns = fields.get::<Option<i64>>()?.unwrap_or(0);
    let (thread, span) = (fields.required("thread", &stored.threads)?, fields.unsigned()?.zip(fields.unsigned()?));
    ensure!(span.is_none_or(|(start, end)| start <= end), "it ends before it starts");
    let timing = match span {
        Some((start, end)) => Timing::Timed { start, end, shift_ns },
        None if is_unfinished => Timing::Unfinished,
        None => Timing::Untimed,
    };
    let (start, end) = span.unwrap_or_default();
    let detail = detail(fields, &Common { purpose, timing, is_unfinished, end })?;
    Ok(Event { time: submitted.unwrap_or(start), thread, id, parent, origin, detail })
}

fn range(fields: &mut Fields, common: &Common) -> Result<Detail> {
    let (name, kind) = (fields.text()?.unwrap_or_default(), fields.text()?.unwrap_or_default());
    let (host_ns, device) = (fields.number()?, fields.get::<Option<i32>>()?.unwrap_or(-1));
    let kind = match name {
        "omp_target_emi" => RangeKind::Construct(Call { phase: named(kind)?, host_ns, device: device.try_into().ok() }),
        "omp_target_data_op_emi" => RangeKind::DataOp(DataOp {
            operation: named(kind)?,
            bytes: fields.number()?,
            source_device: fields.get()?,
            source: fields.number()?,
            destination: fields.number()?,
            destination_device: device,
            purpose: common.purpose,
        }),
        "omp_target_submit_emi" => RangeKind::Submit,
        step => RangeKind::Startup(named(step)?),
    };
    Ok(Detail::Range(Range { end: common.end, was_ended: !common.is_unfinished, kind }))
}

fn instant(fields: &mut Fields, _: &Common) -> Result<Detail> {
    let callback = named(fields.text()?.unwrap_or_default())?;
    Ok(Detail::Device(DeviceEvent { callback, device: fields.get()?, bytes: fields.number()? }))
}

fn launch(fields: &mut Fields, common: &Common) -> Result<Detail> {
    let stored = fields.stored;
    Ok(Detail::Launch(Launch {
        kernel: fields.required("kernel", &stored.kernels)?,
        agent: fields.required("agent", &stored.agents)?,
        queue: fields.required("queue", &stored.queues)?,
        grid: [fields.get()?, fields.get()?, fields.get()?],
        workgroup: [fields.get()?, fields.get()?, fields.get()?],
        lds_bytes: fields.number()? as u32,
        scratch_bytes: fields.number()? as u32,
        timing: common.timing,
    }))
}

fn transfer(fields: &mut Fields, common: &Common) -> Result<Detail> {
    let agents = &fields.stored.agents;
    let (source, address) = (fields.optional("agent", agents)?, fields.number()?);
    Ok(Detail::Transfer(Transfer {
        source: source.map(|agent| Buffer { agent, address }),
        destination: Buffer { agent: fields.required("agent", agents)?, address: fields.number()? },
        bytes: fields.number()?,
        purpose: common.purpose,
        timing: common.timing,
    }))
}

fn memory(fields: &mut Fields, common: &Common) -> Result<Detail> {
    let agents = &fields.stored.agents;
    Ok(Detail::Memory(Memory {
        end: common.end,
        is_free: fields.text()? == Some("FREE"),
        level: named(fields.text()?.unwrap_or_default())?,
        agent: fields.optional("agent", agents)?,
        address: fields.number()?,
        bytes: fields.number()?,
        variable: common.purpose.variable,
    }))
}
