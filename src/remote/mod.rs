//! A running process that hsaprof did not start: looks into it from outside, and loads the agent into it.

mod construct;
pub mod discovery;
mod files;
pub mod loader;
pub mod process;
mod queues;
pub mod rocr;
mod safe_point;
pub mod snapshot;
mod stop;
mod stub;
mod unwind;
