//! A summary, for people and for programs.

pub mod comparison;
mod findings;
mod host;
pub mod html;
pub mod json;
pub mod measurement;
mod memory;
mod ranks;
mod roofline;
pub mod statistics;
pub mod table;
pub mod text;
