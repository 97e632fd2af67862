//! From the counters that a user names to what the agent is told to count, checked against this node.

mod built_in;
mod definitions;
mod expression;
pub mod input_file;
mod node;
mod selection;

pub use node::{Node, Wanted, list};
