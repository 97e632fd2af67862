//! Where nothing is copied: how memory is mapped, and which kernels are given pages that the program has just got.

use super::items::{Item, Items};
use crate::{
    agent::{enter, hsa, imports::Redirector, session::Session, thread::Thread},
    journal::record::{self, construct, fact},
    sys::{control::Switches, os},
};
use std::{
    collections::BTreeMap,
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

const UNIFIED_SHARED_MEMORY: u64 = 0x8;
/// A smaller block has few pages, and is mostly taken from the heap's old ones.
const LEAST_BYTES: u64 = 1 << 20;
const MOST_BLOCKS: usize = 4096;

struct Block {
    bytes: u64,
    site: u32,
    /// Its pages are new, and no kernel has been given it yet.
    is_fresh: bool,
}

#[derive(Default)]
pub struct Memory {
    is_offloading: AtomicBool,
    is_required: AtomicBool,
    is_shared: AtomicBool,
    /// The program's large blocks, by address.
    blocks: Mutex<BTreeMap<u64, Block>>,
    fresh: AtomicUsize,
}

/// The `requires` flags among a binary's offload entries. From LLVM 20 on, an entry starts with a zero and a version.
///
/// # Safety
/// `description` is the argument of `__tgt_register_lib`.
unsafe fn requirements(description: u64) -> u64 {
    const REQUIRES: u64 = 0x10;
    // SAFETY: its third and fourth words bound the entries.
    let words = unsafe {
        let [_, _, start, end] = *(description as *const [u64; 4]);
        if start == 0 || end <= start {
            &[]
        } else {
            std::slice::from_raw_parts(start as *const u64, (end - start) as usize / 8)
        }
    };
    if words.len() % 7 == 0 && words.first() == Some(&0) && words[1] & 0xffff == 1 {
        words
            .as_chunks::<7>()
            .0
            .iter()
            .filter(|entry| entry[1] >> 32 == REQUIRES)
            .fold(0, |all, entry| all | entry[5])
    } else {
        words
            .as_chunks::<4>()
            .0
            .iter()
            .filter(|entry| entry[3] as u32 as u64 == REQUIRES)
            .fold(0, |all, entry| all | entry[3] >> 32)
    }
}

impl Memory {
    /// # Safety
    /// As for [`requirements`].
    pub unsafe fn register(&self, description: u64) {
        self.is_offloading.store(true, Relaxed);
        self.require(if description == 0 {
            0
        } else {
            // SAFETY: passed on.
            unsafe { requirements(description) }
        });
    }

    /// After a time in which kernels were not followed, and may have been given any block.
    pub fn forget_fresh(&self) {
        let mut blocks = self.blocks.lock().unwrap();
        blocks.values_mut().for_each(|block| block.is_fresh = false);
        self.fresh.store(0, Relaxed);
    }

    pub fn require(&self, flags: u64) {
        self.is_required
            .fetch_or(flags & UNIFIED_SHARED_MEMORY != 0, Relaxed);
    }
}

/// Journals the mode, by libomptarget's own rule. Call this whenever HSA has started or a library has been registered.
pub fn settle(session: &Session) {
    let (memory, Some((has_xnack, is_apu))) = (&session.memory, hsa::sharing()) else {
        return;
    };
    let is_set = |name| {
        std::env::var(name)
            .is_ok_and(|value| ["1", "true", "on", "yes"].contains(&&*value.to_lowercase()))
    };
    let mode = match () {
        () if !memory.is_offloading.load(Relaxed) => return,
        () if memory.is_required.load(Relaxed) => "unified",
        () if is_set("OMPX_DGPU_MAPS") => "copy",
        () if (has_xnack && (is_apu || is_set("OMPX_APU_MAPS")))
            || (is_apu && is_set("OMPX_EAGER_ZERO_COPY_MAPS")) =>
        {
            "zero-copy"
        }
        () => "copy",
    };
    session.define_fact(fact::MEMORY_MODE, mode);
    memory.is_shared.store(mode != "copy", Relaxed);
    if mode != "copy" {
        static REDIRECTOR: LazyLock<Redirector> = LazyLock::new(Redirector::default);
        let find = |name: &[u8]| {
            ALLOCATORS
                .iter()
                .position(|(known, _)| known.as_bytes() == name)
        };
        REDIRECTOR.redirect(
            |name| find(name).is_some(),
            |name, real| {
                let index = find(name)?;
                Redirector::claim(&NEXT[index], real).then_some(ALLOCATORS[index].1 as usize as u64)
            },
        );
    }
}

type Allocator = unsafe extern "C-unwind" fn(u64, u64, u64) -> u64;
/// With C++'s `new` and `new[]`, plain and aligned.
const ALLOCATORS: [(&str, Allocator); 9] = [
    ("malloc", allocate::<0>),
    ("_Znwm", allocate::<1>),
    ("_Znam", allocate::<2>),
    ("_ZnwmSt11align_val_t", allocate::<3>),
    ("_ZnamSt11align_val_t", allocate::<4>),
    ("aligned_alloc", allocate::<5>),
    ("memalign", allocate::<6>),
    ("calloc", allocate::<7>),
    ("posix_memalign", allocate::<8>),
];
static NEXT: [AtomicU64; ALLOCATORS.len()] = [const { AtomicU64::new(0) }; ALLOCATORS.len()];

unsafe extern "C-unwind" fn allocate<const INDEX: usize>(a: u64, b: u64, c: u64) -> u64 {
    // SAFETY: the program's own call, of a function that takes at most three words.
    let result =
        unsafe { std::mem::transmute::<u64, Allocator>(NEXT[INDEX].load(Relaxed))(a, b, c) };
    let bytes = match INDEX {
        ..=4 => a,
        5 | 6 => b,
        7 => a.wrapping_mul(b),
        _ if result as u32 == 0 => c,
        _ => 0,
    };
    if bytes >= LEAST_BYTES {
        let address = if INDEX == 8 {
            // SAFETY: `posix_memalign` has just written there.
            unsafe { *(a as *const u64) }
        } else {
            result
        };
        enter(|thread| (address != 0).then(|| note_block(thread, address, bytes)));
    }
    result
}

/// The allocator may have handed back old pages, which a GPU has mapped already.
fn is_untouched(address: u64) -> bool {
    let mut resident = 1u8;
    // SAFETY: one page's answer is one byte.
    unsafe {
        libc::mincore((address & !4095) as *mut _, 1, &mut resident) == 0 && resident & 1 == 0
    }
}

fn note_block(thread: &mut Thread, address: u64, bytes: u64) {
    // Its start shares a page, perhaps a huge one, with the allocator's own header.
    let block = Block {
        bytes,
        is_fresh: is_untouched(address + bytes / 2) || is_untouched(address + bytes - 8192),
        site: thread.calling_site(construct::CALL),
    };
    let memory = &thread.session.memory;
    let mut blocks = memory.blocks.lock().unwrap();
    let overlaps = |(start, known): &(&u64, &Block)| **start + known.bytes > address;
    while let Some((&start, _)) = blocks
        .range(..address + bytes)
        .next_back()
        .filter(overlaps)
        .or(blocks
            .first_key_value()
            .filter(|_| blocks.len() >= MOST_BLOCKS))
    {
        memory.fresh.fetch_sub(
            blocks.remove(&start).is_some_and(|old| old.is_fresh).into(),
            Relaxed,
        );
    }
    memory.fresh.fetch_add(block.is_fresh.into(), Relaxed);
    blocks.insert(address, block);
}

/// As a construct begins: journals the fresh blocks that its kernel is given and, to name page faults, all its items.
#[inline]
pub fn look_at(thread: &mut Thread, items: &Items, is_kernel: bool) {
    let (memory, gate) = (&thread.session.memory, &thread.session.gate);
    let names_pages = gate.plan.switches.contains(Switches::TRACES_PAGES);
    if memory.is_shared.load(Relaxed)
        && (names_pages || (is_kernel && memory.fresh.load(Relaxed) > 0))
    {
        journal_items(thread, items, is_kernel, names_pages);
    }
}

fn journal_items(thread: &mut Thread, items: &Items, is_kernel: bool, names_pages: bool) {
    let session = thread.session;
    for Item {
        mut address,
        mut bytes,
        name,
        position,
        ..
    } in items.in_memory()
    {
        let mut blocks = session.memory.blocks.lock().unwrap();
        let block = blocks
            .range_mut(..=address)
            .next_back()
            .filter(|(start, block)| address - **start < block.bytes);
        let mut allocation = 0;
        if let Some((start, block)) = block {
            // A pointer that is not in a clause has no size.
            (address, bytes) = if bytes == 0 {
                (*start, block.bytes)
            } else {
                (address, bytes)
            };
            if is_kernel && std::mem::take(&mut block.is_fresh) {
                allocation = block.site.max(1);
                session.memory.fresh.fetch_sub(1, Relaxed);
            }
        }
        drop(blocks);
        if allocation != 0 || (names_pages && bytes > 0 && !name.is_null()) {
            let (id, context, variable) = (
                thread.id_if_recording(),
                thread.context,
                session.sites.name(&session.journal, name),
            );
            let (time, parent, site) = (os::now(), context.range, context.site);
            thread.write_if(
                id != 0,
                &record::HostItem {
                    time,
                    id,
                    parent,
                    address,
                    bytes,
                    site,
                    variable,
                    allocation,
                    position,
                },
            );
        }
    }
}
