//! Holds hsaprof's proved edits against generated programs that really compute.
//!
//! Each program is profiled on the simulator, and hsaprof's patch is applied to it. Built for the host target, where
//! the real libomptarget maps data into separate memory, it must then print the same. On the simulator it must move
//! fewer bytes. A wrong edit that was planted in each program must change what it prints.

mod presence;
mod statements;
mod trial;
mod writer;

pub use trial::{Tally, try_programs};
pub use writer::Fault;
