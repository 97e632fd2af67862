//! Real programs on the real ROCr over the simulated driver, held against its ledger.

mod attach;
mod callers;
mod clocks;
mod command_line;
mod database;
mod disks;
mod doctor;
mod endings;
mod fallback;
mod findings;
mod host;
mod hotspots;
mod jobs;
mod layers;
mod manners;
mod markers;
mod models;
mod openmp;
mod options;
mod outputs;
mod plain_hsa;
mod real_codes;
mod regressions;
mod sources;
mod truth;
mod unified;
