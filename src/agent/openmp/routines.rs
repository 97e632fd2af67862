//! `omp_target_alloc`, `omp_target_memcpy` and the like, which are constructs at their calling line.

use crate::{
    agent::{
        construct::{self, Description, Seen},
        enter, enter_anew,
        forward::{Call, Words},
        sites::Place,
        thread::{Context, Thread},
    },
    journal::record::{self, construct::*},
};
use std::{collections::VecDeque, ops::Range, sync::Mutex};

/// Copies between host addresses are never seen to run, so the oldest are forgotten.
const MOST_PENDING: usize = 4096;

/// What an asynchronous routine has left to a helper thread: where it writes, how much is to come, and whose it is.
#[derive(Default)]
pub struct Pending(Mutex<VecDeque<(Range<u64>, u64, Context)>>);

impl Pending {
    /// The call that asked for this copy.
    pub fn claim(&self, destination: u64, bytes: u64) -> Option<Context> {
        let mut pending = self.0.lock().unwrap();
        let index = pending
            .iter()
            .position(|(range, ..)| range.contains(&destination))?;
        let (_, left, context) = &mut pending[index];
        *left = left.saturating_sub(bytes);
        Some(if *left == 0 {
            pending.remove(index)?.2
        } else {
            *context
        })
    }
}

/// The places of a routine's device arguments.
fn devices(routine: u32) -> &'static [usize] {
    match routine {
        ALLOC | FREE | DISASSOCIATE => &[1],
        MEMSET | MEMSET_ASYNC => &[3],
        ASSOCIATE => &[4],
        MEMCPY | MEMCPY_ASYNC => &[5, 6],
        _ => &[9, 10],
    }
}

/// What an asynchronous routine writes to, and how many bytes.
unsafe fn destination(routine: u32, words: &Words) -> Option<(Range<u64>, u64)> {
    let (start, span, bytes) = match routine {
        MEMCPY_ASYNC => (words[0].wrapping_add(words[3]), words[2], words[2]),
        MEMSET_ASYNC => (words[0], words[2], words[2]),
        MEMCPY_RECT_ASYNC
            if ![words[0], words[4], words[7]].contains(&0) && words[3] as i32 > 0 =>
        {
            // SAFETY: the volume and the destination's dimensions have one size for each dimension.
            let sizes = |list: u64| unsafe {
                std::slice::from_raw_parts(list as *const u64, words[3] as i32 as usize)
            };
            let [span, bytes] = [words[7], words[4]].map(|list| {
                sizes(list)
                    .iter()
                    .fold(words[2], |bytes, size| bytes.saturating_mul(*size))
            });
            (words[0], span, bytes)
        }
        _ => return None,
    };
    Some((start..start.saturating_add(span), bytes))
}

/// Returns false for a call of the runtime's own.
unsafe fn begin(thread: &mut Thread, routine: u32, call: &Call) -> bool {
    let session = thread.session;
    if !thread.calls.is_empty() {
        return false;
    }
    // The host's number is above every GPU's, or negative.
    let numbers = || {
        devices(routine)
            .iter()
            .map(|place| call.words[*place] as u32)
    };
    let device = numbers()
        .filter(|device| session.gate.plan.records_device(*device))
        .min()
        .or(numbers().min())
        .unwrap_or(0);
    let place = Place {
        callers: thread.callers(call.from),
        name: thread.kernel_name(),
        ..Place::bare(call.return_address(), routine)
    };
    let site = session.sites.id(session, &place, |site| {
        let bytes = match routine {
            ALLOC => call.words[0],
            MEMCPY => call.words[2],
            _ => return,
        };
        session.journal.define(&record::SiteItem {
            site,
            bytes,
            ..Default::default()
        });
    });
    construct::begin(
        thread,
        Seen::AsRoutine,
        site,
        device as i32,
        &Description {
            construct: routine,
            ..Description::default()
        },
    );
    // SAFETY: passed on.
    if let Some((range, bytes)) = unsafe { destination(routine, &call.words) } {
        let mut pending = session.constructs.pending.0.lock().unwrap();
        if pending.len() == MOST_PENDING {
            pending.pop_front();
        }
        pending.push_back((range, bytes, thread.context));
    }
    true
}

/// # Safety
/// `call` is one of `routine`, which `next` is.
pub unsafe fn record(routine: u32, call: &Call, next: u64) -> u64 {
    // SAFETY: promised by the caller.
    let (began, result) = unsafe {
        (
            enter_anew(|thread| begin(thread, routine, call)),
            call.forward(next),
        )
    };
    if began == Some(true) {
        enter(|thread| construct::end(thread, 0, None));
    }
    result
}
