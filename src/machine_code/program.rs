//! The kernels of an executable, a library, a bundle or a code object.

use super::{
    code_object::CodeObject,
    disassembler::Disassembler,
    flaws::{self, Build},
    lines::Lines,
    walk::{self, Part},
};
use crate::{
    directives::{LineUse, source_facts},
    model::{
        BuiltKernel, Frame, Kernel, KernelCode, KernelLoop, LineCode, Place, Site, SourceFacts,
    },
    symbols::{
        demangle, descriptor,
        device_code::{self, Compiled, Elf, Image},
        embedded, kernel_name,
        offload::{self, OffloadCode},
        source::{self, Sources, tidy},
    },
    sys::{libraries::CONSTRUCTOR_KERNELS, os},
    units,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, archive, elf,
    read::{archive::ArchiveFile, elf::FileHeader},
};
use rustc_hash::FxHashMap;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    time::SystemTime,
};

/// Which kernels are read, and how fully.
pub enum Choice<'a> {
    /// All, with no disassembly.
    Resources,
    All,
    /// All, with the text of each instruction.
    AllWithTexts,
    /// These symbols, on these architectures.
    Only(&'a BTreeSet<(String, String)>),
}

#[derive(Default)]
pub struct Program {
    pub kernels: Vec<BuiltKernel>,
    /// What the source says at the lines of flaws and of kernels.
    pub source: SourceFacts,
    /// What could not be read, so that some flaws may have been missed.
    pub gaps: BTreeSet<String>,
    /// How many kernels have no line tables.
    pub without_lines: u64,
}

struct Reader<'a> {
    choice: Choice<'a>,
    built: SystemTime,
    disassembler: Disassembler,
    sources: Sources,
    program: Program,
    /// How the host's file names its compilers, where a code object does not.
    compilers: Vec<String>,
    has_unread_code: bool,
}

/// A kernel's symbols: its descriptor, and its code.
struct Entry {
    kernel: Kernel,
    address: u64,
}

fn entries(code: &Elf, image: &Image, arch: &str) -> Result<Vec<Entry>> {
    let symbols: FxHashMap<_, _> = code
        .dynamic_symbols()
        .filter_map(|symbol| Some((symbol.name().ok()?, symbol)))
        .collect();
    let entry = |(name, compiled): (&String, &Compiled)| {
        let symbol = symbols.get(&*format!("{name}.kd"))?;
        let section = code.section_by_index(symbol.section_index()?).ok()?;
        let words: [u32; 16] =
            bytemuck::pod_read_unaligned(section.data_range(symbol.address(), 64).ok()??);
        let kernel = Kernel {
            symbol: name.clone(),
            lds_bytes: words[0],
            scratch_bytes: words[1],
            registers: Some(descriptor::registers(&words, arch)),
            compiled: Some(*compiled),
            ..Kernel::default()
        };
        Some(Entry {
            kernel,
            address: symbols.get(&**name)?.address(),
        })
    };
    let entries: Option<_> = image.kernels.iter().map(entry).collect();
    entries.context("a kernel of its metadata has no descriptor")
}

/// Whether the compiler added a kernel, to run as its code object is loaded or unloaded.
fn is_runtimes(symbol: &str) -> bool {
    symbol == "amdgcn.device.fini"
        || CONSTRUCTOR_KERNELS
            .iter()
            .any(|start| symbol.starts_with(start))
}

fn code_of(parts: &[Part], wants_texts: bool) -> KernelCode {
    let mut code = KernelCode::default();
    let mut indices = BTreeMap::<Option<&Frame>, usize>::new();
    for part in parts {
        for (instruction, line) in part.function.instructions.iter().zip(&part.lines) {
            let index = *indices.entry(line.as_deref()).or_insert_with_key(|at| {
                code.lines.push(LineCode {
                    at: at.cloned(),
                    instructions: 0,
                });
                code.lines.len() - 1
            });
            code.lines[index].instructions += 1;
            code.texts
                .extend(wants_texts.then(|| (instruction.text.to_string(), index)));
        }
        let mut loops: Vec<_> = part.function.loops.all.iter().collect();
        loops.sort_by_key(|found| (found.members[0], found.depth));
        code.loops.extend(loops.into_iter().map(|found| KernelLoop {
            at: part.lines[found.closing].as_deref().cloned(),
            depth: found.depth,
            instructions: found.members.len() as u64,
        }));
    }
    code
}

