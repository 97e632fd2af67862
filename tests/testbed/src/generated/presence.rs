//! Which sections are mapped, so that a generated program never asks the runtime for what it refuses.

use std::fmt::{self, Display};

pub const ARRAYS: [&str; 3] = ["a", "b", "c"];
pub const LENGTH: usize = 64;
pub const DEVICES: usize = 2;

#[derive(Clone, Copy, PartialEq)]
pub struct Section {
    pub array: &'static str,
    pub start: usize,
    pub end: usize,
}

impl Section {
    pub fn whole(array: &'static str) -> Self {
        Self {
            array,
            start: 0,
            end: LENGTH,
        }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.array == other.array && self.start < other.end && other.start < self.end
    }

    pub fn holds(self, other: Self) -> bool {
        self.array == other.array && self.start <= other.start && other.end <= self.end
    }

    pub fn len(self) -> usize {
        self.end - self.start
    }
}

impl Display for Section {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.len() {
            LENGTH => write!(out, "{}[0:N]", self.array),
            length => write!(out, "{}[{} : {length}]", self.array, self.start),
        }
    }
}

/// A section for each reference that a construct holds. The first of those that overlap is the buffer.
#[derive(Default)]
pub struct Presence([Vec<Section>; DEVICES]);

impl Presence {
    pub fn sections(&self, device: usize) -> &[Section] {
        &self.0[device]
    }

    pub fn has_any_of(&self, device: usize, section: Section) -> bool {
        self.0[device].iter().any(|mapped| mapped.overlaps(section))
    }

    /// Whether the section is wholly in one buffer, or touches none.
    pub fn allows(&self, device: usize, section: Section) -> bool {
        !self.has_any_of(device, section)
            || self.0[device].iter().any(|mapped| mapped.holds(section))
    }

    /// A reference to a part keeps the whole buffer.
    pub fn map(&mut self, device: usize, section: Section) {
        let buffer = self.0[device].iter().find(|mapped| mapped.holds(section));
        self.0[device].push(buffer.copied().unwrap_or(section));
    }

    pub fn references(&self, device: usize, section: Section) -> usize {
        self.0[device]
            .iter()
            .filter(|mapped| mapped.holds(section))
            .count()
    }

    pub fn release(&mut self, device: usize, section: Section) {
        let index = self.0[device]
            .iter()
            .position(|mapped| mapped.holds(section));
        self.0[device].remove(index.expect("the section is mapped"));
    }
}
