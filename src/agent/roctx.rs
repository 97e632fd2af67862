//! Stands in front of whichever ROCTx library the program has. It links to one, or opens one and asks `dlsym`.

use super::{
    enter_anew,
    next_library::NextFunction,
    thread::{Context, ScopeKind, Thread},
};
use crate::{
    journal::record::{self, marker},
    sys::{
        control::{Layers, PARTLY_RECORDED},
        os,
    },
};
use rustc_hash::FxHashMap;
use std::{
    ffi::{CStr, c_char, c_void},
    ptr::NonNull,
    sync::{
        Mutex,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

#[derive(Default)]
pub struct Markers {
    /// The id of each started range, by the library's number for it.
    started: Mutex<FxHashMap<u64, u64>>,
    /// Numbers for a program that has no library.
    numbers: AtomicU64,
}

/// Exports each function. Its body gets the one argument and the library's answer, if there is a library, and gives the
/// answer for a program that has none.
macro_rules! functions {
    ($($name:ident = $text:literal => $body:expr;)*) => {
        $(#[allow(non_snake_case)]
        mod $name {
            use super::*;

            pub static NEXT: NextFunction = NextFunction::new($text);

            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            pub unsafe extern "C" fn $name() {
                std::arch::naked_asm!("mov rsi, [rsp]", "jmp {run}", run = sym run)
            }

            unsafe extern "C" fn run(argument: u64, caller: u64) -> u64 {
                type Function = unsafe extern "C" fn(u64) -> u64;
                // SAFETY: each of these functions takes at most one word, and gives at most one.
                let call = |next| unsafe { std::mem::transmute::<NonNull<c_void>, Function>(next)(argument) };
                let answer = NEXT.get(caller).map(call);
                let body: fn(&mut Thread, u64, Option<u64>) -> u64 = $body;
                let own = enter_anew(|thread| body(thread, argument, answer));
                answer.or(own).unwrap_or(0)
            }
        })*

        static FUNCTIONS: &[(&NextFunction, unsafe extern "C" fn())] = &[$((&$name::NEXT, $name::$name)),*];
    };
}

functions! {
    roctxMarkA = c"roctxMarkA" => |thread, message, _| write(thread, marker::MARK, text(message));
    roctxRangePushA = c"roctxRangePushA" => push;
    roctxRangePop = c"roctxRangePop" => pop;
    roctxRangeStartA = c"roctxRangeStartA" => start;
    roctxRangeStop = c"roctxRangeStop" => stop;
    roctxProfilerPause = c"roctxProfilerPause" => pause;
    roctxProfilerResume = c"roctxProfilerResume" => resume;
    roctxNameOsThread = c"roctxNameOsThread" => name_thread;
}

pub fn text<'a>(message: u64) -> &'a [u8] {
    if message == 0 {
        b""
    } else {
        // SAFETY: the program passes null or a C string, which lasts through the call.
        unsafe { CStr::from_ptr(message as *const c_char) }.to_bytes()
    }
}

/// Returns the marker's id, which is zero if it is not recorded.
fn write(thread: &mut Thread, kind: u32, message: &[u8]) -> u64 {
    if !thread.session.gate.admits(Layers::MARKERS) {
        return 0;
    }
    let (id, parent) = (thread.new_id(), thread.context.range);
    thread.write_with_text(message, |length| record::Marker {
        time: os::now(),
        id,
        parent,
        kind,
        length,
    });
    id
}

pub fn begin_range(thread: &mut Thread, kind: u32, message: &[u8]) {
    let id = write(thread, kind, message);
    thread.push_scope(
        ScopeKind::Marker,
        Context {
            range: id,
            ..thread.context
        },
    );
}

pub fn end_range(thread: &mut Thread) {
    thread.end(
        ScopeKind::Marker,
        record::End {
            time: os::now(),
            ..Default::default()
        },
    );
}

fn push(thread: &mut Thread, message: u64, _: Option<u64>) -> u64 {
    begin_range(thread, marker::THREAD_RANGE, text(message));
    thread.depth_of(ScopeKind::Marker) as u64 - 1
}

fn pop(thread: &mut Thread, _: u64, _: Option<u64>) -> u64 {
    let depth = thread.depth_of(ScopeKind::Marker);
    end_range(thread);
    (depth as u64).wrapping_sub(1)
}

fn start(thread: &mut Thread, message: u64, answer: Option<u64>) -> u64 {
    let markers = &thread.session.markers;
    let number = answer.unwrap_or_else(|| markers.numbers.fetch_add(1, Relaxed) + 1);
    match write(thread, marker::PROCESS_RANGE, text(message)) {
        0 => {}
        id => _ = markers.started.lock().unwrap().insert(number, id),
    }
    number
}

fn stop(thread: &mut Thread, number: u64, _: Option<u64>) -> u64 {
    let started = thread
        .session
        .markers
        .started
        .lock()
        .unwrap()
        .remove(&number);
    if let Some(id) = started {
        thread.write(&record::End {
            time: os::now(),
            id,
            ..Default::default()
        });
    }
    0
}

/// As in rocprofv3, this is for every thread, whichever the program names.
fn pause(thread: &mut Thread, _: u64, _: Option<u64>) -> u64 {
    write(thread, marker::PAUSE, b"");
    thread.session.gate.turn(-1);
    thread.session.note_missing_work(PARTLY_RECORDED);
    0
}

fn resume(thread: &mut Thread, _: u64, _: Option<u64>) -> u64 {
    thread.session.gate.turn(1);
    write(thread, marker::RESUME, b"");
    0
}

fn name_thread(thread: &mut Thread, name: u64, _: Option<u64>) -> u64 {
    let journal = &thread.session.journal;
    journal.define(&record::ThreadName {
        tid: thread.tid,
        name: journal.define_text(text(name)),
    });
    0
}

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// A lookup in an opened library would pass the agent by. The real `dlsym` goes by its caller's address, so every other
/// lookup is handed to it by a jump.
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

pub fn real_dlsym() -> Dlsym {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: every glibc for x86-64 has this version of the function, which has this type.
    unsafe {
        if REAL.load(Relaxed) == 0 {
            REAL.store(
                libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) as usize,
                Relaxed,
            );
        }
        std::mem::transmute::<usize, Dlsym>(REAL.load(Relaxed))
    }
}

/// Sanitizers call `dlsym` before libc's string functions work, so this uses none.
unsafe extern "C" fn choose_dlsym(library: *mut c_void, name: *const u8) -> Dlsym {
    let is_roctx = || {
        b"roctx"
            .iter()
            .enumerate()
            // SAFETY: the name is a C string, and the comparison stops at its end.
            .all(|(at, letter)| unsafe { name.add(at).read_volatile() } == *letter)
    };
    if library != libc::RTLD_NEXT && library != libc::RTLD_DEFAULT && is_roctx() {
        find_in_library
    } else {
        real_dlsym()
    }
}

unsafe extern "C" fn find_in_library(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the program's own call.
    let (found, name) = unsafe { (real_dlsym()(library, name), CStr::from_ptr(name)) };
    match FUNCTIONS
        .iter()
        .find(|(next, _)| next.name == name && !found.is_null())
    {
        Some((next, own)) => {
            if found != *own as *mut c_void {
                next.adopt(found);
            }
            *own as *mut c_void
        }
        None => found,
    }
}
