//! The ways in which the agent comes between the program and its runtimes.

pub mod forward;
pub mod hsa_tables;
pub mod imports;
pub mod next_library;
pub mod sanitizers;
pub mod stubs;
