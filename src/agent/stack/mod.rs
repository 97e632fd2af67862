//! Where in the program a call came from.

pub mod call_path;
pub mod compiler_text;
pub mod recent_calls;
pub mod sites;
pub mod spare;
pub mod unwind;
