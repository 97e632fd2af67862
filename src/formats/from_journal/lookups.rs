//! What the journal's ids stand for.

use super::{clock::GpuClock, counters::CountingPlan};
use crate::{
    journal::record::TextId,
    model::{AgentId, Buffer, KernelId, Phase, SiteId, VariableId},
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::{collections::BTreeMap, path::PathBuf};

/// What tells an item from the others of its site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ItemKey {
    /// The compiler's string, which is zero for a routine's buffer.
    Name(TextId),
    /// The item's place in a Fortran construct's list, where several variables may have one string.
    Position(u32),
}

/// Maps the journal's numbers to the catalogue's ids.
#[derive(Clone, Default)]
pub struct Lookups {
    pub agents: FxHashMap<u32, AgentId>,
    pub queues: FxHashMap<u32, AgentId>,
    pub counting: Option<CountingPlan>,
    pub clocks: FxHashMap<u32, GpuClock>,
    /// For each of the journal's sites: its id in the catalogue, and the phase of its calls.
    pub sites: FxHashMap<u32, (SiteId, Phase)>,
    pub fortran_sites: FxHashSet<u32>,
    /// The items that only attach a pointer, by site and position.
    pub attachments: FxHashSet<(u32, u32)>,
    /// The calls of OpenMP's routines that the compiler has added.
    pub runtime_sites: FxHashSet<u32>,
    /// The variable of each item, by the journal's site and the item's key.
    pub variables: FxHashMap<(u32, ItemKey), VariableId>,
    /// The index of each item in its site's variables, under the same keys.
    pub item_indices: FxHashMap<(u32, ItemKey), u16>,
    /// The variables that are named after the caller that passed them.
    pub passed_through: FxHashSet<VariableId>,
    /// The site of each of libgomp's kernels, since libgomp may launch them from a thread of its own.
    pub kernel_sites: FxHashMap<KernelId, SiteId>,
    /// The kernels, by address and then by the time of loading.
    pub kernels: BTreeMap<(u64, u64), KernelId>,
    /// The program's files that have kernels, and are still those that ran.
    pub kernel_files: Vec<PathBuf>,
}

impl Lookups {
    pub fn buffer(&self, node: u32, address: u64) -> Option<Buffer> {
        let agent = *self.agents.get(&node)?;
        Some(Buffer { agent, address })
    }

    pub fn kernel(&self, object: u64, time: u64) -> Option<KernelId> {
        let ((address, _), kernel) = self.kernels.range(..=(object, time)).next_back()?;
        (*address == object).then_some(*kernel)
    }
}

/// The texts of a journal, by their ids.
#[derive(Default)]
pub struct Texts(pub FxHashMap<TextId, Vec<u8>>);

impl Texts {
    pub fn bytes(&self, id: TextId) -> &[u8] {
        self.0.get(&id).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, id: TextId) -> String {
        String::from_utf8_lossy(self.bytes(id)).into_owned()
    }
}
