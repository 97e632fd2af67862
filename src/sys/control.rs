//! How the executable instructs the agent: through the environment, and later through a file.

use super::{counting::Counting, numbers::Numbers};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// The variable with the folder for journals. Without it the agent does nothing.
pub const JOURNAL_FOLDER: &str = "HSAPROF_AGENT_JOURNALS";
/// The variable with the [`Plan`], as JSON.
pub const PLAN: &str = "HSAPROF_AGENT_PLAN";

/// For users: `mapped` or `buffered`, in place of the choice by file system.
pub const JOURNAL_MODE: &str = "HSAPROF_JOURNAL_MODE";
/// For users: `runtime` asks ROCr for each copy's times, in place of reading them off the signal.
pub const COPY_TIMES: &str = "HSAPROF_COPY_TIMES";

/// What is traced. Constructs always are. Journals hold these bits and those of [`Switches`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layers(u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Switches(u64);

bitflags::bitflags! {
    impl Layers: u64 {
        const KERNELS = 1;
        const COPIES = 1 << 1;
        const ALLOCATIONS = 1 << 2;
        const SCRATCH = 1 << 3;
        const MARKERS = 1 << 4;
        const HSA_CORE = 1 << 5;
        const HSA_AMD = 1 << 6;
        const MPI = 1 << 7;
        const THREAD = 1 << 8;
        const PARALLEL = 1 << 9;
        const TASK = 1 << 10;
        const SYNC = 1 << 11;
        const MUTEX = 1 << 12;
        const ERROR = 1 << 13;
        const TARGET = 1 << 14;
        const DEVICE = 1 << 15;
        const OMPT = 0xff << 8;
        const HIP_RUNTIME = 1 << 16;
        const HIP_COMPILER = 1 << 17;
        const RCCL = 1 << 18;
    }

    impl Switches: u64 {
        /// The agent is in `LD_PRELOAD`.
        const PRELOADED = 1;
        /// An option named OMPT, so a runtime that gives none must be told of.
        const WANTS_OMPT = 1 << 1;
        /// Recording waits for `roctxProfilerResume`.
        const STARTS_PAUSED = 1 << 2;
        /// Recording stops only after as many pauses as there were resumes.
        const COUNTS_RESUMES = 1 << 3;
        /// What OpenMP copies is hashed.
        const CHECKS_DATA = 1 << 4;
        /// Recording waits for `hsaprof attach`.
        const AWAITS_ATTACH = 1 << 5;
        /// Stacks are not walked for the callers of constructs.
        const NO_CALLERS = 1 << 6;
        /// Page faults and migrations are recorded.
        const TRACES_PAGES = 1 << 7;
        /// hsaprof frees the journal's chunks as it reads them.
        const SUMMARY_ONLY = 1 << 8;
        /// The GPUs' sensors of energy, clocks and heat are not read.
        const NO_ENERGY = 1 << 9;
        /// The agent was loaded into a process that was already running, for one window.
        const ATTACHED_LATE = 1 << 10;
        /// Queues are left as the program made them.
        const NO_INTERCEPT = 1 << 11;
    }
}

/// A delay and then a time of recording, which are repeated. Zero repeats mean for ever.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub delay_ns: u64,
    pub duration_ns: u64,
    pub repeats: u64,
}

/// What the agent is to record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub layers: Layers,
    pub switches: Switches,
    /// The CPU time between two samples of a thread, or zero for no samples.
    pub sampling_ns: u64,
    /// The periods follow each other. With none, the whole run is recorded.
    pub periods: Vec<Period>,
    /// The GPUs to record, by OpenMP's numbers. With none, every GPU is recorded.
    pub devices: Numbers,
    /// The name or glob of the only marker ranges in which to record.
    pub range: Option<String>,
    /// The marker ranges that the reader is to take as steps.
    pub step_range: Option<String>,
    pub most_journal_bytes: Option<u64>,
    /// The user has named OMPT tools of their own, which must be asked before the preloaded agent.
    pub is_last_ompt_tool: bool,
    pub counting: Option<Box<Counting>>,
}

