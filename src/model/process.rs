//! What is known of a profiled process. All times are nanoseconds of `CLOCK_BOOTTIME`.

use super::{GapCause, Gaps, RangeNames, named_enum};
use crate::sys::control::{Layers, Switches};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    ops::Range,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: u32,
    pub parent_pid: u32,
    pub rank: Option<u32>,
    pub host: String,
    pub machine_id: String,
    pub os_release: String,
    pub os_version: String,
    pub command: String,
    /// The command's first word, byte for byte. Only a journal tells it.
    #[serde(skip)]
    pub program: Option<OsString>,
    /// When recording began, which is at the first call of a runtime.
    pub start: u64,
    pub end: u64,
    /// `start` as nanoseconds since 1970, to line up nodes.
    pub wall_start: Option<u64>,
    /// Whether the process shut down normally, and all that it wrote could be read.
    pub complete: bool,
    /// Records that are known to be missing.
    pub lost: u64,
    /// When nothing was recorded. While events still come, a gap may reach past `end`.
    pub gaps: Gaps,
    pub setup: Setup,
    pub ending: Ending,
}

impl Process {
    /// Such as `rank 3` or `pid 42`.
    pub fn name(&self) -> String {
        self.rank.map_or_else(
            || format!("pid {}", self.pid),
            |rank| format!("rank {rank}"),
        )
    }

    pub fn run_ns(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// The run without its gaps. Every share is of this time.
    pub fn recorded_ns(&self) -> u64 {
        self.gaps.recorded_ns(self.start..self.end)
    }

    /// How much of a time a sink is told of, with the events outside a part.
    #[inline]
    pub fn observed_ns(&self, time: Range<u64>) -> u64 {
        let mut ns = self.gaps.recorded_ns(time.clone());
        if self.setup.tells_what_is_outside_part {
            ns += self.gaps.excluded_ns(time);
        }
        ns
    }

    /// Whether some GPU work of the run is not among the events, so that nothing follows from a lack of it.
    pub fn lacks_gpu_work(&self) -> bool {
        self.setup.is_partial || self.setup.part.is_some() || self.setup.is_attached_late
    }

    /// Whether the process ran on after its recording had ended, so that nothing is known of its last state.
    pub fn has_outlived_recording(&self) -> bool {
        self.gaps.has(GapCause::Stopped) || self.setup.is_attached_late && self.complete
    }
}

/// What is known of how a process ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// The process went on as another program.
    pub is_exec: bool,
    /// The process had not ended when its journal was read.
    pub is_running: bool,
    pub fault: Option<Fault>,
}

/// A GPU touched an address that it may not.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub address: u64,
    /// The GPU's logical index.
    pub node: u32,
    /// ROCr's bits for why the access failed.
    pub reasons: u32,
}

