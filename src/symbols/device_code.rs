//! The AMD code objects inside an executable or a library, and what the compiler made of each kernel. LLVM's
//! AMDGPUUsage documents the metadata.

use object::{
    Endianness, Object, ObjectSection, ObjectSymbol,
    read::elf::{ElfFile64, ProgramHeader},
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// How an OpenMP kernel uses the threads of a team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// All threads run the region.
    Spmd,
    /// One thread runs the region, and wakes the others for each `parallel`.
    Generic,
    /// Written as generic, and rewritten by the optimizer to need no waking.
    GenericSpmd,
    /// Rewritten like `GenericSpmd`, but with no `parallel` in the region, so that one thread works and the others
    /// leave.
    OneThread,
    /// `ompx_bare`: all run the region, with no runtime.
    Bare,
    /// AMD's SPMD with one iteration for each thread.
    NoLoop,
    /// AMD's SPMD whose threads stride by the whole grid.
    BigJumpLoop,
    /// AMD's SPMD with its own reduction over teams.
    TeamReduction,
}

impl Mode {
    /// The name that reports and stored results have for the mode.
    pub fn name(self) -> &'static str {
        match self {
            Self::Spmd => "spmd",
            Self::Generic => "generic",
            Self::GenericSpmd => "generic-spmd",
            Self::OneThread => "one-thread",
            Self::Bare => "bare",
            Self::NoLoop => "no-loop",
            Self::BigJumpLoop => "big-jump-loop",
            Self::TeamReduction => "team-reduction",
        }
    }

    fn from_number(number: u8) -> Option<Self> {
        match number {
            0 => Some(Self::Bare),
            1 => Some(Self::Generic),
            2 => Some(Self::Spmd),
            3 => Some(Self::GenericSpmd),
            6 => Some(Self::NoLoop),
            7 => Some(Self::BigJumpLoop),
            8 => Some(Self::TeamReduction),
            _ => None,
        }
    }
}

/// Something about an OpenMP kernel that hsaprof does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unrecognized {
    Mode(u8),
    EnvironmentBytes(u64),
}

impl Unrecognized {
    pub fn note(self) -> String {
        let what = match self {
            Self::Mode(number) => format!("execution mode {number}"),
            Self::EnvironmentBytes(bytes) => format!("an environment of {bytes} bytes"),
        };
        format!(
            "A kernel has {what}, which this hsaprof does not know. So there are no findings about how it uses its \
             threads or its stack, or about the copies of its target region."
        )
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compiled {
    pub mode: Option<Mode>,
    /// The scalar registers in use. The descriptor has only a rounded count.
    pub sgprs: u32,
    /// The vector registers in use, with the accumulators where one file holds both. Zero if not known.
    pub vgprs: u32,
    pub vgpr_spills: u32,
    pub sgpr_spills: u32,
    /// The largest workgroup that the kernel was compiled for, which bounds its registers.
    pub workgroup: u32,
    /// The size of all the variables that are reduced over teams.
    pub reduction_bytes: u32,
    pub unrecognized: Option<Unrecognized>,
}

pub struct Image {
    /// The architecture that the code is for, such as `gfx90a` or `gfx942:xnack+`.
    pub target: String,
    /// The kernels, by their symbols without the suffix.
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
    #[serde(rename = ".vgpr_count", default)]
    vgprs: u32,
    #[serde(rename = ".vgpr_spill_count", default)]
    vgpr_spills: u32,
    #[serde(rename = ".sgpr_spill_count", default)]
    sgpr_spills: u32,
}

pub type Elf<'a> = ElfFile64<'a, Endianness>;

const METADATA_NOTE: u32 = 32;
const GFX9_BARRIER: [u8; 4] = 0xbf8a_0000u32.to_le_bytes();

fn metadata<'a>(code: &Elf<'a>) -> Option<Metadata<'a>> {
    let segments = code.elf_program_headers().iter();
    let mut notes = segments
        .filter_map(|segment| segment.notes(code.endian(), code.data()).ok()?)
        .flatten()
        .flatten();
    let note = notes
        .find(|note| note.name() == b"AMDGPU" && note.n_type(code.endian()) == METADATA_NOTE)?;
    rmp_serde::from_slice(note.desc()).ok()
}

/// The processor and its features, as in `gfx942:xnack+`. What comes before them differs between compilers.
fn processor(target: &str) -> &str {
    target.find("-gfx").map_or("", |dash| &target[dash + 1..])
}