impl Plan {
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("a plan is plain data")
    }

    pub fn decode(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Whether any of these layers is traced.
    #[inline]
    pub fn traces(&self, layers: Layers) -> bool {
        self.layers.intersects(layers)
    }

    /// Whether all of these switches are on.
    #[inline]
    pub fn has(&self, switches: Switches) -> bool {
        self.switches.contains(switches)
    }

    #[inline]
    pub fn records_device(&self, number: u32) -> bool {
        self.devices.is_empty() || self.devices.contains(number)
    }

    /// Whether nothing is recorded until `hsaprof attach` opens a window.
    pub fn awaits_window(&self) -> bool {
        self.switches
            .intersects(Switches::AWAITS_ATTACH | Switches::ATTACHED_LATE)
    }

    #[inline]
    pub fn is_late(&self) -> bool {
        self.has(Switches::ATTACHED_LATE)
    }

    /// Whether packets are read from the GPU's own rings, as their doorbells are rung.
    pub fn reads_live_queues(&self) -> bool {
        self.switches
            .intersects(Switches::NO_INTERCEPT | Switches::ATTACHED_LATE)
    }

    /// Whether the plan itself leaves a part of the run unrecorded.
    pub fn has_pauses(&self) -> bool {
        self.has(Switches::STARTS_PAUSED)
            || self.awaits_window()
            || !self.periods.is_empty()
            || self.range.is_some()
    }

    pub fn is_in_period(&self, mut elapsed_ns: u64) -> bool {
        for period in &self.periods {
            let cycle_ns = period.delay_ns.saturating_add(period.duration_ns).max(1);
            if period.repeats == 0 || elapsed_ns / cycle_ns < period.repeats {
                return elapsed_ns % cycle_ns >= period.delay_ns;
            }
            elapsed_ns -= cycle_ns * period.repeats;
        }
        self.periods.is_empty()
    }
}

/// The agent's function that takes a [`LateRequest`], as JSON in a C string.
pub const LATE_ENTRY_POINT: &str = "hsaprof_attach";
/// The id of the only window in the journal of an agent that was attached late.
pub const LATE_WINDOW_ID: u32 = 1;
pub const ANOTHER_WINDOW_IS_OPEN: &str =
    "another `hsaprof attach` is recording it. Wait until that window has closed";

/// The addresses of ROCr's API tables.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TableAddresses {
    pub core: u64,
    pub amd: u64,
}

/// What `hsaprof attach` asks of a process that it did not start.
#[derive(Debug, Serialize, Deserialize)]
pub struct LateRequest {
    pub plan: Plan,
    pub tables: TableAddresses,
    pub journal_folder: PathBuf,
    pub duration_ns: u64,
    /// A file that hsaprof keeps locked. The window closes once it lets go, or dies.
    pub lease: PathBuf,
    /// Where the agent leaves a message for the user, as the text of a symbolic link. That takes no descriptor.
    pub message: PathBuf,
}

/// What `hsaprof attach` asks of a process under `--paused`. The same id with another duration ends the window early.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WindowRequest {
    pub id: u32,
    pub duration_ns: u64,
}

impl WindowRequest {
    /// The hidden file beside a journal that holds the latest request.
    pub fn path(journal: &Path) -> PathBuf {
        let name = journal.file_name().unwrap_or_default();
        journal.with_file_name(format!(".{}.window", name.display()))
    }

    /// A line with the two numbers. A job that an older hsaprof started must understand it too.
    pub fn encode(self) -> String {
        format!("{} {}\n", self.id, self.duration_ns)
    }

    /// `None` for a request that is still being written.
    pub fn decode(text: &str) -> Option<Self> {
        let (id, duration) = text.strip_suffix('\n')?.split_once(' ')?;
        Some(Self {
            id: id.parse().ok()?,
            duration_ns: duration.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Layers, Period, Plan, Switches};

    #[test]
    fn periods_follow_each_other_and_survive_the_environment() {
        let twice = Period {
            delay_ns: 1,
            duration_ns: 2,
            repeats: 2,
        };
        let for_ever = Period {
            delay_ns: 3,
            duration_ns: 1,
            repeats: 0,
        };
        let mut plan = Plan {
            layers: Layers::OMPT,
            switches: Switches::PRELOADED,
            periods: vec![twice, for_ever],
            devices: "0-3,8".parse().unwrap(),
            most_journal_bytes: Some(u64::MAX),
            ..Plan::default()
        };
        assert_eq!(Plan::decode(&plan.encode()).as_ref(), Some(&plan));
        let recorded: String = (0..14)
            .map(|ns| if plan.is_in_period(ns) { '#' } else { '.' })
            .collect();
        assert_eq!(recorded, ".##.##...#...#");
        plan.periods.pop();
        assert!(!plan.is_in_period(7));
    }
}
