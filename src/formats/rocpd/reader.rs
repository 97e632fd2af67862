//! Opens a database of hsaprof's or of rocprofv3's for reading, and never changes it.

use super::{
    FORMAT, ROCPD_SCHEMA, host_copies::HostCopies, read_catalogue, read_events, tables::Tables,
};
use crate::{
    analysis::Summary,
    formats::summary,
    model::{Sink, Source},
};
use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, OpenFlags, Row, config::DbConfig, limits::Limit};
use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

pub struct Database {
    path: PathBuf,
    connection: Connection,
    /// A merged database has a set of tables for each trace.
    suffixes: Vec<String>,
    is_ours: bool,
    sorts: bool,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let connection = connect(path)?;
            refuse_other_formats(&connection)?;
            refuse_views_for_tables(&connection)?;
            let is_ours = connection.table_exists(None, "hsaprof_metadata")?;
            if is_ours {
                let sql =
                    "SELECT CAST(value AS INTEGER) FROM hsaprof_metadata WHERE tag = 'format'";
                let format: u32 = connection.query_row(sql, [], |row| row.get(0))?;
                ensure!(
                    format <= FORMAT,
                    "it is a database of format {format}, which needs a newer hsaprof"
                );
            }
            add_what_is_missing(&connection)?;
            anyhow::Ok(Self {
                path: path.into(),
                suffixes: suffixes(&connection)?,
                connection,
                is_ours,
                sorts: !is_ours,
            })
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    /// The summary that a database holds. `None` unless the file is as hsaprof wrote it: in one transaction, which
    /// SQLite's header counts.
    pub fn stored_summary(path: &Path) -> Option<Summary> {
        let mut header = [0; 28];
        File::open(path).ok()?.read_exact(&mut header).ok()?;
        let is_untouched = header.starts_with(super::MAGIC)
            && header[18] == 1
            && header[24..] == 1u32.to_be_bytes();
        if !is_untouched {
            return None;
        }
        let connection = connect_for_summary(path).ok()?;
        let sql = "SELECT summary FROM hsaprof_summary";
        let decode = |row: &Row| Ok(summary::from_cache(row.get_ref(0)?.as_blob()?));
        connection.query_row(sql, [], decode).ok()?
    }

    /// Makes the reader sort the events, for a database that was not written in order of time.
    pub fn in_order_of_time(self) -> Self {
        Self {
            sorts: true,
            ..self
        }
    }

    fn replay_process(&self, tables: &Tables, row: i64, sink: &mut dyn Sink) -> Result<()> {
        let unreadable = || format!("cannot read {}", self.path.display());
        let stored = read_catalogue::read(tables, row).with_context(unreadable)?;
        let mut statements = read_events::prepare(tables).with_context(unreadable)?;
        let mut events =
            read_events::merge(&mut statements, tables, &stored).with_context(unreadable)?;
        let process = &stored.catalogue.process;
        let mut count = 0u64;
        // The process lasts at least as long as its events. Another tool's file may not give its start.
        let mut start = if process.start == 0 {
            u64::MAX
        } else {
            process.start
        };
        let mut end = process.end;
        let mut host_copies = HostCopies::of(&stored.catalogue);
        while let Some(mut event) = events.next().with_context(unreadable)? {
            if let Some(host_copies) = &mut host_copies {
                host_copies.correct(&stored.catalogue, &mut event);
            }
            sink.event(&stored.catalogue, &event)?;
            if event.interval().is_some() {
                start = start.min(event.time);
                end = end.max(event.end());
            }
            count += 1;
            if count.is_multiple_of(4096) {
                let length = end.saturating_sub(start).max(1);
                sink.progress(event.time.saturating_sub(start) as f64 / length as f64);
            }
        }
        let mut catalogue = stored.catalogue.clone();
        catalogue.process.start = start.min(end);
        catalogue.process.end = end;
        if let Some(host_copies) = host_copies {
            host_copies.add_notes(&mut catalogue);
        }
        sink.end(&catalogue)
    }
}

