//! `--cpu-sampling`. A handler takes the samples, and the agent's thread works out whose code each was in.

mod handler;
mod timers;

use super::{
    enter, imports::Redirector, session::Session, sites::Place, thread::Thread, unwind::Frame,
};
use crate::{
    journal::{
        record::{self, construct, sample},
        writer::Stream,
    },
    sys::{control::Plan, libraries::Owner},
};
use std::{
    ffi::c_int,
    path::Path,
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicI32, AtomicU64, Ordering::Relaxed},
    },
};

/// Both are ignored by default, so one that outlives the handler, as across `exec`, does no harm.
const SIGNALS: [c_int; 2] = [libc::SIGURG, libc::SIGWINCH];
const DEPTH: usize = 48;

/// The one whose handler is ours, or zero. A forked child inherits the handler, and no timer.
static SIGNAL: AtomicI32 = AtomicI32::new(0);

struct State {
    timers: timers::Timers,
    stream: Stream,
    tid: u32,
    latest: u64,
    rounds: u64,
}

#[derive(Default)]
pub struct Sampler(Mutex<Option<State>>);

fn action(signal: c_int, new: Option<libc::sighandler_t>) -> libc::sighandler_t {
    // SAFETY: all zeros is a valid `sigaction`, and a handler takes three arguments.
    unsafe {
        let (mut action, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (
            new.unwrap_or(0),
            if new == Some(libc::SIG_DFL) {
                0
            } else {
                libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK
            },
        );
        libc::sigaction(
            signal,
            if new.is_some() {
                &action
            } else {
                std::ptr::null()
            },
            &mut old,
        );
        old.sa_sigaction
    }
}

fn ours() -> libc::sighandler_t {
    handler::on_signal as *const () as usize
}

/// Time in libc or in a vendor's library belongs to whoever called it.
fn judge(frames: impl Iterator<Item = Frame>) -> (u64, u32) {
    let mut innermost = None;
    for frame in frames.take(DEPTH) {
        innermost.get_or_insert(frame.at);
        match frame.owner {
            Owner::Runtime | Owner::Mpi => return (0, sample::WAITING),
            Owner::Program | Owner::Library => return (frame.at, sample::WORKING),
            Owner::Vendor | Owner::System => {}
        }
    }
    (innermost.unwrap_or(0), sample::WORKING)
}

impl Sampler {
    /// Takes the first signal after `after` that the program does not use.
    pub fn start(&self, session: &Session, after: c_int) {
        let is_free = |signal: &c_int| {
            *signal > after && [libc::SIG_DFL, ours()].contains(&action(*signal, None))
        };
        let Some(signal) = SIGNALS.into_iter().find(is_free) else {
            return session
                .note("The CPU was not sampled while the program used both SIGURG and SIGWINCH.");
        };
        SIGNAL.store(signal, Relaxed);
        action(signal, Some(ours()));
        let mut timers = timers::Timers::default();
        timers.update(signal, session.gate.plan.sampling_ns, true);
        *self.0.lock().unwrap() = Some(State {
            timers,
            stream: session.journal.new_stream(),
            tid: 0,
            latest: 0,
            rounds: 0,
        });
    }

    /// The program wants the signal.
    fn give_way(&self, thread: &mut Thread) {
        self.sweep(thread);
        let (was_sampling, signal) = (
            self.0.lock().unwrap().take().is_some(),
            SIGNAL.swap(0, Relaxed),
        );
        if action(signal, None) == ours() {
            action(signal, Some(libc::SIG_DFL));
        }
        if was_sampling {
            self.start(thread.session, signal);
        }
    }

    /// Journals the samples so far.
    pub fn sweep(&self, thread: &mut Thread) {
        let (session, mut state) = (thread.session, self.0.lock().unwrap());
        let Some(State {
            timers,
            stream,
            tid,
            latest,
            ..
        }) = &mut *state
        else {
            return;
        };
        handler::take(|taken| {
            // A timer is no finer than the kernel's tick, so each sample stands for all that its thread has used since the last.
            let Some(Some(timer)) = timers.0.get_mut(&taken.tid) else {
                return;
            };
            let (ns, id) = (
                taken
                    .cpu_ns
                    .saturating_sub(std::mem::replace(&mut timer.cpu_ns, taken.cpu_ns)),
                thread.id_if_recording(),
            );
            if id == 0 {
                return;
            }
            let (address, kind) = judge(
                session
                    .unwinder
                    .walk(taken.registers, |address| taken.read(address)),
            );
            let site = if address == 0 {
                0
            } else {
                session
                    .sites
                    .id(session, &Place::bare(address + 1, construct::CODE), |_| {})
            };
            *latest = taken.time.max(*latest);
            if std::mem::replace(tid, taken.tid) != taken.tid {
                session.journal.append(
                    stream,
                    &record::Thread {
                        time: *latest,
                        tid: *tid,
                        unused: 0,
                    },
                );
            }
            session.journal.append(
                stream,
                &record::Sample {
                    time: *latest,
                    id,
                    ns,
                    site,
                    kind,
                },
            );
        });
        if handler::LOST.swap(0, Relaxed) > 0 {
            session.note(
                "Some CPU samples were lost, since too many threads were busy. Their time went to the next ones.",
            );
        }
    }

    /// The same, and it follows the threads.
    pub fn maintain(&self, thread: &mut Thread) {
        let signal = SIGNAL.load(Relaxed);
        if signal == 0 || self.0.lock().unwrap().is_none() {
            return;
        }
        if action(signal, None) != ours() {
            return self.give_way(thread);
        }
        self.sweep(thread);
        let Some(State { timers, rounds, .. }) = &mut *self.0.lock().unwrap() else {
            return;
        };
        *rounds += 1;
        if timers.update(
            signal,
            thread.session.gate.plan.sampling_ns,
            *rounds % 50 == 0,
        ) > 500_000_000
        {
            thread
                .session
                .note("A busy thread was not sampled, since it blocks signals.");
        }
    }
}

static NEXT: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// `sigaction` or `signal`. The program must find the signal as it left it, and never get one of ours.
unsafe extern "C" fn set_action<const INDEX: usize>(signal: c_int, new: u64, old: u64) -> u64 {
    if signal != 0
        && signal == SIGNAL.load(Relaxed)
        && enter(|thread| thread.session.sampler.give_way(thread)).is_none()
        && action(signal, None) == ours()
    {
        action(signal, Some(libc::SIG_DFL));
    }
    // SAFETY: the program's own call.
    unsafe {
        std::mem::transmute::<u64, unsafe extern "C" fn(c_int, u64, u64) -> u64>(
            NEXT[INDEX].load(Relaxed),
        )(signal, new, old)
    }
}

pub fn hook() {
    static REDIRECTOR: LazyLock<Redirector> = LazyLock::new(Redirector::default);
    let find = |name: &[u8]| {
        [&b"sigaction"[..], b"signal"]
            .iter()
            .position(|known| *known == name)
    };
    let replace = |name: &[u8], real| {
        find(name)
            .filter(|index| Redirector::claim(&NEXT[*index], real))
            .map(|index| [set_action::<0> as *const (), set_action::<1> as _][index] as u64)
    };
    REDIRECTOR.redirect(|name| find(name).is_some(), replace);
}

/// A program that does not offload yet may never call the agent. Shells and launchers are left alone until they do, and some
/// of the system's tools must have one thread only.
extern "C" fn at_load() {
    let is_tool = |program: &Path| {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let is_launcher = [
            "mpirun", "mpiexec", "orte", "prte", "hydra", "srun", "pals", "flux", "hsaprof",
        ]
        .iter()
        .any(|start| name.starts_with(start));
        is_launcher
            || ["/usr/bin", "/bin", "/usr/sbin", "/sbin", "/usr/libexec"]
                .iter()
                .any(|folder| program.starts_with(folder))
    };
    if Plan::from_environment().is_some_and(|plan| plan.sampling_ns > 0)
        && !std::env::current_exe().is_ok_and(|program| is_tool(&program))
    {
        enter(|thread| thread.session.hook_imports());
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;
