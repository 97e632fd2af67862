//! Reads one process's catalogue from a database.

use super::tables::Tables;
use crate::{
    formats::agent_properties,
    model::{
        Agent, AgentId, Catalogue, CodeObject, CodeObjectId, Counter, CounterId, Kernel, KernelId,
        Named, Process, Site, SiteId, VariableId,
    },
    symbols::descriptor::Registers,
};
use anyhow::{Context, Result};
use rusqlite::Row;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use std::ops::RangeInclusive;

/// A catalogue, with maps from the database's ids to the catalogue's.
pub struct Stored {
    pub catalogue: Catalogue,
    /// The row of the process.
    pub pid: i64,
    pub events: RangeInclusive<i64>,
    pub threads: FxHashMap<i64, u32>,
    pub queues: FxHashMap<i64, u64>,
    pub streams: FxHashMap<i64, u64>,
    pub agents: FxHashMap<i64, AgentId>,
    pub kernels: FxHashMap<i64, KernelId>,
    pub sites: FxHashMap<i64, SiteId>,
    pub variables: FxHashMap<i64, VariableId>,
    pub counters: FxHashMap<i64, CounterId>,
}

/// Addresses and hashes are stored with their bits as they are.
pub fn unsigned(row: &Row, column: &str) -> Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(|value| value as u64))
}

pub fn named<T: Named>(name: &str) -> Result<T> {
    T::from_name(name).with_context(|| format!("it has the unknown name {name:?}"))
}

fn or_default<T: Default + rusqlite::types::FromSql>(row: &Row, column: &str) -> Result<T> {
    Ok(row.get::<_, Option<T>>(column)?.unwrap_or_default())
}

fn json<T: DeserializeOwned>(row: &Row, column: &str) -> Result<Option<T>> {
    let parsed = row
        .get::<_, Option<String>>(column)?
        .map(|text| serde_json::from_str(&text));
    parsed
        .transpose()
        .with_context(|| format!("the JSON in its column {column} is damaged"))
}

/// Reads the process's rows of a table, and maps their ids to what `read` gives.
fn by_id<T>(
    database: &Tables,
    sql: &str,
    pid: i64,
    mut read: impl FnMut(&Row) -> Result<T>,
) -> Result<FxHashMap<i64, T>> {
    database
        .prepare(sql)?
        .query_and_then([pid], |row| Ok((row.get("id")?, read(row)?)))?
        .collect()
}

/// The rows of the processes, in the order in which they were written.
pub fn processes(database: &Tables) -> Result<Vec<i64>> {
    let sql = "SELECT id FROM rocpd_info_process$ LEFT JOIN hsaprof_process x USING (id) ORDER BY x.first_event, x.last_event, id";
    Ok(database
        .prepare(sql)?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?)
}

/// In our files a queue's or a stream's number is in its name, since its id depends on the processes before it. In
/// rocprofv3's it is the id, and the name only counts them.
fn lane_number(row: &Row, is_ours: bool) -> Result<u64> {
    if !is_ours {
        return Ok(unsigned(row, "id")?.unwrap_or(0));
    }
    let name = text(row, "name")?;
    let number = name
        .rsplit(' ')
        .next()
        .and_then(|number| number.parse().ok());
    Ok(number.unwrap_or(0))
}

/// Empty for null. A name is whatever bytes the program gave, and SQLite does not check them.
fn text(row: &Row, column: &str) -> Result<String> {
    let bytes = row.get_ref(column)?.as_bytes_or_null()?;
    Ok(String::from_utf8_lossy(bytes.unwrap_or_default()).into())
}

/// Later versions of the schema have tables of events that hsaprof has no place for.
fn note_unread_tables(database: &Tables, catalogue: &mut Catalogue) -> Result<()> {
    for table in ["rocpd_graph_launch", "rocpd_hip_event"] {
        if database
            .connection
            .table_exists(None, &*format!("{table}{}", database.suffix))?
            && database
                .prepare(&format!("SELECT 1 FROM {table}$"))?
                .exists([])?
        {
            catalogue.note(format!(
                "The rows of {table} are not read. Their kernels, copies and calls are."
            ));
        }
    }
    Ok(())
}

