//! Where nothing is copied: follows the program's large blocks of memory, to tell which kernels are given pages that
//! the program has only just got.

use crate::{
    agent::{
        core::{
            call_sites,
            map_items::{PassedItem, PassedItems},
            process::enter,
            session::Session,
            thread::Thread,
        },
        interpose::imports::{Original, Redirector},
    },
    journal::record::{self, construct},
    sys::{control::Switches, os},
};
use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

/// A smaller block has few pages, and is mostly taken from the heap's old ones.
const LEAST_BLOCK_BYTES: u64 = 1 << 20;
const MOST_BLOCKS: usize = 4096;
const PAGE_BYTES: u64 = 4096;

struct HostBlock {
    bytes: u64,
    /// The site that allocated the block.
    site: u32,
    /// Whether its pages are new, and no kernel has been given it yet.
    is_fresh: bool,
}

#[derive(Default)]
struct HostBlocks {
    by_address: Mutex<BTreeMap<u64, HostBlock>>,
    fresh_count: AtomicUsize,
}

/// Whether the GPUs use the host's memory in place. Every construct asks this, so it is not in the session.
static IS_FOLLOWED: AtomicBool = AtomicBool::new(false);

/// Where an allocator takes its size, and where it gives the address.
#[derive(Clone, Copy)]
enum Signature {
    /// `(bytes, ...)`
    BytesFirst,
    /// `(alignment, bytes)`
    BytesSecond,
    /// `(count, bytes of each)`
    Calloc,
    /// `(where to put the address, alignment, bytes)`, and it returns zero if it succeeds.
    PosixMemalign,
}

type UntypedAllocator = unsafe extern "C-unwind" fn(u64, u64, u64) -> u64;

struct Allocator {
    symbol: &'static str,
    signature: Signature,
    replacement: UntypedAllocator,
}

const fn allocator<const INDEX: usize>(symbol: &'static str, signature: Signature) -> Allocator {
    Allocator {
        symbol,
        signature,
        replacement: allocate::<INDEX>,
    }
}

/// The mangled names are C++'s `new` and `new[]`, plain and aligned.
static ALLOCATORS: [Allocator; 9] = [
    allocator::<0>("malloc", Signature::BytesFirst),
    allocator::<1>("_Znwm", Signature::BytesFirst),
    allocator::<2>("_Znam", Signature::BytesFirst),
    allocator::<3>("_ZnwmSt11align_val_t", Signature::BytesFirst),
    allocator::<4>("_ZnamSt11align_val_t", Signature::BytesFirst),
    allocator::<5>("aligned_alloc", Signature::BytesSecond),
    allocator::<6>("memalign", Signature::BytesSecond),
    allocator::<7>("calloc", Signature::Calloc),
    allocator::<8>("posix_memalign", Signature::PosixMemalign),
];
static ORIGINALS: [Original; 9] = [const { Original::unknown() }; 9];

/// Call this with true whenever a library may have been loaded since, so that its allocations are followed too.
pub fn set_followed(is_followed: bool) {
    static REDIRECTOR: Redirector = Redirector::new();

    IS_FOLLOWED.store(is_followed, Relaxed);
    if !is_followed {
        return;
    }
    let index_of = |name: &[u8]| {
        ALLOCATORS
            .iter()
            .position(|allocator| allocator.symbol.as_bytes() == name)
    };
    let replace = |name: &[u8], address| {
        let index = index_of(name)?;
        ORIGINALS[index]
            .claim(address)
            .then_some(ALLOCATORS[index].replacement as usize as u64)
    };
    // SAFETY: each replacement passes all arguments on to the allocator that it was claimed for.
    unsafe { REDIRECTOR.redirect(|name| index_of(name).is_some(), replace) };
}

unsafe extern "C-unwind" fn allocate<const INDEX: usize>(
    first: u64,
    second: u64,
    third: u64,
) -> u64 {
    // SAFETY: this is the program's own call, of a function that takes at most three words.
    let result = unsafe {
        std::mem::transmute::<u64, UntypedAllocator>(ORIGINALS[INDEX].address())(
            first, second, third,
        )
    };
    let mut address = result;
    let bytes = match ALLOCATORS[INDEX].signature {
        Signature::BytesFirst => first,
        Signature::BytesSecond => second,
        Signature::Calloc => first.wrapping_mul(second),
        Signature::PosixMemalign if result as u32 != 0 => 0,
        Signature::PosixMemalign => {
            // SAFETY: `posix_memalign` has just written there.
            address = unsafe { *(first as *const u64) };
            third
        }
    };
    if bytes >= LEAST_BLOCK_BYTES && address != 0 {
        enter(|thread| add_block(thread, address, bytes));
    }
    result
}

