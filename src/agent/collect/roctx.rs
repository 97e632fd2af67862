//! Stands in front of whichever ROCTx library the program has. The program links to one, or opens one and asks `dlsym`.

use crate::{
    agent::{
        core::{
            collector::{COLLECTORS, Collector},
            markers::{self, message_bytes},
            process::enter_even_if_forked,
            range_filter,
            session::Session,
            thread::Thread,
        },
        interpose::{
            forward::stand_in,
            imports::Redirector,
            next_library::{Dlsym, NextFunction, real_dlsym},
            stubs::{Stubs, stubs},
        },
    },
    journal::record::{End, marker},
    sys::{control::Layers, os},
};
use rustc_hash::FxHashMap;
use std::{
    ffi::{CStr, c_char, c_void},
    ptr::NonNull,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// The ranges of `roctxRangeStartA`, which any thread may stop.
#[derive(Default)]
struct ProcessRanges {
    /// Each open range, by the number that the program was given for it.
    open: Mutex<FxHashMap<u64, OpenRange>>,
    /// How many numbers a program with no ROCTx library has been given.
    own_number_count: AtomicU64,
}

struct OpenRange {
    /// Zero if the range is not recorded.
    id: u64,
    /// Whether `--range` chose it.
    is_chosen: bool,
}

/// One call of a ROCTx function, each of which takes at most one word and returns at most one.
struct RoctxCall<'a> {
    argument: u64,
    /// The argument as text, for a function that takes a message.
    message: &'a [u8],
    /// What the program's ROCTx library has returned, if it has one.
    library_result: Option<u64>,
}

/// Returns what the program gets if it has no ROCTx library.
type Handler = fn(&mut Thread, &RoctxCall) -> u64;

struct RoctxFunction {
    next: NextFunction,
    exported: unsafe extern "C" fn(),
    takes_message: bool,
    handler: Handler,
}

impl RoctxFunction {
    /// # Safety
    /// The program has called the function with this argument, from `caller`.
    #[inline]
    unsafe fn run(&self, argument: u64, caller: u64) -> u64 {
        // SAFETY: the caller's promise is the same.
        unsafe { self.run_before(self.next.get(caller), argument) }
    }

    /// # Safety
    /// The program has called the function with this argument, and `next` is its library's.
    #[inline]
    unsafe fn run_before(&self, next: Option<NonNull<c_void>>, argument: u64) -> u64 {
        type Untyped = unsafe extern "C" fn(u64) -> u64;
        // SAFETY: the library's function gets the program's argument, which for a message is null or a C string.
        let call = unsafe {
            let forward = |next| std::mem::transmute::<NonNull<c_void>, Untyped>(next)(argument);
            RoctxCall {
                argument,
                library_result: next.map(forward),
                message: if self.takes_message {
                    message_bytes(argument as *const c_char)
                } else {
                    b""
                },
            }
        };
        let own_result = enter_even_if_forked(|thread| (self.handler)(thread, &call));
        call.library_result.or(own_result).unwrap_or(0)
    }
}

/// Exports each function, and lists them all in `FUNCTIONS`.
macro_rules! functions {
    ($($name:ident = $text:literal, takes_message: $takes_message:literal => $handler:ident;)*) => {
        $(#[allow(non_snake_case)]
        mod $name {
            pub(super) static FUNCTION: super::RoctxFunction = super::RoctxFunction {
                next: super::NextFunction::new($text),
                exported: $name,
                takes_message: $takes_message,
                handler: super::$handler,
            };

            /// Adds the return address as a second argument.
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                std::arch::naked_asm!("mov rsi, [rsp]", "jmp {run}", run = sym run)
            }

            unsafe extern "C" fn run(argument: u64, caller: u64) -> u64 {
                // SAFETY: this is the program's own call.
                unsafe { FUNCTION.run(argument, caller) }
            }
        })*

        static FUNCTIONS: &[&RoctxFunction] = &[$(&$name::FUNCTION),*];
    };
}

functions! {
    roctxMarkA = c"roctxMarkA", takes_message: true => mark;
    roctxRangePushA = c"roctxRangePushA", takes_message: true => push;
    roctxRangePop = c"roctxRangePop", takes_message: false => pop;
    roctxRangeStartA = c"roctxRangeStartA", takes_message: true => start;
    roctxRangeStop = c"roctxRangeStop", takes_message: false => stop;
    roctxProfilerPause = c"roctxProfilerPause", takes_message: false => pause;
    roctxProfilerResume = c"roctxProfilerResume", takes_message: false => resume;
    roctxNameOsThread = c"roctxNameOsThread", takes_message: true => name_thread;
}

fn mark(thread: &mut Thread, call: &RoctxCall) -> u64 {
    markers::write(thread, marker::MARK, call.message)
}

/// Returns the new range's level, from 0.
fn push(thread: &mut Thread, call: &RoctxCall) -> u64 {
    markers::begin_range(thread, marker::THREAD_RANGE, call.message);
    thread.marker_depth() as u64 - 1
}