/// A kernel's place, and its first line if it is no target region.
fn locate(symbol: &str, address: u64, lines: &mut Lines) -> (Place, Option<Frame>) {
    let first = lines.function_at(address);
    let file = first
        .as_ref()
        .and_then(|frame| frame.file.clone())
        .map(tidy);
    let Some(mut site) = Site::of_kernel(symbol) else {
        let start = first.map(|frame| Frame {
            file,
            line: frame.line,
            function: Some(demangle::function(symbol)),
            ..Frame::default()
        });
        return (Place::Kernel(symbol.into()), start);
    };
    if let Some((file, line)) = file.as_ref().zip(site.line)
        && let Some(text) = lines.source_from(file, line)
        && let Some(directive) = source::directive(text)
    {
        site.directive_hash = Some(source::directive_hash(&directive));
        site.body_hash = Some(source::body_hash(text));
    }
    (Place::at(Site { file, ..site }), None)
}

impl Reader<'_> {
    fn add_image(&mut self, code: &Elf, image: Option<&Image>) {
        let added = image
            .context("its metadata cannot be read")
            .and_then(|image| self.add_kernels(code, image));
        if let Err(error) = added {
            self.program.gaps.insert(format!(
                "A code object is damaged, or is not yet linked: {error:#}."
            ));
        }
    }

    fn add_kernels(&mut self, code: &Elf, image: &Image) -> Result<()> {
        ensure!(code.kind() == ObjectKind::Dynamic, "it is an object file");
        let arch = device_code::arch_of(&image.target);
        let mut entries = entries(code, image, arch)?;
        entries.retain(|entry| !is_runtimes(&entry.kernel.symbol));
        if let Choice::Only(wanted) = self.choice {
            entries.retain(|entry| wanted.contains(&(entry.kernel.symbol.clone(), arch.into())));
        }
        if entries.is_empty() {
            return Ok(());
        }
        let compiler = [offload::compilers(code), self.compilers.clone()]
            .concat()
            .join("; ");
        let mut object = CodeObject::open(
            code,
            &mut self.disassembler,
            !matches!(self.choice, Choice::Only(_)),
        )?;
        let mut lines = Lines::of(object.path(), &mut self.sources, self.built);
        let mut can_disassemble = !matches!(self.choice, Choice::Resources);
        for Entry {
            mut kernel,
            address,
        } in entries
        {
            ensure!(object.is_code(address), "a kernel lies outside its code");
            let (place, start) = locate(&kernel.symbol, address, &mut lines);
            let has_lines = lines.function_at(address).is_some();
            self.program.without_lines += u64::from(!has_lines);
            let mut code = None;
            match can_disassemble.then(|| walk::parts(&mut object, &mut lines, address)) {
                Some(Ok(parts)) => {
                    let build = Build {
                        arch,
                        compiler: &compiler,
                        region_line: place.site().and_then(|site| site.line),
                        is_fortran: kernel.symbol.contains("__Q"),
                        vgpr_spills: kernel.compiled.map_or(0, |compiled| compiled.vgpr_spills),
                    };
                    let found = flaws::find(&object, &mut lines, &parts, &build);
                    if found.has_doubts && has_lines {
                        self.program.gaps.insert(SOURCE_GAP.into());
                    }
                    kernel.flaws = found.flaws;
                    code = Some(code_of(&parts, matches!(self.choice, Choice::AllWithTexts)));
                }
                Some(Err(error)) => {
                    can_disassemble = false;
                    self.program.gaps.insert(format!("The machine code for {arch} was not read, so its flaws are not known: {error:#}."));
                }
                None => {}
            }
            // A region's body is in the function that has the region.
            let owner = kernel_name::region(&kernel.symbol).map(|region| region.function);
            for at in kernel.flaws.iter_mut().filter_map(|flaw| flaw.at.as_mut()) {
                at.function = at.function.take().or(owner.clone());
            }
            self.program.kernels.push(BuiltKernel {
                target: image.target.clone(),
                place,
                start,
                kernel,
                code,
            });
        }
        Ok(())
    }

    fn add_elf_file(&mut self, bytes: &[u8]) -> Result<()> {
        let file = Elf::parse(bytes).map_err(|error| {
            anyhow!("it is cut off or damaged, or is no 64-bit ELF file: {error}")
        })?;
        if file.elf_header().e_machine(file.endian()) == elf::EM_AMDGPU {
            self.add_image(&file, device_code::image(&file, |_| None).as_ref());
        } else {
            self.compilers = offload::compilers(&file);
            let offload =
                OffloadCode::of_file(&file, &mut |code, image| self.add_image(code, image));
            self.has_unread_code |= offload.has_unread_images;
        }
        Ok(())
    }

    fn add_file(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.starts_with(&elf::ELFMAG) {
            self.add_elf_file(bytes)?;
        } else if bytes.starts_with(&archive::MAGIC) {
            for member in ArchiveFile::parse(bytes)?.members() {
                let member = member?.data(bytes)?;
                if member.starts_with(&elf::ELFMAG) {
                    self.add_elf_file(member)?;
                }
            }
        } else if embedded::is_bundle(bytes) {
            let is_whole = embedded::each_in_bundle(bytes, &mut |code| {
                self.add_image(code, device_code::image(code, |_| None).as_ref())
            });
            self.has_unread_code |= !is_whole;
        } else {
            bail!("it is no executable, library, offload bundle or code object");
        }
        Ok(())
    }

    fn finish(self) -> Program {
        let mut program = self.program;
        if self.has_unread_code {
            program.gaps.insert("Some device code is damaged, or is no machine code: bitcode that is not yet linked, SPIR-V, or code that kpack has moved.".into());
        }
        let lines = program.kernels.iter().flat_map(|built| {
            let flaws = built
                .kernel
                .flaws
                .iter()
                .filter_map(|flaw| flaw.at.as_ref());
            flaws.map(Frame::location).chain([built.location()])
        });
        program.source = source_facts(&self.sources, lines.map(|line| (line, LineUse::Construct)));
        let order = |built: &BuiltKernel| {
            (
                built.file().map(String::from),
                built.line(),
                built.kernel.symbol.clone(),
                built.target.clone(),
            )
        };
        program.kernels.sort_by_cached_key(order);
        program
    }
}

