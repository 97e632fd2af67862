//! The things that events refer to. All times are nanoseconds of `CLOCK_BOOTTIME`.

use super::{Site, named_enum};
use crate::{
    symbols::{descriptor::Registers, device_code::Compiled},
    sys::control::{Layers, Switches},
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Index,
};

/// A Fortran array whose name is not known has this and a number.
pub const UNNAMED_ARRAY: &str = "unnamed#";

#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    pub process: Process,
    /// Names, by thread id.
    pub threads: BTreeMap<u32, String>,
    pub agents: Vec<Agent>,
    pub code_objects: Vec<CodeObject>,
    pub kernels: Vec<Kernel>,
    pub sites: Vec<Site>,
    /// Each as the program wrote it in a clause, such as `a[0:n]`.
    pub variables: Vec<String>,
    /// What the reader of a report must know about this trace.
    pub notes: Vec<String>,
}

/// Defines an index into each of the catalogue's lists.
macro_rules! ids {
    ($($id:ident => $list:ident: $item:ty, $add:ident;)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(pub usize);

        impl Index<$id> for Catalogue {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$list[id.0]
            }
        }

        impl Catalogue {
            pub fn $add(&mut self, item: $item) -> $id {
                self.$list.push(item);
                $id(self.$list.len() - 1)
            }
        }
    )*};
}

ids! {
    AgentId => agents: Agent, add_agent;
    CodeObjectId => code_objects: CodeObject, add_code_object;
    KernelId => kernels: Kernel, add_kernel;
    SiteId => sites: Site, add_site;
    VariableId => variables: String, add_variable;
}

impl Catalogue {
    pub fn note(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }
}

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
    /// When recording began, which is at the first call of a runtime.
    pub start: u64,
    pub end: u64,
    /// `start` as nanoseconds since 1970, to line up nodes.
    pub wall_start: Option<u64>,
    /// Whether the process shut down normally, and all that it wrote could be read.
    pub complete: bool,
    /// Records that are known to be missing.
    pub lost: u64,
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
}

/// What is known of how a process ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    /// It went on as another program.
    pub is_exec: bool,
    /// It had not ended when its journal was read.
    pub is_running: bool,
    pub fault: Option<Fault>,
}

/// A GPU touched an address that it may not.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub address: u64,
    /// The GPU's logical index.
    pub node: u32,
    /// The runtime's bits.
    pub reasons: u32,
}

/// How a process was built, set up and recorded. Other tools' files tell none of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// The variables that affect offload.
    pub environment: BTreeMap<String, String>,
    /// What its device code was compiled for, such as `gfx90a`.
    pub targets: Option<BTreeSet<String>>,
    /// As its binaries name them.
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
    pub checks_data: bool,
    /// Recording was paused, or some GPU work went a way that is not traced.
    pub is_partial: bool,
    /// It wrote packets to a GPU queue that was not traced.
    pub has_unseen_packets: bool,
    /// How many functions its ROCr has beyond those that hsaprof knew.
    pub unknown_hsa_functions: u32,
    /// Its ROCr could not be hooked at all.
    pub has_unknown_hsa_layout: bool,
    /// The only GPUs that were recorded. This and the cores are lists such as `0-3,8`.
    pub devices: Option<String>,
    /// The number of ranks.
    pub job_size: Option<u32>,
    /// Those that it may use, and those that are attached to each visible GPU.
    pub cores: Option<String>,
    pub near_cores: Vec<String>,
    /// How many GPUs it could use, before `ROCR_VISIBLE_DEVICES`.
    pub usable_gpus: Option<u32>,
    pub memory_mode: Option<MemoryMode>,
    pub has_xnack: Option<bool>,
    /// The kernel's setting for transparent ones.
    pub huge_pages: Option<String>,
    pub traces_pages: bool,
    pub samples_cpu: bool,
    pub traces_regions: bool,
    /// Its journal was freed as it was read.
    #[serde(skip)]
    pub is_folded: bool,
    /// False too if its threads run tasks that were not traced, since they do that in barriers.
    pub traces_barriers: bool,
    pub traces_locks: bool,
    /// The command, word by word.
    pub arguments: Vec<String>,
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
    pub fn shares_memory(&self) -> bool {
        self.memory_mode
            .is_some_and(|mode| mode != MemoryMode::Copy)
    }
    pub fn of_plan(layers: Layers, switches: Switches) -> Self {
        Self {
            traces_kernels: Some(layers.contains(Layers::KERNELS)),
            traces_copies: Some(layers.contains(Layers::COPIES)),
            traces_operations: Some(layers.contains(Layers::TARGET)),
            is_preloaded: Some(switches.contains(Switches::PRELOADED)),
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

/// A CPU or a GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub is_gpu: bool,
    /// The driver's number for it, and its place among the agents that the driver lets the process use.
    pub node: u32,
    pub logical_index: u32,
    /// Its place among those of its own kind, before `ROCR_VISIBLE_DEVICES`.
    pub type_index: Option<u32>,
    /// A GPU's place after `ROCR_VISIBLE_DEVICES`, which is its OpenMP number.
    pub visible_index: Option<u32>,
    /// For a GPU, its architecture.
    pub name: String,
    pub product: String,
    pub vendor: String,
    pub uuid: Option<String>,
    pub pci_address: Option<String>,
    /// Under rocprofv3's names, such as `cu_count`.
    pub properties: BTreeMap<String, u64>,
}

impl Agent {
    /// Its place among all of its kind on the node, with those that cgroups hide.
    pub fn physical_index(&self) -> Option<u32> {
        Some(
            self.type_index?
                .saturating_add(self.node.saturating_sub(self.logical_index)),
        )
    }

    pub fn kind(&self) -> &'static str {
        if self.is_gpu { "GPU" } else { "CPU" }
    }
}

#[derive(Clone, Debug, Default)]
pub struct CodeObject {
    pub agent: Option<AgentId>,
    pub uri: String,
    pub load_base: u64,
    pub load_size: u64,
    pub load_delta: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub symbol: String,
    pub code_object: Option<CodeObjectId>,
    pub object: u64,
    pub kernarg_bytes: u32,
    pub kernarg_alignment: u32,
    /// What the code itself needs. A launch may ask for more.
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub registers: Option<Registers>,
    pub compiled: Option<Compiled>,
}
