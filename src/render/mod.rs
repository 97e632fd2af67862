//! A summary, for people and for programs.

mod findings;
pub mod json;
pub mod statistics;
pub mod table;
pub mod text;
