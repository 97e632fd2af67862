//! A summary, for people and for programs.

mod cell;
pub mod comparison;
mod findings;
pub mod html;
pub mod json;
pub mod layout;
pub mod markdown;
pub mod measurement;
pub mod notes;
pub mod plain_text;
mod roofline;
pub mod statistics;
mod table;
mod tables;
pub mod text;
