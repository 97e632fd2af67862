//! What a return address stands for in the source.

use super::modules::{Module, Modules};
use crate::{
    model::{Frame, Site},
    symbols::{
        demangle,
        source::{self, Sources, tidy},
    },
    sys::libraries::is_system_header,
};
use rustc_hash::FxHashMap;

pub const MOST_CALLERS: usize = 8;

pub struct Frames<'a> {
    pub modules: &'a Modules,
    pub sources: Sources,
    known: FxHashMap<(u32, u64), Vec<Frame>>,
}

/// Whether a frame is in a library's header, such as `std::vector`'s or Kokkos's. Such a line helps nobody. Nor
/// does that of the stub which the compiler makes to launch a HIP kernel.
pub fn is_in_system_header(frame: &Frame) -> bool {
    let is_launch_stub = frame
        .function
        .as_deref()
        .is_some_and(|name| name.contains("__device_stub__"));
    is_launch_stub || frame.file.as_deref().is_some_and(is_system_header)
}

impl<'a> Frames<'a> {
    pub fn new(modules: &'a Modules) -> Self {
        Self {
            modules,
            sources: Sources::default(),
            known: FxHashMap::default(),
        }
    }

    /// The frames at a return address: one for each function that was inlined there, innermost first, and at least one.
    pub fn at(&mut self, module: u32, return_address: u64) -> Vec<Frame> {
        let file = self.modules.get(&module);
        let sources = &mut self.sources;
        let resolve = || {
            let info = file.and_then(Module::debug_info);
            let call = return_address.saturating_sub(1);
            let symbol = info
                .and_then(|info| info.symbol(call))
                .map(|(name, offset)| (demangle::function(name), offset + 1));
            let (owner, offset) = symbol
                .clone()
                .unwrap_or_else(|| (file.map(Module::name).unwrap_or_default(), return_address));
            let bare = Frame {
                function: symbol.map(|(name, _)| name),
                address: Some(format!("{owner}+{offset:#x}")),
                ..Frame::default()
            };
            let convert = |frame: crate::symbols::debug_info::InlinedFrame| {
                let path = frame.file.map(tidy);
                let line = frame.line.filter(|line| *line > 0);
                let text = path
                    .as_ref()
                    .zip(line)
                    .zip(file)
                    .and_then(|((path, line), file)| {
                        sources.lines_from(path, line, file.built)?.first()
                    });
                let text_hash = text.map(|text| crate::symbols::source::line_hash(text));
                let function = frame
                    .function
                    .as_deref()
                    .map(demangle::function)
                    .or(bare.function.clone());
                Frame {
                    address: bare.address.clone().filter(|_| line.is_none()),
                    file: path,
                    line,
                    function,
                    text_hash,
                }
            };
            let frames: Vec<_> = info
                .map(|info| info.frames(call))
                .unwrap_or_default()
                .into_iter()
                .map(convert)
                .collect();
            if frames.is_empty() {
                vec![bare]
            } else {
                frames
            }
        };
        self.known
            .entry((module, return_address))
            .or_insert_with(resolve)
            .clone()
    }

    /// What a call's result is assigned to. A wrapper's own variable says nothing, so its true caller's comes first.
    pub fn assigned_at(
        &mut self,
        module: u32,
        site: &Site,
        caller: Option<&Frame>,
    ) -> Option<String> {
        let built = self.modules.get(&module)?.built;
        let places = caller
            .map(|caller| (&caller.file, caller.line))
            .into_iter()
            .chain([(&site.file, site.line)]);
        places
            .filter_map(|(file, line)| file.as_ref().zip(line))
            .find_map(|(file, line)| {
                source::assigned(self.sources.lines_from(file, line, built)?.first()?)
            })
    }
}
