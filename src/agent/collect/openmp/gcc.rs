//! libgomp's constructs. It has no OMPT, and GCC passes no source, so each construct is known by its return address.

use crate::{
    agent::{
        core::{
            call_sites,
            constructs::{self, ConstructCall},
            invocation::SeenAt,
            thread::Thread,
        },
        interpose::forward::InterceptedCall,
        stack::sites::CallSite,
    },
    journal::record::construct,
};

/// The device that `if(false)` asks for.
const HOST_DEVICE: i32 = -2;
// Bits of a construct's flags.
const NOWAIT_FLAG: u64 = 1;
const EXIT_FLAG: u64 = 2;

/// Each but `EndData` takes the device first.
#[derive(Clone, Copy, PartialEq)]
pub enum GompEntryPoint {
    /// It takes the region's host version second, and its flags seventh.
    Target,
    BeginData,
    EndData,
    /// It takes its flags sixth.
    Update,
    /// It takes its flags sixth.
    EnterOrExitData,
}

/// Returns whether a construct has begun.
pub fn begin(
    thread: &mut Thread,
    entry_point: GompEntryPoint,
    call: &InterceptedCall,
    device: i32,
) -> bool {
    use GompEntryPoint::{BeginData, EndData, EnterOrExitData, Target, Update};

    if !thread.invocations.is_empty() || (entry_point == Target && device == HOST_DEVICE) {
        return false;
    }
    let flags = match entry_point {
        BeginData | EndData => 0,
        Target => call.arguments[6],
        Update | EnterOrExitData => call.arguments[5],
    };
    let kind = match entry_point {
        Target => construct::TARGET,
        Update => construct::UPDATE,
        EndData => construct::EXIT_DATA,
        EnterOrExitData if flags & EXIT_FLAG != 0 => construct::EXIT_DATA,
        BeginData | EnterOrExitData => construct::ENTER_DATA,
    };
    let nowait = if flags & NOWAIT_FLAG != 0 {
        construct::NOWAIT
    } else {
        0
    };
    let construct = kind | construct::GCC | nowait;
    let call_site = CallSite {
        region: if entry_point == Target {
            call.arguments[1]
        } else {
            0
        },
        ..call_sites::of_caller(thread, call.caller, construct)
    };
    let site = call_sites::id(thread.session, &call_site);
    if matches!(entry_point, BeginData | EndData) {
        call_sites::pair_data_region(thread, kind, site);
    }
    constructs::begin(
        thread,
        SeenAt::EntryPoint { key: 0 },
        site,
        device,
        &ConstructCall::new(construct),
    );
    true
}
