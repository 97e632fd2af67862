//! A kernel as it lies in a program, with no run.

use super::{Frame, Kernel, Location, Place};
use crate::symbols::device_code::arch_of;

/// The instructions that are charged to one line.
pub struct LineCode {
    /// `None` for the instructions that have no line.
    pub at: Option<Frame>,
    pub instructions: u64,
}

pub struct KernelLoop {
    pub at: Option<Frame>,
    /// The outermost loops of a function have 1.
    pub depth: u32,
    /// With those of the loops inside it.
    pub instructions: u64,
}

/// A kernel's machine code, with that of the program's functions that it calls.
#[derive(Default)]
pub struct KernelCode {
    pub lines: Vec<LineCode>,
    pub loops: Vec<KernelLoop>,
    /// Where it is asked for: each instruction's text, and the index of its line.
    pub texts: Vec<(String, usize)>,
}

pub struct BuiltKernel {
    /// The architecture and its features, such as `gfx942:xnack+`.
    pub target: String,
    pub place: Place,
    /// Where the kernel starts, for one that is not a target region.
    pub start: Option<Frame>,
    pub kernel: Kernel,
    /// `None` if it could not be disassembled.
    pub code: Option<KernelCode>,
}

impl BuiltKernel {
    pub fn arch(&self) -> &str {
        arch_of(&self.target)
    }

    pub fn location(&self) -> Location<'_> {
        Location {
            file: self.file(),
            line: self.line(),
            ..Location::default()
        }
    }

    pub fn file(&self) -> Option<&str> {
        let of_site = self.place.site().and_then(|site| site.file.as_deref());
        of_site.or(self.start.as_ref().and_then(|start| start.file.as_deref()))
    }

    pub fn line(&self) -> Option<u32> {
        let of_site = self.place.site().and_then(|site| site.line);
        of_site.or(self.start.as_ref().and_then(|start| start.line))
    }
}
