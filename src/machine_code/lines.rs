//! Charges a code object's instructions to lines of the program, through all that was inlined.

use crate::{
    model::Frame,
    symbols::{
        debug_info::{DebugInfo, InlinedFrame},
        demangle,
        source::{self, Sources, tidy},
    },
    sys::libraries::is_system_header,
};
use rustc_hash::FxHashMap;
use std::{path::Path, rc::Rc, time::SystemTime};

/// Parts of the paths of the libraries that are linked into device code.
const DEVICE_LIBRARIES: [&str; 4] = [
    "/DeviceRTL/",
    "/openmp/device/",
    "/device-libs/",
    "/flang-rt/",
];

/// What a line's text says of the code that is charged to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Authorship {
    Program,
    /// The line is a directive, or a loop's head. The OpenMP runtime's code is inlined there.
    Construct,
    /// The source cannot be read, or is newer than the program.
    Unknown,
}

pub struct Lines<'a> {
    info: Option<DebugInfo>,
    sources: &'a mut Sources,
    built: SystemTime,
    known: FxHashMap<InlinedFrame, Rc<Frame>>,
}

fn is_programs(frame: &InlinedFrame) -> bool {
    let is_installed = |file: &str| {
        is_system_header(file) || DEVICE_LIBRARIES.iter().any(|part| file.contains(part))
    };
    frame
        .file
        .as_deref()
        .is_some_and(|file| !is_installed(file))
}

/// Whether a function is one that the compiler made of a region's body.
pub fn is_outlined(symbol: &str) -> bool {
    [
        "__omp_offloading_",
        "omp_outlined",
        "..omp_par",
        "_omp_reduction",
        ".omp.reduction",
    ]
    .iter()
    .any(|part| symbol.contains(part))
}

impl<'a> Lines<'a> {
    /// `built` is when the program was linked.
    pub fn of(code_object: &Path, sources: &'a mut Sources, built: SystemTime) -> Self {
        Self {
            info: DebugInfo::open(code_object),
            sources,
            built,
            known: FxHashMap::default(),
        }
    }

    fn frames(&self, address: u64) -> Vec<InlinedFrame> {
        self.info
            .as_ref()
            .map(|info| info.frames(address))
            .unwrap_or_default()
    }

    /// The function that starts at an address, with its first line. `None` if it has no line tables.
    pub fn function_at(&self, address: u64) -> Option<InlinedFrame> {
        self.frames(address)
            .pop()
            .filter(|frame| frame.file.is_some())
    }

    /// Whether the function that starts at an address is in the program's own source.
    pub fn is_programs_function(&self, address: u64) -> bool {
        self.function_at(address).as_ref().is_some_and(is_programs)
    }

    /// The innermost line that is the program's own. In a region's body, the frame has no function.
    pub fn at(&mut self, address: u64) -> Option<Rc<Frame>> {
        let own = self.frames(address).into_iter().find(is_programs)?;
        let line = own.line.filter(|line| *line > 0)?;
        if let Some(known) = self.known.get(&own) {
            return Some(known.clone());
        }
        let file = tidy(own.file.clone()?);
        let text = self
            .sources
            .lines_from(&file, line, self.built)
            .and_then(<[String]>::first);
        let frame = Rc::new(Frame {
            text_hash: text.map(|text| source::line_hash(text)),
            file: Some(file),
            line: Some(line),
            function: own
                .function
                .as_deref()
                .filter(|symbol| !is_outlined(symbol))
                .map(demangle::function),
            address: None,
        });
        self.known.insert(own, frame.clone());
        Some(frame)
    }

    /// The source from a line on.
    pub fn source_from(&mut self, file: &str, line: u32) -> Option<&[String]> {
        self.sources.lines_from(file, line, self.built)
    }

    /// A line's text in lower case, without the white space before it.
    pub fn text(&mut self, frame: &Frame) -> Option<String> {
        let lines = self.source_from(frame.file.as_ref()?, frame.line?)?;
        Some(lines.first()?.trim_start().to_lowercase())
    }

    pub fn authorship(&mut self, frame: &Frame) -> Authorship {
        const STARTS: [&str; 11] = [
            "#", "_pragma", "!$", "c$omp", "*$omp", "for ", "for(", "do ", "end", "{", "}",
        ];
        let above = Frame {
            line: frame.line.map(|line| line - 1),
            ..frame.clone()
        };
        let is_continued = self
            .text(&above)
            .is_some_and(|text| text.trim_end().ends_with('\\'));
        match self.text(frame) {
            None => Authorship::Unknown,
            Some(text) if is_continued || STARTS.iter().any(|start| text.starts_with(start)) => {
                Authorship::Construct
            }
            Some(_) => Authorship::Program,
        }
    }
}