const SOURCE_GAP: &str = "Some source is missing, or newer than the program. Without it, allocations, host calls and indirect \
    calls cannot be told from the OpenMP runtime's own, and are left out.";

impl Program {
    pub fn read(path: &Path, choice: Choice) -> Result<Self> {
        let read = || {
            let file = fs::metadata(path)?;
            ensure!(file.is_file(), "it is no plain file");
            let mut reader = Reader {
                choice,
                built: file.modified()?,
                disassembler: Disassembler::of_this_node(),
                sources: Sources::default(),
                program: Self::default(),
                compilers: Vec::new(),
                has_unread_code: false,
            };
            reader.add_file(&os::map_file(path)?)?;
            Ok(reader.finish())
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Like [`Self::read`], for a file that must have kernels.
    pub fn read_with_kernels(path: &Path, choice: Choice) -> Result<Self> {
        let program = Self::read(path, choice)?;
        let cause = program
            .gaps
            .first()
            .map_or("Build it with --offload-arch.", String::as_str);
        ensure!(
            !program.kernels.is_empty(),
            "{} has no kernel for an AMD GPU that can be read. {cause}",
            path.display()
        );
        Ok(program)
    }

    /// All that a reader must know of what is missing.
    pub fn notes(&self) -> Vec<String> {
        let without_lines = (self.without_lines > 0).then(|| {
            format!(
                "There are no line tables for {}, so flaws have no lines, and some kinds are not found. Build with -g or -gline-tables-only.",
                units::counted(self.without_lines, "kernel")
            )
        });
        self.gaps.iter().cloned().chain(without_lines).collect()
    }
}
