//! Reads one process's catalogue from a database.

use crate::{symbols::descriptor::Registers, trace::*};
use anyhow::{Context, Result};
use rusqlite::{Connection, Row};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;

/// A catalogue, and the way from the database's ids to its own.
pub struct Stored {
    pub catalogue: Catalogue,
    pub events: RangeInclusive<i64>,
    pub threads: FxHashMap<i64, u32>,
    pub queues: FxHashMap<i64, u32>,
    pub agents: FxHashMap<i64, AgentId>,
    pub kernels: FxHashMap<i64, KernelId>,
    pub sites: FxHashMap<i64, SiteId>,
    pub variables: FxHashMap<i64, VariableId>,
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

/// Reads the process's rows of a table, and maps their ids to what `read` gives.
fn by_id<T>(
    database: &Connection,
    sql: &str,
    pid: i64,
    mut read: impl FnMut(&Row) -> Result<T>,
) -> Result<FxHashMap<i64, T>> {
    database.prepare(sql)?.query_and_then([pid], |row| Ok((row.get("id")?, read(row)?)))?.collect()
}

/// The rows of the processes, in the order in which they were written.
pub fn processes(database: &Connection) -> Result<Vec<i64>> {
    let mut statement = database.prepare("SELECT id FROM hsaprof_process ORDER BY first_event, last_event")?;
    Ok(statement.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub fn read(database: &Connection, pid: i64) -> Result<Stored> {
    let sql = "SELECT p.*, x.*, n.hostname, n.machine_id, n.release, n.version FROM rocpd_info_process p
        JOIN hsaprof_process x USING (id) LEFT JOIN rocpd_info_node n ON n.id = p.nid WHERE p.id = ?";
    let (mut catalogue, events) = database.query_row_and_then(sql, [pid], |row| {
        let notes = serde_json::from_str(&row.get::<_, String>("notes")?)?;
        anyhow::Ok((
            Catalogue { process: process(row)?, notes, ..Catalogue::default() },
            row.get("first_event")?..=row.get("last_event")?,
        ))
    })?;
    let of_process = |table: &str| format!("SELECT * FROM {table} WHERE pid = ? ORDER BY id");

    let threads = by_id(database, &of_process("rocpd_info_thread"), pid, |row| {
        let tid = row.get("tid")?;
        catalogue.threads.insert(tid, or_default(row, "name")?);
        Ok(tid)
    })?;
    let queues = by_id(database, &of_process("rocpd_info_queue"), pid, |row| {
        Ok(or_default::<String>(row, "name")?
            .strip_prefix("Queue ")
            .and_then(|number| number.parse().ok())
            .unwrap_or(0))
    })?;
    let sql = "SELECT a.*, x.uuid AS gpu_uuid, x.pci_address, x.physical_index FROM rocpd_info_agent a
        LEFT JOIN hsaprof_agent x USING (id) WHERE a.pid = ? ORDER BY a.id";
    let agents = by_id(database, sql, pid, |row| Ok(catalogue.add_agent(agent(row)?)))?;
    let code_objects = by_id(database, &of_process("rocpd_info_code_object"), pid, |row| {
        Ok(catalogue.add_code_object(CodeObject {
            agent: row.get::<_, Option<i64>>("agent_id")?.and_then(|id| agents.get(&id).copied()),
            uri: or_default(row, "uri")?,
            load_base: unsigned(row, "load_base")?.unwrap_or(0),
            load_size: unsigned(row, "load_size")?.unwrap_or(0),
            load_delta: or_default(row, "load_delta")?,
        }))
    })?;
    let kernels = by_id(database, &of_process("rocpd_info_kernel_symbol"), pid, |row| {
        Ok(catalogue.add_kernel(kernel(row, code_objects.get(&row.get("code_object_id")?).copied())?))
    })?;
    let sites = by_id(database, &of_process("hsaprof_site"), pid, |row| Ok(catalogue.add_site(site(row)?)))?;
    let variables =
        by_id(database, &of_process("hsaprof_variable"), pid, |row| Ok(catalogue.add_variable(row.get("name")?)))?;
    Ok(Stored { catalogue, events, threads, queues, agents, kernels, sites, variables })
}

fn process(row: &Row) -> Result<Process> {
    Ok(Process {
        pid: row.get("pid")?,
        parent_pid: or_default(row, "ppid")?,
        rank: row.get("rank")?,
        host: or_default(row, "hostname")?,
        machine_id: or_default(row, "machine_id")?,
        os_release: or_default(row, "release")?,
        os_version: or_default(row, "version")?,
        command: or_default(row, "command")?,
        start: unsigned(row, "start")?.unwrap_or(0),
        end: unsigned(row, "end")?.unwrap_or(0),
        wall_start: unsigned(row, "wall_start")?,
        complete: row.get("complete")?,
        lost: unsigned(row, "lost")?.unwrap_or(0),
    })
}

fn agent(row: &Row) -> Result<Agent> {
    let more: serde_json::Value = serde_json::from_str(&or_default::<String>(row, "extdata")?).unwrap_or_default();
    let number = |key: &str| more[key].as_u64().unwrap_or(0) as u32;
    Ok(Agent {
        is_gpu: or_default::<String>(row, "type")? == "GPU",
        node: or_default(row, "absolute_index")?,
        visible_index: or_default(row, "logical_index")?,
        type_index: or_default(row, "type_index")?,
        physical_index: row.get("physical_index")?,
        name: or_default(row, "name")?,
        product: or_default(row, "product_name")?,
        vendor: or_default(row, "vendor_name")?,
        uuid: row.get("gpu_uuid")?,
        pci_address: row.get("pci_address")?,
        pci_device: unsigned(row, "uuid")?.unwrap_or(0) as u32,
        compute_units: number("cu_count"),
        wave_size: number("wave_front_size"),
    })
}

fn kernel(row: &Row, code_object: Option<CodeObjectId>) -> Result<Kernel> {
    let (accum_vgpr, sgpr) = (or_default(row, "accum_vgpr_count")?, or_default(row, "sgpr_count")?);
    Ok(Kernel {
        symbol: or_default(row, "kernel_name")?,
        code_object,
        object: unsigned(row, "kernel_object")?.unwrap_or(0),
        kernarg_bytes: or_default(row, "kernarg_segment_size")?,
        kernarg_alignment: or_default(row, "kernarg_segment_alignment")?,
        lds_bytes: or_default(row, "group_segment_size")?,
        scratch_bytes: or_default(row, "private_segment_size")?,
        registers: row.get::<_, Option<u32>>("arch_vgpr_count")?.map(|vgpr| Registers { vgpr, accum_vgpr, sgpr }),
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
        variables: serde_json::from_str(&row.get::<_, String>("variables")?)?,
        directive_hash: unsigned(row, "directive_hash")?,
    })
}
