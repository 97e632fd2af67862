//! The libc calls through which ROCr reaches the driver: device files are ours, and its sysfs is redirected.
//!
//! `open` and `ioctl` are variadic in C. On x86-64 their last argument arrives as a fixed one would.

use super::{Driver, ioctl, sensor_files};
use libc::{c_char, c_int, c_ulong, c_void, off_t};
use std::{
    ffi::{CStr, CString},
    os::unix::ffi::OsStrExt,
    sync::atomic::{AtomicU8, Ordering},
};

const OTHER: u8 = 0;
const KFD: u8 = 1;
pub const RENDER: u8 = 2;

static KINDS: [AtomicU8; 1 << 20] = [const { AtomicU8::new(OTHER) }; 1 << 20];

/// The function of this name that the next library defines.
macro_rules! next {
    ($name:literal as $type:ty) => {
        std::mem::transmute::<*mut c_void, $type>(libc::dlsym(libc::RTLD_NEXT, $name.as_ptr()))
    };
}

fn kind_of(fd: c_int) -> u8 {
    KINDS
        .get(fd as usize)
        .map_or(OTHER, |kind| kind.load(Ordering::Relaxed))
}

fn set_kind(fd: c_int, kind: u8) {
    if let Some(slot) = KINDS.get(fd as usize) {
        slot.store(kind, Ordering::Relaxed);
    }
}

pub fn open_device(kind: u8) -> c_int {
    Driver::open();
    // SAFETY: the name is a C string.
    let fd = unsafe { libc::memfd_create(c"kfdsim".as_ptr(), libc::MFD_CLOEXEC) };
    set_kind(fd, kind);
    fd
}

unsafe fn bytes<'a>(path: *const c_char) -> &'a [u8] {
    if path.is_null() {
        b""
    } else {
        // SAFETY: the caller passes null or a C string.
        unsafe { CStr::from_ptr(path) }.to_bytes()
    }
}

/// Calls `real` with `path`, or with its place in the simulated sysfs.
unsafe fn redirected<T>(path: *const c_char, real: impl FnOnce(*const c_char) -> T) -> T {
    const ROOTS: [&[u8]; 3] = [
        b"/sys/devices/virtual/kfd/kfd",
        b"/sys/class/kfd/kfd",
        b"/sys/module/amdgpu",
    ];
    // SAFETY: passed on from the caller.
    let name = unsafe { bytes(path) };
    let under = |root: &[u8], variable: &str| {
        let rest = name.strip_prefix(root)?;
        CString::new([std::env::var_os(variable)?.as_bytes(), rest].concat()).ok()
    };
    let moved = under(b"/sys/class/kfd/kfd/proc", "KFDSIM_PROCESSES")
        .or_else(|| ROOTS.iter().find_map(|root| under(root, "KFDSIM_SYSFS")));
    // Only the listing of hwmon's folder is in the tree. Its files are made as they are opened.
    let moved = moved.or_else(|| {
        sensor_files::split(name).filter(|(_, rest)| *rest == "hwmon")?;
        Driver::current()?.settings.metrics_version?;
        CString::new([std::env::var_os("KFDSIM_SYSFS")?.as_bytes(), b"/hwmon"].concat()).ok()
    });
    // The machine's own PCI devices must not pass for the simulated ones.
    let moved = moved.or_else(|| {
        let rest = name.strip_prefix(b"/sys/bus/pci/devices")?;
        let pci = std::env::var_os("KFDSIM_PCI");
        CString::new(
            [
                pci.as_ref()
                    .map_or(&b"/nonexistent"[..], |pci| pci.as_bytes()),
                rest,
            ]
            .concat(),
        )
        .ok()
    });
    real(moved.as_ref().map_or(path, |moved| moved.as_ptr()))
}

