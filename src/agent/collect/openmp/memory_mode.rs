//! Whether libomptarget copies what is mapped, or lets the GPUs use the host's memory in place.

use super::host_blocks;
use crate::{
    agent::core::{
        gpus::{self, MemorySharing},
        session::Session,
    },
    journal::record::fact,
};
use std::{
    env,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// The flag of `requires unified_shared_memory`.
const UNIFIED_SHARED_MEMORY: u64 = 0x8;

#[derive(Default)]
struct Requirements {
    has_offload_library: AtomicBool,
    needs_unified_memory: AtomicBool,
}

/// A library or executable with target regions has been registered.
pub fn add_offload_library(session: &Session) {
    let requirements: &Requirements = session.states.get();
    requirements.has_offload_library.store(true, Relaxed);
}

/// `flags` are those of a `requires` directive.
pub fn require(session: &Session, flags: u64) {
    let requirements: &Requirements = session.states.get();
    requirements
        .needs_unified_memory
        .fetch_or(flags & UNIFIED_SHARED_MEMORY != 0, Relaxed);
}

fn is_set(variable: &str) -> bool {
    env::var(variable)
        .is_ok_and(|value| ["1", "true", "on", "yes"].contains(&&*value.to_lowercase()))
}

/// This is libomptarget's own rule.
fn uses_zero_copy(gpus: MemorySharing) -> bool {
    let with_page_faults = gpus.all_have_xnack && (gpus.all_are_apus || is_set("OMPX_APU_MAPS"));
    let with_eager_maps = gpus.all_are_apus && is_set("OMPX_EAGER_ZERO_COPY_MAPS");
    !is_set("OMPX_DGPU_MAPS") && (with_page_faults || with_eager_maps)
}

/// Journals the mode, if it can be told yet. Call this whenever HSA has started or a library has been registered.
pub fn settle(session: &Session) {
    let requirements: &Requirements = session.states.get();
    let Some(sharing) = gpus::get().and_then(|gpus| gpus.memory_sharing()) else {
        return;
    };
    if !requirements.has_offload_library.load(Relaxed) {
        return;
    }
    let mode = if requirements.needs_unified_memory.load(Relaxed) {
        "unified"
    } else if uses_zero_copy(sharing) {
        "zero-copy"
    } else {
        "copy"
    };
    session.define_fact(fact::MEMORY_MODE, mode);
    host_blocks::set_followed(mode != "copy");
}
