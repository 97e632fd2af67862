//! The tables of one trace, in a database that is being read.

use rusqlite::{Connection, Statement};

/// One trace's tables.
pub struct Tables<'a> {
    pub connection: &'a Connection,
    pub suffix: &'a str,
    /// Whether hsaprof wrote the tables, so that an event has the same id in all of them.
    pub are_ours: bool,
    /// Whether the order of their rows is not that of time.
    pub need_sorting: bool,
}

impl<'a> Tables<'a> {
    /// Prepares a query in which each `$` stands for the trace's suffix.
    pub fn prepare(&self, sql: &str) -> rusqlite::Result<Statement<'a>> {
        self.connection.prepare(&sql.replace('$', self.suffix))
    }
}
