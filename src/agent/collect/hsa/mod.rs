//! The HSA tool: hooks in ROCr's tables, from `hsa_init` to the last `hsa_shut_down`.

mod clocks;
mod copy_times;
mod counters;
mod devices;
mod dispatches;
mod executables;
mod gpu_metrics;
mod hooks;
mod late;
mod live_queues;
mod operation;
mod owners;
mod packets;
mod paging_log;
mod queue;
mod remapping;
mod ring;
mod runtime;
mod sensors;
mod signals;
mod slot;
#[cfg(test)]
mod slot_tests;
mod throttle;
mod tool;
