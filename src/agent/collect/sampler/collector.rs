//! Borrows a signal that the program does not use, and gives it back as soon as the program wants it.

use super::{handler, sampling::Sampling};
use crate::agent::{
    core::{
        collector::{self, COLLECTORS, Collector},
        config,
        process::enter,
        session::Session,
        thread::Thread,
    },
    interpose::imports::{Original, Redirector},
};
use std::{
    env,
    ffi::c_int,
    path::Path,
    ptr::{null, null_mut},
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicI32, Ordering::Relaxed},
    },
};

/// Both are ignored by default, so one that outlives the handler, as across `exec`, does no harm.
const CANDIDATE_SIGNALS: [c_int; 2] = [libc::SIGURG, libc::SIGWINCH];

/// The signal that has the agent's handler, or zero. A forked child inherits the handler, and no timer.
static BORROWED_SIGNAL: AtomicI32 = AtomicI32::new(0);

#[derive(Default)]
struct SamplerState(Mutex<Option<Sampling>>);

fn sampling(session: &Session) -> MutexGuard<'_, Option<Sampling>> {
    session.states.get::<SamplerState>().0.lock().unwrap()
}

fn agents_handler() -> libc::sighandler_t {
    handler::on_signal as *const () as usize
}

fn current_handler(signal: c_int) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and nothing is changed.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, null(), &mut current);
        current.sa_sigaction
    }
}

fn install_handler(signal: c_int) {
    // SAFETY: all zeros is a valid `sigaction`, and the handler takes the three arguments of `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = agents_handler();
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        libc::sigaction(signal, &action, null_mut());
    }
}

/// A handler that the program has installed stays.
fn remove_handler(signal: c_int) {
    if current_handler(signal) == agents_handler() {
        // SAFETY: all zeros is the default action.
        unsafe { libc::sigaction(signal, &std::mem::zeroed(), null_mut()) };
    }
}

/// Starts sampling with the first candidate above `given_back` that the program does not use.
fn borrow_signal(session: &Session, given_back: c_int) {
    let is_free = |signal: &c_int| {
        *signal > given_back
            && [libc::SIG_DFL, agents_handler()].contains(&current_handler(*signal))
    };
    let Some(signal) = CANDIDATE_SIGNALS.into_iter().find(is_free) else {
        return session
            .note("The CPU was not sampled while the program used both SIGURG and SIGWINCH.");
    };
    BORROWED_SIGNAL.store(signal, Relaxed);
    install_handler(signal);
    *sampling(session) = Some(Sampling::start(session, signal));
}

/// Gives the signal back to the program, and goes on with another if there is one.
fn give_signal_back(thread: &mut Thread) {
    let session = thread.session;
    let mut stopped = sampling(session).take();
    let was_sampling = stopped.is_some();
    if let Some(sampling) = &mut stopped {
        sampling.journal_samples(thread);
    }
    drop(stopped);
    let signal = BORROWED_SIGNAL.swap(0, Relaxed);
    remove_handler(signal);
    if was_sampling {
        borrow_signal(session, signal);
    }
}

/// The functions with which a program sets a signal's handler.
const HANDLER_SETTERS: [&[u8]; 2] = [b"sigaction", b"signal"];
static ORIGINAL_SETTERS: [Original; 2] = [const { Original::unknown() }; 2];

type HandlerSetter = unsafe extern "C" fn(c_int, u64, u64) -> u64;

/// Stands for one of [`HANDLER_SETTERS`]. The program must find the signal as it left it, and never get a sample's.
unsafe extern "C" fn set_handler<const INDEX: usize>(signal: c_int, new: u64, old: u64) -> u64 {
    if signal != 0 && signal == BORROWED_SIGNAL.load(Relaxed) && enter(give_signal_back).is_none() {
        remove_handler(signal);
    }
    // SAFETY: this is the program's own call.
    unsafe {
        std::mem::transmute::<u64, HandlerSetter>(ORIGINAL_SETTERS[INDEX].address())(
            signal, new, old,
        )
    }
}

fn replacement_setter(name: &[u8], address: u64) -> Option<u64> {
    const REPLACEMENTS: [HandlerSetter; 2] = [set_handler::<0>, set_handler::<1>];
    let index = HANDLER_SETTERS.iter().position(|known| *known == name)?;
    ORIGINAL_SETTERS[index]
        .claim(address)
        .then_some(REPLACEMENTS[index] as usize as u64)
}

struct SamplerCollector;

#[linkme::distributed_slice(COLLECTORS)]
static COLLECTOR: &dyn Collector = &SamplerCollector;

impl Collector for SamplerCollector {
    fn start(&self, session: &'static Session) {
        if session.plan.sampling_ns > 0 {
            borrow_signal(session, 0);
        }
    }

    fn hook_new_libraries(&self, session: &Session) {
        static REDIRECTOR: Redirector = Redirector::new();
        if session.plan.sampling_ns > 0 {
            // SAFETY: each replacement passes all arguments on to the function that it was claimed for.
            unsafe {
                REDIRECTOR.redirect(|name| HANDLER_SETTERS.contains(&name), replacement_setter)
            };
        }
    }

    fn sweep(&self, thread: &mut Thread) {
        let session = thread.session;
        let signal = BORROWED_SIGNAL.load(Relaxed);
        if signal == 0 || sampling(session).is_none() {
            return;
        }
        // The program may have set a handler by a way that is not hooked.
        if current_handler(signal) != agents_handler() {
            return give_signal_back(thread);
        }
        if let Some(sampling) = &mut *sampling(session) {
            sampling.journal_samples(thread);
            sampling.follow_threads(session);
        }
    }

    fn exit(&self, thread: &mut Thread) {
        if let Some(sampling) = &mut *sampling(thread.session) {
            sampling.journal_samples(thread);
        }
    }
}

/// Shells and launchers are not worth sampling, and some of the system's tools must have one thread only.
fn is_launcher_or_system_tool(program: &Path) -> bool {
    const LAUNCHERS: [&str; 9] = [
        "mpirun", "mpiexec", "orte", "prte", "hydra", "srun", "pals", "flux", "hsaprof",
    ];
    const SYSTEM_FOLDERS: [&str; 5] = ["/usr/bin", "/bin", "/usr/sbin", "/sbin", "/usr/libexec"];
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    LAUNCHERS.iter().any(|start| name.starts_with(start))
        || SYSTEM_FOLDERS
            .iter()
            .any(|folder| program.starts_with(folder))
}

/// A program that does not offload yet may never call the agent, so sampling starts its session.
extern "C" fn at_load() {
    let is_wanted = config::plan_from_environment().is_some_and(|plan| plan.sampling_ns > 0);
    if is_wanted && !env::current_exe().is_ok_and(|program| is_launcher_or_system_tool(&program)) {
        enter(|thread| collector::hook_new_libraries(thread.session));
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;
