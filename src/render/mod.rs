//! A summary, for people and for programs.

pub mod json;
pub mod statistics;
pub mod table;
pub mod text;
pub mod units;
