//! What the agent keeps for the whole process, from its first call to the exit or a fork.

use super::{
    OFF,
    address_map::AddressMap,
    construct::Constructs,
    enter,
    gate::{self, Gate},
    hsa, mpi, openmp, roctx,
    sampler::{self, Sampler},
    service, settings,
    sites::Sites,
    thread::{self, Pool},
    unwind::Unwinder,
    window::Watcher,
};
use crate::{
    journal::{
        self,
        record::{self, UNKNOWN},
        writer::{Journal, Mode},
    },
    sys::{
        control::{self, Layers, Plan, Switches},
        job, os,
    },
};
use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicPtr, Ordering},
    },
    time::{SystemTime, UNIX_EPOCH},
};
use twox_hash::XxHash3_64;

pub struct Session {
    pub journal: Journal,
    pub path: PathBuf,
    pub gate: Gate,
    pub markers: roctx::Markers,
    pub threads: Pool,
    pub sites: Sites,
    pub constructs: Constructs,
    pub unwinder: Unwinder,
    pub sampler: Sampler,
    pub memory: openmp::unified::Memory,
    notes: AddressMap<()>,
    exiting: AtomicBool,
}

type Cell = OnceLock<Option<Session>>;

static FIRST: Cell = OnceLock::new();
/// A forked child leaves its parent's session as it is, locks and all, and gets another.
static SESSION: AtomicPtr<Cell> = AtomicPtr::new((&raw const FIRST).cast_mut());
/// The agent is off only because this is a forked child.
static FORKED: AtomicBool = AtomicBool::new(false);

fn cell() -> &'static Cell {
    // SAFETY: it points to a static, or was leaked.
    unsafe { &*SESSION.load(Ordering::Acquire) }
}

impl Session {
    /// Starts the session if this is the first call.
    pub fn get() -> Option<&'static Self> {
        let mut is_new = false;
        let session = cell().get_or_init(|| {
            is_new = true;
            Self::start()
        });
        match session {
            Some(session) if is_new => service::start(session),
            Some(_) => {}
            None => OFF.store(true, Ordering::Relaxed),
        }
        session.as_ref()
    }

    fn start() -> Option<Self> {
        let folder = env::var_os(control::JOURNAL_FOLDER)?;
        let plan = Plan::from_environment()?;
        std::panic::set_hook(Box::new(|panic| {
            super::turn_off(format_args!(
                "internal error, please report it: {}",
                panic.to_string().replace('\n', " ")
            ));
        }));
        let (time, names) = (os::now(), os::uname());
        let wall_time = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0, |since| since.as_nanos() as u64);
        let name = format!(
            "{}{time:x}.{}",
            journal::name_start(&names.host, std::process::id()),
            journal::EXTENSION
        );
        let path = Path::new(&folder).join(name);
        let mode = match env::var(control::JOURNAL_MODE).as_deref() {
            Ok("mapped") => Some(Mode::Mapped),
            Ok("buffered") => Some(Mode::Buffered),
            _ => None,
        };
        let journal = Journal::create(&path, mode)
            .inspect_err(|error| {
                super::turn_off(format_args!("cannot create the journal {path:?}: {error}"))
            })
            .ok()?
            .capped_at(
                env::var(control::MOST_BYTES)
                    .ok()
                    .and_then(|bytes| bytes.parse().ok())
                    .unwrap_or(u64::MAX),
            );

        if plan.switches.contains(Switches::AWAITS_ATTACH) {
            Watcher::create_file(&path)
                .inspect_err(|error| {
                    super::turn_off(format_args!(
                        "cannot create a file beside the journal {path:?}: {error}"
                    ))
                })
                .ok()?;
        }
        let file =
            |path: &str| journal.define_text(fs::read(path).unwrap_or_default().trim_ascii_end());
        journal.define(&record::Process {
            time,
            wall_time,
            pid: std::process::id(),
            parent_pid: std::os::unix::process::parent_id(),
            rank: job::rank().map_or(UNKNOWN, |rank| rank.index),
            host: journal.define_text(names.host.as_bytes()),
            release: journal.define_text(names.release.as_bytes()),
            version: journal.define_text(names.version.as_bytes()),
            machine_id: file("/etc/machine-id"),
            command: file("/proc/self/cmdline"),
        });
        if std::ptr::eq(cell(), &FIRST) {
            // SAFETY: the handler stays loaded, and does only what is allowed after a fork.
            unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) };
        }
        let is_partial = plan
            .switches
            .intersects(Switches::STARTS_PAUSED | Switches::AWAITS_ATTACH)
            || !plan.periods.is_empty();
        let session = Self {
            journal,
            path,
            gate: Gate::new(plan, time),
            markers: roctx::Markers::default(),
            threads: Pool::new(),
            sites: Sites::default(),
            constructs: Constructs::default(),
            unwinder: Unwinder::default(),
            sampler: Sampler::default(),
            memory: Default::default(),
            notes: AddressMap::default(),
            exiting: AtomicBool::new(false),
        };
        settings::define(&session);
        if session.gate.plan.sampling_ns > 0 {
            session.define_fact(
                record::fact::SAMPLING_NS,
                &session.gate.plan.sampling_ns.to_string(),
            );
            session.sampler.start(&session, 0);
        }
        if is_partial {
            session.note_missing_work(control::PARTLY_RECORDED);
        }
        Some(session)
    }

    /// Call this on a thread of the program whenever libraries may have been loaded.
    pub fn hook_imports(&self) {
        if self.gate.traces(Layers::MPI) {
            mpi::hook();
        }
        if self.gate.traces(Layers::PARALLEL) {
            openmp::forks::hook();
        }
        if self.gate.plan.sampling_ns > 0 {
            sampler::hook();
        }
    }

    /// Tells the reader of the report something, once.
    pub fn note(&self, text: &str) {
        self.notes
            .get_or_insert(XxHash3_64::oneshot(text.as_bytes()), || {
                self.journal.define(&record::Note {
                    text: self.journal.define_text(text.as_bytes()),
                    unused: 0,
                });
            });
    }

    /// The same about GPU work that is not recorded, after which nothing may be concluded from a lack of it.
    pub fn note_missing_work(&self, text: &str) {
        self.note(text);
        self.define_once(&record::Partial { unused: 0 });
    }

    pub fn define_fact(&self, kind: u32, text: &str) {
        self.journal.define(&record::Fact {
            kind,
            text: self.journal.define_text(text.as_bytes()),
        });
    }

    pub fn define_once<R: record::Record>(&self, definition: &R) {
        let key = XxHash3_64::oneshot_with_seed(R::KIND.into(), bytemuck::bytes_of(definition));
        self.notes
            .get_or_insert(key, || self.journal.define(definition));
    }

    pub fn is_exiting(&self) -> bool {
        self.exiting.load(Ordering::Relaxed)
    }

    /// Runtimes may shut down after the agent's own destructor, when no further sweep can be counted on.
    pub fn flush_if_exiting(&self) {
        if self.is_exiting() {
            self.journal.flush();
        }
    }
}

