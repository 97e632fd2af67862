//! Ties a session to the process: the way into the agent, and what happens as threads and processes start and end.

use super::{
    collector::COLLECTORS,
    config::{self, Config},
    gate, own_thread,
    service::{SWEEP_PERIOD, Service},
    session::Session,
    thread::{Lane, Thread},
};
use crate::{
    agent::{
        interpose::sanitizers,
        stack::{
            spare::{self, SpareStack},
            unwind::FrameRegisters,
        },
        status,
    },
    sys::os,
};
use crossbeam_queue::SegQueue;
use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    ops::Range,
    panic::{self, AssertUnwindSafe, PanicHookInfo},
    ptr::{self, null_mut},
    sync::{
        LazyLock, OnceLock,
        atomic::{AtomicBool, AtomicPtr, Ordering},
    },
};

struct ProfiledProcess {
    session: Session,
    /// The lanes of threads that have exited. A new thread takes one over, with the rest of its chunk.
    spare_lanes: SegQueue<Lane>,
}

/// Empty until the first call. Then `None` means that there is no session.
type ProcessCell = OnceLock<Option<ProfiledProcess>>;

static FIRST_PROCESS: ProcessCell = OnceLock::new();
/// A forked child leaves its parent's cell as it is, locks and all, and gets another.
static PROCESS: AtomicPtr<ProcessCell> = AtomicPtr::new((&raw const FIRST_PROCESS).cast_mut());
/// Whether the agent is off only because this is a forked child.
static IS_OFF_FOR_FORK: AtomicBool = AtomicBool::new(false);

/// The key whose destructor tells that a thread exits. Making it also makes the agent hear of forks.
static EXIT_KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: `key` is valid for writing. Both handlers stay loaded, and the first does only what a fork allows.
    unsafe {
        libc::pthread_atfork(None, None, Some(in_forked_child));
        (libc::pthread_key_create(&mut key, Some(detach_thread)) == 0).then_some(key)
    }
});

struct AttachedThread {
    thread: Thread,
    /// [`status::current_life`] as the thread attached. In a later one, its session has ended.
    life: u32,
    /// Asking libc for this address at each entry would cost more.
    errno: *mut c_int,
    /// The stack pointers at which the agent may work in place. There are none while the thread's entries are being
    /// timed, or under a sanitizer that must be told of each. So an ordinary entry pays for one test.
    safe_stack_pointers: Range<u64>,
    /// For its work at any other. This is made when it is first needed.
    spare_stack: Option<SpareStack>,
}

impl AttachedThread {
    fn into_lane(self: Box<Self>) -> Lane {
        self.thread.into_lane()
    }
}

/// The agent works on a thread's own stack only while this much of it is free.
const STACK_ROOM: u64 = 64 << 10;

thread_local! {
    /// Null until the thread attaches. This has no destructor, since runtimes call in after those have run.
    static CURRENT: Cell<*mut AttachedThread> = const { Cell::new(null_mut()) };
}

/// Stands in `CURRENT` while the thread is inside the agent.
const BUSY: *mut AttachedThread = ptr::dangling_mut();

/// Runs the agent's own work, which must not call anything that may come back to an entry point. The first call starts
/// the session.
///
/// Returns `None` when the agent is off, or when a signal handler has interrupted it on this thread. A panic turns the
/// agent off. The program's `errno` is kept.
///
/// `work` is called from two places, so the compiler inlines a hot hook's closure only if that says `#[inline(always)]`.
#[inline(always)]
pub fn enter<R>(work: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    let life = status::current_life()?;
    // Left to itself, the compiler asks the loader for this address at each use.
    let current = std::hint::black_box(CURRENT.with(ptr::from_ref));
    // SAFETY: `CURRENT`, its thread and `errno` are this thread's own. `BUSY` keeps the thread from being borrowed
    // twice, and stays there after a panic.
    unsafe {
        let known = (*current).replace(BUSY);
        if known == BUSY {
            return None;
        }
        let stack_pointer = FrameRegisters::stack_pointer_here();
        if known.is_null()
            || (*known).life != life
            || !(*known).safe_stack_pointers.contains(&stack_pointer)
        {
            let mut work = Some(work);
            let mut result = None;
            enter_with_care(known, &mut |thread| {
                result = work.take().map(|work| work(thread))
            });
            return result;
        }
        let errno = (*known).errno;
        let programs_errno = *errno;
        let result = panic::catch_unwind(AssertUnwindSafe(|| {
            let result = work(&mut (*known).thread);
            (*current).set(known);
            result
        }));
        *errno = programs_errno;
        result.ok()
    }
}

