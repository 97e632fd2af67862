//! ROCr's API tables: what they held before the agent came, and how a hook gets in.

use crate::sys::{
    bindings::{ApiTableVersion, HSA_STATUS_SUCCESS, HsaApiTable, hsa_status_t},
    os,
    slots::{self, FUNCTION_COUNT, Layout},
};
use bytemuck::Pod;
use std::{
    cell::RefCell,
    ffi::c_void,
    ptr::null_mut,
    sync::atomic::{AtomicUsize, Ordering},
};

/// What each slot held, by function number. The agent's own calls go through these, so they pass no hook.
static NEXT: [AtomicUsize; FUNCTION_COUNT] = [const { AtomicUsize::new(0) }; FUNCTION_COUNT];

/// Zero if the runtime lacks the function, or has not been loaded.
#[inline]
pub fn next_address(function: usize) -> usize {
    NEXT[function].load(Ordering::Relaxed)
}

/// The number of the function whose type has this name, such as `hsa_init_fn`.
pub const fn function_of_type(type_name: &str) -> usize {
    slots::function(type_name.split_at(type_name.len() - "_fn".len()).0)
}

/// The function that ROCr's table held, named by its type. A number picks another function of that type. This goes in
/// an `unsafe` block, and panics if the runtime lacks the function.
macro_rules! next {
    ($type:ident) => {
        next!(
            $type,
            const { $crate::agent::interpose::hsa_tables::function_of_type(stringify!($type)) }
        )
    };
    ($type:ident, $function:expr) => {
        std::mem::transmute::<usize, $crate::sys::hsa_functions::$type>(
            $crate::agent::interpose::hsa_tables::next_address($function),
        )
        .expect("the runtime has the function")
    };
}

/// As many functions of an extension's first major version as `Table` has room for. `None` if the runtime gives none.
///
/// # Safety
/// `Table` is laid out as the start of that extension's table.
pub unsafe fn extension_table<Table: Default>(extension: u32) -> Option<Table> {
    const MAJOR_VERSION: u16 = 1;

    let mut table = Table::default();
    // SAFETY: the runtime writes at most the size that it is given, and the caller promises the layout.
    let status = unsafe {
        next!(hsa_system_get_major_extension_table_fn)(
            extension as u16,
            MAJOR_VERSION,
            size_of::<Table>(),
            (&raw mut table).cast(),
        )
    };
    (status == HSA_STATUS_SUCCESS).then_some(table)
}

/// Puts hooks into `$tables`, each for the function whose type is named. A hook written as `hook::<_> as TYPE` serves
/// several functions of one type, and is given the number of each. One written as `hook::<_> => all FAMILY` serves a
/// function in each of its memory orders.
macro_rules! hooks {
    ($tables:expr, $hook:ident::<_> => all signal_stores) => {
        hooks!($tables, $hook::<_> as hsa_signal_store_relaxed_fn =>
            hsa_signal_store_relaxed, hsa_signal_store_screlease,
            hsa_signal_silent_store_relaxed, hsa_signal_silent_store_screlease,
        )
    };
    ($tables:expr, $hook:ident::<_> => all write_index_additions) => {
        hooks!($tables, $hook::<_> as hsa_queue_add_write_index_relaxed_fn =>
            hsa_queue_add_write_index_relaxed, hsa_queue_add_write_index_scacquire,
            hsa_queue_add_write_index_screlease, hsa_queue_add_write_index_scacq_screl,
        )
    };
    ($tables:expr, $hook:ident::<_> => all write_index_swaps) => {
        hooks!($tables, $hook::<_> as hsa_queue_cas_write_index_relaxed_fn =>
            hsa_queue_cas_write_index_relaxed, hsa_queue_cas_write_index_scacquire,
            hsa_queue_cas_write_index_screlease, hsa_queue_cas_write_index_scacq_screl,
        )
    };
    ($tables:expr, $hook:ident::<_> as $type:ident => $($name:ident),+ $(,)?) => {$({
        const FUNCTION: usize = $crate::sys::slots::function(stringify!($name));
        hooks!(@one $tables, FUNCTION, $hook::<FUNCTION>, $type);
    })+};
    ($tables:expr, $($hook:ident => $type:ident),+ $(,)?) => {$({
        const FUNCTION: usize = $crate::agent::interpose::hsa_tables::function_of_type(stringify!($type));
        hooks!(@one $tables, FUNCTION, $hook, $type);
    })+};
    (@one $tables:expr, $function:expr, $hook:expr, $type:ident) => {
        let hook: $crate::sys::hsa_functions::$type = Some($hook);
        let tables: &$crate::agent::interpose::hsa_tables::ApiTables = $tables;
        let address = hook.map_or(0, |hook| hook as usize);
        // SAFETY: the hook has the function's type.
        unsafe { tables.hook($function, address) };
    };
}
pub(crate) use hooks;
pub(crate) use next;

