//! Opens a database for reading, and never changes it.

use super::{FORMAT, read_catalogue, read_events};
use crate::trace::{Sink, Source};
use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, OpenFlags};
use std::path::{Path, PathBuf};

pub struct Database {
    path: PathBuf,
    connection: Connection,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            // An absolute path is never taken for a URI. Without locks, it opens on any file system.
            let connection = Connection::open_with_flags_and_vfs(
                std::path::absolute(path)?,
                OpenFlags::SQLITE_OPEN_READ_ONLY,
                "unix-none",
            )?;
            check_version(&connection)?;
            anyhow::Ok(Self { path: path.into(), connection })
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }
}

fn check_version(connection: &Connection) -> Result<()> {
    if !connection.table_exists(None, "hsaprof_metadata")? {
        bail!("it is a SQLite database, but hsaprof did not write it");
    }
    let format: u32 = connection.query_row(
        "SELECT CAST(value AS INTEGER) FROM hsaprof_metadata WHERE tag = 'format'",
        [],
        |row| row.get(0),
    )?;
    ensure!(format <= FORMAT, "it is a database of format {format}, which needs a newer hsaprof");
    Ok(())
}

impl Source for Database {
    fn replay(&self, sink: &mut dyn Sink) -> Result<()> {
        let unreadable = || format!("cannot read {}", self.path.display());
        for row in read_catalogue::processes(&self.connection).with_context(unreadable)? {
            let stored = read_catalogue::read(&self.connection, row).with_context(unreadable)?;
            let mut statements = read_events::prepare(&self.connection).with_context(unreadable)?;
            let mut events = read_events::merge(&mut statements, &stored).with_context(unreadable)?;
            while let Some((id, event)) = events.next().with_context(unreadable)? {
                sink.event(&stored.catalogue, &event)?;
                if id % 4096 == 0 {
                    sink.progress(
                        (id - stored.events.start()) as f64 / (stored.events.end() - stored.events.start() + 1) as f64,
                    );
                }
            }
            sink.end(&stored.catalogue)?;
        }
        Ok(())
    }
}
