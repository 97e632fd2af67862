//! Records one call of a target region or a data construct, as it passes through libomptarget.

use super::{abi, host_blocks, item_lists, late_items, tool};
use crate::{
    agent::{
        core::{
            call_sites::{self, ConstructCaller},
            config,
            constructs::{self, ConstructCall},
            expected_copies::ExpectedCopies,
            gate,
            invocation::SeenAt,
            map_items::PassedItems,
            process::{enter, enter_even_if_forked},
            session::Session,
            thread::Thread,
        },
        interpose::{forward::InterceptedCall, next_library::NextFunction},
        stack::compiler_text::CompilerText,
        status,
    },
    journal::record::{
        self,
        construct::{ENTER_DATA, EXIT_DATA, NOWAIT, TARGET},
        end,
    },
};
use std::{
    ffi::c_void,
    mem::transmute,
    ptr::{NonNull, null},
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

const DEFAULT_DEVICE: i32 = -1;

type NumberRoutine = unsafe extern "C" fn() -> i32;

/// The device of a construct. Only `--devices` must know which the default is before the runtime tells.
#[inline]
pub fn resolve_device(call: &InterceptedCall, passed: i32) -> i32 {
    static GET_DEFAULT_DEVICE: NextFunction = NextFunction::new(c"omp_get_default_device");
    static IS_NEEDED: LazyLock<bool> = LazyLock::new(|| {
        config::plan_from_environment().is_some_and(|plan| !plan.devices.is_empty())
    });

    if passed == DEFAULT_DEVICE
        && *IS_NEEDED
        && let Some(routine) = GET_DEFAULT_DEVICE.get(call.return_address())
    {
        // SAFETY: this is the routine's signature.
        return unsafe { transmute::<NonNull<c_void>, NumberRoutine>(routine)() };
    }
    passed
}

/// A runtime that has devices and may use them hands a region back only if the program asked for the host.
#[cold]
fn device_count(call: &InterceptedCall) -> Option<u32> {
    static GET_NUM_DEVICES: NextFunction = NextFunction::new(c"omp_get_num_devices");
    let routine = GET_NUM_DEVICES.get(call.return_address())?;
    // SAFETY: this is the routine's signature.
    let count = unsafe { transmute::<NonNull<c_void>, NumberRoutine>(routine)() };
    count.try_into().ok()
}

/// The address of the running task's handle, if the runtime has left work behind it for later polls.
fn pending_task_handle(call: &InterceptedCall) -> Option<u64> {
    type GetThreadNumber = unsafe extern "C" fn(*const abi::Ident) -> i32;
    type GetHandle = unsafe extern "C" fn(i32) -> *const u64;
    static GET_THREAD_NUMBER: NextFunction = NextFunction::new(c"__kmpc_global_thread_num");
    static GET_HANDLE: NextFunction = NextFunction::new(c"__kmpc_omp_get_target_async_handle_ptr");
    static RUNTIME_LACKS_THEM: AtomicBool = AtomicBool::new(false);

    if RUNTIME_LACKS_THEM.load(Relaxed) {
        return None;
    }
    let caller = call.return_address();
    let Some((get_thread_number, get_handle)) =
        GET_THREAD_NUMBER.get(caller).zip(GET_HANDLE.get(caller))
    else {
        RUNTIME_LACKS_THEM.store(true, Relaxed);
        return None;
    };
    // SAFETY: these are libomp's signatures, and the handle is null or a word of the running task.
    unsafe {
        let thread_number =
            transmute::<NonNull<c_void>, GetThreadNumber>(get_thread_number)(null());
        let handle = transmute::<NonNull<c_void>, GetHandle>(get_handle)(thread_number);
        (!handle.is_null() && *handle != 0).then_some(handle as u64)
    }
}

/// Journals the items of a site's first call.
fn define_site_items(session: &Session, site: u32, items: PassedItems) {
    for item in items.all() {
        let name = session.text_id(item.name);
        let module = session.sites.module_at(&session.journal, item.base);
        session.journal.define(&record::SiteItem {
            site,
            name,
            address: item.address,
            bytes: item.bytes,
            base: item.base,
            map_type: item.map_type,
            position: item.position,
            module: module.id,
            bias: module.bias,
        });
    }
}

/// Whether the construct has `use_device_ptr` or `use_device_addr`.
#[inline]
fn takes_addresses(construct: &ConstructCall) -> bool {
    construct.kind() == ENTER_DATA && construct.items.returns_addresses()
}

/// Returns false for an older entry point's own call of a newer one.
#[inline(always)]
fn begin(
    thread: &mut Thread,
    call: &InterceptedCall,
    construct: &ConstructCall,
    location: CompilerText,
    device: i32,
) -> bool {
    let session = thread.session;
    // A data construct has no region, and is known by its array of bases.
    let key = if construct.region != 0 {
        construct.region
    } else {
        call.arguments[3]
    };
    let seen_at = SeenAt::EntryPoint { key };
    if thread
        .invocations
        .last()
        .is_some_and(|invocation| invocation.seen_at == seen_at)
    {
        return false;
    }

    let items = construct.items;
    let caller = ConstructCaller {
        registers: call.caller,
        location,
        region: construct.region,
        construct: construct.construct,
    };
    let site = call_sites::of_construct(thread, caller, move |site| {
        define_site_items(session, site, items)
    });
    match construct.construct {
        ENTER_DATA => session
            .sites
            .note_data_entry(items.argument_list_key(location), site),
        EXIT_DATA => {
            session
                .sites
                .note_data_exit(&session.journal, items.argument_list_key(location), site)
        }
        _ => {}
    }

    constructs::begin(thread, seen_at, site, device, construct);
    // The runtime is about to overwrite the bases of such a construct with device addresses.
    if takes_addresses(construct) && thread.is_recording() {
        item_lists::journal_once(thread);
    }
    host_blocks::journal_items(thread, &items, construct.kind() == TARGET);
    true
}

/// Forwards the call to `next`, and records it as a construct.
///
/// # Safety
/// `call` is one of the entry point `next`, which takes an `ident_t` and a device first. `construct` describes it.
#[inline]
pub unsafe fn record(call: &InterceptedCall, next: u64, construct: ConstructCall) -> u64 {
    // SAFETY: the caller's promises are the same.
    unsafe {
        if status::is_late() {
            record_late(call, next, construct)
        } else {
            record_with(call, next, construct, |_| {}, || pending_task_handle(call))
        }
    }
}

/// [`record`] without OMPT. libomp polls a `nowait` construct through a pointer of its own, so that is not seen.
///
/// # Safety
/// As for [`record`].
#[cold]
unsafe fn record_late(call: &InterceptedCall, next: u64, construct: ConstructCall) -> u64 {
    // SAFETY: the program is calling the construct.
    let expected =
        unsafe { late_items::expected_copies(call, &construct, call.arguments[1] as i32) };
    let has_expected = expected.is_some();
    let expect = |thread: &mut Thread| {
        if let Some(expected) = expected {
            item_lists::journal_once(thread);
            *thread.states.get() = ExpectedCopies(expected);
        }
    };
    // SAFETY: the caller's promises are the same.
    let result = unsafe { record_with(call, next, construct, expect, || None) };
    if has_expected {
        enter(|thread| thread.states.get::<ExpectedCopies>().0.clear());
    }
    result
}

/// `once_begun` runs inside the construct, before the runtime's work.
///
/// # Safety
/// As for [`record`].
#[inline(always)]
unsafe fn record_with(
    call: &InterceptedCall,
    next: u64,
    construct: ConstructCall,
    once_begun: impl FnOnce(&mut Thread),
    pending_task_handle: impl FnOnce() -> Option<u64>,
) -> u64 {
    // SAFETY: the caller promises that the first argument is null or an `ident_t`.
    let location = unsafe { abi::location_of(call.arguments[0] as *const _) };
    let device = resolve_device(call, call.arguments[1] as i32);
    let has_begun = enter_even_if_forked(
        #[inline(always)]
        |thread| {
            let has_begun = begin(thread, call, &construct, location, device);
            if has_begun {
                once_begun(thread);
            }
            has_begun
        },
    );
    // SAFETY: the caller promises that this is the function that the program meant.
    let result = unsafe { call.forward(next) };
    if has_begun != Some(true) {
        return result;
    }

    let is_target = construct.kind() == TARGET;
    let runs_on_host = is_target && result as i32 != 0;
    let openmp_devices = if runs_on_host {
        device_count(call)
    } else {
        None
    };
    let task_handle = if construct.construct & NOWAIT != 0 {
        pending_task_handle()
    } else {
        None
    };
    enter(
        #[inline(always)]
        |thread| {
            let session = thread.session;
            let is_unannounced = || {
                thread
                    .invocations
                    .last()
                    .is_some_and(|invocation| !invocation.is_announced)
            };
            if is_target && !runs_on_host && !gate::is_dormant() && is_unannounced() {
                tool::explain_missing_operations(session);
            }
            if let Some(count) = openmp_devices {
                session.define_once(&record::OpenMpDevices { count, unused: 0 });
            }
            if takes_addresses(&construct) {
                for item in construct.items.in_memory() {
                    item_lists::journal_address_taken(thread, item.address, item.position);
                }
            }
            let flags = if runs_on_host { end::ON_HOST } else { 0 };
            // SAFETY: the entry point has not returned to the program yet.
            unsafe { constructs::end(thread, flags, task_handle) };
        },
    );
    result
}