extern "C" fn in_forked_child() {
    FORKED.fetch_or(!OFF.swap(true, Ordering::Relaxed), Ordering::Relaxed);
    thread::forget_current();
    gate::set_dormant(false);
    if let Some(Some(session)) = cell().get() {
        session.journal.abandon();
    }
}

/// Most children only call `exec` or exit, so a session of their own waits until they do something to record.
#[cold]
pub fn resume_if_forked() {
    if FORKED.load(Ordering::Relaxed) && FORKED.swap(false, Ordering::Relaxed) {
        SESSION.store(Box::leak(Box::default()), Ordering::Release);
        let had_hsa = hsa::forget_runtime();
        OFF.store(false, Ordering::Release);
        if had_hsa {
            enter(|thread| {
                thread.session.note_missing_work("A process was forked after HSA had started, so it cannot use the GPUs. Only its host events are recorded.")
            });
        }
    }
}

/// HIP never shuts HSA down, so this is the last chance to read its operations' times.
extern "C" fn at_unload() {
    if OFF.load(Ordering::Relaxed) {
        return;
    }
    let running = cell()
        .get()
        .and_then(Option::as_ref)
        .map(|session| session.gate.plan.clone());
    let no_ompt = running
        .or_else(Plan::from_environment)
        .and_then(|plan| openmp::absence(&plan));
    if cell().get().is_none() && no_ompt.is_none() {
        return;
    }
    enter(|thread| {
        let session = thread.session;
        no_ompt.inspect(|note| session.note(note));
        hsa::sweep_without_calls(thread);
        session.sampler.sweep(thread);
        session.journal.define(&record::Exit { time: os::now() });
        session.exiting.store(true, Ordering::Relaxed);
        session.journal.flush();
    });
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_UNLOAD: extern "C" fn() = at_unload;
