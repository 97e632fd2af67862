//! Real programs on the real ROCr over the simulated driver, held against its ledger.

mod clocks;
mod command_line;
mod database;
mod manners;
mod openmp;
mod plain_hsa;
mod sources;
mod truth;
