//! Stands in for functions whose arguments and results are all integers and pointers, without knowing their types.

use super::unwind::Registers;

/// A function that takes fewer ignores the rest, which is then a part of the caller's frame and must only be read.
pub type Words = [u64; 16];
#[rustfmt::skip]
type AnyFunction = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

pub struct Call {
    pub words: Words,
    /// The caller's.
    pub from: Registers,
    /// What came in xmm3.
    pub extra: u64,
}

impl Call {
    #[inline]
    pub fn return_address(&self) -> u64 {
        self.from.at + 1
    }

    /// # Safety
    /// `function` is the one that the caller meant.
    #[inline]
    pub unsafe fn forward(&self, function: u64) -> u64 {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = self.words;
        // SAFETY: the function gets the words that its caller passed.
        unsafe {
            std::mem::transmute::<u64, AnyFunction>(function)(
                a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p,
            )
        }
    }
}

/// Defines `$name`, which gives its [`Call`] to the unsafe function `$body`.
macro_rules! stand_in {
    ($(#[$attribute:meta])* $name:ident, $body:expr) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name() {
            #[rustfmt::skip]
            unsafe extern "C-unwind" fn run(
                a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64,
                i: u64, j: u64, k: u64, l: u64, m: u64, n: u64, o: u64, p: u64,
                caller: f64, stack: f64, frame: f64, extra: f64,
            ) -> u64 {
                use $crate::agent::{forward::Call, unwind::Registers};
                let from = Registers { at: caller.to_bits() - 1, stack: stack.to_bits() + 8, frame: frame.to_bits() };
                let words = [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p];
                let body: unsafe fn(&Call) -> u64 = $body;
                // SAFETY: each body is written for the arguments of its function.
                unsafe { body(&Call { words, from, extra: extra.to_bits() }) }
            }
            // Rust cannot read its caller's registers, so they travel in ones that the arguments leave free.
            std::arch::naked_asm!("movq xmm0, [rsp]", "movq xmm1, rsp", "movq xmm2, rbp", "jmp {run}", run = sym run)
        }
    };
}
pub(super) use stand_in;
