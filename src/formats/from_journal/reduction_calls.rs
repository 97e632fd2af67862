//! Finds the calls that AMD's compiler puts around a team reduction.
//!
//! For each reduced variable it allocates one value for each team and a 4-byte counter, and zeroes the counter with
//! `omp_target_memcpy`. It frees both buffers after the kernel. The user wrote none of these calls.

use crate::journal::record::construct::{ALLOC, FREE, MEMCPY};

const COUNTER_BYTES: u64 = 4;

/// A site in the same function as the kernel's launch, and with the same callers.
#[derive(Clone, Copy)]
pub struct Neighbour {
    pub id: u32,
    pub construct: u32,
    /// The bytes that the routine's first call allocated or copied.
    pub bytes: Option<u64>,
    /// Whether nothing shows that the user wrote the call.
    pub may_be_compilers: bool,
}

/// The ids of the compiler's calls, among the sites that were first called `before` and `after` a reduction's launch.
pub fn find(before: &[Neighbour], after: &[Neighbour]) -> Vec<u32> {
    let is_preparation = |calls: &&[Neighbour]| {
        calls
            .iter()
            .map(|call| call.construct)
            .eq([ALLOC, ALLOC, MEMCPY])
            && calls[1..]
                .iter()
                .all(|call| call.bytes == Some(COUNTER_BYTES))
            && calls.iter().all(|call| call.may_be_compilers)
    };
    let preparations: Vec<_> = before.rchunks_exact(3).take_while(is_preparation).collect();
    let frees = after
        .iter()
        .take_while(|call| call.construct == FREE)
        .take(2 * preparations.len());
    preparations
        .iter()
        .copied()
        .flatten()
        .chain(frees)
        .map(|call| call.id)
        .collect()
}