/// Returns the ended range's level, or -1 if there was no range.
fn pop(thread: &mut Thread, _: &RoctxCall) -> u64 {
    let depth = thread.marker_depth() as u64;
    markers::end_range(thread);
    depth.wrapping_sub(1)
}

/// Returns the number with which the program stops the range.
fn start(thread: &mut Thread, call: &RoctxCall) -> u64 {
    let ranges: &ProcessRanges = thread.session.states.get();
    let own_number = || ranges.own_number_count.fetch_add(1, Relaxed) + 1;
    let number = call.library_result.unwrap_or_else(own_number);
    let is_chosen = range_filter::enter(thread.session, call.message);
    let id = markers::write(thread, marker::PROCESS_RANGE, call.message);
    if id != 0 || is_chosen {
        ranges
            .open
            .lock()
            .unwrap()
            .insert(number, OpenRange { id, is_chosen });
    }
    number
}

fn stop(thread: &mut Thread, call: &RoctxCall) -> u64 {
    let ranges: &ProcessRanges = thread.session.states.get();
    let stopped = ranges.open.lock().unwrap().remove(&call.argument);
    let Some(OpenRange { id, is_chosen }) = stopped else {
        return 0;
    };
    if id != 0 {
        thread.write(&End {
            id,
            ..End::at(os::now())
        });
    }
    if is_chosen {
        thread
            .session
            .gate
            .leave_chosen_range(&thread.session.journal);
    }
    0
}

/// As in rocprofv3, this pauses every thread, whichever the program names.
fn pause(thread: &mut Thread, _: &RoctxCall) -> u64 {
    markers::write(thread, marker::PAUSE, b"");
    let session = thread.session;
    session.gate.pause(&session.journal);
    session.define_partial();
    0
}

fn resume(thread: &mut Thread, _: &RoctxCall) -> u64 {
    thread.session.gate.resume(&thread.session.journal);
    markers::write(thread, marker::RESUME, b"");
    0
}

fn name_thread(thread: &mut Thread, call: &RoctxCall) -> u64 {
    thread.session.define_thread_name(thread.tid, call.message);
    0
}

/// For a program that was running before the agent came, and whose calls are redirected.
static STUBS: Stubs<&RoctxFunction> = Stubs::new(first_stub);

stubs!(first_stub, redirected_entry);
stand_in!(redirected_entry, |call| {
    // SAFETY: the stub was given out for this function.
    unsafe {
        match STUBS.target_of(call) {
            (Some(function), original) => {
                function.run_before(NonNull::new(original as *mut c_void), call.arguments[0])
            }
            (None, original) => call.forward(original),
        }
    }
});

struct LateRoctxCollector;

#[linkme::distributed_slice(COLLECTORS)]
static COLLECTOR: &dyn Collector = &LateRoctxCollector;

impl Collector for LateRoctxCollector {
    fn hook_new_libraries(&self, session: &Session) {
        static REDIRECTOR: Redirector = Redirector::new();

        if session.plan.is_late() && session.plan.traces(Layers::MARKERS) {
            let function = |name: &[u8]| {
                FUNCTIONS
                    .iter()
                    .copied()
                    .find(|function| function.next.name().to_bytes() == name)
            };
            let stub_for = |name: &[u8], address| STUBS.stub_for(function(name)?, address);
            // SAFETY: each function passes its argument on to the one that its stub was given out for.
            unsafe { REDIRECTOR.redirect(|name| function(name).is_some(), stub_for) };
        }
    }
}

/// A lookup of ROCTx in an opened library would pass the agent by. The real `dlsym` goes by its caller's address, so
/// every other lookup is handed to it by a jump.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn dlsym() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rdi", "push rsi", "push rax", ".cfi_adjust_cfa_offset 24",
        "call {choose}",
        "pop rsi", "pop rsi", "pop rdi", ".cfi_adjust_cfa_offset -24",
        "jmp rax",
        ".cfi_endproc",
        choose = sym choose_dlsym,
    )
}

/// Sanitizers call `dlsym` before libc's string functions work, so this uses none.
unsafe extern "C" fn choose_dlsym(library: *mut c_void, name: *const u8) -> Dlsym {
    // SAFETY: the name is a C string, and the comparison stops at its end.
    let has_letter =
        |(index, letter): (usize, &u8)| unsafe { name.add(index).read_volatile() } == *letter;
    let is_opened_library = library != libc::RTLD_NEXT && library != libc::RTLD_DEFAULT;
    if is_opened_library && b"roctx".iter().enumerate().all(has_letter) {
        find_in_library
    } else {
        real_dlsym()
    }
}

/// Returns the agent's function, which from then on forwards to the library's.
unsafe extern "C" fn find_in_library(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: this is the program's own call, and what it finds is the library's function of that name.
    unsafe {
        let found = real_dlsym()(library, name);
        let name = CStr::from_ptr(name);
        let function = FUNCTIONS
            .iter()
            .find(|function| function.next.name() == name);
        let Some(function) = function.filter(|_| !found.is_null()) else {
            return found;
        };
        let exported = function.exported as *mut c_void;
        if found != exported {
            function.next.adopt(found);
        }
        exported
    }
}
