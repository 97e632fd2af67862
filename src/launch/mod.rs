//! Starts a command with the agent in it, and names the files of its results.

mod agent_file;
pub mod child;
pub mod environment;
pub mod output_name;
