//! Finds the code objects that are embedded in an executable or a library.
//!
//! Offload binaries of versions 1 and 2 and plain bundles all hold each code object as a whole ELF file, so they are
//! searched and not parsed. Only a compressed bundle has to be unpacked.

use super::device_code::Elf;
use object::{Object, ObjectSection, elf, read::elf::FileHeader};
use regex::bytes::Regex;
use std::{io::Read, sync::LazyLock};

const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
/// Where an ELF header names its machine.
const MACHINE_FIELD: std::ops::Range<usize> = 18..20;
const LARGEST_BUNDLE_BYTES: u64 = 1 << 30;
/// kpack moves the code to files of its own, and leaves this section to say where.
const KPACK_SECTION: &str = ".rocm_kpack_ref";

/// Calls `visit` with each code object for an AMD GPU. Returns false if the file has device code that cannot be read.
pub fn each_code_object(host: &Elf, visit: &mut dyn FnMut(&Elf)) -> bool {
    let mut names = vec![".llvm.offloading", ".hip_fatbin"];
    // Older compilers leave the images among the constants.
    if host.section_by_name(".llvm.offloading").is_none()
        && host.section_by_name("omp_offloading_entries").is_some()
    {
        names.push(".rodata");
    }
    let mut is_whole = host.section_by_name(KPACK_SECTION).is_none();
    for name in names {
        let Some(section) = host.section_by_name(name) else {
            continue;
        };
        let mut search = Search {
            visit,
            files: 0,
            has_failed: false,
        };
        search.bytes(section.data().unwrap_or_default(), true);
        // A section with no ELF file holds code for a compiler at run time, such as bitcode or SPIR-V.
        is_whole &= name == ".rodata" || (search.files > 0 && !search.has_failed);
    }
    is_whole
}

/// Whether a file is a bundle of code objects, as `hipcc --genco` writes.
pub fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(BUNDLE_MAGIC) || bytes.starts_with(COMPRESSED_MAGIC)
}

/// Like [`each_code_object`], for a bundle that is a file of its own.
pub fn each_in_bundle(bytes: &[u8], visit: &mut dyn FnMut(&Elf)) -> bool {
    let mut search = Search {
        visit,
        files: 0,
        has_failed: false,
    };
    search.bytes(bytes, true);
    search.files > 0 && !search.has_failed
}

struct Search<'a> {
    visit: &'a mut dyn FnMut(&Elf),
    /// How many ELF files were found, for any machine.
    files: u64,
    has_failed: bool,
}

impl Search<'_> {
    fn bytes(&mut self, mut rest: &[u8], may_be_compressed: bool) {
        static MAGIC: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\x7fELF|CCOB").expect("the pattern is valid"));
        while let Some(found) = MAGIC.find(rest) {
            rest = &rest[found.start()..];
            let length = match rest.starts_with(COMPRESSED_MAGIC) {
                true if may_be_compressed => self.compressed_bundle(rest),
                true => 0,
                false => self.elf_file(rest),
            };
            rest = rest.get(length.max(1)..).unwrap_or_default();
        }
    }

    /// Takes the ELF file that may start at these bytes. Returns how many bytes to skip.
    fn elf_file(&mut self, bytes: &[u8]) -> usize {
        let Ok(code) = Elf::parse(bytes) else {
            self.has_failed |= bytes.get(MACHINE_FIELD) == Some(&elf::EM_AMDGPU.to_le_bytes());
            return 0;
        };
        self.files += 1;
        if code.elf_header().e_machine(code.endian()) == elf::EM_AMDGPU {
            (self.visit)(&code);
        }
        // The table of sections comes last.
        code.elf_header().e_shoff(code.endian()) as usize
    }

    /// Takes the compressed bundle that may start at these bytes. Returns how many bytes to skip.
    fn compressed_bundle(&mut self, bytes: &[u8]) -> usize {
        let Some((bundle, length)) = unpack(bytes) else {
            self.has_failed = true;
            return 0;
        };
        self.bytes(&bundle, false);
        length
    }
}

/// The bundle that these bytes start with, and how many of them it takes.
///
/// The header has the magic, a `u16` version and a `u16` method. Then come the total size (from version 2), the
/// unpacked size and a `u64` hash. The sizes are `u32`, and `u64` in version 3.
fn unpack(bytes: &[u8]) -> Option<(Vec<u8>, usize)> {
    let number = |offset: usize, width: usize| {
        Some(
            bytes
                .get(offset..offset + width)?
                .iter()
                .rfold(0, |number, byte| number << 8 | u64::from(*byte)),
        )
    };
    let (unpacked_bytes, header_bytes) = match number(4, 2)? {
        1 => (number(8, 4)?, 20),
        2 => (number(12, 4)?, 24),
        3 => (number(16, 8)?, 32),
        _ => return None,
    };
    if unpacked_bytes > LARGEST_BUNDLE_BYTES {
        return None;
    }
    let mut packed = bytes.get(header_bytes..)?;
    let mut bundle = Vec::new();
    let decoder: Box<dyn Read> = match number(6, 2)? {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(&mut packed)),
        1 => Box::new(zstd::Decoder::with_buffer(&mut packed).ok()?.single_frame()),
        _ => return None,
    };
    decoder.take(unpacked_bytes).read_to_end(&mut bundle).ok()?;
    (bundle.len() as u64 == unpacked_bytes).then_some((bundle, bytes.len() - packed.len()))
}
