//! Finds the function that the program would have called, were the agent not in front.

use crate::{
    agent::{address_map::combine, loaded, stack::spare},
    sys::os,
};
use std::{
    ffi::{CStr, c_char, c_void},
    ptr::{NonNull, null_mut},
    sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering},
};

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// glibc's `dlsym`. The agent exports one of its own, in front of that.
pub fn real_dlsym() -> Dlsym {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: every glibc for x86-64 has this version of the function, which has this type.
    unsafe {
        if ADDRESS.load(Ordering::Relaxed) == 0 {
            let found = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr());
            ADDRESS.store(found as usize, Ordering::Relaxed);
        }
        std::mem::transmute::<usize, Dlsym>(ADDRESS.load(Ordering::Relaxed))
    }
}

fn describe_address(address: *const c_void) -> Option<libc::Dl_info> {
    // SAFETY: all zeros is a valid `Dl_info`, and any address may be asked about.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then_some(info)
    }
}

fn is_in_agent(address: *const c_void) -> bool {
    let library_base = |address| describe_address(address).map(|info| info.dli_fbase);
    library_base(address) == library_base(is_in_agent as *const c_void)
}

/// A new reference to the library that holds an address.
pub fn open_library_at(address: *const c_void) -> Option<NonNull<c_void>> {
    let path = describe_address(address)?.dli_fname;
    // SAFETY: `dladdr` gives a C string, and nothing new is loaded.
    NonNull::new(unsafe { libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
}

pub struct NextFunction {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
    /// A hash of the last search that failed: the caller's file, and how many files had been loaded.
    last_failure: AtomicU64,
}

impl NextFunction {
    pub const fn new(name: &'static CStr) -> Self {
        Self {
            name,
            address: AtomicPtr::new(null_mut()),
            last_failure: AtomicU64::new(0),
        }
    }

    pub fn name(&self) -> &CStr {
        self.name
    }

    /// `caller` is an address in the code that wants the function.
    #[inline]
    pub fn get(&self, caller: u64) -> Option<NonNull<c_void>> {
        NonNull::new(self.address.load(Ordering::Acquire)).or_else(|| self.find(caller))
    }

    /// Forwards to `function` from now on, unless a function is known already.
    ///
    /// # Safety
    /// `function` is a library's function of this name.
    pub unsafe fn adopt(&self, function: *mut c_void) {
        if self.address.load(Ordering::Acquire).is_null() {
            // This reference is never given back, so that the address stays good.
            open_library_at(function);
            self.address.store(function, Ordering::Release);
        }
    }

    /// The loader needs more of a stack than the caller's may have.
    #[cold]
    fn find(&self, caller: u64) -> Option<NonNull<c_void>> {
        let attempt =
            loaded::at(caller, |file| combine(&[file.bias(), file.load_count()])).unwrap_or(caller);
        if self.last_failure.load(Ordering::Relaxed) == attempt {
            return None;
        }
        let mut found = None;
        os::keeping_errno(|| spare::on_new_stack(&mut || found = self.ask_loader(caller)));
        if found.is_none() {
            self.last_failure.store(attempt, Ordering::Relaxed);
        }
        found
    }

    #[inline(never)]
    fn ask_loader(&self, caller: u64) -> Option<NonNull<c_void>> {
        // SAFETY: the name is a C string, and each handle is used only while it is open.
        unsafe {
            let mut found = libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr());
            // Nothing comes after an agent that was opened, and not preloaded.
            if found.is_null() {
                found = real_dlsym()(libc::RTLD_DEFAULT, self.name.as_ptr());
                if is_in_agent(found) {
                    found = null_mut();
                }
            }
            // A library that was opened with RTLD_LOCAL, as Python does, keeps its dependencies to itself.
            if found.is_null()
                && let Some(library) = open_library_at(caller as *const c_void)
            {
                found = real_dlsym()(library.as_ptr(), self.name.as_ptr());
                // For the executable, that searched the global scope, in which the agent comes first.
                if is_in_agent(found) {
                    found = null_mut();
                }
                libc::dlclose(library.as_ptr());
            }
            if found.is_null() {
                // The program must not find the error.
                libc::dlerror();
            } else {
                self.adopt(found);
            }
            NonNull::new(found)
        }
    }
}
