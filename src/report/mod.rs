//! A summary, for people and for programs.

pub mod accepted;
mod cell;
pub mod comparison;
mod counter_notes;
mod findings;
pub mod history;
pub mod html;
pub mod json;
pub mod kernels;
pub mod layout;
pub mod markdown;
pub mod measurement;
pub mod notes;
pub mod patch;
pub mod plain_text;
mod repository;
mod roofline;
pub mod sarif;
mod short_names;
pub mod stacks;
pub mod statistics;
mod table;
mod tables;
pub mod text;
