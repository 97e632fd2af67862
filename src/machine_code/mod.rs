//! Reads machine code: that of kernels for their loops, lines and flaws, and that of the host's loops for their vectors.

mod code_object;
mod disassembler;
mod flaws;
pub mod host_loops;
mod instruction;
mod lines;
mod loops;
mod optimisation_records;
pub mod program;
mod references;
mod walk;
