//! Gives each place from which a construct is called an id, and journals what the compiler said about it.

use super::{
    address_map::{AddressMap, combine},
    callers::Path,
    loaded,
    session::Session,
};
use crate::journal::{
    record::{self, TextId},
    writer::Journal,
};
use std::{
    ffi::{CStr, c_char},
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
};
use twox_hash::XxHash3_64;

/// What tells one site from another. Compilers merge equal calls, so the return address alone does not.
#[derive(Clone, Copy)]
pub struct Place {
    pub return_address: u64,
    /// The compiler's C string about the source, or null.
    pub location: *const c_char,
    pub region: u64,
    pub construct: u32,
    pub callers: Path,
    /// An address in the library that is called, or zero.
    pub callee: u64,
    /// Of the Kokkos kernel that it serves.
    pub name: TextId,
}

/// Recursion makes paths without end, so sites after this many have none.
const MOST_WITH_CALLERS: u32 = 50_000;

impl Place {
    #[inline]
    pub fn bare(return_address: u64, construct: u32) -> Self {
        Self {
            return_address,
            location: std::ptr::null(),
            region: 0,
            construct,
            callers: Path::default(),
            callee: 0,
            name: TextId(0),
        }
    }
}

#[derive(Default)]
pub struct Sites {
    sites: AddressMap<u32>,
    names: AddressMap<TextId>,
    kernels: AddressMap<()>,
    /// The latest site to have entered data with each argument list.
    entered: AddressMap<AtomicU32>,
    pairs: AddressMap<()>,
    modules: Mutex<Vec<(PathBuf, u32)>>,
    count: AtomicU32,
    paths: AtomicU32,
    texts: AddressMap<TextId>,
    /// Part of every key, since another library may come to the addresses of one that was closed.
    unloads: AtomicU64,
}

impl Sites {
    pub fn library_unloaded(&self) {
        self.unloads.fetch_add(1, Relaxed);
    }

    /// `describe` runs the first time, to add to the new site.
    #[inline]
    pub fn id(&self, session: &Session, place: &Place, describe: impl FnOnce(u32)) -> u32 {
        let state = self.unloads.load(Relaxed) << 32 | u64::from(place.construct);
        let key = |place: &Place| {
            combine(&[
                place.return_address,
                place.location as u64,
                place.region,
                state,
                place.callers.hash() ^ place.callee ^ u64::from(place.name.0),
            ])
        };
        self.sites.get(key(place)).copied().unwrap_or_else(|| {
            let has_room = place.callers.addresses().is_empty()
                || self
                    .paths
                    .fetch_update(Relaxed, Relaxed, |count| {
                        (count < MOST_WITH_CALLERS).then_some(count + 1)
                    })
                    .is_ok();
            let place = if has_room {
                *place
            } else {
                Place {
                    callers: Path::default(),
                    name: TextId(0),
                    ..*place
                }
            };

            if !has_room {
                session
                    .note("There were more than 50,000 call paths, so some calls have no caller.");
            } else if place.construct != record::construct::CODE {
                session.hook_imports();
            }
            *self.sites.get_or_insert(key(&place), || {
                self.define(&session.journal, &place, describe)
            })
        })
    }

    /// The id of the file that holds an address, and that file's load bias.
    pub fn locate(&self, journal: &Journal, address: u64) -> (u32, u64) {
        loaded::find(address).map_or((0, 0), |(path, bias)| (self.module(journal, path), bias))
    }

    #[cold]
    fn define(&self, journal: &Journal, place: &Place, describe: impl FnOnce(u32)) -> u32 {
        let (site, (module, bias)) = (
            self.count.fetch_add(1, Relaxed) + 1,
            self.locate(journal, place.return_address.saturating_sub(1)),
        );
        journal.define(&record::Site {
            return_address: place.return_address - bias,
            region: place.region.saturating_sub(bias),
            id: site,
            module,
            location: self.name(journal, place.location),
            construct: place.construct,
        });
        for &address in place.callers.addresses() {
            let (module, bias) = self.locate(journal, address - 1);
            journal.define(&record::SiteCaller {
                address: address - bias,
                site,
                module,
            });
        }
        if place.callee != 0 {
            let (module, bias) = self.locate(journal, place.callee);
            journal.define(&record::SiteCallee {
                address: place.callee - bias,
                site,
                module,
            });
        }
        if place.name != TextId(0) {
            journal.define(&record::SiteName {
                site,
                name: place.name,
            });
        }
        describe(site);
        site
    }

    /// Only the file shows the target regions that were compiled for no device.
    pub fn define_executable(&self, journal: &Journal) {
        _ = fs::read_link("/proc/self/exe").map(|path| self.module(journal, path));
    }

    fn module(&self, journal: &Journal, path: PathBuf) -> u32 {
        let mut modules = self.modules.lock().unwrap();
        if let Some((_, id)) = modules.iter().find(|(known, _)| *known == path) {
            return *id;
        }
        let id = modules.len() as u32 + 1;
        let (file_bytes, modified_ns) = fs::metadata(&path).map_or((0, 0), |file| {
            (file.len(), file.mtime() * 1_000_000_000 + file.mtime_nsec())
        });
        let text = journal.define_text(path.as_os_str().as_bytes());
        journal.define(&record::Module {
            file_bytes,
            modified_ns: modified_ns as u64,
            id,
            path: text,
        });
        modules.push((path, id));
        id
    }

    /// The id of a constant C string of the compiler's, which may be null.
    #[inline]
    pub fn name(&self, journal: &Journal, name: *const c_char) -> TextId {
        if name.is_null() {
            return TextId(0);
        }
        // SAFETY: compilers pass C strings that live as long as their library.
        let define = || journal.define_text(unsafe { CStr::from_ptr(name) }.to_bytes());
        *self
            .names
            .get_or_insert(name as u64 ^ self.unloads.load(Relaxed) << 48, define)
    }

    /// The id of any text.
    pub fn text(&self, journal: &Journal, text: &[u8]) -> TextId {
        *self
            .texts
            .get_or_insert(XxHash3_64::oneshot(text), || journal.define_text(text))
    }

    #[inline]
    pub fn launched(&self, journal: &Journal, site: u32, object: u64, time: u64) {
        let define = || {
            journal.define(&record::SiteKernel {
                time,
                object,
                site,
                unused: 0,
            })
        };
        self.kernels
            .get_or_insert(combine(&[site.into(), object]), define);
    }

    /// The two ends of a `target data` region share their argument list, as other constructs do not.
    pub fn entered_data(&self, arguments: u64, site: u32) {
        self.entered
            .get_or_insert(arguments, AtomicU32::default)
            .store(site, Relaxed);
    }

    pub fn exited_data(&self, journal: &Journal, arguments: u64, exit: u32) {
        if let Some(enter) = self.entered.get(arguments).map(|site| site.load(Relaxed)) {
            let define = || journal.define(&record::SitePair { enter, exit });
            self.pairs
                .get_or_insert(u64::from(enter) << 32 | u64::from(exit), define);
        }
    }
}
