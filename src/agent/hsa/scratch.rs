//! Scratch memory, which ROCr reports through its tools table from 6.1 on.

use super::{queues, table::Tables};
use crate::{
    agent::{enter, session::Session},
    journal::record::{self, UNKNOWN, memory},
    sys::{bindings::*, control::Layers, os},
};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Event = *const hsa_amd_event_scratch_alloc_end_t;
type Handler = unsafe extern "C" fn(Event) -> hsa_status_t;

/// The table has a start and an end for each of these.
const OPERATIONS: [u32; 3] = [0, memory::FREE, memory::FREE | memory::RECLAIM];

/// Another tool's handlers.
static EARLIER: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; 6];

pub fn hook(tables: &Tables, session: &Session) {
    if !session.gate.traces(Layers::SCRATCH) {
        return;
    }
    let Some(slots) = tables.scratch_slots() else {
        return session
            .note("Scratch memory is not traced, since ROCr reports it only from version 6.1 on.");
    };
    let handlers: [Handler; 6] = [on::<0>, on::<1>, on::<2>, on::<3>, on::<4>, on::<5>];
    for (index, handler) in handlers.into_iter().enumerate() {
        // SAFETY: the table has these six slots, and the runtime lets its tools fill them while they load.
        EARLIER[index].store(
            unsafe { slots.add(index).replace(handler as usize) },
            Relaxed,
        );
    }
}

unsafe extern "C" fn on<const SLOT: usize>(event: Event) -> hsa_status_t {
    enter(|thread| {
        if SLOT.is_multiple_of(2) {
            thread.scratch_start = thread.session.gate.is_open().then(os::now);
        } else if let Some(time) = thread.scratch_start.take() {
            let operation = OPERATIONS[SLOT / 2];
            // SAFETY: every scratch event has the queue and the flags. Only an allocation's end has a size.
            let (handle, scratch_flags, bytes) = unsafe {
                (
                    (*event).queue,
                    (*event).flags,
                    if operation == 0 {
                        (*event).size as u64
                    } else {
                        0
                    },
                )
            };
            let (queue, node) = queues::identify(handle).unwrap_or((0, UNKNOWN));
            let (id, flags) = (thread.new_id(), operation | memory::SCRATCH);
            thread.write(&record::Memory {
                time,
                end: os::now(),
                id,
                bytes,
                node,
                flags,
                queue,
                scratch_flags,
                ..Default::default()
            });
        }
    });
    // SAFETY: the slot was empty or held a handler.
    unsafe {
        std::mem::transmute::<usize, Option<Handler>>(EARLIER[SLOT].load(Relaxed))
            .map_or(HSA_STATUS_SUCCESS, |next| next(event))
    }
}
