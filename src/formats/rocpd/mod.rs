//! rocprofv3's SQLite database, with tables of our own for what it has no place for. docs/database.md describes it.

mod host_copies;
mod output;
mod read_catalogue;
mod read_events;
mod reader;
mod schema;
mod tables;
mod write_catalogue;
mod writer;

pub use reader::{Database, is_beside_its_csv};
pub use writer::DatabaseWriter;

pub const MAGIC: &[u8] = b"SQLite format 3\0";
/// The version of the `hsaprof_*` tables. A version only adds tables, and columns that may be null.
const FORMAT: u32 = 4;
const ROCPD_SCHEMA: u32 = 3;
/// An argument's id is its event's times this, plus its position, so that it is found without an index.
const ARGUMENT_IDS: i64 = 256;
/// The same for the values of a kernel's counters.
const COUNTER_VALUE_IDS: i64 = 1 << 16;

/// SQLite's integers are signed. An address or a hash keeps its bits.
fn signed(value: u64) -> i64 {
    value as i64
}
