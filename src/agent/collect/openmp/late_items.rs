//! Asks libomptarget where a construct's items are mapped, so that their copies get names without OMPT.

use crate::{
    agent::{
        core::{
            constructs::ConstructCall, expected_copies::ExpectedCopy, map_items::PassedItem,
            session::Session,
        },
        interpose::{forward::InterceptedCall, next_library::NextFunction},
    },
    journal::{
        map_type::{ALWAYS, ATTACH, FROM, NON_CONTIG, PRIVATE, TO},
        record::construct::{ENTER_DATA, EXIT_DATA, UPDATE},
    },
    sys::control::Layers,
};
use std::{
    env,
    ffi::c_void,
    mem::transmute,
    ptr::NonNull,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

static GET_MAPPED_POINTER: NextFunction = NextFunction::new(c"omp_get_mapped_ptr");
static GET_DEFAULT_DEVICE: NextFunction = NextFunction::new(c"omp_get_default_device");
static MAY_ASK: AtomicBool = AtomicBool::new(false);

/// Looks the routines up now, so that no thread of the program waits for the loader.
pub fn prepare(session: &Session) {
    const ANY_CALLER: u64 = 0;

    let prints_lookups = env::var_os("LIBOMPTARGET_INFO").is_some_and(|level| level != "0");
    let names_copies = session.plan.traces(Layers::COPIES);
    if prints_lookups && names_copies {
        session.note("Copies have no variable names, since looking those up would add to the output of LIBOMPTARGET_INFO.");
    }
    MAY_ASK.store(names_copies && !prints_lookups, Relaxed);
    GET_DEFAULT_DEVICE.get(ANY_CALLER);
    if let Some(routine) = GET_MAPPED_POINTER.get(ANY_CALLER) {
        session.define_runtime(routine.as_ptr() as u64);
    }
}

fn may_be_copied(item: &PassedItem) -> bool {
    let is_plain = item.map_type & (PRIVATE | ATTACH | NON_CONTIG) == 0 && !item.has_mapper;
    is_plain && item.bytes > 0 && item.map_type & (TO | FROM) != 0
}

/// What the construct may copy. `device` is -1 for the default.
///
/// # Safety
/// The program is calling the construct, and the thread holds no lock of the runtime's.
pub unsafe fn expected_copies(
    call: &InterceptedCall,
    construct: &ConstructCall,
    device: i32,
) -> Option<Vec<ExpectedCopy>> {
    type GetMappedPointer = unsafe extern "C" fn(u64, i32) -> u64;
    type GetDefaultDevice = unsafe extern "C" fn() -> i32;

    let items: Vec<_> = construct.items.in_memory().filter(may_be_copied).collect();
    if items.is_empty() || !MAY_ASK.load(Relaxed) {
        return None;
    }
    let caller = call.return_address();
    // SAFETY: these are the routines' signatures.
    let (get_mapped_pointer, device) = unsafe {
        let device = match device {
            0.. => device,
            -1 => transmute::<NonNull<c_void>, GetDefaultDevice>(GET_DEFAULT_DEVICE.get(caller)?)(),
            _ => return None,
        };
        (
            transmute::<NonNull<c_void>, GetMappedPointer>(GET_MAPPED_POINTER.get(caller)?),
            device,
        )
    };
    let kind = construct.kind();
    let expect = |(index, item): (usize, &PassedItem)| {
        // SAFETY: any address may be asked about.
        let device_address = Some(unsafe { get_mapped_pointer(item.address, device) })
            .filter(|address| *address != 0);
        let is_new = device_address.is_none();
        let is_alias = || {
            items[..index]
                .iter()
                .any(|earlier| earlier.holds(item.address))
        };
        if is_new && ([UPDATE, EXIT_DATA].contains(&kind) || is_alias()) {
            return None;
        }
        let is_sent = is_new || kind == UPDATE || item.map_type & ALWAYS != 0;
        Some(ExpectedCopy {
            position: item.position,
            bytes: item.bytes,
            device_address,
            may_go_to_device: item.map_type & TO != 0 && is_sent && kind != EXIT_DATA,
            may_go_to_host: item.map_type & FROM != 0 && kind != ENTER_DATA,
        })
    };
    (device >= 0).then(|| items.iter().enumerate().filter_map(expect).collect())
}
