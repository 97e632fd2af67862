//! The strings about the source that compilers pass to their runtimes.

use std::ffi::{CStr, c_char};

/// A constant C string, or none. Its address stands for it, so that it is read only the first time.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CompilerText(*const c_char);

impl CompilerText {
    pub const NONE: Self = Self(std::ptr::null());

    /// # Safety
    /// `text` is null, or a C string that stays as it is for as long as the result is used.
    #[inline]
    pub unsafe fn new(text: *const c_char) -> Self {
        Self(text)
    }

    #[inline]
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    #[inline]
    pub fn is_none(self) -> bool {
        self.0.is_null()
    }

    pub fn bytes(&self) -> &[u8] {
        if self.is_none() {
            return &[];
        }
        // SAFETY: the caller of `new` promised a C string.
        unsafe { CStr::from_ptr(self.0) }.to_bytes()
    }
}