/// How a process was built, set up and recorded. Other tools' files tell none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// The variables that affect offload.
    pub environment: BTreeMap<String, String>,
    /// What the device code was compiled for, such as `gfx90a`.
    pub targets: Option<BTreeSet<String>>,
    /// The compilers that the binaries name.
    pub compilers: BTreeSet<String>,
    /// The file names of ROCr and libomptarget, which have their versions.
    pub runtimes: BTreeSet<String>,
    /// How many devices OpenMP had, when a target region ran on the host.
    pub openmp_devices: Option<u32>,
    pub traces_kernels: Option<bool>,
    pub traces_copies: Option<bool>,
    /// Whether OMPT was asked for the operations of constructs.
    pub traces_operations: Option<bool>,
    /// Whether constructs were seen at libomptarget's entry points.
    pub is_preloaded: Option<bool>,
    /// Whether the process was running before the agent came, so that the trace is one window of its life.
    pub is_attached_late: bool,
    pub checks_data: bool,
    /// What the agent took to record each event of a construct. A short run has no measurement.
    pub own_ns: Option<u64>,
    /// Recording was paused, or some GPU work went a way that is not traced.
    pub is_partial: bool,
    /// The process wrote packets to a GPU queue that was not traced.
    pub has_unseen_packets: bool,
    /// How many functions ROCr has beyond those that hsaprof knew.
    pub unknown_hsa_functions: u32,
    /// ROCr could not be hooked at all.
    pub has_unknown_hsa_layout: bool,
    /// The only GPUs that were recorded. This and the cores are lists such as `0-3,8`.
    pub devices: Option<String>,
    /// The number of ranks.
    pub job_size: Option<u32>,
    /// The cores that the process may use.
    pub cores: Option<String>,
    /// The cores that are attached to each visible GPU.
    pub near_cores: Vec<String>,
    /// How many GPUs the process could use, before `ROCR_VISIBLE_DEVICES`.
    pub usable_gpus: Option<u32>,
    pub memory_mode: Option<MemoryMode>,
    pub has_xnack: Option<bool>,
    /// The kernel's setting for transparent huge pages.
    pub huge_pages: Option<String>,
    pub traces_pages: bool,
    pub samples_cpu: bool,
    pub traces_regions: bool,
    /// The journal was freed as it was read, under `--summary-only`.
    #[serde(skip)]
    pub is_folded: bool,
    /// This is false too if threads ran tasks that were not traced, since they do that in barriers.
    pub traces_barriers: bool,
    pub traces_locks: bool,
    /// The command, word by word.
    pub arguments: Vec<String>,
    /// The hardware counters that were asked for. Other tools' files tell this too.
    pub counters: BTreeSet<String>,
    /// Whether sets of counters took turns, under `--roofline`.
    pub counts_in_turns: bool,
    /// How often the command had been run before, for other counters.
    pub counting_pass: u32,
    /// Whether the machine code of the costliest kernels was read, with its lines.
    pub reads_machine_code: bool,
    /// The width of the CPU's widest vectors. It is known only where the journal is read on its own node.
    pub vector_bits: Option<u32>,
    /// The part of the run that was chosen afterwards, such as `steps 4 to 9`.
    pub part: Option<String>,
    /// Whether sinks are told of the events outside that part. A file of the part no longer has them.
    #[serde(skip)]
    pub tells_what_is_outside_part: bool,
    /// The name or glob of the marker ranges that are the steps.
    pub step_range: Option<String>,
    /// The name or glob of the only ranges in which the process was recorded, and some that did not match.
    pub recorded_range: Option<String>,
    pub other_ranges: RangeNames,
}

named_enum! {
    /// How OpenMP maps the host's memory.
    MemoryMode {
        Copy = "copy",
        ZeroCopy = "zero-copy",
        Unified = "unified",
    }
}

impl Setup {
    /// Whether the GPUs use the host's memory in place.
    pub fn shares_memory(&self) -> bool {
        self.memory_mode
            .is_some_and(|mode| mode != MemoryMode::Copy)
    }

    pub fn of_plan(layers: Layers, switches: Switches) -> Self {
        Self {
            traces_kernels: Some(layers.contains(Layers::KERNELS)),
            traces_copies: Some(layers.contains(Layers::COPIES)),
            traces_operations: Some(layers.contains(Layers::TARGET)),
            is_preloaded: Some(switches.intersects(Switches::PRELOADED | Switches::ATTACHED_LATE)),
            is_attached_late: switches.contains(Switches::ATTACHED_LATE),
            reads_machine_code: true,
            traces_regions: layers.contains(Layers::PARALLEL),
            is_folded: switches.contains(Switches::SUMMARY_ONLY),
            traces_barriers: layers.contains(Layers::PARALLEL | Layers::SYNC),
            traces_locks: layers.contains(Layers::MUTEX),
            traces_pages: switches.contains(Switches::TRACES_PAGES),
            checks_data: switches.contains(Switches::CHECKS_DATA),
            ..Self::default()
        }
    }
}
