//! libgomp's entry points. It has no OMPT, and GCC passes no source, so each construct is known by its return address.

use crate::{
    agent::{
        construct::{self, Description, Seen},
        enter, enter_anew,
        forward::Call,
        sites::Place,
        thread::Thread,
    },
    journal::record::construct::*,
};

/// The end of a `target data` region, which names no device.
pub const END_DATA: u32 = 0;
pub const BEGIN_DATA: u32 = u32::MAX;
/// The device that `if(false)` asks for.
const HOST: i32 = -2;
// Bits of a construct's flags.
const IS_NOWAIT: u64 = 1;
const IS_EXIT: u64 = 2;

/// Each starts with the device. A target region has its host version next and its flags seventh, and the others theirs sixth.
fn begin(thread: &mut Thread, entry: u32, call: &Call, device: i32) -> bool {
    let flags = match entry {
        END_DATA | BEGIN_DATA => 0,
        TARGET => call.words[6],
        _ => call.words[5],
    };
    let kind = match entry {
        END_DATA => EXIT_DATA,
        BEGIN_DATA => ENTER_DATA,
        ENTER_DATA if flags & IS_EXIT != 0 => EXIT_DATA,
        other => other,
    };
    if !thread.calls.is_empty() || (entry == TARGET && device == HOST) {
        return false;
    }
    let (construct, region) = (
        kind | GCC | if flags & IS_NOWAIT != 0 { NOWAIT } else { 0 },
        if kind == TARGET { call.words[1] } else { 0 },
    );
    let place = Place {
        region,
        callers: thread.callers(call.from),
        name: thread.kernel_name(),
        ..Place::bare(call.return_address(), construct)
    };
    let site = thread.session.sites.id(thread.session, &place, |_| {});
    if [BEGIN_DATA, END_DATA].contains(&entry) {
        thread.pair_regions(kind, site);
    }
    construct::begin(
        thread,
        Seen::AtEntry(0),
        site,
        device,
        &Description {
            construct,
            ..Description::default()
        },
    );
    true
}

/// # Safety
/// `call` is one of `entry`, which `next` is.
pub unsafe fn record(entry: u32, call: &Call, device: i32, next: u64) -> u64 {
    let began = enter_anew(|thread| begin(thread, entry, call, device));
    // SAFETY: promised by the caller.
    let result = unsafe { call.forward(next) };
    if began == Some(true) {
        enter(|thread| construct::end(thread, 0, None));
    }
    result
}
