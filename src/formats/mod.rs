//! One module for each file format. Readers are sources of traces, and writers are sinks.

pub mod draft;
pub mod rocpd;
