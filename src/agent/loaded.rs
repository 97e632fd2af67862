//! The files that the dynamic loader has mapped.

use std::{
    ffi::{CStr, OsStr, c_int, c_void},
    fs,
    ops::{ControlFlow, Range},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// It stays mapped while the loader is visiting it.
pub struct Loaded<'a> {
    /// Empty for the executable.
    pub path: &'a Path,
    pub bias: u64,
    pub segments: &'a [libc::Elf64_Phdr],
    /// How many files had been loaded so far.
    pub loads: u64,
}

impl Loaded<'_> {
    pub fn spans(&self, kind: u32) -> impl Iterator<Item = Range<u64>> {
        let segments = self
            .segments
            .iter()
            .filter(move |segment| segment.p_type == kind);
        segments.map(|segment| {
            self.bias + segment.p_vaddr..self.bias + segment.p_vaddr + segment.p_memsz
        })
    }

    pub fn holds(&self, address: u64) -> bool {
        self.spans(libc::PT_LOAD)
            .any(|span| span.contains(&address))
    }

    pub fn is_executable(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    /// From the address to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let span = self
            .spans(libc::PT_LOAD)
            .find(|span| span.contains(&address))?;
        // SAFETY: the segment is mapped.
        Some(unsafe {
            std::slice::from_raw_parts(address as *const u8, (span.end - address) as usize)
        })
    }
}

/// `visit` runs under one of the loader's locks, so it must not call `dlopen`, `dlsym` or `dladdr`.
pub fn each<T>(mut visit: impl FnMut(&Loaded) -> ControlFlow<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&Loaded) -> bool;
    unsafe extern "C-unwind" fn relay(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the closure below.
        unsafe {
            let path = Path::new(OsStr::from_bytes(
                CStr::from_ptr((*info).dlpi_name).to_bytes(),
            ));
            let segments = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (*visit.cast::<Visit>())(&Loaded {
                path,
                bias: (*info).dlpi_addr,
                segments,
                loads: (*info).dlpi_adds,
            })
            .into()
        }
    }
    unsafe extern "C-unwind" {
        fn dl_iterate_phdr(
            relay: unsafe extern "C-unwind" fn(
                *mut libc::dl_phdr_info,
                usize,
                *mut c_void,
            ) -> c_int,
            visit: *mut c_void,
        ) -> c_int;
    }
    let mut found = None;
    let mut visit: Visit = &mut |loaded| {
        found = visit(loaded).break_value();
        found.is_some()
    };
    // SAFETY: `relay` is given what it expects.
    unsafe { dl_iterate_phdr(relay, (&raw mut visit).cast()) };
    found
}

pub fn at<T>(address: u64, look: impl Fn(&Loaded) -> T) -> Option<T> {
    each(|loaded| {
        if loaded.holds(address) {
            ControlFlow::Break(look(loaded))
        } else {
            ControlFlow::Continue(())
        }
    })
}

/// The real path and the load bias of the file that holds `address`.
pub fn find(address: u64) -> Option<(PathBuf, u64)> {
    let (path, bias) = at(address, |loaded| {
        (
            if loaded.is_executable() {
                "/proc/self/exe".into()
            } else {
                loaded.path.to_owned()
            },
            loaded.bias,
        )
    })?;
    Some((fs::canonicalize(&path).unwrap_or(path), bias))
}
