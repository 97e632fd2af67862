//! Hooks `hsa_amd_memory_async_batch_copy`. A copy is timed only if it has its signal to itself, which in a batch of
//! several is rare. The others are counted, with their bytes.

use super::{
    copies::{self, Extent, Submission},
    table::{Tables, hooks, next},
    with_runtime,
};
use crate::sys::{
    bindings::{HSA_STATUS_SUCCESS, hsa_agent_t, hsa_signal_t, hsa_status_t},
    late_abi::CopyOperation,
};

pub fn hook(tables: &Tables) {
    hooks!(tables, batch_copy => hsa_amd_memory_async_batch_copy);
}

/// The copies that an operation stands for. Nothing if its addresses cannot be known, or it is of a new kind.
///
/// # Safety
/// The operation's arrays are null or have its number of entries.
unsafe fn extents(operation: &CopyOperation) -> Option<Vec<Extent>> {
    let CopyOperation {
        kind,
        entries,
        source,
        destination,
        bytes,
        bytes_back,
        ..
    } = *operation;
    if ![
        CopyOperation::COPY,
        CopyOperation::BROADCAST,
        CopyOperation::SWAP,
    ]
    .contains(&kind)
    {
        return None;
    }
    let mut extents = Vec::new();
    for index in 0..usize::from(entries.max(1)) {
        let field = |word: u64, is_array: bool| match is_array {
            // SAFETY: promised by the caller.
            true => (word != 0).then(|| unsafe { *(word as *const u64).add(index) }),
            false => Some(word),
        };
        let has_sources = entries > 0 && kind != CopyOperation::BROADCAST;
        let to = field(destination, entries > 0)?;
        let from = field(source, has_sources)?;
        let bytes = field(bytes, has_sources)?;
        extents.push(Extent {
            to,
            from: Some(from),
            bytes,
        });
        if kind == CopyOperation::SWAP {
            extents.push(Extent {
                to: from,
                from: Some(to),
                bytes: if entries > 0 { bytes } else { bytes_back },
            });
        }
    }
    Some(extents)
}

/// # Safety
/// As for [`extents`].
unsafe fn copiers(operation: &CopyOperation) -> [hsa_agent_t; 2] {
    let destination = match operation.entries {
        0 => Some(operation.destination_agent),
        // SAFETY: promised by the caller.
        _ => unsafe {
            (operation.destination_agent.handle as *const hsa_agent_t)
                .as_ref()
                .copied()
        },
    };
    copies::copiers(operation.source_agent, destination.unwrap_or_default())
}

unsafe extern "C" fn batch_copy(
    operations: *const CopyOperation,
    count: u32,
    wait_count: u32,
    waits: *const hsa_signal_t,
) -> hsa_status_t {
    let mut is_whole = true;
    let prepare = |runtime, thread: &mut _| {
        let mut submissions = Vec::new();
        for index in 0..if operations.is_null() {
            0
        } else {
            count as usize
        } {
            // SAFETY: the program passes `count` operations. One of another version may have another size.
            let operation = unsafe { &*operations.add(index) };
            if operation.version != CopyOperation::VERSION {
                is_whole = false;
                break;
            }
            // SAFETY: the program's own operation.
            let (extents, agents) = unsafe { (extents(operation), copiers(operation)) };
            let Some(extents) = extents else {
                is_whole = false;
                continue;
            };
            // A second use of a signal leaves both uses untimed.
            let prepare =
                |extent| Submission::prepare(runtime, thread, extent, agents, operation.signal);
            submissions.extend(extents.into_iter().filter_map(prepare));
        }
        submissions
    };
    let submissions = with_runtime(prepare).unwrap_or_default();
    // SAFETY: the program's own call.
    let status = unsafe {
        next!(late hsa_amd_memory_async_batch_copy_fn)(operations, count, wait_count, waits)
    };
    with_runtime(|_, thread| {
        submissions
            .into_iter()
            .for_each(|submission| submission.conclude(thread, status));
        if !is_whole && status == HSA_STATUS_SUCCESS {
            thread.session.note_missing_work(
                "Batch copies that are indirect, or of a kind that hsaprof does not know, are missing.",
            );
        }
    });
    status
}
