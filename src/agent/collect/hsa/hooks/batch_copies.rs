//! Hooks `hsa_amd_memory_async_batch_copy`. A copy is timed only if it has its signal to itself, which in a batch of
//! several is rare. The others are counted, with their bytes.

use super::copies::{Copiers, Extent, Submission};
use crate::{
    agent::{
        collect::hsa::runtime::{HsaRuntime, with_runtime},
        core::{process::enter, thread::Thread},
        interpose::hsa_tables::{ApiTables, hooks, next},
    },
    sys::{
        bindings::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_signal_t, hsa_status_t},
        late_abi::CopyOperation,
    },
};

pub fn install(tables: &ApiTables) {
    hooks!(tables, batch_copy => hsa_amd_memory_async_batch_copy_fn);
}

/// The copies that an operation stands for. `None` if its addresses cannot be known, or it is of a new kind.
///
/// # Safety
/// The operation's arrays are null or have its number of entries.
unsafe fn extents(operation: &CopyOperation) -> Option<Vec<Extent>> {
    if ![
        CopyOperation::COPY,
        CopyOperation::BROADCAST,
        CopyOperation::SWAP,
    ]
    .contains(&operation.kind)
    {
        return None;
    }
    let has_many_destinations = operation.entries > 0;
    let has_many_sources = has_many_destinations && operation.kind != CopyOperation::BROADCAST;
    let mut extents = Vec::new();
    for index in 0..usize::from(operation.entries.max(1)) {
        let value_of = |field: u64, is_array: bool| {
            if !is_array {
                return Some(field);
            }
            // SAFETY: the caller promises that an array which is not null has this entry.
            (field != 0).then(|| unsafe { *(field as *const u64).add(index) })
        };
        let destination = value_of(operation.destination, has_many_destinations)?;
        let source = value_of(operation.source, has_many_sources)?;
        let bytes = value_of(operation.bytes, has_many_sources)?;
        extents.push(Extent {
            destination,
            source: Some(source),
            bytes,
        });
        if operation.kind == CopyOperation::SWAP {
            extents.push(Extent {
                destination: source,
                source: Some(destination),
                bytes: if has_many_destinations {
                    bytes
                } else {
                    operation.bytes_back
                },
            });
        }
    }
    Some(extents)
}

/// # Safety
/// The operation's arrays are null or have its number of entries.
unsafe fn copiers(operation: &CopyOperation) -> Copiers {
    let mut destination = operation.destination_agent;
    if operation.entries > 0 {
        // SAFETY: the handle is then the address of an array, which the caller promises.
        let first = unsafe { (destination.handle as *const hsa_agent_t).as_ref() };
        destination = first.copied().unwrap_or_default();
    }
    Copiers::of(operation.source_agent, destination)
}

#[derive(Default)]
struct PreparedBatch {
    submissions: Vec<Submission>,
    has_unknown_operation: bool,
}

/// # Safety
/// The program is submitting these `count` operations.
unsafe fn prepare(
    runtime: &'static HsaRuntime,
    thread: &mut Thread,
    operations: *const CopyOperation,
    count: u32,
) -> PreparedBatch {
    let mut batch = PreparedBatch::default();
    if operations.is_null() {
        return batch;
    }
    for index in 0..count as usize {
        // SAFETY: the operations are the program's own. One of another version may have another size, so none is read
        // after it.
        unsafe {
            let operation = &*operations.add(index);
            if operation.version != CopyOperation::VERSION {
                batch.has_unknown_operation = true;
                break;
            }
            let Some(extents) = extents(operation) else {
                batch.has_unknown_operation = true;
                continue;
            };
            // A second use of a signal leaves both uses untimed.
            for extent in extents {
                let submission = Submission::prepare(
                    runtime,
                    thread,
                    extent,
                    copiers(operation),
                    operation.signal,
                );
                batch.submissions.extend(submission);
            }
        }
    }
    batch
}

unsafe extern "C" fn batch_copy(
    operations: *const CopyOperation,
    count: u32,
    wait_count: u32,
    waits: *const hsa_signal_t,
) -> hsa_status_t {
    // SAFETY: the program is submitting these operations.
    let batch =
        with_runtime(|runtime, thread| unsafe { prepare(runtime, thread, operations, count) });
    // SAFETY: this is the program's own call.
    let status =
        unsafe { next!(hsa_amd_memory_async_batch_copy_fn)(operations, count, wait_count, waits) };
    if let Some(batch) = batch {
        enter(|thread| {
            for submission in batch.submissions {
                submission.conclude(thread, status);
            }
            if batch.has_unknown_operation && status == HSA_STATUS_SUCCESS {
                let note = "Batch copies that are indirect, or of a kind that hsaprof does not know, are missing.";
                thread.session.note_missing_work(note);
            }
        });
    }
    status
}

#[cfg(test)]
mod tests {
    use super::{CopyOperation, extents};

    /// Each copy's source, destination and bytes.
    fn copies(operation: &CopyOperation) -> Vec<[u64; 3]> {
        // SAFETY: each array in these tests has the operation's number of entries.
        let extents = unsafe { extents(operation) }.unwrap().into_iter();
        extents
            .map(|extent| [extent.source.unwrap(), extent.destination, extent.bytes])
            .collect()
    }

    #[test]
    fn a_swap_is_a_copy_each_way() {
        // SAFETY: all zeros is a valid operation.
        let mut swap: CopyOperation = unsafe { std::mem::zeroed() };
        swap.kind = CopyOperation::SWAP;
        swap.source = 0x1000;
        swap.destination = 0x2000;
        swap.bytes = 64;
        swap.bytes_back = 32;
        assert_eq!(copies(&swap), [[0x1000, 0x2000, 64], [0x2000, 0x1000, 32]]);

        let sources = [1u64, 2];
        let destinations = [3u64, 4];
        let sizes = [8u64, 16];
        swap.entries = 2;
        swap.source = sources.as_ptr() as u64;
        swap.destination = destinations.as_ptr() as u64;
        swap.bytes = sizes.as_ptr() as u64;
        assert_eq!(
            copies(&swap),
            [[1, 3, 8], [3, 1, 8], [2, 4, 16], [4, 2, 16]]
        );
    }
}
