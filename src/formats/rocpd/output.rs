//! Inserts rows and strings into a new database.

use super::schema::Schema;
use rusqlite::{Connection, Params};
use rustc_hash::FxHashMap;

/// The database as it is being written.
pub struct Output {
    pub connection: Connection,
    pub schema: Schema,
    pub strings: FxHashMap<String, i64>,
}

impl Output {
    pub fn sql_to_insert(&self, table: &str, columns: &str) -> String {
        let places = vec!["?"; columns.split(',').count()].join(", ");
        format!(
            "INSERT INTO {} ({columns}) VALUES ({places})",
            self.schema.sql(table)
        )
    }

    /// Inserts a row, and returns its id.
    pub fn insert(&self, table: &str, columns: &str, values: impl Params) -> rusqlite::Result<i64> {
        self.connection
            .prepare_cached(&self.sql_to_insert(table, columns))?
            .insert(values)
    }

    pub fn string(&mut self, text: &str) -> rusqlite::Result<i64> {
        if let Some(id) = self.strings.get(text) {
            return Ok(*id);
        }
        let id = self.insert("rocpd_string$", "string", [text])?;
        self.strings.insert(text.into(), id);
        Ok(id)
    }
}