pub struct ApiTables {
    /// Null where the tables were found without it.
    root: *mut HsaApiTable,
    /// Each function's slot in this runtime, or null.
    slots: [*mut usize; FUNCTION_COUNT],
    amd_table_bytes: u32,
    /// How many functions the runtime has beyond those that are known.
    pub unknown_functions: usize,
    /// The hooks that have been put in, in that order.
    hooks: RefCell<Vec<Hook>>,
}

// SAFETY: the tables are static data of the runtime's.
unsafe impl Send for ApiTables {}

struct Hook {
    function: usize,
    before: usize,
    address: usize,
}

impl ApiTables {
    /// Notes what the tables hold. The error describes a layout that is not known.
    ///
    /// # Safety
    /// `root` is the runtime's root table, and the result is used only while the runtime loads its tools.
    pub unsafe fn new(root: *mut HsaApiTable) -> Result<Self, String> {
        // SAFETY: every version's root starts with these two tables.
        let tables = unsafe { Self::without_root((*root).core_, (*root).amd_ext_) }?;
        Ok(Self { root, ..tables })
    }

    /// # Safety
    /// These are the runtime's tables, which hold no hook of the agent's. The runtime stays loaded.
    pub unsafe fn without_root(
        core: *mut ApiTableVersion,
        amd: *mut ApiTableVersion,
    ) -> Result<Self, String> {
        // SAFETY: each table has as many slots as its size says.
        unsafe {
            let mut tables = Self {
                root: null_mut(),
                slots: [null_mut(); FUNCTION_COUNT],
                amd_table_bytes: (*amd).minor_id,
                unknown_functions: 0,
                hooks: RefCell::default(),
            };
            tables.find_slots("core", core, slots::core)?;
            tables.find_slots("AMD", amd, slots::amd)?;
            for (next, slot) in NEXT.iter().zip(tables.slots) {
                next.store(slot.as_ref().copied().unwrap_or(0), Ordering::Relaxed);
            }
            Ok(tables)
        }
    }

    /// # Safety
    /// `table` is one of the runtime's.
    unsafe fn find_slots(
        &mut self,
        title: &str,
        table: *mut ApiTableVersion,
        layout: Layout,
    ) -> Result<(), String> {
        // SAFETY: a table starts with its version, whose minor number is the table's size.
        let ApiTableVersion {
            major_id: version,
            minor_id: bytes,
            ..
        } = unsafe { *table };
        let Some(names) = layout(version, bytes) else {
            return Err(format!(
                "its {title} table, of version {version} and {bytes} bytes, has a new layout"
            ));
        };
        self.unknown_functions += slots::slot_count(bytes) - names.len();
        let first_slot = table.wrapping_add(1).cast::<usize>();
        for (index, name) in names.into_iter().enumerate() {
            self.slots[slots::function(name)] = first_slot.wrapping_add(index);
        }
        Ok(())
    }

    pub fn is_of_version_6_or_later(&self) -> bool {
        self.amd_table_bytes >= slots::AMD_BYTES_IN_6_0
    }

    /// Whether what is private to the runtime may differ from what the agent expects.
    pub fn is_newer_than_known(&self) -> bool {
        self.amd_table_bytes > slots::AMD_BYTES_IN_7_0
    }