/// The rest of [`enter`] for a thread's first calls, on a stack that is nearly full or is a fiber's, and under a
/// sanitizer. The work is done on a spare stack.
///
/// # Safety
/// `known` is null or the calling thread's, and `CURRENT` is `BUSY`.
#[cold]
#[inline(never)]
unsafe fn enter_with_care(known: *mut AttachedThread, work: &mut dyn FnMut(&mut Thread)) {
    // SAFETY: the caller promises that this is null or the calling thread's.
    let known = unsafe { unless_retired(known) };
    let left_at = FrameRegisters::here();
    let mut attach_and_work = || {
        let attached = if known.is_null() {
            attach_thread()?
        } else {
            known
        };
        // SAFETY: the thread is the calling one's, and nothing else borrows it while `CURRENT` is `BUSY`.
        let thread = unsafe { &mut (*attached).thread };
        thread.left_stack_at = Some(left_at);
        thread.run_timed(&mut *work);
        thread.left_stack_at = None;
        if !thread.is_being_timed() && !sanitizers::are_watching() {
            // SAFETY: as above.
            unsafe { (*attached).safe_stack_pointers = thread.stack.with_room(STACK_ROOM) };
        }
        Some(attached)
    };
    let mut attached = None;
    let mut guarded = || {
        let outcome =
            sanitizers::unchecked(|| panic::catch_unwind(AssertUnwindSafe(&mut attach_and_work)));
        attached = outcome.ok().flatten();
    };
    os::keeping_errno(|| {
        if known.is_null() {
            return spare::on_new_stack(&mut guarded);
        }
        // SAFETY: the caller promises that this is the calling thread's, and the work uses only its other fields.
        let spare_stack = unsafe { &mut (*known).spare_stack };
        *spare_stack = spare_stack.take().or_else(SpareStack::new);
        match spare_stack {
            Some(stack) => stack.run(&mut guarded),
            None => guarded(),
        }
    });
    if let Some(attached) = attached {
        CURRENT.set(attached);
    }
}

/// Frees a thread's state if its session has been retired, and then returns null.
///
/// # Safety
/// `known` is null or the calling thread's, which is not using it.
unsafe fn unless_retired(known: *mut AttachedThread) -> *mut AttachedThread {
    // SAFETY: `attach_thread` leaked this box, and only the calling thread refers to it.
    unsafe {
        if known.is_null() || !(*known).thread.session.journal.is_retired() {
            return known;
        }
        os::keeping_errno(|| Box::from_raw(known).into_lane().discard());
    }
    null_mut()
}

/// [`enter`], where the program does something that is worth a journal. Most forked children only call `exec` or exit,
/// so a child gets a session only here.
#[inline(always)]
pub fn enter_even_if_forked<R>(work: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    if status::is_off() {
        resume_if_forked();
    }
    enter(work)
}

fn process_cell() -> &'static ProcessCell {
    // SAFETY: the pointer is to a static, or was leaked.
    unsafe { &*PROCESS.load(Ordering::Acquire) }
}

fn started_process() -> Option<&'static ProfiledProcess> {
    process_cell().get()?.as_ref()
}

/// Starts the session if this is the first call.
fn process() -> Option<&'static ProfiledProcess> {
    let mut is_new = false;
    let process = process_cell().get_or_init(|| {
        is_new = true;
        start_session()
    });
    let Some(process) = process else {
        status::turn_off_silently();
        return None;
    };
    if is_new {
        for collector in COLLECTORS {
            collector.start(&process.session);
        }
        own_thread::spawn(|| serve(&process.session));
    }
    Some(process)
}

fn on_panic(panic: &PanicHookInfo) {
    let message = panic.to_string().replace('\n', " ");
    status::turn_off(format_args!("internal error, please report it: {message}"));
}

fn start_session() -> Option<ProfiledProcess> {
    start_process(Config::from_environment()?)
        .inspect_err(|reason| status::turn_off(format_args!("{reason}")))
        .ok()
}

fn start_process(config: Config) -> Result<ProfiledProcess, String> {
    panic::set_hook(Box::new(on_panic));
    let session = Session::start(config)?;
    LazyLock::force(&EXIT_KEY);
    Ok(ProfiledProcess {
        session,
        spare_lanes: SegQueue::new(),
    })
}

/// Starts the session of one window, in a process that hsaprof did not start. The agent is off, and the caller sweeps.
pub(super) fn start_late(config: Config) -> Result<&'static Session, String> {
    let cell: &ProcessCell = Box::leak(Box::default());
    let started = start_process(config)?;
    let process = cell.get_or_init(|| Some(started));
    PROCESS.store(ptr::from_ref(cell).cast_mut(), Ordering::Release);
    status::turn_on();
    Ok(&process.as_ref().expect("it has just been set").session)
}

