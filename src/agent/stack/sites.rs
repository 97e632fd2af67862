//! Gives an id to each place from which a construct is called, and journals what the compiler said about it.

use super::{call_path::CallPath, compiler_text::CompilerText};
use crate::{
    agent::{
        address_map::{AddressMap, combine},
        loaded,
    },
    journal::{
        record::{self, TextId},
        writer::Journal,
    },
};
use std::{
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
};
use twox_hash::XxHash3_64;

/// Recursion makes call paths without end, so sites after this many have none.
pub const MOST_CALL_PATHS: u32 = 50_000;

/// All that tells one site from another. Compilers merge equal calls, so the return address alone does not.
#[derive(Clone, Copy)]
pub struct CallSite {
    pub return_address: u64,
    /// The compiler's string with the file, function, line and column.
    pub location: CompilerText,
    /// The address that names a target region, or zero.
    pub region: u64,
    /// One of [`record::construct`], with its flags.
    pub construct: u32,
    pub callers: CallPath,
    /// An address in the library that is called, or zero.
    pub callee: u64,
    /// The name of the Kokkos kernel that the call serves.
    pub kokkos_kernel: TextId,
}

impl CallSite {
    #[inline]
    pub fn new(return_address: u64, construct: u32) -> Self {
        Self {
            return_address,
            location: CompilerText::NONE,
            region: 0,
            construct,
            callers: CallPath::default(),
            callee: 0,
            kokkos_kernel: TextId::default(),
        }
    }
}

/// The executable or shared library that holds an address. Both fields are zero if none does.
#[derive(Clone, Copy, Default)]
pub struct HoldingModule {
    pub id: u32,
    pub bias: u64,
}

#[derive(Default)]
pub struct Sites {
    ids: AddressMap<u32>,
    site_count: AtomicU32,
    call_path_count: AtomicU32,
    /// By address.
    compiler_texts: AddressMap<TextId>,
    /// By hash.
    texts: AddressMap<TextId>,
    /// The pairs of a site and a kernel that have been journalled.
    launched_kernels: AddressMap<()>,
    /// The latest site to have entered data with each argument list.
    data_entries: AddressMap<AtomicU32>,
    /// The pairs of an entry and an exit that have been journalled.
    data_regions: AddressMap<()>,
    /// A module's id is its place here, from 1.
    modules: Mutex<Vec<PathBuf>>,
    /// A part of every key that is an address, since another library may come to the addresses of a closed one.
    unload_count: AtomicU64,
}

impl Sites {
    pub fn forget_addresses(&self) {
        self.unload_count.fetch_add(1, Relaxed);
    }

    #[inline(always)]
    fn key(&self, call: &CallSite) -> u64 {
        combine(&[
            call.return_address,
            call.location.address(),
            call.region,
            self.unload_count.load(Relaxed) << 32 | u64::from(call.construct),
            call.callers.hash() ^ call.callee ^ u64::from(call.kokkos_kernel.0),
        ])
    }

    #[inline(always)]
    pub fn known_id(&self, call: &CallSite) -> Option<u32> {
        self.ids.get(self.key(call)).copied()
    }

    /// Counts a new site's call path. Returns false once there have been [`MOST_CALL_PATHS`].
    pub fn admit_call_path(&self, path: &CallPath) -> bool {
        let count_one = |count| (count < MOST_CALL_PATHS).then_some(count + 1);
        path.addresses().is_empty()
            || self
                .call_path_count
                .fetch_update(Relaxed, Relaxed, count_one)
                .is_ok()
    }

    /// `describe` is given the id if the site is new, to journal more about it.
    #[cold]
    pub fn add(&self, journal: &Journal, call: &CallSite, describe: impl FnOnce(u32)) -> u32 {
        *self.ids.get_or_insert(self.key(call), || {
            let site = self.define(journal, call);
            describe(site);
            site
        })
    }

