//! The calls of libotf2 that write an archive. The library is loaded at run time, so that hsaprof needs none otherwise.
//!
//! The signatures are those of version 3. Version 2 has fewer arguments at the end of two, and ignores ours.

use rustc_hash::FxHashMap;
use std::{
    ffi::{CStr, CString, OsStr, c_char, c_void},
    io::{Error, Result},
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr::null_mut,
};

/// For users: the library to load, in place of the usual names of libotf2.
const LIBRARY_VARIABLE: &str = "HSAPROF_OTF2_LIBRARY";
const LIBRARY_NAMES: [&str; 6] = [
    "libotf2.so",
    "libotf2.so.10",
    "libopen-trace-format2.so.10",
    "libopen_trace_format2.so.10",
    "libotf2.so.7",
    "libopen-trace-format2.so",
];

const EVENT_CHUNK: u64 = 256 << 10;
const DEFINITION_CHUNK: u64 = 4 << 20;
const UNDEFINED: u32 = u32::MAX;
const BYTES_ATTRIBUTE: u32 = 0;

type Handle = *mut c_void;

macro_rules! library {
    ($($field:ident = $symbol:literal: fn($($argument:ty),*) -> $result:ty;)*) => {
        pub struct Library {
            $($field: unsafe extern "C" fn($($argument),*) -> $result,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn open(name: &OsStr) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: the library is libotf2, whose functions have these types, and it outlives the pointers.
                unsafe {
                    let loaded = libloading::Library::new(name)?;
                    Ok(Self { $($field: *loaded.get(concat!("OTF2_", $symbol).as_bytes())?,)* _loaded: loaded })
                }
            }
        }
    };
}

