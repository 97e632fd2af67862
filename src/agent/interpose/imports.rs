//! Redirects the calls that loaded files make to other libraries, by rewriting their global offset tables.
//!
//! Exporting the functions would be simpler. But a program that probes for them would then find the agent's, and one
//! that defines them itself would hide the agent's.

use super::next_library::real_dlsym;
use crate::{
    agent::loaded::{self, LoadedFile},
    sys::libraries::Owner,
};
use crossbeam_queue::SegQueue;
use object::{
    NativeEndian,
    elf::{self, Dyn64, Rela64, Sym64},
    pod,
};
use std::{
    ffi::{CStr, CString},
    ops::ControlFlow,
    sync::atomic::{AtomicU64, Ordering},
};

const PAGE_BYTES: u64 = 4096;

/// A function that a file takes from another.
struct Import {
    name: CString,
    /// The address of the word that the loader fills in with the function's address.
    slot: u64,
    /// The load bias of the importing file.
    file_bias: u64,
}

struct DynamicSection<'a> {
    file: &'a LoadedFile<'a>,
    entries: &'a [Dyn64<NativeEndian>],
}

impl<'a> DynamicSection<'a> {
    fn of(file: &'a LoadedFile) -> Option<Self> {
        let addresses = file.segments(libc::PT_DYNAMIC).next()?;
        let length = (addresses.end - addresses.start) as usize;
        let bytes = file.bytes_from(addresses.start)?.get(..length)?;
        let entries = pod::slice_from_all_bytes(bytes).ok()?;
        Some(Self { file, entries })
    }

    fn value(&self, wanted_tag: u32) -> Option<u64> {
        let tag = |entry: &&Dyn64<NativeEndian>| entry.d_tag.get(NativeEndian);
        let mut entries = self
            .entries
            .iter()
            .take_while(|entry| tag(entry) != u64::from(elf::DT_NULL));
        let entry = entries.find(|entry| tag(entry) == u64::from(wanted_tag))?;
        Some(entry.d_val.get(NativeEndian))
    }

    /// The bytes from the address that an entry holds.
    fn bytes(&self, tag: u32) -> Option<&'a [u8]> {
        let address = self.value(tag)?;
        // The loader adds the bias in place, unless the section is read-only.
        let biased = address.wrapping_add(self.file.bias());
        self.file
            .bytes_from(address)
            .or_else(|| self.file.bytes_from(biased))
    }

    fn relocations(&self, start_tag: u32, size_tag: u32) -> Option<&'a [Rela64<NativeEndian>]> {
        let length = self.value(size_tag)? as usize;
        pod::slice_from_all_bytes(self.bytes(start_tag)?.get(..length)?).ok()
    }
}

fn wanted_imports(file: &LoadedFile, is_wanted: &impl Fn(&[u8]) -> bool) -> Option<Vec<Import>> {
    let dynamic = DynamicSection::of(file)?;
    let strings = dynamic.bytes(elf::DT_STRTAB)?;
    let symbols = dynamic.bytes(elf::DT_SYMTAB)?;
    let as_import = |relocation: &Rela64<NativeEndian>| {
        let kind = relocation.r_type(NativeEndian, false);
        if ![elf::R_X86_64_GLOB_DAT, elf::R_X86_64_JUMP_SLOT].contains(&kind) {
            return None;
        }
        let symbol_offset =
            relocation.r_sym(NativeEndian, false) as usize * size_of::<Sym64<NativeEndian>>();
        let (symbol, _) =
            pod::from_bytes::<Sym64<NativeEndian>>(symbols.get(symbol_offset..)?).ok()?;
        let name_offset = symbol.st_name.get(NativeEndian) as usize;
        let name = CStr::from_bytes_until_nul(strings.get(name_offset..)?).ok()?;
        let is_undefined = symbol.st_shndx.get(NativeEndian) == elf::SHN_UNDEF;
        (is_undefined && is_wanted(name.to_bytes())).then(|| Import {
            name: name.into(),
            slot: file.bias() + relocation.r_offset.get(NativeEndian),
            file_bias: file.bias(),
        })
    };
    let tables = [
        dynamic.relocations(elf::DT_JMPREL, elf::DT_PLTRELSZ),
        dynamic.relocations(elf::DT_RELA, elf::DT_RELASZ),
    ];
    Some(
        tables
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(as_import)
            .collect(),
    )
}

/// The function of this name in the global scope, or zero. This also waits for any thread that is still relocating a
/// file.
fn look_up_globally(name: &CStr) -> u64 {
    // SAFETY: the name is a C string. `dlerror` only clears the error, which the program must not find.
    unsafe {
        let found = real_dlsym()(libc::RTLD_DEFAULT, name.as_ptr());
        if found.is_null() {
            libc::dlerror();
        }
        found as u64
    }
}

fn is_in_agent(address: u64) -> bool {
    loaded::at(address, |file| file.holds(is_in_agent as *const () as u64)) == Some(true)
}

