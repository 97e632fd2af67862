//! OpenACC's profiling interface. Its constructs are journalled as OpenMP's are.

use super::{
    address_map::{AddressMap, combine},
    construct::{self, Description, Seen},
    enter_anew,
    sites::Place,
    thread::Thread,
};
use crate::{
    journal::record::{self, construct::*},
    sys::control::Plan,
};
use std::{
    ffi::{CStr, CString, c_char, c_int},
    sync::LazyLock,
};

// `acc_event_t`. Each end is the number after its start.
const ENTER_START: u32 = 10;
const EXIT_START: u32 = 12;
const UPDATE_START: u32 = 14;
const COMPUTE_START: u32 = 16;
const LAUNCH_START: u32 = 18;
const WAIT_START: u32 = 24;
/// Of `acc_construct_t`.
const DATA_CONSTRUCT: u32 = 3;

/// The start of `acc_prof_info`.
#[repr(C)]
struct Profile {
    event: u32,
    valid_bytes: c_int,
    _version_and_type: [c_int; 2],
    device: c_int,
    _thread: c_int,
    _queues: [isize; 2],
    file: *const c_char,
    function: *const c_char,
    line: c_int,
}

/// The start of `acc_event_info`. Only a launch's has a name.
#[repr(C)]
struct Details {
    _event: u32,
    _valid_bytes: c_int,
    construct: u32,
    _is_implicit: c_int,
    _tool: usize,
    kernel: *const c_char,
}

type Callback = unsafe extern "C" fn(*const Profile, *const Details);

/// Every program that uses libgomp calls this as it starts, so it begins no session.
#[unsafe(no_mangle)]
unsafe extern "C" fn acc_register_library(register: unsafe extern "C" fn(u32, Callback, c_int)) {
    let starts = [
        ENTER_START,
        EXIT_START,
        UPDATE_START,
        COMPUTE_START,
        WAIT_START,
    ];
    for event in starts
        .into_iter()
        .flat_map(|start| [start, start + 1])
        .chain([LAUNCH_START])
        .filter(|_| Plan::from_environment().is_some())
    {
        // SAFETY: the runtime passes `acc_prof_register`.
        unsafe { register(event, on_event, 0) };
    }
}

/// In the form in which clang tells a construct's place. Null where the runtime gives none, as libgomp never does.
unsafe fn location(profile: *const Profile) -> *const c_char {
    static TEXTS: LazyLock<AddressMap<CString>> = LazyLock::new(AddressMap::default);
    // SAFETY: the runtime says how much of the structure there is, and its strings are null or C strings.
    unsafe {
        if ((*profile).valid_bytes as usize) < std::mem::offset_of!(Profile, line) + 4
            || (*profile).file.is_null()
            || (*profile).line <= 0
        {
            return std::ptr::null();
        }
        let Profile {
            file,
            function,
            line,
            ..
        } = *profile;
        let text = |text: *const c_char| {
            if text.is_null() {
                "unknown".into()
            } else {
                CStr::from_ptr(text).to_string_lossy()
            }
        };
        let create = || {
            CString::new(format!(";{};{};{line};0;;", text(file), text(function)))
                .unwrap_or_default()
        };
        TEXTS
            .get_or_insert(
                combine(&[file as u64, function as u64, line as u64]),
                create,
            )
            .as_ptr()
    }
}

fn begin(thread: &mut Thread, event: u32, construct: u32, device: c_int, location: *const c_char) {
    let kind = match event {
        ENTER_START => ENTER_DATA,
        EXIT_START => EXIT_DATA,
        UPDATE_START => UPDATE,
        COMPUTE_START => TARGET,
        _ => WAIT,
    };
    let site = thread.place_of_call(kind | OPENACC).map_or(0, |place| {
        thread
            .session
            .sites
            .id(thread.session, &Place { location, ..place }, |_| {})
    });
    if construct == DATA_CONSTRUCT {
        thread.pair_regions(kind, site);
    }
    construct::begin(
        thread,
        Seen::ByOpenAcc(event),
        site,
        device,
        &Description {
            construct: kind,
            ..Description::default()
        },
    );
}

unsafe extern "C" fn on_event(profile: *const Profile, details: *const Details) {
    // SAFETY: the runtime passes both, and a kernel's name is null or a C string that lasts.
    enter_anew(|thread| unsafe {
        let (event, innermost) = ((*profile).event, thread.calls.last().map(|call| call.seen));
        match innermost {
            Some(_) if event == LAUNCH_START => {
                let (session, site) = (thread.session, thread.context.site);
                session.define_once(&record::SiteSymbol {
                    site,
                    name: session.sites.name(&session.journal, (*details).kernel),
                });
            }
            Some(Seen::ByOpenAcc(start)) if event == start + 1 => construct::end(thread, 0, None),
            // A compute construct's own clauses are told as constructs inside it.
            None if event % 2 == 0 && event != LAUNCH_START => begin(
                thread,
                event,
                (*details).construct,
                (*profile).device,
                location(profile),
            ),
            _ => {}
        }
    });
}
