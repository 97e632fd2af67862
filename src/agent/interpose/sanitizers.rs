//! Hides the agent's work from ThreadSanitizer and MemorySanitizer.
//!
//! They see its calls of libc, and neither its stores nor its atomic instructions. So they would report races and
//! uninitialized bytes that there are not, and fail the program.

use super::next_library::real_dlsym;
use std::{
    ffi::{CStr, c_char, c_int, c_void},
    sync::LazyLock,
};

/// ThreadSanitizer's annotations take a file and a line, and MemorySanitizer's take nothing.
type Annotation = unsafe extern "C" fn(*const c_char, c_int);

/// The names of the functions that turn a sanitizer's checks off and on again, for the calling thread.
const SWITCH_NAMES: [[&CStr; 2]; 3] = [
    [c"AnnotateIgnoreReadsBegin", c"AnnotateIgnoreReadsEnd"],
    [c"AnnotateIgnoreWritesBegin", c"AnnotateIgnoreWritesEnd"],
    [
        c"__msan_scoped_disable_interceptor_checks",
        c"__msan_scoped_enable_interceptor_checks",
    ],
];

struct Switch {
    off: Annotation,
    on: Annotation,
}

fn look_up(name: &CStr) -> Option<Annotation> {
    // SAFETY: the name is a C string, and whatever has it is an annotation. The program must not find the error.
    unsafe {
        let found = real_dlsym()(libc::RTLD_DEFAULT, name.as_ptr());
        if found.is_null() {
            libc::dlerror();
        }
        std::mem::transmute::<*mut c_void, Option<Annotation>>(found)
    }
}

static SWITCHES: LazyLock<Vec<Switch>> = LazyLock::new(|| {
    // Other libraries define the annotations too, as functions that do nothing.
    if [c"__tsan_init", c"__msan_init"]
        .into_iter()
        .all(|name| look_up(name).is_none())
    {
        return Vec::new();
    }
    let switch = |[off, on]: [&CStr; 2]| {
        Some(Switch {
            off: look_up(off)?,
            on: look_up(on)?,
        })
    };
    SWITCH_NAMES.into_iter().filter_map(switch).collect()
});

/// Whether the agent's work must go through [`unchecked`].
pub fn are_watching() -> bool {
    !SWITCHES.is_empty()
}

pub fn unchecked<R>(work: impl FnOnce() -> R) -> R {
    for switch in SWITCHES.iter() {
        // SAFETY: the file's name is a C string.
        unsafe { (switch.off)(c"hsaprof".as_ptr(), 0) };
    }
    let result = work();
    for switch in SWITCHES.iter() {
        // SAFETY: the file's name is a C string.
        unsafe { (switch.on)(c"hsaprof".as_ptr(), 0) };
    }
    result
}
