//! An executable's or a library's symbol table and DWARF.

use addr2line::Loader;
use std::path::Path;

pub struct DebugInfo(Loader);

/// One function of those that were inlined at an address.
pub struct Frame {
    /// Still mangled.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// How far around a call its file is looked for, when the call itself has no line.
const NEARBY: u64 = 4096;

impl DebugInfo {
    pub fn open(path: &Path) -> Option<Self> {
        Loader::new(path).ok().map(Self)
    }

    /// The symbol at or before `address`, and the distance from it.
    pub fn symbol(&self, address: u64) -> Option<(&str, u64)> {
        self.0.find_symbol_info(address).map(|symbol| (symbol.name(), address - symbol.address()))
    }

    /// Innermost first. Empty without `-g`.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let Ok(mut frames) = self.0.find_frames(address) else { return Vec::new() };
        let convert = |frame: addr2line::Frame<_>| Frame {
            function: frame.function.and_then(|function| Some(function.raw_name().ok()?.into_owned())),
            file: frame.location.as_ref().and_then(|location| location.file).map(String::from),
            line: frame.location.and_then(|location| location.line),
        };
        std::iter::from_fn(|| frames.next().ok().flatten()).map(convert).collect()
    }

    /// The whole path of a file that the compiler was given as `relative`, from the lines around `address`.
    pub fn resolve(&self, relative: &str, address: u64) -> Option<String> {
        let tail = relative.trim_start_matches("./");
        let is_it = |file: &String| Path::new(file).is_absolute() && Path::new(file).ends_with(tail);
        let here = self.frames(address).into_iter().filter_map(|frame| frame.file).find(is_it);
        here.or_else(|| {
            let lines = self.0.find_location_range(address.saturating_sub(NEARBY), address + NEARBY).ok()?;
            let files = lines.filter_map(|(at, _, location)| Some((at.abs_diff(address), location.file?.to_owned())));
            files.filter(|(_, file)| is_it(file)).min().map(|(_, file)| file)
        })
    }
}