/// Only the file's tables can be read. A view in the place of one could give rows without end.
fn connect(path: &Path) -> Result<Connection> {
    let connection = open_read_only(path)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    Ok(connection)
}

/// The whole schema lies on a dozen scattered pages, and reading it would be a fifth of a report on many ranks. This
/// connection stops at the first definition that is much longer than that of `hsaprof_summary`, which comes first.
fn connect_for_summary(path: &Path) -> Result<Connection> {
    /// SQLite's own definition of its table of the schema must fit too.
    const MOST_DEFINITION_BYTES: i32 = 120;

    let connection = connect(path)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
    // A writable schema alone would also excuse a file that is cut off.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    let usual_limit = connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MOST_DEFINITION_BYTES)?;
    // The first statement that names a table makes SQLite read the schema.
    connection.prepare("SELECT 1 FROM hsaprof_summary")?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, usual_limit)?;
    Ok(connection)
}

/// Takes no lock where it can do without, so that it works on any file system and in a folder that is read-only.
fn open_read_only(path: &Path) -> Result<Connection> {
    // An absolute path is never taken for a URI.
    let whole = fs::canonicalize(path)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
    let mut header = [0; 19];
    let is_in_wal_mode = File::open(&whole)?.read_exact(&mut header).is_ok() && header[18] == 2;
    let mut log = whole.clone().into_os_string();
    log.push("-wal");
    Ok(if !is_in_wal_mode {
        Connection::open_with_flags_and_vfs(whole, flags, "unix-none")?
    } else if Path::new(&log).exists() {
        Connection::open_with_flags(whole, flags)?
    } else {
        let escaped: String = whole
            .as_os_str()
            .as_encoded_bytes()
            .iter()
            .map(|byte| format!("%{byte:02x}"))
            .collect();
        Connection::open_with_flags(
            format!("file:{escaped}?immutable=1"),
            flags | OpenFlags::SQLITE_OPEN_URI,
        )?
    })
}

/// Stands in for the tables and columns of ours that the file lacks, so that one set of queries serves every version
/// and rocprofv3's files too.
fn add_what_is_missing(connection: &Connection) -> Result<()> {
    let names = |connection: &Connection, sql: &str| -> rusqlite::Result<Vec<String>> {
        connection
            .prepare(sql)?
            .query_map([], |row| row.get(0))?
            .collect()
    };
    let current = Connection::open_in_memory()?;
    current.execute_batch(
        include_str!("hsaprof.sql")
            .split("CREATE VIEW")
            .next()
            .unwrap_or_default(),
    )?;
    for table in names(
        &current,
        "SELECT name FROM sqlite_schema WHERE type = 'table'",
    )? {
        let sql = format!("SELECT name FROM pragma_table_info('{table}')");
        let wanted = names(&current, &sql)?;
        let present = names(connection, &sql)?;
        let missing = wanted.iter().filter(|column| !present.contains(column));
        let nulls = missing
            .map(|column| format!("NULL AS \"{column}\""))
            .collect::<Vec<_>>()
            .join(", ");
        if present.is_empty() {
            connection.execute_batch(&format!(
                "CREATE TEMP TABLE {table} AS SELECT {nulls} WHERE FALSE"
            ))?;
        } else if !nulls.is_empty() {
            connection.execute_batch(&format!(
                "CREATE TEMP VIEW {table} AS SELECT *, {nulls} FROM main.{table}"
            ))?;
        }
    }
    Ok(())
}

/// The table that only rocprof 1's database has. It lists the same kernels as the CSV of the same name.
const ROCPROF_1_TABLE: &str = "KERN";

pub fn is_beside_its_csv(path: &Path) -> bool {
    let has_table =
        |connection: Connection| connection.table_exists(None, ROCPROF_1_TABLE) == Ok(true);
    path.with_extension("csv").is_file() && connect(path).is_ok_and(has_table)
}