/// Turns the agent off after a window, and frees what no thread can still be using.
pub(super) fn retire_late() {
    status::turn_off_silently();
    let Some(process) = started_process() else {
        return;
    };
    process.session.journal.retire();
    while let Some(lane) = process.spare_lanes.pop() {
        // SAFETY: the journal has been retired.
        unsafe { lane.discard() };
    }
}

fn serve(session: &Session) {
    let mut service = Service::new(session);
    loop {
        enter(|thread| service.sweep(thread));
        if sanitizers::unchecked(|| service.is_done()) {
            break;
        }
        enter(|_| session.journal.supply_for(SWEEP_PERIOD));
    }
}

#[cold]
fn attach_thread() -> Option<*mut AttachedThread> {
    let life = status::current_life()?;
    let process = process()?;
    let session = &process.session;
    let mut name = [0u8; 16];
    // SAFETY: the buffer has the 16 bytes that `prctl` may write.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    let tid = os::thread_id();
    let name = os::until_nul(&name);
    if name != own_thread::NAME.to_bytes() {
        session.define_thread_name(tid, name);
    }
    if let Some(key) = *EXIT_KEY {
        // SAFETY: the key exists. Its value only has to be other than null.
        unsafe { libc::pthread_setspecific(key, BUSY.cast()) };
    }
    let lane = process
        .spare_lanes
        .pop()
        .unwrap_or_else(|| Lane::new(session));
    let thread = Thread::new(session, tid, lane);
    Some(Box::into_raw(Box::new(AttachedThread {
        thread,
        life,
        safe_stack_pointers: 0..0,
        spare_stack: None,
        // SAFETY: this has no preconditions.
        errno: unsafe { libc::__errno_location() },
    })))
}

/// Runs as a thread exits. A later call on that thread attaches it again.
extern "C" fn detach_thread(_: *mut c_void) {
    if CURRENT.get() != BUSY {
        // SAFETY: this is the calling thread's, which is not inside the agent.
        CURRENT.set(unsafe { unless_retired(CURRENT.get()) });
    }
    if CURRENT.get().is_null() || enter(Thread::force_end_all).is_none() {
        return;
    }
    // SAFETY: `attach_thread` leaked this box, and the thread is not inside the agent, so nothing else refers to it.
    let attached = unsafe { Box::from_raw(CURRENT.replace(null_mut())) };
    if let Some(process) = started_process() {
        sanitizers::unchecked(move || process.spare_lanes.push(attached.into_lane()));
    }
}

extern "C" fn in_forked_child() {
    let was_on = status::turn_off_silently();
    // A window is of one process.
    let is_late = started_process().is_some_and(|parent| parent.session.plan.is_late());
    IS_OFF_FOR_FORK.fetch_or(was_on && !is_late, Ordering::Relaxed);
    CURRENT.set(null_mut());
    gate::set_dormant(false);
    if let Some(parent) = started_process() {
        parent.session.journal.abandon();
    }
}

#[cold]
fn resume_if_forked() {
    // The load spares a process that is off for good a write to a line that its threads share.
    if !(IS_OFF_FOR_FORK.load(Ordering::Relaxed) && IS_OFF_FOR_FORK.swap(false, Ordering::Relaxed))
    {
        return;
    }
    PROCESS.store(Box::leak(Box::default()), Ordering::Release);
    let notes: Vec<_> = COLLECTORS
        .iter()
        .filter_map(|collector| collector.forget_parent())
        .collect();
    status::turn_on();
    for note in notes {
        enter(|thread| thread.session.note_missing_work(note));
    }
}

/// HIP never shuts HSA down, so this is the last chance to read its operations' times.
extern "C" fn at_unload() {
    if !status::is_off() {
        sanitizers::unchecked(end_session);
    }
}

fn end_session() {
    let running_plan = started_process().map(|process| process.session.plan.clone());
    let Some(plan) = running_plan.or_else(config::plan_from_environment) else {
        return;
    };
    let notes: Vec<_> = COLLECTORS
        .iter()
        .filter_map(|collector| collector.explain_absence(&plan))
        .collect();
    if started_process().is_none() && notes.is_empty() {
        return;
    }
    enter(|thread| {
        for note in &notes {
            thread.session.note(note);
        }
        for collector in COLLECTORS {
            collector.exit(thread);
        }
        thread.session.define_exit(os::now());
    });
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_UNLOAD: extern "C" fn() = at_unload;
