//! What an executable or a library shows of its offload code.

use super::{
    device_code::{self, Elf, Image},
    embedded, kernel_name,
};
use crate::sys::os;
use object::{Object, ObjectSection, ObjectSymbol};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

#[derive(Default)]
pub struct OffloadCode {
    pub images: Vec<Image>,
    /// Whether the file has further device code that cannot be read, as with kpack.
    pub has_unread_images: bool,
    pub compilers: Vec<String>,
    /// The target regions of files that were compiled for no device: each one's symbol, and an address in its code.
    pub host_only: Vec<(String, u64)>,
    /// The addresses of the functions that GCC has outlined. Each file may have one of the same name.
    pub outlined: BTreeMap<String, Vec<u64>>,
}

/// The host's version of a target region.
#[derive(Default)]
struct HostRegion {
    address: u64,
    /// Clang outlines the body of `teams` and of `parallel`, under a name that grows with each.
    outlines: usize,
}

/// The two numbers that name a region's source file.
fn file_of(symbol: &str) -> Vec<&str> {
    symbol
        .trim_start_matches('.')
        .split('_')
        .skip(4)
        .take(2)
        .collect()
}

/// Every program has start-up files that GCC made, so that counts only where there is no other.
pub fn compilers(file: &Elf) -> Vec<String> {
    let comments = String::from_utf8_lossy(
        file.section_by_name(".comment")
            .and_then(|section| section.data().ok())
            .unwrap_or_default(),
    );
    let names = comments
        .split('\0')
        .filter(|name| !(name.is_empty() || name.starts_with("Linker")))
        .map(String::from);
    let (gcc, others): (Vec<_>, Vec<_>) = names.partition(|name| name.starts_with("GCC"));
    if others.is_empty() { gcc } else { others }
}

impl OffloadCode {
    pub fn has_regions(&self) -> bool {
        let mut kernels = self.images.iter().flat_map(|image| image.kernels.values());
        !self.host_only.is_empty()
            || kernels.any(|kernel| kernel.mode.is_some() || kernel.unrecognized.is_some())
    }

    /// Reads what a program has for offloading. `None` if the file cannot be read.
    pub fn read(path: &Path) -> Option<Self> {
        let bytes = os::map_file(path).ok()?;
        Some(Self::of_file(&Elf::parse(&bytes).ok()?, &mut |_, _| {}))
    }

    /// Shows `visit` each code object, with its image unless its metadata cannot be read.
    pub fn of_file(file: &Elf, visit: &mut dyn FnMut(&Elf, Option<&Image>)) -> Self {
        let mut regions = BTreeMap::<String, HostRegion>::new();
        let mut offloaded_files = BTreeSet::new();
        let mut outlined = BTreeMap::<String, Vec<u64>>::new();
        for symbol in file.symbols() {
            let Ok(name) = symbol.name() else { continue };
            if name.contains("._omp_fn.") {
                outlined
                    .entry(name.into())
                    .or_default()
                    .push(symbol.address());
            } else if name.starts_with(".__omp_offloading_") {
                offloaded_files.insert(file_of(name));
            } else if name.starts_with("__omp_offloading_") {
                let region = name
                    .split('.')
                    .next()
                    .unwrap_or(name)
                    .trim_end_matches("_debug__");
                let known = regions.entry(region.into()).or_insert(HostRegion {
                    address: symbol.address(),
                    outlines: 0,
                });
                known.outlines = known.outlines.max(name.matches(".omp_outlined").count());
            }
        }
        let has_parallel = |kernel: &str| {
            regions
                .get(kernel)
                .filter(|region| region.outlines > 0)
                .map(|region| region.outlines > 1)
        };
        let mut images = Vec::new();
        let has_unread_images = !embedded::each_code_object(file, &mut |code| {
            let image = device_code::image(code, has_parallel);
            visit(code, image.as_ref());
            images.extend(image);
        });
        // A linker may have dropped the symbols that stand for kernels on the host.
        let kernels: Vec<String> = images
            .iter()
            .flat_map(|image| image.kernels.keys().cloned())
            .collect();
        offloaded_files.extend(kernels.iter().map(|kernel| file_of(kernel)));
        let is_host_only = |symbol: &str| {
            !has_unread_images
                && !offloaded_files.contains(&file_of(symbol))
                && kernel_name::region(symbol).is_some()
        };
        let host_only = regions
            .into_iter()
            .filter(|(symbol, _)| is_host_only(symbol));
        Self {
            host_only: host_only
                .map(|(symbol, region)| (symbol, region.address))
                .collect(),
            compilers: compilers(file),
            images,
            has_unread_images,
            outlined,
        }
    }
}