/// # Safety
/// `slot` is in the file's global offset table, and `replacement` can stand for the function that it is for.
unsafe fn rewrite(file: &LoadedFile, slot: &AtomicU64, replacement: u64) {
    let page_of = |address: u64| address / PAGE_BYTES * PAGE_BYTES;
    let page = page_of(slot.as_ptr() as u64);
    let is_read_only = file
        .segments(libc::PT_GNU_RELRO)
        .any(|segment| (page_of(segment.start)..page_of(segment.end)).contains(&page));
    // SAFETY: the page is the file's, and gets back the protection that the loader gave it.
    let protect = |protection| unsafe {
        libc::mprotect(page as *mut _, PAGE_BYTES as usize, protection) == 0
    };
    if !is_read_only {
        slot.store(replacement, Ordering::Release);
    } else if protect(libc::PROT_READ | libc::PROT_WRITE) {
        slot.store(replacement, Ordering::Release);
        protect(libc::PROT_READ);
    }
}

/// What a slot held before it was redirected.
struct Redirection {
    slot: u64,
    before: u64,
    replacement: u64,
}

static REDIRECTIONS: SegQueue<Redirection> = SegQueue::new();
/// How often the redirections have been undone, after which every file must be looked at again.
static RESTORE_COUNT: AtomicU64 = AtomicU64::new(0);

/// Undoes every redirection, in the files that are still loaded.
pub fn restore_all() {
    RESTORE_COUNT.fetch_add(1, Ordering::Relaxed);
    while let Some(redirection) = REDIRECTIONS.pop() {
        loaded::at(redirection.slot, |file| {
            // SAFETY: the loader is visiting the file that holds this aligned word. If that has the replacement, it is
            // still the slot that was redirected.
            unsafe {
                let slot = AtomicU64::from_ptr(redirection.slot as *mut u64);
                if slot.load(Ordering::Acquire) == redirection.replacement {
                    rewrite(file, slot, redirection.before);
                }
            }
        });
    }
}

/// Whether any loaded file takes this function from another.
pub fn is_imported(function: &str) -> bool {
    let is_wanted = |name: &[u8]| name == function.as_bytes();
    let find = |file: &LoadedFile| match wanted_imports(file, &is_wanted) {
        Some(imports) if !imports.is_empty() => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    loaded::each(find).is_some()
}

/// The function to which a replacement forwards.
pub struct Original(AtomicU64);

impl Original {
    pub const fn unknown() -> Self {
        Self(AtomicU64::new(0))
    }

    /// Returns whether the replacement forwards to `function` from now on. Two files may be bound to different
    /// functions of one name, and the replacement can stand for only the first.
    pub fn claim(&self, function: u64) -> bool {
        match self
            .0
            .compare_exchange(0, function, Ordering::AcqRel, Ordering::Acquire)
        {
            Ok(_) => true,
            Err(known) => known == function,
        }
    }

    #[inline]
    pub fn address(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }
}

pub struct Redirector {
    /// How many loads of files and restorations there had been at the last look.
    change_count: AtomicU64,
}

impl Redirector {
    pub const fn new() -> Self {
        Self {
            change_count: AtomicU64::new(0),
        }
    }

    /// Nothing if no file has been loaded since the last call.
    fn find_imports(&self, is_wanted: impl Fn(&[u8]) -> bool) -> Vec<Import> {
        let mut imports = Vec::new();
        loaded::each(|file| {
            let change_count = file.load_count() + RESTORE_COUNT.load(Ordering::Relaxed);
            if file.is_executable()
                && self.change_count.swap(change_count, Ordering::Relaxed) == change_count
            {
                return ControlFlow::Break(());
            }
            // What MPI's and the runtimes' own files call is no business of the program's.
            if !matches!(
                Owner::of_library(file.path()),
                Owner::Runtime | Owner::System | Owner::Mpi
            ) {
                imports.extend(wanted_imports(file, &is_wanted).unwrap_or_default());
            }
            ControlFlow::Continue(())
        });
        imports
    }

    /// Redirects the wanted imports of the program's files. `replace` is given a function's name and address.
    ///
    /// # Safety
    /// What `replace` returns is the address of a function that can stand for the one that it was given.
    pub unsafe fn redirect(
        &self,
        is_wanted: impl Fn(&[u8]) -> bool,
        replace: impl Fn(&[u8], u64) -> Option<u64>,
    ) {
        for import in self.find_imports(is_wanted) {
            let global = look_up_globally(&import.name);
            loaded::at(import.slot, |file| {
                if file.bias() != import.file_bias {
                    return;
                }
                // SAFETY: the loader is visiting the import's file, in which the slot is an aligned word.
                let slot = unsafe { AtomicU64::from_ptr(import.slot as *mut u64) };
                let bound = slot.load(Ordering::Acquire);
                // A slot that points into its own file has not been bound yet. One of zero is a probe that failed.
                let function = if file.holds(bound) { global } else { bound };
                if function == 0 || file.holds(function) || is_in_agent(function) {
                    return;
                }
                if let Some(replacement) = replace(import.name.to_bytes(), function) {
                    // SAFETY: the caller promises that the replacement can stand for the function.
                    unsafe { rewrite(file, slot, replacement) };
                    REDIRECTIONS.push(Redirection {
                        slot: import.slot,
                        before: bound,
                        replacement,
                    });
                }
            });
        }
    }
}
