//! Reads OpenMP directives and the loops around them in C, C++ and free-form Fortran, and edits their clauses. No
//! preprocessor runs, so what a macro stands for is unknown.

mod clauses;
mod edit;
mod facts;
mod outline;
mod text;

pub use edit::stop_sending;
pub use facts::{LineUse, hash_of_lines, source_facts};
pub use text::Language;
