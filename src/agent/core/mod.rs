//! What every collector builds on: the session, each thread's ranges and constructs, and the process's life.

pub mod call_sites;
pub mod collector;
pub mod config;
pub mod constructs;
pub mod data_check;
pub mod expected_copies;
mod facts;
pub mod gate;
pub mod gpus;
pub mod invocation;
mod late;
pub mod map_items;
pub mod markers;
pub mod own_thread;
mod own_time;
pub mod process;
pub mod range_filter;
mod service;
pub mod session;
pub mod startup;
mod states;
pub mod thread;
mod window;
