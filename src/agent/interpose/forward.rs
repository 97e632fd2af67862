//! Stands in for functions whose arguments and results are all integers and pointers, without knowing their types.

use crate::agent::stack::unwind::FrameRegisters;

/// The most that any intercepted function takes. For a function with fewer, the rest are a part of the caller's frame,
/// and must only be read.
pub type Arguments = [u64; 16];

#[rustfmt::skip]
type AnyFunction = unsafe extern "C-unwind" fn(
    u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64,
) -> u64;

pub struct InterceptedCall {
    pub arguments: Arguments,
    pub caller: FrameRegisters,
    /// What a stub in front of the stand-in has put in xmm3.
    pub stub_number: u64,
}

impl InterceptedCall {
    #[inline]
    pub fn return_address(&self) -> u64 {
        self.caller.instruction + 1
    }

    /// # Safety
    /// `function` is the address of the function that the caller meant.
    #[inline]
    pub unsafe fn forward(&self, function: u64) -> u64 {
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] = self.arguments;
        // SAFETY: the function gets the words that its caller passed.
        unsafe {
            let function = std::mem::transmute::<u64, AnyFunction>(function);
            function(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
        }
    }

    /// [`Self::forward`] for a function that takes a structure of 128 bytes, all of which is on the stack.
    ///
    /// # Safety
    /// `function` is the address of the function that the caller meant, which takes no other argument on the stack.
    pub unsafe fn forward_with_structure(&self, function: u64) -> u64 {
        #[repr(C)]
        struct Structure([u64; 16]);
        type WithStructure =
            unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, Structure) -> u64;

        let [a, b, c, d, e, f, ..] = self.arguments;
        // SAFETY: the caller's arguments on the stack begin at its stack pointer.
        unsafe {
            let structure = (self.caller.stack_pointer as *const Structure).read();
            std::mem::transmute::<u64, WithStructure>(function)(a, b, c, d, e, f, structure)
        }
    }
}

/// Defines the function `$name`, which gives its [`InterceptedCall`] to the unsafe function `$body`.
macro_rules! stand_in {
    ($(#[$attribute:meta])* $name:ident, $body:expr) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name() {
            #[rustfmt::skip]
            unsafe extern "C-unwind" fn run(
                a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64,
                i: u64, j: u64, k: u64, l: u64, m: u64, n: u64, o: u64, p: u64,
                return_address: f64, stack_pointer: f64, frame_pointer: f64, stub_number: f64,
            ) -> u64 {
                use $crate::agent::{interpose::forward::InterceptedCall, stack::unwind::FrameRegisters};
                let call = InterceptedCall {
                    arguments: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p],
                    caller: FrameRegisters {
                        instruction: return_address.to_bits() - 1,
                        stack_pointer: stack_pointer.to_bits() + 8,
                        frame_pointer: frame_pointer.to_bits(),
                    },
                    stub_number: stub_number.to_bits(),
                };
                let body: unsafe fn(&InterceptedCall) -> u64 = $body;
                // SAFETY: each body is written for the arguments of its function.
                unsafe { body(&call) }
            }
            // Rust cannot read its caller's registers, so they travel in ones that the arguments leave free.
            std::arch::naked_asm!("movq xmm0, [rsp]", "movq xmm1, rsp", "movq xmm2, rbp", "jmp {run}", run = sym run)
        }
    };
}
pub(crate) use stand_in;
