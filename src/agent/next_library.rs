//! Finds the function that the program would have called, were the agent not in front.

use std::{
    ffi::{CStr, c_void},
    ptr::NonNull,
    sync::atomic::{AtomicPtr, Ordering},
};

pub struct NextFunction {
    pub name: &'static CStr,
    address: AtomicPtr<c_void>,
}

fn describe(address: *const c_void) -> Option<libc::Dl_info> {
    // SAFETY: all zeros is a valid `Dl_info`, and any address may be asked about.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then_some(info)
    }
}

fn library_base(address: *const c_void) -> Option<*mut c_void> {
    describe(address).map(|info| info.dli_fbase)
}

/// A new reference to the library that holds `address`, or null.
fn library_at(address: *const c_void) -> *mut c_void {
    // SAFETY: `dladdr` gives a C string, and nothing new is loaded.
    describe(address).map_or(std::ptr::null_mut(), |info| unsafe {
        libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
    })
}

impl NextFunction {
    pub const fn new(name: &'static CStr) -> Self {
        Self {
            name,
            address: AtomicPtr::new(std::ptr::null_mut()),
        }
    }

    /// `caller` is an address in the code that wants the function.
    #[inline]
    pub fn get(&self, caller: u64) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Ordering::Acquire)).or_else(|| self.find(caller))
    }

    /// Forwards to `function` from now on, unless there is one already.
    pub fn adopt(&self, function: *mut c_void) {
        if self.address.load(Ordering::Acquire).is_null() {
            // This reference is never given back, so that the address stays good.
            library_at(function);
            self.address.store(function, Ordering::Release);
        }
    }

    #[cold]
    fn find(&self, caller: u64) -> Option<NonNull<c_void>> {
        // SAFETY: the name is a C string, and each handle is used only while it is open.
        unsafe {
            let errno = *libc::__errno_location();
            let mut found = libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr());
            // A library that was opened with RTLD_LOCAL, as Python does, keeps its dependencies to itself.
            if found.is_null()
                && let Some(library) = NonNull::new(library_at(caller as *const c_void))
            {
                found = super::roctx::real_dlsym()(library.as_ptr(), self.name.as_ptr());
                // For the executable, that was the global scope, in which the agent comes first.
                if library_base(found) == library_base(library_base as *const c_void) {
                    found = std::ptr::null_mut();
                }
                libc::dlclose(library.as_ptr());
            }
            if found.is_null() {
                libc::dlerror();
            } else {
                self.adopt(found);
            }
            *libc::__errno_location() = errno;
            NonNull::new(found)
        }
    }
}
