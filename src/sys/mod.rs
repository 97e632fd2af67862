//! What the agent and the executable both know about the system and its runtimes.

pub mod aqlprofile;
#[allow(
    dead_code,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    clippy::all
)]
#[allow(clippy::undocumented_unsafe_blocks)]
pub mod bindings;
pub mod control;
pub mod counting;
pub mod descriptors;
/// The type of each HSA function that the agent calls or hooks.
#[cfg(any(feature = "agent", test))]
pub mod hsa_functions {
    pub use super::{
        bindings::*,
        late_abi::{hsa_amd_memory_async_batch_copy_fn, hsa_amd_queue_create_fn},
    };
}
pub mod hashing;
pub mod hip;
pub mod job;
pub mod late_abi;
pub mod libraries;
pub mod mpi;
pub mod name_pattern;
pub mod numbers;
pub mod os;
#[cfg(feature = "cli")]
pub mod otf2;
pub mod settings;
pub mod signals;
pub mod slots;
#[cfg(feature = "cli")]
pub mod sqlite;
pub mod topology;
pub mod visible;