library! {
    describe = "Error_GetDescription": fn(i32) -> *const c_char;
    open_archive = "Archive_Open": fn(*const c_char, *const c_char, u8, u64, u64, u8, u8) -> Handle;
    close_archive = "Archive_Close": fn(Handle) -> i32;
    set_flush = "Archive_SetFlushCallbacks": fn(Handle, &'static FlushCallbacks, Handle) -> i32;
    set_memory = "Archive_SetMemoryCallbacks": fn(Handle, &'static MemoryCallbacks, Handle) -> i32;
    set_serial = "Archive_SetSerialCollectiveCallbacks": fn(Handle) -> i32;
    open_events = "Archive_OpenEvtFiles": fn(Handle) -> i32;
    close_events = "Archive_CloseEvtFiles": fn(Handle) -> i32;
    event_writer = "Archive_GetEvtWriter": fn(Handle, u64) -> Handle;
    close_event_writer = "Archive_CloseEvtWriter": fn(Handle, Handle) -> i32;
    open_local = "Archive_OpenDefFiles": fn(Handle) -> i32;
    close_local = "Archive_CloseDefFiles": fn(Handle) -> i32;
    local_writer = "Archive_GetDefWriter": fn(Handle, u64) -> Handle;
    close_local_writer = "Archive_CloseDefWriter": fn(Handle, Handle) -> i32;
    global_writer = "Archive_GetGlobalDefWriter": fn(Handle) -> Handle;
    enter = "EvtWriter_Enter": fn(Handle, Handle, u64, u32) -> i32;
    leave = "EvtWriter_Leave": fn(Handle, Handle, u64, u32) -> i32;
    new_attributes = "AttributeList_New": fn() -> Handle;
    delete_attributes = "AttributeList_Delete": fn(Handle) -> i32;
    add_attribute = "AttributeList_AddUint64": fn(Handle, u32, u64) -> i32;
    clock = "GlobalDefWriter_WriteClockProperties": fn(Handle, u64, u64, u64, u64) -> i32;
    string = "GlobalDefWriter_WriteString": fn(Handle, u32, *const c_char) -> i32;
    attribute = "GlobalDefWriter_WriteAttribute": fn(Handle, u32, u32, u32, u8) -> i32;
    region = "GlobalDefWriter_WriteRegion": fn(Handle, u32, u32, u32, u32, u8, u8, u32, u32, u32, u32) -> i32;
    node = "GlobalDefWriter_WriteSystemTreeNode": fn(Handle, u32, u32, u32, u32) -> i32;
    group = "GlobalDefWriter_WriteLocationGroup": fn(Handle, u32, u32, u8, u32, u32) -> i32;
    location = "GlobalDefWriter_WriteLocation": fn(Handle, u64, u32, u8, u64, u32) -> i32;
}

impl Library {
    pub fn load() -> Result<Self> {
        let chosen = std::env::var_os(LIBRARY_VARIABLE);
        let names = chosen
            .as_deref()
            .map_or(LIBRARY_NAMES.map(OsStr::new).to_vec(), |name| vec![name]);
        names.iter().find_map(|name| Self::open(name).ok()).ok_or_else(|| {
            Error::other(format!(
                "OTF2 output needs libotf2, and {} could not be loaded. Install it (otf2-tools on Debian), load its \
                 module, or set {LIBRARY_VARIABLE} to its path",
                names[0].display()
            ))
        })
    }

    fn check(&self, code: i32) -> Result<()> {
        if code == 0 {
            Ok(())
        } else {
            // SAFETY: the library has a static text for any code.
            Err(Error::other(
                unsafe { CStr::from_ptr((self.describe)(code)) }.to_string_lossy(),
            ))
        }
    }
}

#[repr(C)]
struct FlushCallbacks {
    before: extern "C" fn() -> u8,
    /// The callback after a flush. With none, the trace gets no records of flushes.
    after: Option<extern "C" fn()>,
}

#[repr(C)]
struct MemoryCallbacks {
    allocate: unsafe extern "C" fn(Handle, u8, u64, &mut Handle, usize) -> Handle,
    free_all: unsafe extern "C" fn(Handle, u8, u64, &mut Handle),
}

extern "C" fn always_flush() -> u8 {
    1
}

/// A buffer gets one chunk. Refusing a second makes the library write the first out, so memory stays flat.
unsafe extern "C" fn allocate(
    _: Handle,
    _: u8,
    _: u64,
    chunk: &mut Handle,
    bytes: usize,
) -> Handle {
    if !chunk.is_null() {
        return null_mut();
    }
    // SAFETY: `malloc` has no preconditions, and `free_all` frees the chunk.
    *chunk = unsafe { libc::malloc(bytes) };
    *chunk
}

unsafe extern "C" fn free_all(_: Handle, _: u8, _: u64, chunk: &mut Handle) {
    // SAFETY: the chunk is null or came from `allocate`.
    unsafe { libc::free(std::mem::replace(chunk, null_mut())) };
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Function = 1,
    DataTransfer = 30,
    Allocate = 35,
    Deallocate = 36,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Paradigm {
    Unknown = 0,
    User = 1,
    OpenMp = 3,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Otf2Region {
    pub name: String,
    pub role: Role,
    pub paradigm: Paradigm,
    pub source: Option<(String, u32)>,
}

/// A process, or with a `creator` the GPU that one used.
pub struct LocationGroup {
    pub name: String,
    pub host: String,
    pub creator: Option<u32>,
}

pub struct Otf2Location {
    pub name: String,
    pub group: u32,
    pub is_thread: bool,
    pub events: u64,
}

/// Regions, groups and locations are numbered from zero, in the order in which they are given.
pub struct Archive {
    library: Library,
    handle: Handle,
    attributes: Handle,
    /// The writer of the latest location, or null.
    writer: Handle,
    location_count: u64,
    strings: FxHashMap<String, u32>,
}

/// Calls a function of the library, and turns its code into a result.
macro_rules! call {
    ($archive:expr, $function:ident($($argument:expr),*)) => {{
        let function = $archive.library.$function;
        // SAFETY: the handles are the open archive's, and the library checks each for null.
        let code = unsafe { function($($argument),*) };
        $archive.library.check(code)
    }};
}

impl Archive {
    pub fn create(library: Library, folder: &Path, name: &OsStr) -> Result<Self> {
        let folder = CString::new(folder.as_os_str().as_bytes())?;
        let name = CString::new(name.as_bytes())?;
        let write = 0;
        let posix = 1;
        let uncompressed = 1;
        // SAFETY: both names are C strings.
        let (handle, attributes) = unsafe {
            let handle = (library.open_archive)(
                folder.as_ptr(),
                name.as_ptr(),
                write,
                EVENT_CHUNK,
                DEFINITION_CHUNK,
                posix,
                uncompressed,
            );
            (handle, (library.new_attributes)())
        };
        let archive = Self {
            library,
            handle,
            attributes,
            writer: null_mut(),
            location_count: 0,
            strings: FxHashMap::default(),
        };
        call!(
            archive,
            set_flush(
                handle,
                &FlushCallbacks {
                    before: always_flush,
                    after: None
                },
                null_mut()
            )
        )?;
        call!(
            archive,
            set_memory(handle, &MemoryCallbacks { allocate, free_all }, null_mut())
        )?;
        call!(archive, set_serial(handle))?;
        call!(archive, open_events(handle))?;
        Ok(archive)
    }

    /// Ends the previous location's events, and begins the next's. A location has a large buffer for as long as it is open.
    pub fn begin_location(&mut self) -> Result<()> {
        self.end_location()?;
        // SAFETY: the archive is open.
        self.writer = unsafe { (self.library.event_writer)(self.handle, self.location_count) };
        self.location_count += 1;
        if self.writer.is_null() {
            Err(Error::other("libotf2 cannot open a file of events"))
        } else {
            Ok(())
        }
    }

    fn end_location(&mut self) -> Result<()> {
        let writer = std::mem::replace(&mut self.writer, null_mut());
        if writer.is_null() {
            return Ok(());
        }
        call!(self, close_event_writer(self.handle, writer))
    }

    pub fn enter(&mut self, time: u64, region: u32, bytes: Option<u64>) -> Result<()> {
        if let Some(bytes) = bytes {
            call!(self, add_attribute(self.attributes, BYTES_ATTRIBUTE, bytes))?;
        }
        call!(self, enter(self.writer, self.attributes, time, region))
    }

    pub fn leave(&mut self, time: u64, region: u32) -> Result<()> {
        call!(self, leave(self.writer, null_mut(), time, region))
    }

    fn string(&mut self, writer: Handle, text: &str) -> Result<u32> {
        if let Some(known) = self.strings.get(text) {
            return Ok(*known);
        }
        let number = self.strings.len() as u32;
        let terminated = CString::new(text.replace('\0', " "))?;
        call!(self, string(writer, number, terminated.as_ptr()))?;
        self.strings.insert(text.into(), number);
        Ok(number)
    }

    fn close_locations(&mut self) -> Result<()> {
        self.end_location()?;
        call!(self, close_events(self.handle))?;
        // Readers expect a file of local definitions for each location, even an empty one.
        call!(self, open_local(self.handle))?;
        let local_writer = self.library.local_writer;
        for location in 0..self.location_count {
            call!(
                self,
                close_local_writer(self.handle, local_writer(self.handle, location))
            )?;
        }
        call!(self, close_local(self.handle))
    }

    pub fn close<'a>(
        mut self,
        (start, end): (u64, u64),
        regions: impl Iterator<Item = &'a Otf2Region>,
        groups: &[LocationGroup],
        locations: &[Otf2Location],
    ) -> Result<()> {
        self.close_locations()?;
        // SAFETY: the archive is open.
        let out = unsafe { (self.library.global_writer)(self.handle) };
        call!(
            self,
            clock(out, 1_000_000_000, start, end - start, u64::MAX)
        )?;
        let [empty, bytes, machine, node] =
            ["", "bytes", "machine", "node"].map(|text| self.string(out, text));
        let empty = empty?;
        let bytes = bytes?;
        let machine = machine?;
        let node = node?;
        let unsigned_64 = 4;
        call!(
            self,
            attribute(out, BYTES_ATTRIBUTE, bytes, empty, unsigned_64)
        )?;
        for (number, region) in (0..).zip(regions) {
            let name = self.string(out, &region.name)?;
            let (file, line) = region.source.clone().unwrap_or_default();
            let file = self.string(out, &file)?;
            call!(
                self,
                region(
                    out,
                    number,
                    name,
                    name,
                    empty,
                    region.role as u8,
                    region.paradigm as u8,
                    0,
                    file,
                    line,
                    line
                )
            )?;
        }
        call!(self, node(out, 0, machine, machine, UNDEFINED))?;
        let mut hosts = FxHashMap::default();
        for host in groups.iter().map(|group| &group.host) {
            if !hosts.contains_key(host) {
                let number = hosts.len() as u32 + 1;
                let name = self.string(out, host)?;
                call!(self, node(out, number, name, node, 0))?;
                hosts.insert(host, number);
            }
        }
        // In both lists, kind 1 is the host's and kind 2 an accelerator's.
        for (number, group) in (0..).zip(groups) {
            let name = self.string(out, &group.name)?;
            let kind = 1 + u8::from(group.creator.is_some());
            call!(
                self,
                group(
                    out,
                    number,
                    name,
                    kind,
                    hosts[&group.host],
                    group.creator.unwrap_or(UNDEFINED)
                )
            )?;
        }
        for (number, location) in (0..).zip(locations) {
            let name = self.string(out, &location.name)?;
            call!(
                self,
                location(
                    out,
                    number,
                    name,
                    2 - u8::from(location.is_thread),
                    location.events,
                    location.group
                )
            )?;
        }
        let handle = std::mem::replace(&mut self.handle, null_mut());
        call!(self, close_archive(handle))
    }
}

impl Drop for Archive {
    fn drop(&mut self) {
        _ = call!(self, delete_attributes(self.attributes));
        if !self.handle.is_null() {
            _ = call!(self, close_archive(self.handle));
        }
    }
}
