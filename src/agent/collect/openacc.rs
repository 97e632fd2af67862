//! OpenACC's profiling interface. Its constructs are journalled as OpenMP's are.

use crate::{
    agent::{
        address_map::{AddressMap, combine},
        core::{
            call_sites, config,
            constructs::{self, ConstructCall},
            invocation::SeenAt,
            process::enter_even_if_forked,
            thread::Thread,
        },
        stack::{compiler_text::CompilerText, sites::CallSite},
    },
    journal::record::{self, construct},
};
use std::{
    ffi::{CStr, CString, c_char, c_int},
    mem::offset_of,
    sync::LazyLock,
};

// Values of `acc_event_t`. Each end is the number after its start.
const ENTER_START: u32 = 10;
const EXIT_START: u32 = 12;
const UPDATE_START: u32 = 14;
const COMPUTE_START: u32 = 16;
const LAUNCH_START: u32 = 18;
const WAIT_START: u32 = 24;
const CONSTRUCT_STARTS: [u32; 5] = [
    ENTER_START,
    EXIT_START,
    UPDATE_START,
    COMPUTE_START,
    WAIT_START,
];
/// The value of `acc_construct_t` for a `data` region.
const DATA_CONSTRUCT: u32 = 3;

/// The start of `acc_prof_info`.
#[repr(C)]
struct ProfileInfo {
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

/// The start of `acc_event_info`. Only a launch's has a kernel's name.
#[repr(C)]
struct EventInfo {
    _event: u32,
    _valid_bytes: c_int,
    construct: u32,
    _is_implicit: c_int,
    _tool: usize,
    kernel_name: CompilerText,
}

type Callback = unsafe extern "C" fn(*const ProfileInfo, *const EventInfo);

/// Every program that uses libgomp calls this as it starts, so it begins no session.
#[unsafe(no_mangle)]
unsafe extern "C" fn acc_register_library(register: unsafe extern "C" fn(u32, Callback, c_int)) {
    if config::plan_from_environment().is_none() {
        return;
    }
    let construct_events = CONSTRUCT_STARTS
        .into_iter()
        .flat_map(|start| [start, start + 1]);
    for event in construct_events.chain([LAUNCH_START]) {
        // SAFETY: the runtime passes `acc_prof_register`.
        unsafe { register(event, on_event, 0) };
    }
}

/// An event's place, in the form in which clang tells a construct's. libgomp never gives one.
///
/// # Safety
/// `info` is the runtime's.
unsafe fn location(info: *const ProfileInfo) -> CompilerText {
    static LOCATIONS: LazyLock<AddressMap<CString>> = LazyLock::new(AddressMap::default);

    // SAFETY: the runtime says how much of the structure there is, and its strings are null or C strings. The result
    // is never freed.
    unsafe {
        let has_line =
            (*info).valid_bytes as usize >= offset_of!(ProfileInfo, line) + size_of::<c_int>();
        if !has_line || (*info).file.is_null() || (*info).line <= 0 {
            return CompilerText::NONE;
        }
        let ProfileInfo {
            file,
            function,
            line,
            ..
        } = *info;
        let format_location = || {
            let file = CStr::from_ptr(file).to_string_lossy();
            let function = if function.is_null() {
                c"unknown"
            } else {
                CStr::from_ptr(function)
            };
            let function = function.to_string_lossy();
            CString::new(format!(";{file};{function};{line};0;;")).unwrap_or_default()
        };
        let key = combine(&[file as u64, function as u64, line as u64]);
        CompilerText::new(LOCATIONS.get_or_insert(key, format_location).as_ptr())
    }
}

fn begin_construct(
    thread: &mut Thread,
    event: u32,
    is_data_region: bool,
    device: c_int,
    location: CompilerText,
) {
    let kind = match event {
        ENTER_START => construct::ENTER_DATA,
        EXIT_START => construct::EXIT_DATA,
        UPDATE_START => construct::UPDATE,
        COMPUTE_START => construct::TARGET,
        _ => construct::WAIT,
    };
    let site = match call_sites::find_on_stack(thread, kind | construct::OPENACC) {
        Some(call) => call_sites::id(thread.session, &CallSite { location, ..call }),
        None => 0,
    };
    if is_data_region {
        call_sites::pair_data_region(thread, kind, site);
    }
    constructs::begin(
        thread,
        SeenAt::OpenAccEvent(event),
        site,
        device,
        &ConstructCall::new(kind),
    );
}

unsafe extern "C" fn on_event(info: *const ProfileInfo, details: *const EventInfo) {
    // SAFETY: the runtime passes both structures, and a kernel's name is null or a C string that lasts. A construct
    // ends before the runtime returns to the program.
    enter_even_if_forked(|thread| unsafe {
        let session = thread.session;
        let event = (*info).event;
        match thread
            .invocations
            .last()
            .map(|invocation| invocation.seen_at)
        {
            Some(_) if event == LAUNCH_START => session.define_once(&record::SiteSymbol {
                site: thread.attribution.site,
                name: session.text_id((*details).kernel_name),
            }),
            Some(SeenAt::OpenAccEvent(start)) if event == start + 1 => {
                constructs::end(thread, 0, None)
            }
            // A compute construct's own clauses are told as constructs inside it, and are left out.
            None if CONSTRUCT_STARTS.contains(&event) => {
                let is_data_region = (*details).construct == DATA_CONSTRUCT;
                begin_construct(
                    thread,
                    event,
                    is_data_region,
                    (*info).device,
                    location(info),
                );
            }
            _ => {}
        }
    });
}