    fn define(&self, journal: &Journal, call: &CallSite) -> u32 {
        let site = self.site_count.fetch_add(1, Relaxed) + 1;
        let module = self.module_at(journal, call.return_address.saturating_sub(1));
        journal.define(&record::Site {
            return_address: call.return_address - module.bias,
            region: call.region.saturating_sub(module.bias),
            id: site,
            module: module.id,
            location: self.compiler_text_id(journal, call.location),
            construct: call.construct,
        });
        for &return_address in call.callers.addresses() {
            let module = self.module_at(journal, return_address - 1);
            journal.define(&record::SiteCaller {
                address: return_address - module.bias,
                site,
                module: module.id,
            });
        }
        if call.callee != 0 {
            let module = self.module_at(journal, call.callee);
            journal.define(&record::SiteCallee {
                address: call.callee - module.bias,
                site,
                module: module.id,
            });
        }
        if call.kokkos_kernel != TextId::default() {
            let name = call.kokkos_kernel;
            journal.define(&record::SiteName { site, name });
        }
        site
    }

    pub fn module_at(&self, journal: &Journal, address: u64) -> HoldingModule {
        let Some(mapping) = loaded::find(address) else {
            return HoldingModule::default();
        };
        HoldingModule {
            id: self.module_id(journal, mapping.path),
            bias: mapping.bias,
        }
    }

    /// The executable is journalled even if it has no site, since only its file shows the target regions that were
    /// compiled for no device.
    pub fn define_executable(&self, journal: &Journal) {
        self.module_id(journal, loaded::executable().into());
    }

    fn module_id(&self, journal: &Journal, path: PathBuf) -> u32 {
        let mut modules = self.modules.lock().unwrap();
        if let Some(index) = modules.iter().position(|known| *known == path) {
            return index as u32 + 1;
        }
        let mut module = record::Module {
            id: modules.len() as u32 + 1,
            path: journal.define_text(path.as_os_str().as_bytes()),
            ..Default::default()
        };
        if let Ok(file) = fs::metadata(&path) {
            module.file_bytes = file.len();
            module.modified_ns = (file.mtime() * 1_000_000_000 + file.mtime_nsec()) as u64;
        }
        journal.define(&module);
        modules.push(path);
        module.id
    }

    #[inline]
    pub fn compiler_text_id(&self, journal: &Journal, text: CompilerText) -> TextId {
        if text.is_none() {
            return TextId::default();
        }
        let key = text.address() ^ self.unload_count.load(Relaxed) << 48;
        *self
            .compiler_texts
            .get_or_insert(key, || journal.define_text(text.bytes()))
    }

    /// Equal texts get one id.
    pub fn text_id(&self, journal: &Journal, text: &[u8]) -> TextId {
        *self
            .texts
            .get_or_insert(XxHash3_64::oneshot(text), || journal.define_text(text))
    }

    /// Journals, once, that a site launches the kernel with this code address.
    #[inline]
    pub fn note_launch(&self, journal: &Journal, site: u32, object: u64, time: u64) {
        self.launched_kernels
            .get_or_insert(combine(&[site.into(), object]), || {
                journal.define(&record::SiteKernel {
                    time,
                    object,
                    site,
                    unused: 0,
                });
            });
    }

    /// The two ends of a `target data` region share their argument list, as other constructs do not.
    pub fn note_data_entry(&self, argument_list: u64, site: u32) {
        let latest = self
            .data_entries
            .get_or_insert(argument_list, AtomicU32::default);
        latest.store(site, Relaxed);
    }

    /// Journals, once, that this site ends the region which an earlier one began with the same argument list.
    pub fn note_data_exit(&self, journal: &Journal, argument_list: u64, exit: u32) {
        let Some(enter) = self.data_entries.get(argument_list) else {
            return;
        };
        let enter = enter.load(Relaxed);
        let key = u64::from(enter) << 32 | u64::from(exit);
        self.data_regions
            .get_or_insert(key, || journal.define(&record::SitePair { enter, exit }));
    }
}
