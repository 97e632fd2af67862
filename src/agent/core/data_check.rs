//! `--check-data`: hashes what a data operation copies, at a time when the host's bytes are whole and still there.

use super::{
    gpus,
    invocation::{HostBytes, Invocation, SeenAt},
    thread::{OutgoingCopy, ScopeKind, Thread},
};
use crate::{
    journal::record::{self, End, end, range},
    sys::{control::Switches, os},
};

/// The host's side of a data operation that copies.
#[derive(Clone, Copy)]
pub enum HostSide {
    Source(HostBytes),
    Destination(HostBytes),
}

/// Call this as a data operation begins, with its host's side if it copies.
///
/// # Safety
/// The runtime is about to copy these bytes for the thread's innermost construct.
#[inline]
pub unsafe fn begin_operation(thread: &mut Thread, host_side: Option<HostSide>) {
    thread.outgoing_copy = None;
    let Some(host_side) = host_side.filter(|_| thread.session.plan.has(Switches::CHECKS_DATA))
    else {
        return;
    };
    let (HostSide::Source(bytes) | HostSide::Destination(bytes)) = host_side;
    if bytes.operation == 0 || bytes.address == 0 || is_on_gpu(thread, bytes.address) {
        return;
    }
    match host_side {
        HostSide::Source(source) => {
            thread.outgoing_copy = Some(OutgoingCopy { source, hash: None })
        }
        HostSide::Destination(destination) => {
            if let Some(invocation) = thread
                .invocations
                .last_mut()
                .filter(|last| is_end_seen(last))
            {
                invocation.copies_to_host.push(destination);
            }
        }
    }
}

fn is_on_gpu(thread: &mut Thread, address: u64) -> bool {
    let memory = gpus::get().and_then(|gpus| gpus.memory_at(thread, address));
    memory.is_some_and(|memory| memory.is_on_gpu)
}

/// A copy to the host outlasts its operation, and only an entry point or a routine tells when its construct is over.
fn is_end_seen(invocation: &Invocation) -> bool {
    invocation.seen_at == SeenAt::Routine
        || (invocation.is_announced && invocation.seen_at != SeenAt::OmptCallback)
}

/// Call this once a copy to the device has been submitted, so that the hash is worked out while the GPU copies.
#[inline]
pub fn hash_outgoing_copy(thread: &mut Thread) {
    // If the copy's operation has lost its end, the bytes may be gone.
    if let Some(OutgoingCopy { source, hash: None }) = thread.outgoing_copy
        && source.operation == thread.attribution.range
    {
        // SAFETY: the thread is still in the data operation that copies these bytes.
        let hash = Some(in_check_range(thread, |_| unsafe { source.hash() }));
        thread.outgoing_copy = Some(OutgoingCopy { source, hash });
    }
}

/// Ends the innermost scope, which is a data operation. Its hash follows, at once or when its construct is over.
/// `destination` is the address that an allocation got.
#[inline]
pub fn end_operation(thread: &mut Thread, destination: u64) {
    hash_outgoing_copy(thread);
    let latest_to_host = thread
        .invocations
        .last()
        .and_then(|invocation| invocation.copies_to_host.last());
    let is_to_host = latest_to_host.is_some_and(|copy| copy.operation == thread.attribution.range);
    let will_be_hashed = thread.outgoing_copy.is_some() || is_to_host;
    let time = thread.ending_time();
    let ending = End {
        value: destination,
        flags: if will_be_hashed { end::CONTINUES } else { 0 },
        ..End::at(time)
    };
    thread.end(ScopeKind::DataOp, ending);
    if let Some(OutgoingCopy {
        source,
        hash: Some(hash),
    }) = thread.outgoing_copy.take()
    {
        let id = source.operation;
        thread.write(&record::Contents { time, id, hash });
    }
}

/// # Safety
/// The runtime has finished these copies to the host, and has not yet returned to the program.
pub(super) unsafe fn hash_copies_to_host(thread: &mut Thread, copies: &[HostBytes]) {
    in_check_range(thread, |thread| {
        for copy in copies {
            // SAFETY: the caller promises that the program has not got the bytes back.
            let hash = unsafe { copy.hash() };
            thread.write(&record::Contents {
                time: os::now(),
                id: copy.operation,
                hash,
            });
        }
    });
}

/// Hashing has a range, so that its time is not taken for the program's.
fn in_check_range<R>(thread: &mut Thread, hash: impl FnOnce(&mut Thread) -> R) -> R {
    thread.begin(ScopeKind::DataCheck, range::CHECK, os::now);
    let result = hash(thread);
    thread.end(ScopeKind::DataCheck, End::at(os::now()));
    result
}
