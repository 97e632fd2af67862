//! Lets one stand-in serve many functions. Each function gets a stub, which tells the stand-in its own number.

use super::{forward::InterceptedCall, imports::Original};
use std::sync::OnceLock;

pub const STUB_COUNT: usize = 1024;
const STUB_BYTES: u64 = 16;

/// The function that one stub stands for.
struct StubTarget<Function> {
    original: Original,
    function: OnceLock<Function>,
}

pub struct Stubs<Function> {
    /// The first of the stubs that [`stubs!`] has defined.
    first: unsafe extern "C-unwind" fn(),
    targets: [StubTarget<Function>; STUB_COUNT],
}

impl<Function: Copy> Stubs<Function> {
    pub const fn new(first: unsafe extern "C-unwind" fn()) -> Self {
        Self {
            first,
            targets: [const {
                StubTarget {
                    original: Original::unknown(),
                    function: OnceLock::new(),
                }
            }; STUB_COUNT],
        }
    }

    /// The address of the stub for the function at this address. `None` if all stubs are taken.
    pub fn stub_for(&self, function: Function, address: u64) -> Option<u64> {
        let index = self
            .targets
            .iter()
            .position(|target| target.original.claim(address))?;
        self.targets[index].function.get_or_init(|| function);
        Some(self.first as usize as u64 + index as u64 * STUB_BYTES)
    }

    /// The function that a call through a stub is for, and its address.
    #[inline]
    pub fn target_of(&self, call: &InterceptedCall) -> (Option<Function>, u64) {
        let target = &self.targets[call.stub_number as usize % STUB_COUNT];
        (target.function.get().copied(), target.original.address())
    }
}

/// Defines the function `$name`, which is the stubs one after the other. Each passes its own number to the stand-in
/// `$entry`, in a register that the arguments leave free.
macro_rules! stubs {
    ($name:ident, $entry:ident) => {
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name() {
            std::arch::naked_asm!(
                ".set hsaprof_stub, 0",
                ".rept {count}",
                "mov r11d, offset hsaprof_stub",
                // This is `jmp 2f`, written out so that the assembler cannot shorten it.
                ".byte 0xe9", ".long 2f - . - 4",
                ".fill 5, 1, 0xcc",
                ".set hsaprof_stub, hsaprof_stub + 1",
                ".endr",
                "2:", "movq xmm3, r11", "jmp {entry}",
                count = const $crate::agent::interpose::stubs::STUB_COUNT,
                entry = sym $entry,
            )
        }
    };
}
pub(crate) use stubs;
