//! Traces every function of the core and AMD tables. The wrappers go in only when they are asked for.

use super::table::Tables;
use crate::{
    agent::{enter, session::Session},
    journal::record::{self, range},
    sys::{
        control::Layers,
        os,
        slots::{self, FUNCTION_COUNT},
    },
};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Every argument of the API is a word or less, and no function has more than twelve. One that takes fewer ignores the
/// rest, which is then a part of the caller's frame and must only be read.
type Words =
    unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

/// What each wrapper calls: the runtime's function, or the agent's hook for it.
static WRAPPED: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

macro_rules! wrappers {
    ($digits:tt) => { wrappers!(@rows $digits $digits) };
    (@rows [$($high:literal)*] $digits:tt) => { [$(wrappers!(@row $high $digits)),*] };
    (@row $high:literal [$($low:literal)*]) => { [$(wrapper::<$high, $low> as Words),*] };
}

/// One for each function number, by its two hexadecimal digits.
static WRAPPERS: [[Words; 16]; 16] = wrappers!([0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);
const _: () = assert!(FUNCTION_COUNT <= 256);

#[rustfmt::skip]
unsafe extern "C" fn wrapper<const HIGH: usize, const LOW: usize>(
    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: u64,
) -> u64 {
    let began = begin(HIGH * 16 + LOW);
    // SAFETY: the function gets the words that its caller passed.
    let result = unsafe {
        std::mem::transmute::<usize, Words>(WRAPPED[HIGH * 16 + LOW].load(Relaxed))(a, b, c, d, e, f, g, h, i, j, k, l)
    };
    if let Some(outer) = began {
        end(outer);
    }
    result
}

/// Returns the call that this one is inside of, or zero.
#[inline(never)]
fn begin(function: usize) -> Option<u64> {
    let began = enter(|thread| {
        thread.session.gate.is_open().then(|| {
            let (id, kind) = (thread.new_id(), range::FIRST_HSA_FUNCTION + function as u32);
            let parent = if thread.api_call != 0 {
                thread.api_call
            } else {
                thread.context.range
            };
            thread.write(&record::Begin {
                time: os::now(),
                id,
                parent,
                site: thread.context.site,
                kind,
                trip_count: 0,
            });
            std::mem::replace(&mut thread.api_call, id)
        })
    });
    began.flatten()
}

#[inline(never)]
fn end(outer: u64) {
    enter(|thread| {
        let id = std::mem::replace(&mut thread.api_call, outer);
        thread.write(&record::End {
            time: os::now(),
            id,
            ..Default::default()
        });
    });
}

/// Call this after the other hooks are in, so that the wrappers go around them.
pub fn hook(tables: &Tables, session: &Session) {
    for function in 0..FUNCTION_COUNT {
        if session.gate.traces(if slots::is_core(function) {
            Layers::HSA_CORE
        } else {
            Layers::HSA_AMD
        }) {
            let wrapper = WRAPPERS[function / 16][function % 16];
            WRAPPED[function].store(tables.hook(function, wrapper as *const _), Relaxed);
        }
    }
    if tables.unknown_functions > 0 && session.gate.traces(Layers::HSA_AMD) {
        session.note(&format!(
            "The {} newest functions of this HSA runtime are not traced.",
            tables.unknown_functions
        ));
    }
}
