//! What the agent keeps for a whole process, from its first call to its exit or a fork.

use super::{
    config::Config, facts, gate::Gate, invocation::SharedConstructs, states::SessionStates,
};
use crate::{
    agent::{
        address_map::AddressMap,
        loaded,
        stack::{compiler_text::CompilerText, sites::Sites, unwind::Unwinder},
    },
    journal::{
        file_name,
        raw::Record,
        record::{self, TextId},
        writer::Journal,
    },
    sys::{
        control::{Layers, Plan, Switches, WindowRequest},
        os,
    },
};
use std::{
    fs::File,
    io,
    ops::Range,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};
use twox_hash::XxHash3_64;

/// Threads take the ids of events in blocks, so that they share no counter on the way.
const IDS_IN_A_BLOCK: u64 = 1024;

pub struct Session {
    pub plan: Plan,
    /// Whether ROCr is asked for each copy's times.
    pub asks_for_copy_times: bool,
    pub journal: Journal,
    pub journal_path: PathBuf,
    pub gate: Gate,
    pub sites: Sites,
    pub unwinder: Unwinder,
    pub constructs: SharedConstructs,
    /// The collectors' own state.
    pub states: SessionStates,
    /// The hashes of the notes and definitions that are journalled only once.
    defined: AddressMap<()>,
    next_id: AtomicU64,
    wants_hooks: AtomicBool,
    is_exiting: AtomicBool,
}

/// The file is there from the start, since a network file system may go on denying one that came later.
fn create_request_file(journal_path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create_new(true).mode(0o600);
    options.open(WindowRequest::path(journal_path))
}

impl Session {
    /// Creates a journal, and describes the process in it. This starts no thread and no collector, and changes nothing
    /// else in the process. The error is a message for the user.
    pub fn start(config: Config) -> Result<Self, String> {
        let names = os::uname();
        let time = os::now();
        let wall_time = facts::wall_time();
        let plan = config.plan;

        let name = file_name::new(&names.host, std::process::id(), time);
        let path = config.journal_folder.join(name);
        let journal = Journal::create(&path, config.journal_mode)
            .map_err(|error| format!("cannot create the journal {path:?}: {error}"))?
            .capped_at(plan.most_journal_bytes.unwrap_or(u64::MAX));
        if plan.has(Switches::AWAITS_ATTACH) {
            create_request_file(&path).map_err(|error| {
                format!("cannot create a file beside the journal {path:?}: {error}")
            })?;
        }
        facts::define_process(&journal, &names, time, wall_time);
        facts::define_setup(&journal, &plan);

        let session = Self {
            gate: Gate::new(&journal, &plan, time),
            plan,
            asks_for_copy_times: config.asks_for_copy_times,
            journal,
            journal_path: path,
            sites: Sites::default(),
            unwinder: Unwinder::default(),
            constructs: SharedConstructs::default(),
            states: SessionStates::default(),
            defined: AddressMap::default(),
            next_id: AtomicU64::new(1),
            wants_hooks: AtomicBool::new(false),
            is_exiting: AtomicBool::new(false),
        };
        session.sites.define_executable(&session.journal);
        let devices = &session.plan.devices;
        if !devices.is_empty() {
            session.note_missing_work(&format!(
                "Only the GPUs of --devices {devices} were recorded."
            ));
        }
        if session.plan.has_pauses() {
            session.define_partial();
        }
        Ok(session)
    }

    /// Whether events of any of these layers are recorded at the moment.
    #[inline]
    pub fn is_recording(&self, layers: Layers) -> bool {
        self.plan.traces(layers) && self.gate.is_open()
    }

    #[cold]
    pub(super) fn take_ids(&self) -> Range<u64> {
        let first = self.next_id.fetch_add(IDS_IN_A_BLOCK, Relaxed);
        first..first + IDS_IN_A_BLOCK
    }

    /// Tells the reader of the report something, once.
    pub fn note(&self, text: &str) {
        self.defined
            .get_or_insert(XxHash3_64::oneshot(text.as_bytes()), || {
                let text = self.journal.define_text(text.as_bytes());
                self.journal.define(&record::Note { text, unused: 0 });
            });
    }

    /// A note about GPU work that is not recorded. After it, nothing may be concluded from a lack of such work.
    pub fn note_missing_work(&self, text: &str) {
        self.note(text);
        self.define_partial();
    }

    /// Tells the reader that some GPU work is not recorded.
    pub fn define_partial(&self) {
        self.define_once(&record::Partial { unused: 0 });
    }

    /// A library may have been loaded. The agent's own thread hooks it, at its next sweep.
    pub fn ask_for_hooks(&self) {
        self.wants_hooks.store(true, Relaxed);
    }

    pub(super) fn take_request_for_hooks(&self) -> bool {
        self.wants_hooks.swap(false, Relaxed)
    }

    /// `kind` is one of [`record::fact`].
    pub fn define_fact(&self, kind: u32, text: &str) {
        facts::define_fact(&self.journal, kind, text);
    }

    pub fn define_once<R: Record>(&self, definition: &R) {
        let key = XxHash3_64::oneshot_with_seed(R::KIND.into(), bytemuck::bytes_of(definition));
        self.defined
            .get_or_insert(key, || self.journal.define(definition));
    }

    pub fn define_thread_name(&self, tid: u32, name: &[u8]) {
        let name = self.journal.define_text(name);
        self.journal.define(&record::ThreadName { tid, name });
    }

    /// Journals the file name of the runtime library that holds this address.
    pub fn define_runtime(&self, address: u64) {
        let library = loaded::find(address);
        if let Some(name) = library
            .as_ref()
            .and_then(|library| library.path.file_name())
        {
            let name = self.sites.text_id(&self.journal, name.as_bytes());
            self.define_once(&record::Runtime { name, unused: 0 });
        }
    }

    #[inline]
    pub fn text_id(&self, text: CompilerText) -> TextId {
        self.sites.compiler_text_id(&self.journal, text)
    }

    pub(super) fn define_exit(&self, time: u64) {
        self.journal.define(&record::Exit { time });
        self.is_exiting.store(true, Relaxed);
        self.journal.flush();
    }

    pub fn is_exiting(&self) -> bool {
        self.is_exiting.load(Relaxed)
    }

    /// Runtimes may shut down after the agent's own destructor, when no further sweep can be counted on.
    pub fn flush_if_exiting(&self) {
        if self.is_exiting() {
            self.journal.flush();
        }
    }
}

#[cfg(test)]
impl Session {
    /// A session that records `plan` into `folder`.
    pub fn for_test(folder: &Path, plan: Plan) -> &'static Self {
        let config = Config {
            journal_folder: folder.into(),
            plan,
            ..Config::default()
        };
        Box::leak(Box::new(Self::start(config).unwrap()))
    }

    /// The records of every event so far, in order of time.
    pub fn journalled<Group>(
        &self,
        decode: impl Fn(crate::journal::raw::RawRecord) -> Option<Group>,
    ) -> Vec<Group> {
        self.journal.flush();
        let file = crate::journal::reader::JournalFile::open(&self.journal_path).unwrap();
        let mut records = file.events().unwrap();
        let mut decoded = Vec::new();
        while let Some((_, raw)) = records.next().unwrap() {
            decoded.extend(decode(raw));
        }
        decoded
    }
}
