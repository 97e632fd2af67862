//! A stand-in for the amdkfd kernel driver and the GPUs behind it. docs/simulator.md says what it models.
//!
//! With the `driver` feature this is the library to preload. Without, it starts commands and reads their ledgers.

#[cfg(feature = "driver")]
mod driver;
pub mod ledger;
#[cfg(not(feature = "driver"))]
mod simulator;
#[cfg(not(feature = "driver"))]
mod topology;

#[cfg(not(feature = "driver"))]
pub use {simulator::Simulator, topology::Arch};

/// The driver's id for the first GPU. The others follow it.
pub const FIRST_GPU_ID: u32 = 0x1000;
