//! The program's executable and libraries, where they are still the files that ran.

use super::lookups::Texts;
use crate::{
    journal::record,
    machine_code::host_loops::HostLoops,
    model::{Catalogue, KernelId},
    symbols::{
        debug_file, debug_info::DebugInfo, device_code::arch_of, kernel_name, offload::OffloadCode,
    },
};
use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    time::{Duration, SystemTime},
};

pub struct Module {
    pub path: PathBuf,
    pub built: SystemTime,
    /// Whether the file is still the one that ran.
    is_same: bool,
    debug_info: OnceCell<Option<DebugInfo>>,
    /// Whether the module's device code was looked for.
    is_programs: bool,
    pub code: Option<OffloadCode>,
    pub host_loops: RefCell<HostLoops>,
}

/// The loaded files, by the journal's ids for them.
pub type Modules = BTreeMap<u32, Module>;

impl Module {
    pub fn open(module: &record::Module, texts: &Texts) -> Self {
        let path = PathBuf::from(OsStr::from_bytes(texts.bytes(module.path)));
        let built = SystemTime::UNIX_EPOCH + Duration::from_nanos(module.modified_ns);
        let is_same = |file: fs::Metadata| {
            file.len() == module.file_bytes && file.modified().ok() == Some(built)
        };
        Self {
            is_same: fs::metadata(&path).is_ok_and(is_same),
            host_loops: HostLoops::of(&path, built).into(),
            path,
            built,
            debug_info: OnceCell::new(),
            is_programs: false,
            code: None,
        }
    }

    pub fn debug_info(&self) -> Option<&DebugInfo> {
        self.debug_info
            .get_or_init(|| self.is_same.then(|| DebugInfo::open(&self.path))?)
            .as_ref()
    }

    pub fn name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    pub fn read_code(&mut self) {
        if !std::mem::replace(&mut self.is_programs, true) {
            self.code = self
                .is_same
                .then(|| OffloadCode::read(&self.path))
                .flatten();
        }
    }
}

/// The files whose kernels can be read.
pub fn files_with_kernels(modules: &Modules) -> Vec<PathBuf> {
    let has_kernels = |module: &&Module| {
        module
            .code
            .as_ref()
            .is_some_and(|code| !code.images.is_empty())
    };
    modules
        .values()
        .filter(has_kernels)
        .map(|module| module.path.clone())
        .collect()
}

/// Tells of each file that was needed and could not be read. Call this once the sites have been resolved.
pub fn note_what_is_missing(modules: &Modules, catalogue: &mut Catalogue) {
    for module in modules.values() {
        let name = module.name();
        match module.debug_info.get() {
            // The kernel's own code for system calls has a name, and never had a file.
            Some(None) if !module.is_same && module.path.is_absolute() => catalogue.note(format!(
                "{name} has been rebuilt or removed since it ran. So its callers, its lines outside constructs and what its \
                 device code tells are missing."
            )),
            Some(Some(DebugInfo { missing_file: Some(file), .. })) if module.is_programs => catalogue.note(format!(
                "The callers in {name} have no lines, since its debug file {} is missing or of another build. Put it beside \
                 {name}, or name its folder in {}.",
                file.display(),
                debug_file::FOLDERS_VARIABLE
            )),
            _ => {}
        }
    }
}

/// Adds what the modules' device code tells of the process and of its kernels.
pub fn describe_code(modules: &Modules, catalogue: &mut Catalogue) {
    let images: Vec<_> = modules
        .values()
        .flat_map(|module| &module.code)
        .flat_map(|code| &code.images)
        .collect();
    let is_read = |module: &Module| {
        module
            .code
            .as_ref()
            .is_some_and(|code| !code.has_unread_images)
    };
    if modules
        .values()
        .all(|module| is_read(module) || !module.is_programs)
        && !modules.is_empty()
    {
        catalogue.process.setup.targets =
            Some(images.iter().map(|image| image.target.clone()).collect());
    }
    let with_device_code = modules
        .values()
        .flat_map(|module| &module.code)
        .filter(|code| {
            code.has_unread_images || !(code.images.is_empty() && code.host_only.is_empty())
        });
    catalogue.process.setup.compilers = with_device_code
        .flat_map(|code| code.compilers.clone())
        .collect();
    for id in (0..catalogue.kernels.len()).map(KernelId) {
        let kernel = &catalogue[id];
        let arch = kernel
            .code_object
            .and_then(|code| catalogue[code].agent)
            .map(|agent| &*catalogue[agent].name);
        let holders = images.iter().filter_map(|image| {
            Some((
                image,
                image
                    .kernels
                    .get(kernel_name::without_suffix(&kernel.symbol))?,
            ))
        });
        // An image for a family of GPUs has none's name.
        let best = holders.min_by_key(|(image, _)| Some(arch_of(&image.target)) != arch);
        let compiled = best.map(|(_, compiled)| *compiled);
        catalogue.kernels[id.0].compiled = compiled;
        if let Some(unrecognized) = compiled.and_then(|compiled| compiled.unrecognized) {
            catalogue.note(unrecognized.note());
        }
    }
}
