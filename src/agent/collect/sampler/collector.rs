//! Borrows a signal that the program does not use, and gives it back as soon as the program wants it.

use super::{actions, sampling::Sampling};
use crate::agent::{
    core::{
        collector::{self, COLLECTORS, Collector},
        config,
        process::enter,
        session::Session,
        thread::Thread,
    },
    interpose::imports::{Original, Redirector},
    loaded,
};
use std::{
    ffi::c_int,
    path::Path,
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
struct Sampler {
    sampling: Option<Sampling>,
    /// The candidates that the program has set, or is about to.
    programs_signals: Vec<c_int>,
}

/// Signals are borrowed and given back only under this lock.
#[derive(Default)]
struct SamplerState(Mutex<Sampler>);

fn sampler(session: &Session) -> MutexGuard<'_, Sampler> {
    session.states.get::<SamplerState>().0.lock().unwrap()
}

impl Sampler {
    /// Starts sampling with the first candidate that the program does not use.
    fn borrow_signal(&mut self, session: &Session) {
        let borrow =
            |signal: &c_int| !self.programs_signals.contains(signal) && actions::install(*signal);
        let Some(signal) = CANDIDATE_SIGNALS.into_iter().find(borrow) else {
            return session
                .note("The CPU was not sampled while the program used both SIGURG and SIGWINCH.");
        };
        BORROWED_SIGNAL.store(signal, Relaxed);
        self.sampling = Some(Sampling::start(session, signal));
    }

    /// Leaves a candidate to the program for good. If it was borrowed, sampling goes on with another if there is one.
    fn leave_signal(&mut self, thread: &mut Thread, signal: c_int) {
        if !self.programs_signals.contains(&signal) {
            self.programs_signals.push(signal);
        }
        if signal != BORROWED_SIGNAL.load(Relaxed) {
            return;
        }
        let was_sampling = self.sampling.is_some();
        if let Some(mut stopped) = self.sampling.take() {
            stopped.journal_samples(thread);
        }
        BORROWED_SIGNAL.store(0, Relaxed);
        actions::remove(signal);
        if was_sampling {
            self.borrow_signal(thread.session);
        }
    }
}

/// The functions with which a program sets a signal's handler. Only the first can also just ask for it.
const HANDLER_SETTERS: [&[u8]; 4] = [b"sigaction", b"signal", b"__sysv_signal", b"sigset"];
static ORIGINAL_SETTERS: [Original; 4] = [const { Original::unknown() }; 4];

type HandlerSetter = unsafe extern "C" fn(c_int, u64, u64) -> u64;

/// Stands for one of [`HANDLER_SETTERS`]. The program must find the signal as it left it, and never get a sample's.
unsafe extern "C" fn set_handler<const INDEX: usize>(signal: c_int, new: u64, old: u64) -> u64 {
    let only_asks = INDEX == 0 && new == 0;
    if CANDIDATE_SIGNALS.contains(&signal)
        && !only_asks
        && enter(|thread| sampler(thread.session).leave_signal(thread, signal)).is_none()
    {
        actions::remove(signal);
    }
    // SAFETY: this is the program's own call. If `sigaction` succeeds, it has filled in `old`, unless that is null.
    unsafe {
        let setter = std::mem::transmute::<u64, HandlerSetter>(ORIGINAL_SETTERS[INDEX].address());
        let result = setter(signal, new, old);
        if only_asks
            && result as c_int == 0
            && let Some(answer) = (old as *mut libc::sigaction).as_mut()
            && answer.sa_sigaction == actions::agents_handler()
        {
            *answer = actions::default_action();
        }
        result
    }
}

fn replacement_setter(name: &[u8], address: u64) -> Option<u64> {
    const REPLACEMENTS: [HandlerSetter; 4] = [
        set_handler::<0>,
        set_handler::<1>,
        set_handler::<2>,
        set_handler::<3>,
    ];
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
            sampler(session).borrow_signal(session);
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
        if session.plan.sampling_ns == 0 {
            return;
        }
        let mut sampler = sampler(session);
        let signal = BORROWED_SIGNAL.load(Relaxed);
        // The program may have set a handler by a way that is not hooked.
        if signal != 0 && actions::current_handler(signal) != actions::agents_handler() {
            sampler.leave_signal(thread, signal);
        }
        if let Some(sampling) = &mut sampler.sampling {
            sampling.journal_samples(thread);
            sampling.follow_threads(session);
        }
    }

    fn exit(&self, thread: &mut Thread) {
        if let Some(sampling) = &mut sampler(thread.session).sampling {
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
    if is_wanted && !is_launcher_or_system_tool(loaded::executable()) {
        enter(|thread| collector::hook_new_libraries(thread.session));
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;
