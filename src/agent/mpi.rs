//! Times the MPI calls that may block, in any implementation and any language's binding. Only their names are known.

use super::{
    enter,
    forward::{self, Call},
    imports::Redirector,
    sites::Place,
    thread::{Context, ScopeKind},
};
use crate::{
    journal::record::{self, construct},
    sys::{mpi, os},
};
use std::sync::{
    LazyLock,
    atomic::{AtomicU32, AtomicU64, Ordering::*},
};

const STUBS: usize = 512;
const STUB_BYTES: u64 = 16;

/// For each stub, the function that it stands for, and that one's number.
static TARGETS: [(AtomicU64, AtomicU32); STUBS] =
    [const { (AtomicU64::new(0), AtomicU32::new(0)) }; STUBS];

/// Each passes its own number on, in a register that the arguments leave free.
#[unsafe(naked)]
unsafe extern "C-unwind" fn stubs() {
    std::arch::naked_asm!(
        ".set hsaprof_stub, 0",
        ".rept {count}",
        "mov r11d, offset hsaprof_stub",
        ".byte 0xe9", ".long 2f - . - 4",
        ".fill 5, 1, 0xcc",
        ".set hsaprof_stub, hsaprof_stub + 1",
        ".endr",
        "2:", "movq xmm3, r11", "jmp {entry}",
        count = const STUBS,
        entry = sym entry,
    )
}

forward::stand_in!(entry, timed);

unsafe fn timed(call: &Call) -> u64 {
    let (target, function) = &TARGETS[call.extra as usize % STUBS];
    let began = enter(|thread| {
        // A PMPI tool's own call is inside the program's.
        if !thread.session.gate.is_open() || thread.position_of(ScopeKind::Mpi).is_some() {
            return false;
        }
        let place = Place {
            callers: thread.callers(call.from),
            ..Place::bare(call.return_address(), construct::CALL)
        };
        let (site, id) = (
            thread.session.sites.id(thread.session, &place, |_| {}),
            thread.new_id(),
        );
        let kind = record::range::FIRST_MPI_FUNCTION + function.load(Relaxed);
        thread.write(&record::Begin {
            time: os::now(),
            id,
            parent: thread.context.range,
            site,
            kind,
            trip_count: 0,
        });
        thread.push_scope(
            ScopeKind::Mpi,
            Context {
                range: id,
                ..thread.context
            },
        );
        true
    });
    // SAFETY: the stub was given out for this function, whose arguments are all integers and pointers.
    let result = unsafe { call.forward(target.load(Acquire)) };
    if began == Some(true) {
        enter(|thread| {
            thread.end(
                ScopeKind::Mpi,
                record::End {
                    time: os::now(),
                    ..Default::default()
                },
            )
        });
    }
    result
}

fn stub(function: u32, target: u64) -> Option<u64> {
    let index = TARGETS
        .iter()
        .position(|(known, _)| Redirector::claim(known, target))?;
    TARGETS[index].1.store(function, Relaxed);
    Some(stubs as *const () as u64 + index as u64 * STUB_BYTES)
}

pub fn hook() {
    static REDIRECTOR: LazyLock<Redirector> = LazyLock::new(Redirector::default);
    REDIRECTOR.redirect(
        |name| mpi::function(name).is_some(),
        |name, target| stub(mpi::function(name)?, target),
    );
}
