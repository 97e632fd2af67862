//! The AMD code objects inside an executable or a library, and what the compiler made of each kernel. LLVM's
//! AMDGPUUsage documents the metadata.

use object::{
    Endianness, Object, ObjectSection, ObjectSymbol, elf,
    read::elf::{ElfFile64, FileHeader, ProgramHeader},
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// How an OpenMP kernel uses the threads of a team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// All run the region.
    Spmd,
    /// One runs the region, and wakes the others for each `parallel`.
    Generic,
    /// Written as generic, and rewritten by the optimizer to need no waking.
    GenericSpmd,
    /// The same with no `parallel` in it, so that one thread works and the others leave.
    OneThread,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compiled {
    pub mode: Option<Mode>,
    /// In use. The descriptor has only a rounded count.
    pub sgprs: u32,
    pub vgpr_spills: u32,
    pub sgpr_spills: u32,
    /// The largest that it was compiled for, which bounds its registers.
    pub workgroup: u32,
    /// Of all the variables that are reduced over teams.
    pub reduction_bytes: u32,
}

pub struct Image {
    /// Such as `gfx90a` or `gfx942:xnack+`.
    pub target: String,
    /// By symbol, with no suffix.
    pub kernels: FxHashMap<String, Compiled>,
}

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(rename = "amdhsa.target", default)]
    target: &'a str,
    #[serde(rename = "amdhsa.kernels", default, borrow)]
    kernels: Vec<KernelMetadata<'a>>,
}

#[derive(Deserialize)]
struct KernelMetadata<'a> {
    #[serde(rename = ".name")]
    name: &'a str,
    #[serde(rename = ".max_flat_workgroup_size", default)]
    workgroup: u32,
    #[serde(rename = ".sgpr_count", default)]
    sgprs: u32,
    #[serde(rename = ".vgpr_spill_count", default)]
    vgpr_spills: u32,
    #[serde(rename = ".sgpr_spill_count", default)]
    sgpr_spills: u32,
}

pub type Elf<'a> = ElfFile64<'a, Endianness>;

const METADATA_NOTE: u32 = 32;
const GFX9_BARRIER: [u8; 4] = 0xbf8a_0000u32.to_le_bytes();

/// `has_parallel` says whether a kernel's source has a `parallel` inside its `teams`, where that is known.
pub fn images(host: &Elf, has_parallel: impl Fn(&str) -> Option<bool>) -> Vec<Image> {
    let section = |name: &str| host.section_by_name(name)?.data().ok();
    let mut sections: Vec<_> = [".llvm.offloading", ".hip_fatbin"].into_iter().filter_map(section).collect();
    // Older compilers leave the images among the constants.
    if host.section_by_name(".llvm.offloading").is_none() && host.section_by_name("omp_offloading_entries").is_some() {
        sections.extend(section(".rodata"));
    }
    let mut images = Vec::new();
    for mut rest in sections {
        while let Some(start) = memchr::memmem::find(rest, &elf::ELFMAG) {
            let code = Elf::parse(&rest[start..])
                .ok()
                .filter(|code| code.elf_header().e_machine(code.endian()) == elf::EM_AMDGPU);
            // The table of sections comes last.
            let length = code.as_ref().map_or(0, |code| code.elf_header().e_shoff(code.endian()) as usize);
            images.extend(code.and_then(|code| image(&code, &has_parallel)));
            rest = rest[start..].get(length.max(1)..).unwrap_or_default();
        }
    }
    images
}

fn metadata<'a>(code: &Elf<'a>) -> Option<Metadata<'a>> {
    let segments = code.elf_program_headers().iter();
    let mut notes = segments.filter_map(|segment| segment.notes(code.endian(), code.data()).ok()?).flatten().flatten();
    let note = notes.find(|note| note.name() == b"AMDGPU" && note.n_type(code.endian()) == METADATA_NOTE)?;
    rmp_serde::from_slice(note.desc()).ok()
}

fn image(code: &Elf, has_parallel: &impl Fn(&str) -> Option<bool>) -> Option<Image> {
    let metadata = metadata(code)?;
    let target = metadata.target.split_once("--").map_or("", |(_, target)| target);
    let symbols: FxHashMap<_, _> =
        code.dynamic_symbols().filter_map(|symbol| Some((symbol.name().ok()?, symbol))).collect();
    let compiled = |&KernelMetadata { name, workgroup, sgprs, vgpr_spills, sgpr_spills }: &KernelMetadata| {
        let bytes = |suffix: &str| {
            let symbol = symbols.get(&*format!("{name}{suffix}"))?;
            code.section_by_index(symbol.section_index()?).ok()?.data_range(symbol.address(), symbol.size()).ok()?
        };
        let environment = bytes("_kernel_environment").unwrap_or_default();
        let reduction_bytes = environment.get(20..).and_then(<[u8]>::first_chunk).filter(|_| environment.len() >= 48);
        let reduction_bytes = reduction_bytes.map_or(0, |bytes| u32::from_le_bytes(*bytes));
        // A `parallel` needs barriers, even in a function that the region calls. So does a reduction.
        let lacks_barriers =
            || target.starts_with("gfx9") && bytes("").is_some_and(|text| !text.as_chunks().0.contains(&GFX9_BARRIER));
        let is_serial = || match has_parallel(name) {
            Some(true) => false,
            Some(false) => reduction_bytes > 0 || lacks_barriers(),
            None => lacks_barriers(),
        };
        // AMD's compiler has further modes, which are all kinds of SPMD.
        let mode = bytes("_exec_mode").and_then(<[u8]>::first).or(environment.get(2)).map(|mode| match mode {
            1 => Mode::Generic,
            3 if is_serial() => Mode::OneThread,
            3 => Mode::GenericSpmd,
            _ => Mode::Spmd,
        });
        (name.into(), Compiled { mode, sgprs, vgpr_spills, sgpr_spills, workgroup, reduction_bytes })
    };
    Some(Image { target: target.into(), kernels: metadata.kernels.iter().map(compiled).collect() })
}
