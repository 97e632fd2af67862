//! The journal: the file to which a profiled process appends binary records. It knows nothing of HSA.
//!
//! [`layout`] has the file's structure, and [`record`] has the records.

pub mod breaks;
pub mod file_name;
pub mod follower;
pub mod layout;
pub mod map_type;
pub mod raw;
pub mod reader;
pub mod record;
mod repeats;
mod storage;
#[cfg(test)]
mod tests;
mod write_out;
pub mod writer;
