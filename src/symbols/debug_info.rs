//! An executable's or a library's symbol table and DWARF.

use super::{
    debug_file::DebugFile,
    device_code::Elf,
    kernel_parameters::{self, Parameter},
};
use crate::sys::os;
use addr2line::Loader;
use object::{Object, ObjectSegment, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;
use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

pub struct DebugInfo {
    loader: Loader,
    /// The binary's own bytes, which have its code.
    bytes: memmap2::Mmap,
    /// The name of the separate debug file that the binary links to, if that was not found.
    pub missing_file: Option<PathBuf>,
    kernel_parameters: OnceCell<FxHashMap<String, Vec<Parameter>>>,
}

/// One of the functions that were inlined at an address.
#[derive(PartialEq, Eq, Hash)]
pub struct InlinedFrame {
    /// The function's name, still mangled.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// How far around a call its file is looked for, when the call itself has no line.
const NEARBY: u64 = 4096;
const BRANCH_WITHIN: u64 = 48;
const HOST_VERSION_WITHIN: u64 = 192;

/// Where the code goes on if a result is not zero: after a `test` of a register with itself, and `je` or `jne`.
fn failure_branch(code: &[u8]) -> Option<i64> {
    (0..code.len()).find_map(|at| match code[at..] {
        [0x85, registers, ref rest @ ..]
            if registers >> 6 == 3 && registers >> 3 & 7 == registers & 7 =>
        {
            Some(
                at as i64
                    + match *rest {
                        [0x74, ..] => 4,
                        [0x75, offset, ..] => 4 + i64::from(offset as i8),
                        [0x0f, 0x84, ..] => 8,
                        [0x0f, 0x85, a, b, c, d, ..] => {
                            8 + i64::from(i32::from_le_bytes([a, b, c, d]))
                        }
                        _ => None?,
                    },
            )
        }
        _ => None,
    })
}

impl DebugInfo {
    pub fn open(path: &Path) -> Option<Self> {
        let bytes = os::map_file(path).ok()?;
        let (loader, missing_file) = match DebugFile::of(path, &bytes) {
            DebugFile::Itself => (Loader::new(path), None),
            DebugFile::Separate(file) => (Loader::new(file), None),
            DebugFile::Missing(name) => (Loader::new(path), Some(name)),
        };
        Some(Self {
            loader: loader.ok()?,
            bytes,
            missing_file,
            kernel_parameters: OnceCell::new(),
        })
    }

    /// The parameters of the Fortran target region with this symbol.
    pub fn kernel_parameters(&self, symbol: &str) -> &[Parameter] {
        let read = || {
            Elf::parse(&self.bytes)
                .map(|file| kernel_parameters::read(&file))
                .unwrap_or_default()
        };
        self.kernel_parameters
            .get_or_init(read)
            .get(symbol)
            .map_or(&[], Vec::as_slice)
    }

    /// The symbol at or before `address`, and how far the address is past the symbol's start.
    pub fn symbol(&self, address: u64) -> Option<(&str, u64)> {
        self.loader
            .find_symbol_info(address)
            .map(|symbol| (symbol.name(), address - symbol.address()))
    }

    /// The address and the code of the function that has this address. `None` in a stripped file.
    pub fn function_code(&self, address: u64) -> Option<(u64, &[u8])> {
        let file = Elf::parse(&self.bytes).ok()?;
        let mut symbols = file.symbols().chain(file.dynamic_symbols());
        let function = symbols.find(|symbol| {
            let offset = address.checked_sub(symbol.address());
            symbol.kind() == SymbolKind::Text && offset.is_some_and(|offset| offset < symbol.size())
        })?;
        let code = file.segments().find_map(|segment| {
            segment
                .data_range(function.address(), function.size())
                .ok()?
        })?;
        Some((function.address(), code))
    }

    /// The functions that were inlined at an address, innermost first. There are none without `-g`.
    pub fn frames(&self, address: u64) -> Vec<InlinedFrame> {
        let Ok(mut frames) = self.loader.find_frames(address) else {
            return Vec::new();
        };
        let convert = |frame: addr2line::Frame<_>| InlinedFrame {
            function: frame
                .function
                .and_then(|function| Some(function.raw_name().ok()?.into_owned())),
            file: frame
                .location
                .as_ref()
                .and_then(|location| location.file)
                .map(String::from),
            line: frame.location.and_then(|location| location.line),
        };
        std::iter::from_fn(|| frames.next().ok().flatten())
            .map(convert)
            .collect()
    }

    /// An address whose frames have one that `is_wanted`, in the host's version of the target region that is launched
    /// before `return_address`.
    /// Clang gives the launch itself no line and no function, so only that code tells where it was inlined.
    pub fn in_host_version(
        &self,
        return_address: u64,
        is_wanted: impl Fn(&InlinedFrame) -> bool,
    ) -> Option<u64> {
        let file = Elf::parse(&self.bytes).ok()?;
        let code = file
            .segments()
            .find_map(|segment| segment.data_range(return_address, BRANCH_WITHIN).ok()?)?;
        let start = return_address.wrapping_add_signed(failure_branch(code)?);
        let rows = self
            .loader
            .find_location_range(start, start.saturating_add(HOST_VERSION_WITHIN))
            .ok()?;
        rows.map(|(at, ..)| at.max(start))
            .find(|at| self.frames(*at).iter().any(&is_wanted))
    }

    /// The whole path of a file that the compiler was given as `relative`, from the lines around `address`.
    pub fn resolve(&self, relative: &str, address: u64) -> Option<String> {
        let tail = relative.trim_start_matches("./");
        let is_wanted =
            |file: &String| Path::new(file).is_absolute() && Path::new(file).ends_with(tail);
        let here = self
            .frames(address)
            .into_iter()
            .filter_map(|frame| frame.file)
            .find(is_wanted);
        here.or_else(|| {
            let lines = self
                .loader
                .find_location_range(address.saturating_sub(NEARBY), address + NEARBY)
                .ok()?;
            let files = lines.filter_map(|(at, _, location)| {
                Some((at.abs_diff(address), location.file?.to_owned()))
            });
            files
                .filter(|(_, file)| is_wanted(file))
                .min()
                .map(|(_, file)| file)
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_branch_for_a_failed_launch_is_found_in_each_form() {
        let forms: [&[u8]; 5] = [
            b"\x85\xc0\x74\x30",
            b"\x41\x89\xc6\x45\x85\xf6\x75\xf0",
            b"\x85\xc0\x0f\x84\0\0\0\0",
            b"\x85\xc0\x0f\x85\0\x01\0\0",
            b"\x85\xc1\x74\x30",
        ];
        assert_eq!(
            forms.map(super::failure_branch),
            [Some(4), Some(-8), Some(8), Some(264), None]
        );
    }
}
