//! `omp_target_alloc`, `omp_target_memcpy` and the like, which are constructs at their calling line.

use crate::{
    agent::{
        core::{
            call_sites,
            constructs::{self, ConstructCall},
            invocation::SeenAt,
            session::Session,
            thread::{Attribution, Thread},
        },
        interpose::forward::{Arguments, InterceptedCall},
    },
    journal::record::{
        self,
        construct::{
            ALLOC, ASSOCIATE, DISASSOCIATE, FREE, MEMCPY, MEMCPY_ASYNC, MEMCPY_RECT_ASYNC, MEMSET,
            MEMSET_ASYNC,
        },
    },
};
use std::{collections::VecDeque, ops::Range, sync::Mutex};

/// Copies between host addresses are never seen to run, so the oldest pending writes are forgotten.
const MOST_PENDING_WRITES: usize = 4096;

/// What an asynchronous routine has left to a helper thread.
struct PendingWrite {
    addresses: Range<u64>,
    bytes_to_come: u64,
    /// The call of the routine.
    attribution: Attribution,
}

#[derive(Default)]
struct PendingWrites(Mutex<VecDeque<PendingWrite>>);

/// The call of an asynchronous routine that has asked for this copy.
pub fn claim_pending_write(session: &Session, destination: u64, bytes: u64) -> Option<Attribution> {
    let mut writes = session.states.get::<PendingWrites>().0.lock().unwrap();
    let index = writes
        .iter()
        .position(|write| write.addresses.contains(&destination))?;
    let write = &mut writes[index];
    let attribution = write.attribution;
    write.bytes_to_come = write.bytes_to_come.saturating_sub(bytes);
    if write.bytes_to_come == 0 {
        writes.remove(index);
    }
    Some(attribution)
}

/// The GPU that a routine is charged to: the first that is recorded. The host's number is above every GPU's, or
/// negative.
fn device_of(session: &Session, routine: u32, arguments: &Arguments) -> i32 {
    let positions: &[usize] = match routine {
        ALLOC | FREE | DISASSOCIATE => &[1],
        MEMSET | MEMSET_ASYNC => &[3],
        ASSOCIATE => &[4],
        MEMCPY | MEMCPY_ASYNC => &[5, 6],
        _ => &[9, 10],
    };
    let devices = positions.iter().map(|position| arguments[*position] as u32);
    let recorded = devices
        .clone()
        .filter(|device| session.plan.records_device(*device));
    recorded.min().or(devices.min()).unwrap_or(0) as i32
}

/// `None` unless the routine is asynchronous, and writes.
///
/// # Safety
/// The program has passed these arguments to the routine.
unsafe fn pending_write(
    routine: u32,
    arguments: &Arguments,
    attribution: Attribution,
) -> Option<PendingWrite> {
    let write = |start: u64, span: u64, bytes: u64| PendingWrite {
        addresses: start..start.saturating_add(span),
        bytes_to_come: bytes,
        attribution,
    };
    match routine {
        MEMCPY_ASYNC => {
            let [destination, _, bytes, offset, ..] = *arguments;
            Some(write(destination.wrapping_add(offset), bytes, bytes))
        }
        MEMSET_ASYNC => {
            let [destination, _, bytes, ..] = *arguments;
            Some(write(destination, bytes, bytes))
        }
        MEMCPY_RECT_ASYNC => {
            let [
                destination,
                _,
                element_bytes,
                rank,
                volume,
                _,
                _,
                dimensions,
                ..,
            ] = *arguments;
            let rank = usize::try_from(rank as i32).ok()?;
            if rank == 0 || [destination, volume, dimensions].contains(&0) {
                return None;
            }
            let bytes_in = |sizes: u64| {
                // SAFETY: the volume and the destination's dimensions have one size for each dimension.
                let sizes = unsafe { std::slice::from_raw_parts(sizes as *const u64, rank) };
                sizes
                    .iter()
                    .copied()
                    .fold(element_bytes, u64::saturating_mul)
            };
            Some(write(destination, bytes_in(dimensions), bytes_in(volume)))
        }
        _ => None,
    }
}

/// Returns false for a call of the runtime's own.
///
/// # Safety
/// `call` is one of `routine`.
pub unsafe fn begin(thread: &mut Thread, routine: u32, call: &InterceptedCall) -> bool {
    let session = thread.session;
    if !thread.invocations.is_empty() {
        return false;
    }
    let call_site = call_sites::of_caller(thread, call.caller, routine);
    let site = call_sites::id_describing(session, &call_site, |site| {
        let bytes = match routine {
            ALLOC => call.arguments[0],
            MEMCPY => call.arguments[2],
            _ => return,
        };
        session.journal.define(&record::SiteItem {
            site,
            bytes,
            ..Default::default()
        });
    });
    let device = device_of(session, routine, &call.arguments);
    constructs::begin(
        thread,
        SeenAt::Routine,
        site,
        device,
        &ConstructCall::new(routine),
    );

    // SAFETY: the caller promises that these are the routine's arguments.
    if let Some(write) = unsafe { pending_write(routine, &call.arguments, thread.attribution) } {
        let mut writes = session.states.get::<PendingWrites>().0.lock().unwrap();
        if writes.len() == MOST_PENDING_WRITES {
            writes.pop_front();
        }
        writes.push_back(write);
    }
    true
}
