//! A position in the program's source, or in its machine code where there is no line.

use serde::{Deserialize, Serialize};
use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
};

/// What a site, a caller and a hotspot have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location<'a> {
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    /// Where there is no line: a place in the machine code, such as `main+0x1a4`.
    pub address: Option<&'a str>,
    pub function: Option<&'a str>,
}

/// Stands for a [`Location`]. It follows from the location alone, so it is the same for every process of a job. It is
/// not stored, since another build of hsaprof may give another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocationId(u64);

impl<'a> Location<'a> {
    pub fn of_line(file: &'a str, line: u32) -> Self {
        Self {
            file: Some(file),
            line: Some(line),
            ..Self::default()
        }
    }

    pub fn id(&self) -> LocationId {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        LocationId(hasher.finish())
    }

    /// The instances of a template share a line, and differ in their function.
    pub fn without_function(self) -> Self {
        Self {
            function: None,
            ..self
        }
    }

    /// Such as `jacobi.c:42`, or the best that is known.
    pub fn label(&self) -> String {
        let file_name = self
            .file
            .and_then(|file| Path::new(file).file_name()?.to_str());
        let container = file_name.or(self.function);
        match container.zip(self.line) {
            Some((container, line)) => format!("{container}:{line}"),
            None => self.address.or(container).unwrap_or("?").into(),
        }
    }
}

/// One call on the way to a site.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    /// Where there is no line: the call's place in the machine code.
    pub address: Option<String>,
    /// A hash of the line's text, where the source was readable.
    pub text_hash: Option<u64>,
}

impl Frame {
    pub fn location(&self) -> Location<'_> {
        Location {
            file: self.file.as_deref(),
            line: self.line,
            address: self.address.as_deref(),
            function: self.function.as_deref(),
        }
    }

    pub fn place(&self) -> String {
        self.location().label()
    }
}
