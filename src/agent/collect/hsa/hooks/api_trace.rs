//! Traces every function of the core and AMD tables. The wrappers go in only when they are asked for.

use crate::{
    agent::{
        core::{process::enter, session::Session},
        interpose::hsa_tables::ApiTables,
    },
    journal::record::{self, End, range},
    sys::{
        control::Layers,
        os,
        slots::{self, FUNCTION_COUNT},
    },
};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Every argument of the API is a word or less, and no function has more than twelve. One that takes fewer ignores the
/// rest, which is then a part of the caller's frame and must only be read.
type UntypedFunction =
    unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

/// What each wrapper calls: the runtime's function, or the agent's hook for it.
static WRAPPED: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

macro_rules! wrappers {
    ($digits:tt) => { wrappers!(@rows $digits $digits) };
    (@rows [$($high:literal)*] $digits:tt) => { [$(wrappers!(@row $high $digits)),*] };
    (@row $high:literal [$($low:literal)*]) => { [$(wrapper::<$high, $low> as UntypedFunction),*] };
}

/// A wrapper for each function number, by its two hexadecimal digits.
static WRAPPERS: [[UntypedFunction; 16]; 16] = wrappers!([0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);
const _: () = assert!(FUNCTION_COUNT <= 256);

#[rustfmt::skip]
unsafe extern "C" fn wrapper<const HIGH: usize, const LOW: usize>(
    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: u64,
) -> u64 {
    let function = HIGH * 16 + LOW;
    let outer_call = begin_call(function);
    // SAFETY: the function gets the words that its caller passed.
    let result = unsafe {
        let wrapped = std::mem::transmute::<usize, UntypedFunction>(WRAPPED[function].load(Relaxed));
        wrapped(a, b, c, d, e, f, g, h, i, j, k, l)
    };
    if let Some(outer_call) = outer_call {
        end_call(outer_call);
    }
    result
}

/// Returns the id of the traced call that this one is inside of, or zero. `None` if the call is not recorded.
#[inline(never)]
fn begin_call(function: usize) -> Option<u64> {
    enter(
        #[inline(always)]
        move |thread| {
            if !thread.session.gate.is_open() {
                return None;
            }
            let outer_call = thread.api_call;
            let id = thread.new_id();
            thread.write(&record::Begin {
                time: os::now(),
                id,
                parent: if outer_call != 0 {
                    outer_call
                } else {
                    thread.attribution.range
                },
                site: thread.attribution.site,
                kind: range::FIRST_HSA_FUNCTION + function as u32,
                trip_count: 0,
            });
            thread.api_call = id;
            Some(outer_call)
        },
    )?
}

#[inline(never)]
fn end_call(outer_call: u64) {
    enter(
        #[inline(always)]
        move |thread| {
            let id = std::mem::replace(&mut thread.api_call, outer_call);
            thread.write(&End {
                id,
                ..End::at(os::now())
            });
        },
    );
}

pub fn install(session: &Session, tables: &ApiTables) {
    for function in 0..FUNCTION_COUNT {
        let layer = if slots::is_core(function) {
            Layers::HSA_CORE
        } else {
            Layers::HSA_AMD
        };
        if session.plan.traces(layer) {
            // A running program may call the wrapper as soon as that is in the table.
            WRAPPED[function].store(tables.current(function), Relaxed);
            let wrapper = WRAPPERS[function / 16][function % 16];
            // SAFETY: the wrapper passes on all that any function of the API takes.
            unsafe { tables.hook(function, wrapper as usize) };
        }
    }
    let unknown_count = tables.unknown_functions;
    if unknown_count > 0 && session.plan.traces(Layers::HSA_AMD) {
        session.note(&format!(
            "The {unknown_count} newest functions of this HSA runtime are not traced."
        ));
    }
}
