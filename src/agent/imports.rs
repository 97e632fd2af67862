//! Redirects the calls that loaded files make to other libraries, by rewriting their global offset tables.
//!
//! Exporting the functions would be simpler. But a program that probes for them would then find the agent's, and one
//! that defines them itself would hide those.

use super::{
    loaded::{self, Loaded},
    roctx::real_dlsym,
};
use crate::sys::libraries::Owner;
use std::{
    ffi::{CStr, CString},
    ops::ControlFlow,
    sync::atomic::{AtomicU64, Ordering},
};

// Tags of the dynamic section, and kinds of relocation.
const STRINGS: u64 = 5;
const SYMBOLS: u64 = 6;
const TABLES: [(u64, u64); 2] = [(23, 2), (7, 8)];
const DATA_SLOT: u32 = 6;
const JUMP_SLOT: u32 = 7;
const PAGE: u64 = 4096;

struct Import {
    name: CString,
    slot: u64,
    /// Of its file.
    bias: u64,
}

fn imports(file: &Loaded, is_wanted: &impl Fn(&[u8]) -> bool) -> Option<Vec<Import>> {
    let dynamic = file.spans(libc::PT_DYNAMIC).next()?;
    let entries: &[[u64; 2]] = bytemuck::try_cast_slice(
        file.bytes_from(dynamic.start)?
            .get(..(dynamic.end - dynamic.start) as usize)?,
    )
    .ok()?;
    let value = |tag| {
        entries
            .iter()
            .take_while(|entry| entry[0] != 0)
            .find(|entry| entry[0] == tag)
            .map(|entry| entry[1])
    };
    // The loader adds the bias in place, unless the section is read-only.
    let bytes = |tag| {
        file.bytes_from(value(tag)?)
            .or_else(|| file.bytes_from(value(tag)?.wrapping_add(file.bias)))
    };
    let (strings, symbols) = (bytes(STRINGS)?, bytes(SYMBOLS)?);
    let tables = TABLES.iter().filter_map(|&(start, size)| {
        bytemuck::try_cast_slice::<u8, [u64; 3]>(bytes(start)?.get(..value(size)? as usize)?).ok()
    });
    let import = |&[offset, info, _]: &[u64; 3]| {
        let symbol = symbols
            .get((info >> 32) as usize * 24..)
            .filter(|_| [DATA_SLOT, JUMP_SLOT].contains(&(info as u32)))?;
        let [name, rest]: [u32; 2] = bytemuck::pod_read_unaligned(symbol.get(..8)?);
        let name = CStr::from_bytes_until_nul(strings.get(name as usize..)?).ok()?;
        let is_undefined = rest >> 16 == 0;
        (is_undefined && is_wanted(name.to_bytes())).then(|| Import {
            name: name.into(),
            slot: file.bias + offset,
            bias: file.bias,
        })
    };
    Some(tables.flatten().filter_map(import).collect())
}

fn slot(import: &Import) -> &AtomicU64 {
    // SAFETY: this is called while the loader visits the import's file, in which the slot is an aligned word.
    unsafe { AtomicU64::from_ptr(import.slot as *mut u64) }
}

fn rewrite(file: &Loaded, import: &Import, target: u64) {
    let page = import.slot / PAGE * PAGE;
    let is_protected = file
        .spans(libc::PT_GNU_RELRO)
        .any(|span| (span.start / PAGE * PAGE..span.end / PAGE * PAGE).contains(&page));
    let protect = |protection| {
        // SAFETY: the page is the file's, and gets back the protection that the loader gave it.
        !is_protected || unsafe { libc::mprotect(page as *mut _, PAGE as usize, protection) } == 0
    };
    if protect(libc::PROT_READ | libc::PROT_WRITE) {
        slot(import).store(target, Ordering::Release);
        protect(libc::PROT_READ);
    }
}

#[derive(Default)]
pub struct Redirector {
    /// How many files had been loaded when it last looked.
    loads: AtomicU64,
}

impl Redirector {
    /// Whether a replacement that forwards to `next` may stand for `real`. Two files may be bound to different functions.
    pub fn claim(next: &AtomicU64, real: u64) -> bool {
        next.compare_exchange(0, real, Ordering::AcqRel, Ordering::Acquire)
            .map_or_else(|known| known == real, |_| true)
    }
    /// Looks at the files that are new. `replace` gets a function's name and address, and gives what to call in its place.
    pub fn redirect(
        &self,
        is_wanted: impl Fn(&[u8]) -> bool,
        replace: impl Fn(&[u8], u64) -> Option<u64>,
    ) {
        let mut found = Vec::new();
        loaded::each(|file| {
            if file.is_executable() && self.loads.swap(file.loads, Ordering::Relaxed) == file.loads
            {
                return ControlFlow::Break(());
            }
            // What MPI's and the runtimes' own files call is no business of the program's.
            let is_inner = matches!(
                Owner::of_library(file.path),
                Owner::Runtime | Owner::System | Owner::Mpi
            );
            found.extend(
                (!is_inner)
                    .then(|| imports(file, &is_wanted))
                    .flatten()
                    .unwrap_or_default(),
            );
            ControlFlow::Continue(())
        });
        for import in found {
            // SAFETY: the name is a C string. This also waits for any other thread that is still relocating the file.
            let global = unsafe { real_dlsym()(libc::RTLD_DEFAULT, import.name.as_ptr()) } as u64;
            if global == 0 {
                // SAFETY: this only clears the error, which the program must not find.
                unsafe { libc::dlerror() };
            }
            loaded::at(import.slot, |file| {
                // A slot that points into its own file has not been bound yet. One of zero is a probe that failed.
                let bound = Some(slot(&import).load(Ordering::Acquire))
                    .filter(|_| file.bias == import.bias)?;
                let real = Some(if file.holds(bound) { global } else { bound })
                    .filter(|real| *real != 0 && !file.holds(*real))?;
                let is_ours = loaded::at(real, |holder| holder.holds(rewrite as *const () as u64))
                    == Some(true);
                (!is_ours)
                    .then(|| replace(import.name.to_bytes(), real))
                    .flatten()
                    .map(|target| rewrite(file, &import, target))
            });
        }
    }
}
