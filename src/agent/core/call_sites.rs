//! The site of a call: from the program to a runtime, or from the program to a library that gives a GPU work.

use super::{session::Session, thread::Thread};
use crate::{
    agent::stack::{
        call_path::CallPath,
        compiler_text::CompilerText,
        recent_calls::{CallKey, Trail},
        sites::CallSite,
        unwind::{FrameRegisters, StackFrame},
    },
    journal::record::{self, TextId, construct},
    sys::{control::Switches, libraries::Owner},
};

/// How many frames there may be between the program and the agent.
const MOST_FRAMES: usize = 96;

#[inline]
pub fn id(session: &Session, call: &CallSite) -> u32 {
    id_describing(session, call, |_| {})
}

/// `describe` is given the id if the site is new, to journal more about it.
#[inline]
pub fn id_describing(session: &Session, call: &CallSite, describe: impl FnOnce(u32)) -> u32 {
    session
        .sites
        .known_id(call)
        .unwrap_or_else(|| add(session, *call, describe))
}

#[cold]
fn add(session: &Session, mut call: CallSite, describe: impl FnOnce(u32)) -> u32 {
    if !session.sites.admit_call_path(&call.callers) {
        call.callers = CallPath::default();
        call.kokkos_kernel = TextId::default();
        session.note("There were more than 50,000 call paths, so some calls have no caller.");
    }
    // A new site may be in a new library. Hooking that waits for any thread in `dlopen`, which may in turn wait for this
    // thread, or for a lock that it holds, such as that of a queue whose packet is being handled.
    session.ask_for_hooks();
    session.sites.add(&session.journal, &call, describe)
}

#[inline(always)]
fn frames(thread: &Thread, innermost: FrameRegisters) -> impl Iterator<Item = StackFrame> + use<> {
    // SAFETY: the innermost frame is the one that is running, or the one that left the program's stack.
    let reader = unsafe { thread.stack.reader(innermost_frame(thread).stack_pointer) };
    thread.session.unwinder.walk(innermost, reader)
}

/// A frame of the agent's on the program's stack.
#[inline(always)]
fn innermost_frame(thread: &Thread) -> FrameRegisters {
    thread.left_stack_at.unwrap_or(FrameRegisters::here())
}

#[inline(always)]
fn wants_callers(session: &Session) -> bool {
    !session.plan.has(Switches::NO_CALLERS) && session.gate.is_open()
}

#[inline]
fn without_callers(thread: &Thread, return_address: u64, construct: u32) -> CallSite {
    CallSite {
        kokkos_kernel: thread.kokkos_kernel(),
        ..CallSite::new(return_address, construct)
    }
}

/// What the compiler has passed to a construct's entry point, and who called that.
#[derive(Clone, Copy)]
pub struct ConstructCaller {
    pub registers: FrameRegisters,
    pub location: CompilerText,
    pub region: u64,
    pub construct: u32,
}

/// [`id_describing`] for a construct, which a loop calls again and again.
#[inline(always)]
pub fn of_construct(
    thread: &mut Thread,
    caller: ConstructCaller,
    describe: impl FnOnce(u32),
) -> u32 {
    let key = wants_callers(thread.session).then(|| CallKey {
        instruction: caller.registers.instruction,
        stack_pointer: caller.registers.stack_pointer,
        location: caller.location.address(),
        region: caller.region,
        kind: u64::from(thread.kokkos_kernel().0) << 32 | u64::from(caller.construct),
        generation: thread.session.unwinder.generation(),
    });
    // SAFETY: only the function below adds calls, each with a trail of this thread's stack.
    let recent = key.and_then(|key| unsafe { thread.recent_calls.site_of(&key) });
    recent.unwrap_or_else(|| walk_to_site(thread, caller, key, describe))
}

