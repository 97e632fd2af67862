//! Ways to the GPU that runtimes after 7.0 add. They are not traced, so the report must say when they were used.

use super::table::{Tables, hooks, next_address};
use crate::{agent::enter, sys::slots};

pub fn hook(tables: &Tables) {
    hooks!(tables, note_use::<_> => hsa_amd_counted_queue_acquire);
}

/// None of these takes more than eight arguments, and each is an integer or a pointer.
type Words = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u32;

unsafe extern "C" fn note_use<const FUNCTION: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    g: u64,
    h: u64,
) -> u32 {
    enter(|thread| {
        thread.session.note_missing_work(&format!(
            "GPU work that went through {} is missing.",
            slots::name(FUNCTION)
        ))
    });
    // SAFETY: the function gets the words that its caller passed.
    unsafe { std::mem::transmute::<usize, Words>(next_address(FUNCTION))(a, b, c, d, e, f, g, h) }
}
