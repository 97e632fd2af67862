//! The things that events refer to.

use super::{
    AgentId, CodeObjectId, Counter, CounterId, Flaw, KernelId, Process, Site, SiteId, SourceFacts,
    VariableId,
};
use crate::symbols::{descriptor::Registers, device_code::Compiled};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ops::Index};

/// A Fortran array whose name is not known is called this, and a number.
pub const UNNAMED_ARRAY: &str = "unnamed#";

/// What stands between a wrapper's name for a variable and the place that the variable came from.
pub const ORIGIN_MARK: &str = " from ";

/// `x[0:n] from main.c:12` becomes `x[0:n]`.
pub fn without_origin(variable: &str) -> &str {
    variable
        .split_once(ORIGIN_MARK)
        .map_or(variable, |(name, _)| name)
}

#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    pub process: Process,
    /// Names, by thread id.
    pub threads: BTreeMap<u32, String>,
    pub agents: Vec<Agent>,
    pub code_objects: Vec<CodeObject>,
    pub kernels: Vec<Kernel>,
    pub sites: Vec<Site>,
    /// Each variable as the program wrote it in a clause, such as `a[0:n]`.
    pub variables: Vec<String>,
    pub counters: Vec<Counter>,
    pub source: SourceFacts,
    /// What the reader of a report must know about this trace.
    pub notes: Vec<String>,
}

/// Lets each kind of id index the catalogue, and defines the method that adds such an item.
macro_rules! lists {
    ($($id:ident => $list:ident: $item:ty, $add:ident;)*) => {$(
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

lists! {
    AgentId => agents: Agent, add_agent;
    CodeObjectId => code_objects: CodeObject, add_code_object;
    CounterId => counters: Counter, add_counter;
    KernelId => kernels: Kernel, add_kernel;
    SiteId => sites: Site, add_site;
    VariableId => variables: String, add_variable;
}

impl Catalogue {
    /// The counter that has this one's name. It is added if there is none.
    pub fn counter_like(&mut self, counter: Counter) -> CounterId {
        if let Some(known) = self
            .counters
            .iter()
            .position(|known| known.name == counter.name)
        {
            return CounterId(known);
        }
        self.process.setup.counters.insert(counter.name.clone());
        self.add_counter(counter)
    }

    /// Whether a copy that was made earlier is out of date. Reading events may add kernels, and may change the memory mode.
    pub fn has_grown_from(&self, copy: &Self) -> bool {
        self.kernels.len() != copy.kernels.len()
            || self.process.setup.memory_mode != copy.process.setup.memory_mode
    }

    pub fn note(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }
}

/// A CPU or a GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub is_gpu: bool,
    /// The driver's number for the agent.
    pub node: u32,
    /// The agent's place among those that the driver lets the process use.
    pub logical_index: u32,
    /// The agent's place among those of its own kind, before `ROCR_VISIBLE_DEVICES`.
    pub type_index: Option<u32>,
    /// A GPU's place after `ROCR_VISIBLE_DEVICES`, which is its OpenMP number.
    pub visible_index: Option<u32>,
    /// For a GPU, its architecture.
    pub name: String,
    pub product: String,
    pub vendor: String,
    pub uuid: Option<String>,
    pub pci_address: Option<String>,
    /// Numbers under rocprofv3's names, such as `cu_count`.
    pub properties: BTreeMap<String, u64>,
}

impl Agent {
    /// The agent's place among all of its kind on the node, with those that cgroups hide.
    pub fn physical_index(&self) -> Option<u32> {
        let hidden_before = self.node.saturating_sub(self.logical_index);
        Some(self.type_index?.saturating_add(hidden_before))
    }

    /// OpenMP's number for a GPU, or the nearest that another tool's file has.
    pub fn gpu_number(&self) -> u32 {
        self.visible_index
            .or(self.type_index)
            .unwrap_or(self.logical_index)
    }

    /// The PCI address without its function, which the partitions of one GPU share.
    pub fn pci_device(&self) -> Option<&str> {
        self.pci_address.as_deref()?.split('.').next()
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
    /// The address of the kernel's descriptor, by which a dispatch names it.
    pub object: u64,
    pub kernarg_bytes: u32,
    pub kernarg_alignment: u32,
    /// The LDS and the scratch that the code itself needs. A launch may ask for more.
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub registers: Option<Registers>,
    pub compiled: Option<Compiled>,
    /// Only the machine code of the kernels that took most time is read for these.
    pub flaws: Vec<Flaw>,
}