/// The architecture of a target such as `gfx942:xnack+`, without its features.
pub fn arch_of(target: &str) -> &str {
    target.split_once(':').map_or(target, |(arch, _)| arch)
}

/// `has_parallel` says whether a kernel's source has a `parallel` inside its `teams`, where that is known.
pub fn image(code: &Elf, has_parallel: impl Fn(&str) -> Option<bool>) -> Option<Image> {
    let metadata = metadata(code)?;
    let target = processor(metadata.target);
    let symbols: FxHashMap<_, _> = code
        .dynamic_symbols()
        .filter_map(|symbol| Some((symbol.name().ok()?, symbol)))
        .collect();
    let compiled = |&KernelMetadata {
                        name,
                        workgroup,
                        sgprs,
                        vgprs,
                        vgpr_spills,
                        sgpr_spills,
                    }: &KernelMetadata| {
        let bytes = |suffix: &str| {
            let symbol = symbols.get(&*format!("{name}{suffix}"))?;
            code.section_by_index(symbol.section_index()?)
                .ok()?
                .data_range(symbol.address(), symbol.size())
                .ok()?
        };
        let mut compiled = Compiled {
            sgprs,
            vgprs,
            vgpr_spills,
            sgpr_spills,
            workgroup,
            ..Compiled::default()
        };
        let mode_number = bytes("_exec_mode").and_then(<[u8]>::first).copied();
        compiled.read_environment(bytes("_kernel_environment"), mode_number);
        let lacks_parallel_code =
            || target.starts_with("gfx9") && bytes("").is_some_and(is_without_parallel);
        let is_serial = || match has_parallel(name) {
            Some(true) => false,
            // A reduction needs barriers too, so only the source can tell.
            Some(false) => compiled.reduction_bytes > 0 || lacks_parallel_code(),
            None => lacks_parallel_code(),
        };
        if compiled.mode == Some(Mode::GenericSpmd) && is_serial() {
            compiled.mode = Some(Mode::OneThread);
        }
        (name.into(), compiled)
    };
    Some(Image {
        target: target.into(),
        kernels: metadata.kernels.iter().map(compiled).collect(),
    })
}

/// Whether gfx9 code shows that it has no `parallel`, which needs barriers even in a function that the region calls.
fn is_without_parallel(code: &[u8]) -> bool {
    let words = code.as_chunks().0.iter().enumerate();
    let barriers: Vec<_> = words
        .filter(|(_, word)| **word == GFX9_BARRIER)
        .map(|(index, _)| index)
        .take(3)
        .collect();
    match barriers[..] {
        [] => true,
        // From LLVM 21, every kernel starts with two in a row.
        [first, second] => second == first + 1,
        _ => false,
    }
}

impl Compiled {
    pub fn is_reduction(&self) -> bool {
        self.reduction_bytes > 0 || self.mode == Some(Mode::TeamReduction)
    }

    /// The kernel environment has the mode in byte 2 and, from LLVM 18, the reduction's size at 20. Older compilers and
    /// AMD's give the mode as a symbol of its own.
    fn read_environment(&mut self, environment: Option<&[u8]>, mut mode_number: Option<u8>) {
        if let Some(environment) = environment {
            match environment.len() {
                24 => {}
                40 | 48 => {
                    self.reduction_bytes = bytemuck::pod_read_unaligned(&environment[20..24])
                }
                bytes => {
                    return self.unrecognized = Some(Unrecognized::EnvironmentBytes(bytes as u64));
                }
            }
            mode_number = mode_number.or(Some(environment[2]));
        }
        if let Some(number) = mode_number {
            self.mode = Mode::from_number(number);
            self.unrecognized = self.mode.is_none().then_some(Unrecognized::Mode(number));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_processor_is_found_in_each_form_of_target() {
        for start in [
            "amdgcn-amd-amdhsa-",
            "amdgcn-amd-amdhsa-unknown",
            "amdgpu9.0a-amd-amdhsa-unknown",
        ] {
            assert_eq!(
                processor(&format!("{start}-gfx90a:xnack-")),
                "gfx90a:xnack-"
            );
        }
    }

    #[test]
    fn an_environment_of_a_new_size_gives_no_mode() {
        let mut compiled = Compiled::default();
        compiled.read_environment(Some(&[1; 56]), None);
        assert_eq!(
            compiled,
            Compiled {
                unrecognized: Some(Unrecognized::EnvironmentBytes(56)),
                ..Compiled::default()
            }
        );
    }
}