fn refuse_other_formats(connection: &Connection) -> Result<()> {
    ensure!(
        !connection.table_exists(None, ROCPROF_1_TABLE)?,
        "it is rocprof 1's database. Give the CSV of the same name, or its folder"
    );
    ensure!(
        !connection.table_exists(None, "rocpd_op")?,
        "it is in rocmProfileData's format (.rpd), which hsaprof does not read. That calls its schema rocpd version 3 too, but is not rocprofv3's"
    );
    Ok(())
}

/// SQLite would refuse such a view too, but without naming the cause.
fn refuse_views_for_tables(connection: &Connection) -> Result<()> {
    let sql = "SELECT min(view.name) FROM sqlite_schema view, sqlite_schema metadata
        WHERE view.type = 'view' AND metadata.type = 'table' AND metadata.name GLOB 'rocpd_metadata?*'
        AND (view.name GLOB 'rocpd_*' || substr(metadata.name, 15)
            OR instr(?, 'CREATE TABLE ' || view.name || ' '))";
    let own_schema = include_str!("hsaprof.sql");
    match connection.query_row(sql, [own_schema], |row| row.get::<_, Option<String>>(0))? {
        Some(name) => {
            bail!("its {name} is a view, which may never end. In a trace that is a table")
        }
        None => Ok(()),
    }
}

fn suffixes(connection: &Connection) -> Result<Vec<String>> {
    let sql = "SELECT substr(name, 15) FROM sqlite_schema WHERE type = 'table' AND name GLOB 'rocpd_metadata*' ORDER BY 1";
    let suffixes: Vec<String> = connection
        .prepare(sql)?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    ensure!(
        !suffixes.is_empty(),
        "it is a SQLite database, but has no table rocpd_metadata as a trace does"
    );
    for suffix in &suffixes {
        ensure!(
            suffix
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '_'),
            "its table rocpd_metadata{suffix} has an odd name"
        );
        let sql = format!(
            "SELECT max(CAST(value AS TEXT)) FROM rocpd_metadata{suffix} WHERE tag = 'schema_version'"
        );
        let version = connection
            .query_row(&sql, [], |row| row.get::<_, Option<String>>(0))?
            .unwrap_or("none".into());
        let is_known = version.split('.').next() == Some(&ROCPD_SCHEMA.to_string());
        ensure!(
            is_known,
            "its rocpd_metadata has the schema version {version}, and hsaprof reads version {ROCPD_SCHEMA}"
        );
    }
    Ok(suffixes)
}

impl Source for Database {
    fn replay(&self, sink: &mut dyn Sink) -> Result<()> {
        for suffix in &self.suffixes {
            let tables = Tables {
                connection: &self.connection,
                suffix,
                are_ours: self.is_ours,
                need_sorting: self.sorts,
            };
            for row in read_catalogue::processes(&tables)
                .with_context(|| format!("cannot read {}", self.path.display()))?
            {
                self.replay_process(&tables, row, sink)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::rocpd::schema::Schema;

    #[test]
    fn the_reader_of_a_summary_knows_no_later_table() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let written = Connection::open(file.path()).unwrap();
        Schema::new().create(&written).unwrap();
        let sql = "CREATE TABLE short (x); INSERT INTO hsaprof_summary VALUES (zeroblob(9000))";
        written.execute_batch(sql).unwrap();

        let connection = connect_for_summary(file.path()).unwrap();
        let sql = "SELECT summary FROM hsaprof_summary";
        let cache: Vec<u8> = connection.query_row(sql, [], |row| row.get(0)).unwrap();
        assert_eq!(cache.len(), 9000);
        let refusal = connection.prepare("SELECT x FROM short").unwrap_err();
        assert!(refusal.to_string().contains("no such table"), "{refusal}");
    }
}