pub fn read(database: &Tables, pid: i64) -> Result<Stored> {
    let sql = "SELECT p.*, x.*, n.hostname, n.machine_id, n.release, n.version FROM rocpd_info_process$ p
        LEFT JOIN hsaprof_process x USING (id) LEFT JOIN rocpd_info_node$ n ON n.id = p.nid WHERE p.id = ?";
    let mut statement = database.prepare(sql)?;
    let mut rows = statement.query([pid])?;
    let row = rows.next()?.context("a process has vanished")?;
    let notes = json(row, "notes")?.unwrap_or_default();
    let mut catalogue = Catalogue {
        process: process(row)?,
        notes,
        source: json(row, "source_facts")?.unwrap_or_default(),
        ..Catalogue::default()
    };
    let events = or_default(row, "first_event")?
        ..=row.get::<_, Option<i64>>("last_event")?.unwrap_or(i64::MAX);
    let of_process = |table: &str| format!("SELECT * FROM {table} WHERE pid = ? ORDER BY id");

    let threads = by_id(database, &of_process("rocpd_info_thread$"), pid, |row| {
        let tid = row.get("tid")?;
        catalogue.threads.insert(tid, text(row, "name")?);
        Ok(tid)
    })?;
    let lane = |row: &Row| lane_number(row, database.are_ours);
    let queues = by_id(database, &of_process("rocpd_info_queue$"), pid, lane)?;
    let streams = by_id(database, &of_process("rocpd_info_stream$"), pid, lane)?;
    let sql =
        "SELECT a.*, x.uuid AS gpu_uuid, x.pci_address, x.visible_index FROM rocpd_info_agent$ a
        LEFT JOIN hsaprof_agent x USING (id) WHERE a.pid = ? AND a.type IS NOT 'NIC' ORDER BY a.id";
    let agents = by_id(database, sql, pid, |row| {
        Ok(catalogue.add_agent(agent(row)?))
    })?;
    let code_objects = by_id(
        database,
        &of_process("rocpd_info_code_object$"),
        pid,
        |row| {
            Ok(catalogue.add_code_object(CodeObject {
                agent: row
                    .get::<_, Option<i64>>("agent_id")?
                    .and_then(|id| agents.get(&id).copied()),
                uri: text(row, "uri")?,
                load_base: unsigned(row, "load_base")?.unwrap_or(0),
                load_size: unsigned(row, "load_size")?.unwrap_or(0),
                load_delta: or_default(row, "load_delta")?,
            }))
        },
    )?;
    let kernels = by_id(
        database,
        &of_process("rocpd_info_kernel_symbol$ LEFT JOIN hsaprof_kernel USING (id)"),
        pid,
        |row| {
            Ok(catalogue.add_kernel(kernel(
                row,
                code_objects.get(&row.get("code_object_id")?).copied(),
            )?))
        },
    )?;
    let sites = by_id(database, &of_process("hsaprof_site"), pid, |row| {
        Ok(catalogue.add_site(site(row)?))
    })?;
    let variables = by_id(database, &of_process("hsaprof_variable"), pid, |row| {
        Ok(catalogue.add_variable(row.get("name")?))
    })?;
    // rocprofv3 lists every counter that its GPUs have.
    let sql = "SELECT * FROM rocpd_info_pmc$ WHERE pid = ? AND id IN (SELECT pmc_id FROM rocpd_pmc_event$) ORDER BY id";
    let is_of_kernels = database.are_ours || counts_kernels(database, &mut catalogue)?;
    let counters = if is_of_kernels {
        by_id(database, sql, pid, |row| {
            Ok(catalogue.counter_like(counter(row)?))
        })?
    } else {
        FxHashMap::default()
    };
    note_unread_tables(database, &mut catalogue)?;
    Ok(Stored {
        catalogue,
        pid,
        events,
        threads,
        queues,
        streams,
        agents,
        kernels,
        sites,
        variables,
        counters,
    })
}

/// Whether another tool's database has counters of kernels. If it has others, the catalogue gets a note.
fn counts_kernels(database: &Tables, catalogue: &mut Catalogue) -> Result<bool> {
    let sql = "SELECT count(*), total(event_id IN (SELECT event_id FROM rocpd_kernel_dispatch$)) FROM rocpd_pmc_event$";
    let (all, of_kernels): (f64, f64) =
        database.prepare(sql)?.query_row([], |row| row.try_into())?;
    if of_kernels < all {
        catalogue.note(
            "The database has values of counters that are of no kernel, and those are not read.",
        );
    }
    Ok(of_kernels > 0.0)
}

