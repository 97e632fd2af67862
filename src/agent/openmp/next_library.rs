//! Finds the function that the program would have called, were the agent not in front.

use std::{
    ffi::{CStr, c_void},
    ptr::NonNull,
    sync::atomic::{AtomicPtr, Ordering},
};

pub struct NextFunction {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

/// A new reference to the library that holds `address`, or null.
unsafe fn library_at(address: *const c_void) -> *mut c_void {
    // SAFETY: all zeros is a valid `Dl_info`, and a successful `dladdr` gives a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address, &mut info) == 0 {
            return std::ptr::null_mut();
        }
        libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD)
    }
}

impl NextFunction {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// `caller` is an address in the code that wants the function.
    #[inline]
    pub fn get(&self, caller: u64) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Ordering::Acquire)).or_else(|| self.find(caller))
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
                found = libc::dlsym(library.as_ptr(), self.name.as_ptr());
                libc::dlclose(library.as_ptr());
            }
            if found.is_null() {
                libc::dlerror();
            } else {
                // This reference is never given back, so that the address stays good.
                library_at(found);
                self.address.store(found, Ordering::Release);
            }
            *libc::__errno_location() = errno;
            NonNull::new(found)
        }
    }
}
