//! What this node can count. All of it is found out without starting HSA, so that hsaprof itself stays off the GPUs.

use super::{
    definitions::{DefinitionFiles, Meaning},
    selection,
};
use crate::sys::{
    aqlprofile::Library,
    counting::{Counting, Selection},
    libraries::rocm_folders,
    topology::{self, GpuLayout},
};
use anyhow::{Context, Error, Result, anyhow, ensure};
use std::{collections::BTreeMap, path::Path};

const LIBRARY: &str = "libhsa-amd-aqlprofile64.so.1";

#[derive(Clone)]
pub enum Wanted {
    Roofline,
    Named(Vec<String>),
}

pub struct Node {
    gpus: Vec<GpuLayout>,
    files: DefinitionFiles,
}

/// The library, and the name that it was found under.
fn open_library() -> Result<(Library, String)> {
    let mut in_rocm = rocm_folders().map(|rocm| rocm.join("lib").join(LIBRARY));
    let open = |name: String| Library::open(&name).map(|library| (library, name));
    let opened = open(LIBRARY.into()).or_else(|reason| {
        open(
            in_rocm
                .find(|path| path.exists())
                .ok_or(reason)?
                .display()
                .to_string(),
        )
    });
    opened.map_err(|reason| anyhow!("counters need ROCm's aqlprofile library, which cannot be loaded: {reason}. Load ROCm's module, or set ROCM_PATH"))
}

fn check_sets(library: Library, gpu: &GpuLayout, selection: &Selection) -> Result<()> {
    let gpu = library.gpu(gpu).map_err(Error::msg)?;
    selection
        .sets
        .iter()
        .try_for_each(|set| gpu.set_of(set).map(drop))
        .map_err(Error::msg)
}

impl Node {
    /// `extra_counters` is a file of further definitions. `has_names` is whether any definitions are needed.
    pub fn find(extra_counters: Option<&Path>, has_names: bool) -> Result<Self> {
        let gpus: Vec<_> = topology::usable_gpus()
            .filter_map(|properties| GpuLayout::of(&properties))
            .collect();
        ensure!(
            !gpus.is_empty(),
            "this node has no AMD GPU that you may use, so its counters are not known. Run hsaprof where the program runs, as in `srun hsaprof --roofline -- ./app`"
        );
        let files = if has_names {
            DefinitionFiles::read(extra_counters)?
        } else {
            DefinitionFiles::default()
        };
        Ok(Self { gpus, files })
    }

    fn select(&self, gpu: &GpuLayout, wanted: &Wanted) -> Result<Selection> {
        match wanted {
            Wanted::Roofline => selection::of_roofline(&gpu.arch),
            Wanted::Named(names) => selection::of_names(&gpu.arch, names, &self.files),
        }
    }

    /// Applies `work` to each kind of GPU. A node may have one that the program does not use, such as a display's, so
    /// this fails only if it does for all. The agent tells of those that are left out.
    fn for_each_arch(
        &self,
        work: impl Fn(&GpuLayout) -> Result<Selection>,
    ) -> Result<BTreeMap<String, Selection>> {
        let mut gpus: Vec<_> = self.gpus.iter().collect();
        gpus.sort_by_key(|gpu| std::cmp::Reverse(gpu.compute_units));
        gpus.dedup();
        let mut selections = BTreeMap::new();
        let mut first_error = None;
        for gpu in gpus {
            match work(gpu) {
                Ok(selection) => _ = selections.insert(gpu.arch.clone(), selection),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        first_error
            .filter(|_| selections.is_empty())
            .map_or(Ok(selections), Err)
    }

    /// Checks the names alone, which needs no library.
    pub fn check_names(&self, wanted: &Wanted) -> Result<()> {
        self.for_each_arch(|gpu| self.select(gpu, wanted)).map(drop)
    }

    /// A plan with no filters. It fails with what would keep the program from being counted.
    pub fn plan(&self, wanted: &Wanted) -> Result<Counting> {
        topology::check_access().map_err(|error| {
            anyhow!("counters need the right to use the GPU, and /dev/kfd cannot be opened: {error}. Ask for a GPU in your job, or to join the group that owns it")
        })?;
        let (library, library_name) = open_library()?;
        let selections = self.for_each_arch(|gpu| {
            let selection = self.select(gpu, wanted)?;
            check_sets(library, gpu, &selection)
                .with_context(|| format!("cannot count on {}", gpu.arch))?;
            Ok(selection)
        })?;
        Ok(Counting {
            library: library_name,
            selections,
            takes_turns: matches!(wanted, Wanted::Roofline),
            ..Counting::default()
        })
    }
}

/// Each GPU's counters, in rocprofv3's layout. GPUs that are alike share a list.
pub fn list(node: &Node) -> Vec<String> {
    let mut numbers = BTreeMap::<&str, Vec<String>>::new();
    for (number, gpu) in node.gpus.iter().enumerate() {
        numbers
            .entry(&gpu.arch)
            .or_default()
            .push(number.to_string());
    }
    let field = |name: &str, value: &str| format!("{name:20}: {value}");
    let mut lines = Vec::new();
    for (arch, numbers) in numbers {
        lines.extend([
            field("GPU", &numbers.join(", ")),
            field("Name", arch),
            String::new(),
        ]);
        for (name, definition) in node.files.of_arch(arch) {
            let meaning = match &definition.meaning {
                Meaning::Hardware { block, .. } => field("Block", block),
                Meaning::Derived { expression } => field("Expression", expression),
            };
            lines.extend([
                field("Counter_Name", &name),
                field("Description", &definition.description),
                meaning,
                String::new(),
            ]);
        }
    }
    lines.push(match &node.files.of_node {
        Some(path) => format!("The definitions are from {}.", path.display()),
        None => {
            "These are the counters that hsaprof knows itself. For ROCm's others, set ROCM_PATH."
                .into()
        }
    });
    lines
}
