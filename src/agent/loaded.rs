//! The files that the dynamic loader has mapped.

use std::{
    ffi::{CStr, OsStr, c_int, c_void},
    fs,
    ops::{ControlFlow, Range},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

/// A file that the loader is visiting, and that stays mapped meanwhile.
pub struct LoadedFile<'a> {
    path: &'a Path,
    bias: u64,
    segments: &'a [libc::Elf64_Phdr],
    load_count: u64,
}

impl LoadedFile<'_> {
    /// Empty for the executable.
    pub fn path(&self) -> &Path {
        self.path
    }

    pub fn is_executable(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    /// How far the file's addresses in memory are from its own.
    pub fn bias(&self) -> u64 {
        self.bias
    }

    /// How many files the process has loaded so far.
    pub fn load_count(&self) -> u64 {
        self.load_count
    }

    /// The addresses of the segments of one kind, such as `PT_LOAD`.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = Range<u64>> {
        let of_kind = self
            .segments
            .iter()
            .filter(move |segment| segment.p_type == kind);
        of_kind.map(|segment| {
            let start = self.bias + segment.p_vaddr;
            start..start + segment.p_memsz
        })
    }

    fn segment_at(&self, address: u64) -> Option<Range<u64>> {
        self.segments(libc::PT_LOAD)
            .find(|segment| segment.contains(&address))
    }

    pub fn holds(&self, address: u64) -> bool {
        self.segment_at(address).is_some()
    }

    /// The bytes from an address to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let length = self.segment_at(address)?.end - address;
        // SAFETY: the segment is mapped for as long as the loader visits the file.
        Some(unsafe { std::slice::from_raw_parts(address as *const u8, length as usize) })
    }
}

/// Visits each file until one gives a result. `visit` runs under one of the loader's locks, so it must not call
/// `dlopen`, `dlsym` or `dladdr`.
pub fn each<T>(mut visit: impl FnMut(&LoadedFile) -> ControlFlow<T>) -> Option<T> {
    /// Returns whether to stop.
    type Visitor<'a> = &'a mut dyn FnMut(&LoadedFile) -> bool;
    type Callback =
        unsafe extern "C-unwind" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;

    // Unlike libc's declaration, this one lets a panic pass through.
    unsafe extern "C-unwind" {
        fn dl_iterate_phdr(callback: Callback, visitor: *mut c_void) -> c_int;
    }

    unsafe extern "C-unwind" fn relay(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        visitor: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description of a file, and the visitor that `each` gave it.
        unsafe {
            let name = CStr::from_ptr((*info).dlpi_name);
            let file = LoadedFile {
                path: Path::new(OsStr::from_bytes(name.to_bytes())),
                bias: (*info).dlpi_addr,
                segments: std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()),
                load_count: (*info).dlpi_adds,
            };
            (*visitor.cast::<Visitor>())(&file).into()
        }
    }

    let mut found = None;
    let mut visitor: Visitor = &mut |file| {
        found = visit(file).break_value();
        found.is_some()
    };
    // SAFETY: `relay` is given the visitor that it expects.
    unsafe { dl_iterate_phdr(relay, (&raw mut visitor).cast()) };
    found
}

/// Looks at the file that holds an address, under the same lock as [`each`].
pub fn at<T>(address: u64, look: impl Fn(&LoadedFile) -> T) -> Option<T> {
    each(|file| {
        if file.holds(address) {
            ControlFlow::Break(look(file))
        } else {
            ControlFlow::Continue(())
        }
    })
}

/// The file that the kernel has mapped at an address.
fn mapped_file(address: u64) -> Option<PathBuf> {
    let hex = |digits: &[u8]| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let path_if_it_holds = |line: &[u8]| {
        let mut bounds = line.split(|byte| b"- ".contains(byte));
        let addresses = hex(bounds.next()?)?..hex(bounds.next()?)?;
        let path = &line[line.iter().position(|byte| *byte == b'/')?..];
        addresses
            .contains(&address)
            .then(|| OsStr::from_bytes(path).into())
    };
    let maps = fs::read("/proc/self/maps").ok()?;
    maps.split(|byte| *byte == b'\n').find_map(path_if_it_holds)
}

/// The program's own file, as it was named when this was first asked. Empty if it cannot be told.
pub fn executable() -> &'static Path {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        // SAFETY: this has no preconditions.
        let is_started_by_loader = unsafe { libc::getauxval(libc::AT_BASE) } == 0;
        if !is_started_by_loader {
            return std::env::current_exe().ok();
        }
        // To the kernel, such a process is the loader. The program is the first file in the loader's list.
        mapped_file(each(|file| ControlFlow::Break(file.segments(libc::PT_LOAD).next()))??.start)
    });
    PATH.as_deref().unwrap_or(Path::new(""))
}

pub struct Mapping {
    /// With no symbolic link in it.
    pub path: PathBuf,
    pub bias: u64,
}

/// The file that holds an address.
pub fn find(address: u64) -> Option<Mapping> {
    let executable = executable();
    let mut mapping = at(address, |file| Mapping {
        path: if file.is_executable() {
            executable.into()
        } else {
            file.path.to_owned()
        },
        bias: file.bias,
    })?;
    if let Ok(real_path) = fs::canonicalize(&mapping.path) {
        mapping.path = real_path;
    }
    Some(mapping)
}