/// Without a key, the site has no callers.
#[inline(never)]
fn walk_to_site(
    thread: &mut Thread,
    caller: ConstructCaller,
    key: Option<CallKey>,
    describe: impl FnOnce(u32),
) -> u32 {
    let mut call = CallSite {
        location: caller.location,
        region: caller.region,
        ..without_callers(thread, caller.registers.instruction + 1, caller.construct)
    };
    let mut frames = frames(thread, caller.registers);
    let Some((key, own_frame)) = key.and_then(|key| Some((key, frames.next()?))) else {
        return id_describing(thread.session, &call, describe);
    };
    let mut trail = Trail::starting_at(&own_frame, key.stack_pointer);
    call.callers = CallPath::of(frames.inspect(|frame| trail.add(frame)));
    let site = id_describing(thread.session, &call, describe);
    thread.recent_calls.add(key, trail, site);
    site
}

/// The callers of the function that has these registers.
#[inline]
pub fn callers(thread: &mut Thread, function: FrameRegisters) -> CallPath {
    if !wants_callers(thread.session) {
        return CallPath::default();
    }
    let mut frames = frames(thread, function);
    frames.next();
    CallPath::of(frames)
}

/// The site of a call to a construct that the agent has intercepted.
#[inline]
pub fn of_caller(thread: &mut Thread, caller: FrameRegisters, construct: u32) -> CallSite {
    CallSite {
        callers: callers(thread, caller),
        ..without_callers(thread, caller.instruction + 1, construct)
    }
}

/// The program's call that has led to the agent, through a runtime or not.
pub fn find_on_stack(thread: &mut Thread, construct: u32) -> Option<CallSite> {
    let mut frames = frames(thread, innermost_frame(thread))
        .take(MOST_FRAMES)
        .skip_while(|frame| frame.owner.is_plumbing());
    let return_address = frames.next()?.return_address();
    Some(CallSite {
        callers: CallPath::of(frames),
        ..without_callers(thread, return_address, construct)
    })
}

/// Pairs the two ends of a data region, for runtimes whose regions simply nest. `kind` is `ENTER_DATA` or `EXIT_DATA`.
pub fn pair_data_region(thread: &mut Thread, kind: u32, site: u32) {
    if kind == construct::ENTER_DATA {
        thread.data_regions.push(site);
    } else if let Some(enter) = thread.data_regions.pop() {
        thread
            .session
            .define_once(&record::SitePair { enter, exit: site });
    }
}

/// The site of GPU work that is issued now: its construct's, else the program's call of the library that issues it.
/// Zero for the program's own HSA, and for its HIP unless that is traced.
#[inline]
pub fn of_gpu_work(thread: &mut Thread) -> u32 {
    if thread.attribution.is_offloading() {
        thread.attribution.site
    } else if thread.api_site != 0 {
        thread.api_site
    } else {
        of_library_call(thread).unwrap_or(0)
    }
}

/// The site of a traced call of HIP or RCCL. Where one of ROCm's libraries makes it, that is the program's call of the
/// library. `callee` is the function's address, or zero.
pub fn of_api_call(
    thread: &mut Thread,
    caller: FrameRegisters,
    construct: u32,
    callee: u64,
) -> u32 {
    let is_vendors = frames(thread, caller)
        .next()
        .is_some_and(|frame| frame.owner == Owner::Vendor);
    if is_vendors && let Some(site) = of_library_call(thread) {
        return site;
    }
    let call = CallSite {
        callee,
        ..of_caller(thread, caller, construct)
    };
    id(thread.session, &call)
}

#[inline(never)]
fn of_library_call(thread: &mut Thread) -> Option<u32> {
    let mut frames = frames(thread, innermost_frame(thread)).take(MOST_FRAMES);
    let mut callee = frames.find(|frame| !frame.owner.is_plumbing())?;
    if callee.owner == Owner::Program {
        return None;
    }
    // One of ROCm's libraries may be built on another, and the program may have libraries of its own.
    let caller = loop {
        let frame = frames.next()?;
        match frame.owner {
            Owner::Program => break frame,
            Owner::Library if frame.file_bias != callee.file_bias => break frame,
            Owner::Runtime | Owner::System => {}
            Owner::Library | Owner::Vendor | Owner::Mpi => callee = frame,
        }
    };
    let call = CallSite {
        callers: CallPath::of(frames),
        callee: callee.instruction,
        ..CallSite::new(caller.return_address(), construct::LIBRARY)
    };
    Some(id(thread.session, &call))
}
