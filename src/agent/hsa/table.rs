//! ROCr's API tables: what they held before the agent came, and how a hook gets in.

use crate::sys::{
    bindings::{ApiTableVersion, HsaApiTable},
    slots::{self, FUNCTION_COUNT},
};
use std::{
    ffi::c_void,
    sync::atomic::{AtomicUsize, Ordering},
};

/// By function number. The agent's own calls go through these, so they pass no hook.
static NEXT: [AtomicUsize; FUNCTION_COUNT] = [const { AtomicUsize::new(0) }; FUNCTION_COUNT];

#[inline]
pub fn next_address(function: usize) -> usize {
    NEXT[function].load(Ordering::Relaxed)
}

/// The function that the table held, named by its type in the bindings, or after `late` in `late_abi`.
/// A number picks another function of that type.
/// The caller must be in an `unsafe` block, and know that this runtime has the function.
macro_rules! next {
    (late $type:ident) => {{
        const FUNCTION: usize =
            $crate::sys::slots::function(stringify!($type).split_at(stringify!($type).len() - 3).0);
        std::mem::transmute::<usize, $crate::sys::late_abi::$type>(
            $crate::agent::hsa::table::next_address(FUNCTION),
        )
        .unwrap_unchecked()
    }};
    ($type:ident) => {
        next!(
            $type,
            const {
                $crate::sys::slots::function(
                    stringify!($type).split_at(stringify!($type).len() - 3).0,
                )
            }
        )
    };
    ($type:ident, $function:expr) => {
        std::mem::transmute::<usize, $crate::sys::bindings::$type>(
            $crate::agent::hsa::table::next_address($function),
        )
        .unwrap_unchecked()
    };
}

/// Puts hooks into `$tables`. A hook written as `hook::<_>` serves several functions, and is given the number of each.
macro_rules! hooks {
    ($tables:expr, $hook:ident::<_> => $($name:ident),+ $(,)?) => {$({
        const FUNCTION: usize = $crate::sys::slots::function(stringify!($name));
        $tables.hook(FUNCTION, $hook::<FUNCTION> as *const _);
    })+};
    ($tables:expr, $($hook:ident => $name:ident),+ $(,)?) => {$(
        $tables.hook(const { $crate::sys::slots::function(stringify!($name)) }, $hook as *const _);
    )+};
}
pub(super) use {hooks, next};

pub struct Tables {
    /// Each function's slot in this runtime, or null.
    slots: [*mut usize; FUNCTION_COUNT],
    amd_bytes: u32,
    /// How many functions the runtime has beyond those that are known.
    pub unknown_functions: usize,
    root: *mut HsaApiTable,
}

impl Tables {
    /// Notes what the tables hold. The error describes a layout that is not known.
    ///
    /// # Safety
    /// `root` is the runtime's root table.
    pub unsafe fn new(root: *mut HsaApiTable) -> Result<Self, String> {
        type Layout = fn(u32, u32) -> Option<Vec<&'static str>>;
        // SAFETY: every version's root starts with these two tables, and each has as many slots as its size says.
        unsafe {
            let mut tables = Self {
                slots: [std::ptr::null_mut(); FUNCTION_COUNT],
                amd_bytes: (*(*root).amd_ext_).minor_id,
                unknown_functions: 0,
                root,
            };
            for (title, table, layout) in [
                ("core", (*root).core_, slots::core as Layout),
                ("AMD", (*root).amd_ext_, slots::amd),
            ] {
                let ApiTableVersion {
                    major_id,
                    minor_id: bytes,
                    ..
                } = *table;
                let unknown = || {
                    format!(
                        "its {title} table, of version {major_id} and {bytes} bytes, has a new layout"
                    )
                };
                let names = layout(major_id, bytes).ok_or_else(unknown)?;
                tables.unknown_functions += slots::slot_count(bytes) - names.len();
                for (slot, name) in names.into_iter().enumerate() {
                    tables.slots[slots::function(name)] = table.add(1).cast::<usize>().add(slot);
                }
            }
            for (next, slot) in NEXT.iter().zip(tables.slots) {
                next.store(slot.as_ref().copied().unwrap_or(0), Ordering::Relaxed);
            }
            Ok(tables)
        }
    }

    pub fn is_newer_than_known(&self) -> bool {
        self.amd_bytes > slots::AMD_BYTES_IN_7_0
    }

    /// Returns what the slot held. Does nothing if this runtime lacks the function.
    pub fn hook(&self, function: usize, hook: *const c_void) -> usize {
        // SAFETY: the slot is in a table that the runtime lets its tools change while they load.
        let slot = unsafe { self.slots[function].as_mut() }.filter(|slot| **slot != 0);
        slot.map_or(0, |slot| std::mem::replace(slot, hook as usize))
    }

    /// The first of the tools table's six slots for scratch events.
    pub fn scratch_slots(&self) -> Option<*mut usize> {
        // SAFETY: the pointer to the table is read only where the root is long enough to have it.
        unsafe {
            let is_there = (*self.root).version.minor_id as usize >= size_of::<HsaApiTable>();
            let tools = is_there
                .then(|| (*self.root).tools_)
                .filter(|tools| !tools.is_null())?;
            ((*tools).major_id == 1 && slots::slot_count((*tools).minor_id) >= 6)
                .then(|| tools.add(1).cast())
        }
    }
}

/// Collects the handles that one of the runtime's `iterate` functions visits. Pass it an empty `Vec<T>`.
pub unsafe extern "C" fn collect<T>(handle: T, list: *mut c_void) -> u32 {
    // SAFETY: the caller of `iterate` passed such a list.
    unsafe { (*list.cast::<Vec<T>>()).push(handle) };
    0
}

/// The same, where the visitor is first given the owner of the handles.
pub unsafe extern "C" fn collect_owned<Owner, T>(_: Owner, handle: T, list: *mut c_void) -> u32 {
    // SAFETY: passed on.
    unsafe { collect(handle, list) }
}

/// The answer of a `get_info` call, or zeros if it gives none.
pub fn answer<T: bytemuck::Pod>(ask: impl FnOnce(*mut c_void) -> u32) -> T {
    let mut answer = T::zeroed();
    ask((&raw mut answer).cast());
    answer
}

/// The same for text of a known length, which the runtime may or may not end with a zero.
pub fn text_answer(length: u32, ask: impl FnOnce(*mut c_void) -> u32) -> Vec<u8> {
    let mut text = vec![0u8; length as usize + 1];
    ask(text.as_mut_ptr().cast());
    crate::sys::os::until_nul(&text).to_vec()
}
