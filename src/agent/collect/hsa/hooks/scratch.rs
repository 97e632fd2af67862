//! Scratch memory, which ROCr reports through its tools table from 6.1 on.

use super::queues;
use crate::{
    agent::{
        collect::hsa::runtime::HsaRuntime,
        core::{process::enter, session::Session, thread::Thread},
        interpose::hsa_tables::ApiTables,
    },
    journal::record::{self, UNKNOWN, memory},
    sys::{
        bindings::{HSA_STATUS_SUCCESS, hsa_amd_event_scratch_alloc_end_t, hsa_status_t},
        control::Layers,
        os,
    },
};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Every scratch event starts like this one, with the queue and the flags. Only an allocation's end has a size.
type ScratchEvent = *const hsa_amd_event_scratch_alloc_end_t;
type Handler = unsafe extern "C" fn(ScratchEvent) -> hsa_status_t;

const ALLOCATION: u32 = 0;
/// The table has a slot for the start and one for the end of each of these.
const OPERATIONS: [u32; 3] = [ALLOCATION, memory::FREE, memory::FREE | memory::RECLAIM];
const HANDLERS: [Handler; 6] = [
    on_event::<0>,
    on_event::<1>,
    on_event::<2>,
    on_event::<3>,
    on_event::<4>,
    on_event::<5>,
];

/// What the slots held: zero, or another tool's handlers.
static EARLIER_HANDLERS: [AtomicUsize; 6] = [const { AtomicUsize::new(0) }; 6];

/// When the thread's current scratch operation began, if it is recorded.
#[derive(Default)]
struct ScratchStart(Option<u64>);

pub fn install(session: &Session, tables: &ApiTables) {
    if !session.plan.traces(Layers::SCRATCH) {
        return;
    }
    let Some(slots) = tables.scratch_slots() else {
        return session
            .note("Scratch memory is not traced, since ROCr reports it only from version 6.1 on.");
    };
    // SAFETY: the runtime lets its tools change these slots while they load.
    let slots = unsafe { &mut *slots };
    for (index, slot) in slots.iter_mut().enumerate() {
        EARLIER_HANDLERS[index].store(*slot, Relaxed);
        *slot = HANDLERS[index] as usize;
    }
}

/// # Safety
/// The runtime is telling of the end of this operation.
unsafe fn journal(thread: &mut Thread, start: u64, operation: u32, event: ScratchEvent) {
    // SAFETY: the event has the fields that are read, and its queue exists.
    let record = unsafe {
        let dispatches = match HsaRuntime::current_live_queues() {
            Some(live_queues) => live_queues.find((*event).queue.cast_mut()),
            None => queues::find((*event).queue).map(|queue| &queue.dispatches),
        };
        record::Memory {
            time: start,
            end: os::now(),
            id: thread.new_id(),
            bytes: if operation == ALLOCATION {
                (*event).size as u64
            } else {
                0
            },
            node: dispatches.map_or(UNKNOWN, |dispatches| dispatches.device.node),
            flags: operation | memory::SCRATCH,
            queue: dispatches.map_or(0, |dispatches| dispatches.queue_id),
            scratch_flags: (*event).flags,
            ..Default::default()
        }
    };
    thread.write(&record);
}

unsafe extern "C" fn on_event<const SLOT: usize>(event: ScratchEvent) -> hsa_status_t {
    enter(|thread| {
        let ScratchStart(start) = thread.states.get();
        if SLOT.is_multiple_of(2) {
            *start = thread.session.gate.is_open().then(os::now);
        } else if let Some(start) = start.take() {
            // SAFETY: an odd slot is for the end of its operation.
            unsafe { journal(thread, start, OPERATIONS[SLOT / 2], event) };
        }
    });
    // SAFETY: the slot was empty or held a handler, which is called as the runtime would have called it.
    unsafe {
        let earlier =
            std::mem::transmute::<usize, Option<Handler>>(EARLIER_HANDLERS[SLOT].load(Relaxed));
        earlier.map_or(HSA_STATUS_SUCCESS, |handler| handler(event))
    }
}
