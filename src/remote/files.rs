//! The executable and the libraries of a running process.

use super::process::{PAGE_BYTES, Target};
use crate::{symbols::device_code::Elf, sys::os};
use anyhow::{Context, Result};
use object::{
    Object, ObjectSection, ObjectSymbol,
    elf::{PF_X, PT_LOAD},
    read::elf::ProgramHeader,
};
use procfs::process::{MMPermissions, MMapPath, MemoryMap};
use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::OnceLock,
};

/// What a process had mapped at one moment.
pub struct AddressSpace<'a> {
    pub target: &'a Target,
    /// In the order of their addresses, as is `code`.
    pub mappings: Vec<MemoryMap>,
    pub code: Vec<CodeMapping<'a>>,
}

/// An executable mapping of a file, or of the kernel's vDSO.
pub struct CodeMapping<'a> {
    target: &'a Target,
    pub addresses: Range<u64>,
    file_offset: u64,
    /// The path within the process's own container.
    pub path: PathBuf,
    image: OnceLock<Option<Image>>,
}

/// The file of a [`CodeMapping`].
pub struct Image {
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    /// Where hsaprof can open the file.
    pub readable_path: Option<PathBuf>,
    /// What is added to the file's addresses in the process.
    pub bias: u64,
    /// Where the mapped segment ends in the process. The rest of its last page is unused.
    pub code_end: u64,
}

const VDSO: &str = "linux-vdso.so";

impl<'a> AddressSpace<'a> {
    pub fn of(target: &'a Target) -> Result<Self> {
        let mappings = target.process.maps().context("it has ended")?.0;
        let code_of = |mapping: &MemoryMap| {
            let path = match &mapping.pathname {
                MMapPath::Path(path) => path.clone(),
                MMapPath::Vdso => VDSO.into(),
                _ => return None,
            };
            Some(CodeMapping {
                target,
                addresses: mapping.address.0..mapping.address.1,
                file_offset: mapping.offset,
                path,
                image: OnceLock::new(),
            })
        };
        let executable = mappings
            .iter()
            .filter(|mapping| mapping.perms.contains(MMPermissions::EXECUTE));
        Ok(Self {
            target,
            code: executable.filter_map(code_of).collect(),
            mappings,
        })
    }

    pub fn code_at(&self, address: u64) -> Option<&CodeMapping<'a>> {
        let index = self
            .code
            .partition_point(|code| code.addresses.end <= address);
        self.code
            .get(index)
            .filter(|code| code.addresses.contains(&address))
    }

    /// The index in `mappings` of the one that has this address.
    pub fn mapping_index(&self, address: u64) -> Option<usize> {
        let index = self
            .mappings
            .partition_point(|mapping| mapping.address.1 <= address);
        Some(index).filter(|_| {
            self.mappings
                .get(index)
                .is_some_and(|mapping| mapping.address.0 <= address)
        })
    }
}

impl CodeMapping<'_> {
    pub fn name(&self) -> String {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.trim_end_matches(" (deleted)").into()
    }

    /// `starts` are separated by spaces.
    pub fn is_named(&self, starts: &str) -> bool {
        let name = self.name();
        starts.split(' ').any(|start| name.starts_with(start))
    }

    /// `None` if the file that was loaded cannot be read, as when an update has replaced it.
    pub fn image(&self) -> Option<&Image> {
        self.image.get_or_init(|| self.read_image()).as_ref()
    }

    fn read_image(&self) -> Option<Image> {
        let Range { start, end } = self.addresses;
        if self.path == Path::new(VDSO) {
            return self.image_of(
                Box::new(self.target.bytes(start, (end - start) as usize)),
                None,
            );
        }
        let candidates = [
            self.target.path_from_outside(&self.path),
            self.target.entry("exe"),
            self.target.entry(&format!("map_files/{start:x}-{end:x}")),
        ];
        candidates
            .into_iter()
            .filter(|path| path.is_file())
            .find_map(|path| self.image_of(Box::new(os::map_file(&path).ok()?), Some(path)))
    }

    /// `None` unless the bytes start as the loaded file does. That start has the file's layout and its build id.
    fn image_of(
        &self,
        bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
        readable_path: Option<PathBuf>,
    ) -> Option<Image> {
        const COMPARED_BYTES: usize = 1024;

        let contents = (*bytes).as_ref();
        let file = Elf::parse(contents).ok()?;
        let endian = file.endian();
        let segments = file
            .elf_program_headers()
            .iter()
            .filter(|segment| segment.p_type(endian) == PT_LOAD);
        let first = segments.clone().next()?;
        let mapped = segments.clone().find(|segment| {
            let (offset, size) = segment.file_range(endian);
            let pages = offset / PAGE_BYTES * PAGE_BYTES..offset.saturating_add(size);
            segment.p_flags(endian) & PF_X != 0 && pages.contains(&self.file_offset)
        })?;
        let file_start = self.addresses.start.wrapping_sub(self.file_offset);
        let bias = file_start
            .wrapping_add(mapped.p_offset(endian))
            .wrapping_sub(mapped.p_vaddr(endian));
        let start = first.data(endian, contents).ok()?;
        let start = &start[..start.len().min(COMPARED_BYTES)];
        let loaded_start = self
            .target
            .bytes(bias.wrapping_add(first.p_vaddr(endian)), start.len());
        let code_end = bias.wrapping_add(mapped.p_vaddr(endian) + mapped.p_memsz(endian));
        (loaded_start == start).then_some(Image {
            bytes,
            readable_path,
            bias,
            code_end,
        })
    }
}

impl Image {
    fn elf(&self) -> Option<Elf<'_>> {
        Elf::parse((*self.bytes).as_ref()).ok()
    }

    /// A section's address in the process, and its contents.
    pub fn section(&self, name: &str) -> Option<(u64, &[u8])> {
        let file = self.elf()?;
        let section = file.section_by_name(name)?;
        Some((
            self.bias.wrapping_add(section.address()),
            section.data().ok()?,
        ))
    }

    /// The address in the process of a symbol that the file exports.
    pub fn exported(&self, name: &str) -> Option<u64> {
        let file = self.elf()?;
        let mut symbols = file.dynamic_symbols();
        let symbol = symbols.find(|symbol| symbol.is_definition() && symbol.name() == Ok(name))?;
        Some(self.bias.wrapping_add(symbol.address()))
    }

    /// The names under which the function with this address in the process is exported.
    pub fn exported_names_at(&self, address: u64) -> Vec<&str> {
        let address = address.wrapping_sub(self.bias);
        let file = self.elf();
        let symbols = file.iter().flat_map(|file| file.dynamic_symbols());
        symbols
            .filter(|symbol| address.wrapping_sub(symbol.address()) < symbol.size())
            .filter_map(|symbol| symbol.name().ok())
            .collect()
    }
}