    /// If this runtime lacks the function, nothing is changed.
    ///
    /// # Safety
    /// `hook` is the address of a function that can stand for the one with this number.
    pub unsafe fn hook(&self, function: usize, hook: usize) {
        let Some(slot) = self
            .slot(function)
            .filter(|slot| slot.load(Ordering::Relaxed) != 0)
        else {
            return;
        };
        let before = slot.swap(hook, Ordering::AcqRel);
        self.hooks.borrow_mut().push(Hook {
            function,
            before,
            address: hook,
        });
    }

    /// What a slot holds now, or zero.
    pub fn current(&self, function: usize) -> usize {
        self.slot(function)
            .map_or(0, |slot| slot.load(Ordering::Relaxed))
    }

    fn slot(&self, function: usize) -> Option<&AtomicUsize> {
        // SAFETY: the pointer is null, or to an aligned word of a table that the runtime lets its tools change.
        unsafe { self.slots[function].cast::<AtomicUsize>().as_ref() }
    }

    /// Takes the hooks out, the latest first. A runtime that has shut down has done so itself.
    pub fn unhook_all(&self) {
        for hook in self.hooks.take().iter().rev() {
            if let Some(slot) = self.slot(hook.function) {
                _ = slot.compare_exchange(
                    hook.address,
                    hook.before,
                    Ordering::AcqRel,
                    Ordering::Relaxed,
                );
            }
        }
    }

    /// The slots of the tools table for scratch events, from ROCr 6.1 on.
    pub fn scratch_slots(&self) -> Option<*mut [usize; 6]> {
        // SAFETY: the pointer to the table is read only where the root is long enough to have it.
        unsafe {
            if (self.root.as_ref()?.version.minor_id as usize) < size_of::<HsaApiTable>() {
                return None;
            }
            let table = (*self.root).tools_;
            let version = table.as_ref()?;
            let has_slots = version.major_id == 1 && slots::slot_count(version.minor_id) >= 6;
            has_slots.then(|| table.add(1).cast())
        }
    }
}

/// A visitor for the runtime's `iterate` functions, which adds each handle to a list.
///
/// # Safety
/// `list` points to a `Vec<Handle>`.
pub unsafe extern "C" fn push_handle<Handle>(handle: Handle, list: *mut c_void) -> hsa_status_t {
    // SAFETY: the caller promises such a list.
    unsafe { (*list.cast::<Vec<Handle>>()).push(handle) };
    HSA_STATUS_SUCCESS
}

/// [`push_handle`], for an `iterate` function that also passes the owner of the handles.
///
/// # Safety
/// `list` points to a `Vec<Handle>`.
pub unsafe extern "C" fn push_owned_handle<Owner, Handle>(
    _: Owner,
    handle: Handle,
    list: *mut c_void,
) -> hsa_status_t {
    // SAFETY: the caller promises such a list.
    unsafe { push_handle(handle, list) }
}

/// One of the runtime's `get_info` functions, and the object to ask about.
pub struct Attributes<Handle> {
    get_info: unsafe extern "C" fn(Handle, u32, *mut c_void) -> hsa_status_t,
    object: Handle,
}

impl<Handle: Copy> Attributes<Handle> {
    pub fn new(
        get_info: unsafe extern "C" fn(Handle, u32, *mut c_void) -> hsa_status_t,
        object: Handle,
    ) -> Self {
        Self { get_info, object }
    }

    /// The value is zero if the runtime gives none.
    ///
    /// # Safety
    /// The object exists, and the attribute is no larger than a `T`.
    pub unsafe fn value<T: Pod>(&self, attribute: u32) -> T {
        let mut value = T::zeroed();
        // SAFETY: the caller promises that there is room.
        unsafe { (self.get_info)(self.object, attribute, (&raw mut value).cast()) };
        value
    }

    /// The runtime may or may not end a text with a zero. The result has none.
    ///
    /// # Safety
    /// The object exists, and the attribute is a text of at most `length` bytes.
    pub unsafe fn text(&self, attribute: u32, length: u32) -> Vec<u8> {
        let mut text = vec![0u8; length as usize + 1];
        // SAFETY: the caller promises that there is room.
        unsafe { (self.get_info)(self.object, attribute, text.as_mut_ptr().cast()) };
        os::until_nul(&text).to_vec()
    }
}