fn counter(row: &Row) -> Result<Counter> {
    let text = |column| {
        anyhow::Ok(
            row.get::<_, Option<String>>(column)?
                .filter(|text| !text.is_empty()),
        )
    };
    Ok(Counter {
        name: row.get("name")?,
        description: text("description")?,
        block: text("block")?,
        expression: text("expression")?,
    })
}

fn process(row: &Row) -> Result<Process> {
    Ok(Process {
        pid: row.get("pid")?,
        parent_pid: or_default(row, "ppid")?,
        rank: row.get("rank")?,
        host: text(row, "hostname")?,
        machine_id: text(row, "machine_id")?,
        os_release: text(row, "release")?,
        os_version: text(row, "version")?,
        command: text(row, "command")?,
        start: unsigned(row, "start")?.unwrap_or(0),
        end: unsigned(row, "end")?.unwrap_or(0),
        wall_start: unsigned(row, "wall_start")?,
        complete: row.get::<_, Option<bool>>("complete")?.unwrap_or(true),
        lost: unsigned(row, "lost")?.unwrap_or(0),
        program: None,
        gaps: json(row, "gaps")?.unwrap_or_default(),
        ending: json(row, "ending")?.unwrap_or_default(),
        setup: json(row, "setup")?.unwrap_or_default(),
    })
}

fn agent(row: &Row) -> Result<Agent> {
    let more: serde_json::Value =
        serde_json::from_str(&or_default::<String>(row, "extdata")?).unwrap_or_default();
    Ok(Agent {
        is_gpu: or_default::<String>(row, "type")? == "GPU",
        node: or_default(row, "absolute_index")?,
        logical_index: or_default(row, "logical_index")?,
        type_index: row.get("type_index")?,
        visible_index: row.get("visible_index")?,
        name: text(row, "name")?,
        product: text(row, "product_name")?,
        vendor: text(row, "vendor_name")?,
        uuid: row.get("gpu_uuid")?,
        pci_address: row.get("pci_address")?,
        properties: agent_properties::from_json(&more).properties,
    })
}

fn kernel(row: &Row, code_object: Option<CodeObjectId>) -> Result<Kernel> {
    let accum_vgpr = or_default(row, "accum_vgpr_count")?;
    let sgpr = or_default(row, "sgpr_count")?;
    Ok(Kernel {
        symbol: text(row, "kernel_name")?,
        code_object,
        object: unsigned(row, "kernel_object")?.unwrap_or(0),
        kernarg_bytes: or_default(row, "kernarg_segment_size")?,
        kernarg_alignment: or_default(row, "kernarg_segment_alignment")?,
        lds_bytes: or_default(row, "group_segment_size")?,
        scratch_bytes: or_default(row, "private_segment_size")?,
        registers: row
            .get::<_, Option<u32>>("arch_vgpr_count")?
            .map(|vgpr| Registers {
                vgpr,
                accum_vgpr,
                sgpr,
            }),
        compiled: json(row, "compiled")?,
        flaws: json(row, "flaws")?.unwrap_or_default(),
    })
}

fn site(row: &Row) -> Result<Site> {
    Ok(Site {
        file: row.get("file")?,
        line: row.get("line")?,
        column: row.get("column")?,
        function: row.get("function")?,
        address: row.get("address")?,
        construct: named(&row.get::<_, String>("construct")?)?,
        teams: row.get("teams")?,
        nowait: row.get("nowait")?,
        kernel_symbol: row.get("kernel_symbol")?,
        variables: json(row, "variables")?.unwrap_or_default(),
        directive_hash: unsigned(row, "directive_hash")?,
        body_hash: unsigned(row, "body_hash")?,
        is_host_only: or_default(row, "host_only")?,
        callers: json(row, "callers")?.unwrap_or_default(),
        library: row.get("library")?,
        callee: row.get("callee")?,
        name: row.get("name")?,
        through: None,
        host_loop: json(row, "host_loop")?,
    })
}
