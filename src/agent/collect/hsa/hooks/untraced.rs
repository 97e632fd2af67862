//! Ways to the GPU that runtimes after 7.0 add. They are not traced, so the report must say when they were used.

use crate::{
    agent::{
        core::process::enter,
        interpose::hsa_tables::{ApiTables, next_address},
    },
    sys::slots,
};

const COUNTED_QUEUE_ACQUIRE: usize = slots::function("hsa_amd_counted_queue_acquire");

/// No such function takes more than eight arguments, and each is an integer or a pointer.
type UntypedFunction = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u32;

pub fn install(tables: &ApiTables) {
    let hook: UntypedFunction = note_use::<COUNTED_QUEUE_ACQUIRE>;
    // SAFETY: the hook passes on all that the function takes.
    unsafe { tables.hook(COUNTED_QUEUE_ACQUIRE, hook as usize) };
}

#[rustfmt::skip]
unsafe extern "C" fn note_use<const FUNCTION: usize>(
    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64,
) -> u32 {
    enter(|thread| {
        let name = slots::name(FUNCTION);
        thread.session.note_missing_work(&format!("GPU work that went through {name} is missing."));
    });
    // SAFETY: the function gets the words that its caller passed.
    unsafe { std::mem::transmute::<usize, UntypedFunction>(next_address(FUNCTION))(a, b, c, d, e, f, g, h) }
}
