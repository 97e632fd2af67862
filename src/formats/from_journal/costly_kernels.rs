//! Reads the machine code of the kernels that took most of a run's time.

use crate::{
    machine_code::program::{Choice, Program},
    model::{Catalogue, KernelId, Launch},
    symbols::kernel_name,
};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

/// A disassembler takes tens of milliseconds to start, which a short run should not wait for.
const LEAST_NS: u64 = 10_000_000;
/// A kernel must have one part in so many of all kernels' time.
const LEAST_PART: u64 = 100;
const MOST_KERNELS: usize = 20;

/// A kernel's symbol and its architecture, which all GPUs of one kind share.
type Identity = (String, String);

fn identity(catalogue: &Catalogue, kernel: KernelId) -> Option<Identity> {
    let kernel = &catalogue[kernel];
    let gpu = catalogue[kernel.code_object?].agent?;
    Some((
        kernel_name::without_suffix(&kernel.symbol).into(),
        catalogue[gpu].name.clone(),
    ))
}

/// Each kernel's time, by its id.
#[derive(Default)]
pub struct KernelTimes(Vec<u64>);

impl KernelTimes {
    #[inline]
    pub fn add(&mut self, launch: &Launch) {
        let index = launch.kernel.0;
        if index >= self.0.len() {
            self.0.resize(index + 1, 0);
        }
        self.0[index] = self.0[index].saturating_add(launch.timing.duration().unwrap_or(0));
    }

    fn costliest(&self, catalogue: &Catalogue) -> BTreeSet<Identity> {
        let mut times = BTreeMap::<Identity, u64>::new();
        for (index, ns) in self.0.iter().enumerate() {
            if let Some(identity) = identity(catalogue, KernelId(index)) {
                let sum = times.entry(identity).or_default();
                *sum = sum.saturating_add(*ns);
            }
        }
        let total_ns = self.0.iter().copied().fold(0, u64::saturating_add);
        let mut ranked: Vec<_> = times
            .into_iter()
            .filter(|(_, ns)| *ns >= LEAST_NS.max(total_ns / LEAST_PART))
            .collect();
        ranked.sort_by_key(|(_, ns)| Reverse(*ns));
        ranked
            .into_iter()
            .take(MOST_KERNELS)
            .map(|(identity, _)| identity)
            .collect()
    }

    /// Gives the costliest kernels their flaws, from the program's `files`.
    pub fn find_flaws(&self, files: &[PathBuf], catalogue: &mut Catalogue) {
        let wanted = self.costliest(catalogue);
        if wanted.is_empty() {
            return;
        }
        let mut flaws = BTreeMap::new();
        let mut is_whole = true;
        for file in files {
            let program = match Program::read(file, Choice::Only(&wanted)) {
                Ok(program) => program,
                Err(error) => {
                    catalogue.note(format!(
                        "The flaws of its kernels are not known, since hsaprof {error:#}."
                    ));
                    is_whole = false;
                    continue;
                }
            };
            is_whole &= program.gaps.is_empty() && program.without_lines == 0;
            program.gaps.into_iter().for_each(|gap| catalogue.note(gap));
            catalogue.source.add(program.source);
            for built in program.kernels {
                flaws.insert(
                    (built.kernel.symbol.clone(), built.arch().to_owned()),
                    built.kernel.flaws,
                );
            }
        }
        catalogue.process.setup.reads_machine_code = is_whole && !flaws.is_empty();
        for id in (0..catalogue.kernels.len()).map(KernelId) {
            if let Some(found) = identity(catalogue, id).and_then(|identity| flaws.get(&identity)) {
                catalogue.kernels[id.0].flaws.clone_from(found);
            }
        }
    }
}