/// The allocator may have handed back old pages, which a GPU has mapped already.
fn is_page_untouched(address: u64) -> bool {
    let page = address / PAGE_BYTES * PAGE_BYTES;
    let mut residence = 1u8;
    // SAFETY: the answer for one page is one byte.
    let status = unsafe { libc::mincore(page as *mut _, 1, &mut residence) };
    status == 0 && residence & 1 == 0
}

fn add_block(thread: &mut Thread, address: u64, bytes: u64) {
    let session = thread.session;
    let end = address + bytes;
    // A block's start shares a page, perhaps a huge one, with the allocator's own header.
    let is_fresh =
        is_page_untouched(address + bytes / 2) || is_page_untouched(end - 2 * PAGE_BYTES);
    let call = call_sites::find_on_stack(thread, construct::CALL);
    let site = call.map_or(0, |call| call_sites::id(session, &call));

    let known: &HostBlocks = session.states.get();
    let mut blocks = known.by_address.lock().unwrap();
    // Frees are not followed, so a block is known to be gone only when a new one overlaps it.
    loop {
        let nearest = blocks.range(..end).next_back();
        let overlapped = nearest.filter(|(start, block)| **start + block.bytes > address);
        let surplus = blocks
            .first_key_value()
            .filter(|_| blocks.len() >= MOST_BLOCKS);
        let Some((&start, _)) = overlapped.or(surplus) else {
            break;
        };
        if blocks.remove(&start).is_some_and(|block| block.is_fresh) {
            known.fresh_count.fetch_sub(1, Relaxed);
        }
    }
    known.fresh_count.fetch_add(is_fresh.into(), Relaxed);
    blocks.insert(
        address,
        HostBlock {
            bytes,
            site,
            is_fresh,
        },
    );
}

/// Call this after a time in which kernels were not followed, and may have been given any block.
pub fn forget_which_are_fresh(session: &Session) {
    let known: &HostBlocks = session.states.get();
    let mut blocks = known.by_address.lock().unwrap();
    for block in blocks.values_mut() {
        block.is_fresh = false;
    }
    known.fresh_count.store(0, Relaxed);
}

/// As a construct begins: journals the fresh blocks that its kernel is given and, to name page faults, all its items.
#[inline]
pub fn journal_items(thread: &mut Thread, items: &PassedItems, is_kernel: bool) {
    if !IS_FOLLOWED.load(Relaxed) {
        return;
    }
    let session = thread.session;
    let known: &HostBlocks = session.states.get();
    if session.plan.has(Switches::TRACES_PAGES)
        || (is_kernel && known.fresh_count.load(Relaxed) > 0)
    {
        for item in items.in_memory() {
            journal_item(thread, known, item, is_kernel);
        }
    }
}

fn journal_item(thread: &mut Thread, known: &HostBlocks, item: PassedItem, is_kernel: bool) {
    let session = thread.session;
    let mut record = record::HostItem {
        parent: thread.attribution.range,
        address: item.address,
        bytes: item.bytes,
        site: thread.attribution.site,
        position: item.position,
        ..Default::default()
    };
    if let Some((&start, block)) = known
        .by_address
        .lock()
        .unwrap()
        .range_mut(..=item.address)
        .next_back()
        && item.address - start < block.bytes
    {
        // A pointer that is not in a clause has no size.
        if item.bytes == 0 {
            record.address = start;
            record.bytes = block.bytes;
        }
        if is_kernel && block.is_fresh {
            block.is_fresh = false;
            known.fresh_count.fetch_sub(1, Relaxed);
            record.allocation = block.site.max(1);
        }
    }
    let names_pages =
        session.plan.has(Switches::TRACES_PAGES) && record.bytes > 0 && !item.name.is_none();
    if (record.allocation != 0 || names_pages) && thread.is_recording() {
        record.id = thread.new_id();
        record.variable = session.text_id(item.name);
        record.time = os::now();
        thread.write(&record);
    }
}