/// Opens a file that holds these bytes.
fn open_with(contents: &[u8]) -> c_int {
    // SAFETY: the name is a C string, and the bytes have this length.
    unsafe {
        let fd = libc::memfd_create(c"kfdsim-sensor".as_ptr(), libc::MFD_CLOEXEC);
        libc::pwrite(fd, contents.as_ptr().cast(), contents.len(), 0);
        fd
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: the arguments are those of open(2).
    unsafe {
        if let Some(contents) =
            Driver::current().and_then(|driver| sensor_files::contents(driver, bytes(path)))
        {
            return open_with(&contents);
        }
        match bytes(path) {
            b"/dev/kfd" => open_device(KFD),
            name if name.starts_with(b"/dev/dri/renderD") => open_device(RENDER),
            _ => redirected(path, |path| {
                libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags, mode) as c_int
            }),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: the same function under another name.
    unsafe { open(path, flags, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn access(path: *const c_char, mode: c_int) -> c_int {
    // SAFETY: the arguments are those of access(2), and `errno` is this thread's.
    unsafe {
        match bytes(path) {
            b"/dev/kfd" if std::env::var_os("KFDSIM_DENIED").is_some() => {
                *libc::__errno_location() = libc::EACCES;
                -1
            }
            b"/dev/kfd" => 0,
            _ => redirected(path, |path| {
                libc::syscall(libc::SYS_access, path, mode) as c_int
            }),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void {
    type Real = extern "C" fn(*const c_char, *const c_char) -> *mut c_void;
    // SAFETY: the arguments are those of fopen(3).
    unsafe { redirected(path, |path| next!(c"fopen" as Real)(path, mode)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen64(path: *const c_char, mode: *const c_char) -> *mut c_void {
    // SAFETY: the same function under another name.
    unsafe { fopen(path, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut c_void {
    // SAFETY: the argument is that of opendir(3).
    unsafe {
        redirected(path, |path| {
            next!(c"opendir" as extern "C" fn(*const c_char) -> *mut c_void)(path)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stat(path: *const c_char, out: *mut c_void) -> c_int {
    // SAFETY: the arguments are those of stat(2).
    unsafe {
        redirected(path, |path| {
            libc::syscall(libc::SYS_stat, path, out) as c_int
        })
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn close(fd: c_int) -> c_int {
    if kind_of(fd) != OTHER {
        set_kind(fd, OTHER);
    }
    // SAFETY: the caller owns the descriptor.
    unsafe { libc::syscall(libc::SYS_close, fd) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, args: *mut c_void) -> c_int {
    // SAFETY: the arguments are those of ioctl(2).
    unsafe {
        let errno_before = *libc::__errno_location();
        let outcome = match (kind_of(fd), Driver::current()) {
            (KFD, Some(driver)) => ioctl::handle(driver, request as u8, args),
            (RENDER, _) => Err(libc::EINVAL),
            _ => return libc::syscall(libc::SYS_ioctl, fd, request, args) as c_int,
        };
        // A real call that succeeds leaves errno alone, but the locks in here may set it.
        *libc::__errno_location() = outcome.err().unwrap_or(errno_before);
        if outcome.is_ok() { 0 } else { -1 }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    at: u64,
    size: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> u64 {
    // SAFETY: the arguments are those of mmap(2). A fixed mapping of a device has memory behind it already.
    unsafe {
        if kind_of(fd) == OTHER || flags & libc::MAP_ANONYMOUS != 0 {
            return libc::syscall(libc::SYS_mmap, at, size, protection, flags, fd, offset) as u64;
        }
        let writable = libc::PROT_READ | libc::PROT_WRITE;
        let anonymous = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let at = if flags & libc::MAP_FIXED != 0 {
            at
        } else {
            mmap(0, size, writable, anonymous, -1, 0)
        };
        let offset = offset as u64;
        if let Some(driver) = Driver::current().filter(|_| offset >= ioctl::DOORBELL_OFFSET) {
            (at as *mut u8).write_bytes(0xff, size);
            driver.engine.doorbells[(offset >> ioctl::GPU_SHIFT & 63) as usize]
                .address
                .store(at, Ordering::Release);
        }
        at
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    at: u64,
    size: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> u64 {
    // SAFETY: the same function under another name.
    unsafe { mmap(at, size, protection, flags, fd, offset) }
}
