//! The things that events refer to. All times are nanoseconds of `CLOCK_BOOTTIME`.

use super::Site;
use crate::symbols::descriptor::Registers;
use std::{collections::BTreeMap, ops::Index};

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

#[derive(Clone, Debug, Default)]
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
}

/// A CPU or a GPU.
#[derive(Clone, Debug, Default)]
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
}
