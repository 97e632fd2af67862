//! `--check-data`: hashes what a data operation copies, at a time when the host's bytes are whole and still there.

use crate::{
    agent::{
        construct::{Call, Seen},
        hsa,
        thread::{ScopeKind, Thread},
    },
    journal::record::{self, end, range},
    sys::{control::Switches, os},
};
use twox_hash::XxHash3_64;

/// The host's side of a copy, and the id of its data operation.
#[derive(Clone, Copy)]
pub struct Copied {
    pub id: u64,
    pub address: u64,
    pub bytes: u64,
}

/// As a data operation begins to copy.
#[inline]
pub fn expect(thread: &mut Thread, copied: Copied, to_device: bool) {
    let is_wanted = thread
        .session
        .gate
        .plan
        .switches
        .contains(Switches::CHECKS_DATA);
    if !is_wanted || copied.id == 0 || copied.address == 0 || hsa::is_on_gpu(thread, copied.address)
    {
        return;
    }
    if to_device {
        thread.sending = Some((copied, None));
    // A copy to the host outlasts its operation, and only an entry point tells when its construct is over.
    } else if let Some(call) = thread.calls.last_mut().filter(|call| {
        call.seen == Seen::AsRoutine || (call.announced && call.seen != Seen::ByOmpt)
    }) {
        call.returning.push(copied);
    }
}

/// Once a copy to the device has been submitted, so that the hash is worked out while the GPU copies.
#[inline]
pub fn hash_sent(thread: &mut Thread) {
    // If its operation lost its end, the bytes may be gone.
    if let Some((copied, None)) = thread.sending
        && copied.id == thread.context.range
    {
        thread.sending = Some((copied, Some(checking(thread, |_| copied.hash()))));
    }
}

/// Ends the innermost range, which is a data operation. Its hash follows, at once or when its construct is over.
#[inline]
pub fn end_operation(thread: &mut Thread, value: u64) {
    hash_sent(thread);
    let is_returning = |call: &Call| {
        call.returning
            .last()
            .is_some_and(|copied| copied.id == thread.context.range)
    };
    let continues = thread.sending.is_some() || thread.calls.last().is_some_and(is_returning);
    let (time, flags) = (
        thread.ending_time(),
        if continues { end::CONTINUES } else { 0 },
    );
    thread.end(
        ScopeKind::DataOp,
        record::End {
            time,
            value,
            flags,
            ..Default::default()
        },
    );
    if let Some((Copied { id, .. }, Some(hash))) = thread.sending.take() {
        thread.write(&record::Contents { time, id, hash });
    }
}

/// The runtime has finished these copies to the host, and has not yet returned to the program.
pub fn hash_returned(thread: &mut Thread, copies: &[Copied]) {
    checking(thread, |thread| {
        for copied in copies {
            let hash = copied.hash();
            thread.write(&record::Contents {
                time: os::now(),
                id: copied.id,
                hash,
            });
        }
    });
}

/// Hashing has a range, so that its time is not taken for the program's.
fn checking<R>(thread: &mut Thread, work: impl FnOnce(&mut Thread) -> R) -> R {
    thread.begin(ScopeKind::Check, range::CHECK, thread.context.site, os::now);
    let result = work(thread);
    thread.end(
        ScopeKind::Check,
        record::End {
            time: os::now(),
            ..Default::default()
        },
    );
    result
}

impl Copied {
    fn hash(self) -> u64 {
        // SAFETY: the program gave the runtime these bytes of host memory, and has not been given them back.
        XxHash3_64::oneshot(unsafe {
            std::slice::from_raw_parts(self.address as _, self.bytes as usize)
        })
    }
}
